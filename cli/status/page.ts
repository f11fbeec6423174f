// The status of policies, for a person.
import { groupBy } from '../../shared/api/group-by.ts';
import { reportKey } from '../../shared/api/policy/status.ts';
import { showMisplaced } from '../output/misplaced.ts';
import { type Page, count, sample } from '../output/page.ts';
import type { PolicyReport, Report } from './report.ts';

/** What fits in 80 columns beside the nodes' names. */
const MAX_COLUMNS = 8;
const MAX_ROWS = 20;

export function showStatus(page: Page, { policies, gonePolicies }: Report): void {
  if (policies.length === 0) page.text('There are no policies.');
  for (const [i, policy] of policies.entries()) {
    if (i > 0) page.blank();
    showConditions(page, policy);
    showWorkloads(page, policy);
    showNodes(page, policy);
    if (policy.misplaced.length > 0) page.blank();
    showMisplaced(page, policy.name, policy.misplaced);
  }
  for (const { name, misplaced } of gonePolicies) {
    page.blank();
    showMisplaced(page, name, misplaced);
  }
}

function showConditions(page: Page, report: PolicyReport): void {
  const {
    name,
    observed,
    status: { conditions = [], waiting = [], nodes: counts },
  } = report;
  page.text(`Policy ${name}${countsOf(report)}`, '', 'bold');
  for (const { type, status, message } of conditions) {
    const lead = `${status === 'True' ? '' : 'not '}${type === 'Ready' ? 'ready' : 'covered'}`;
    page.text(message, `  ${lead}: `, status === 'True' ? 'green' : 'red');
  }
  for (const { node, message, since } of waiting)
    page.text(`on ${node}, ${message}${since ? ` (since ${since})` : ''}`, '  until: ');
  if (counts?.openWithoutAgent)
    page.text(`it is open on ${count(counts.openWithoutAgent, 'node')} where no agent belongs`, '  until: ', 'yellow');
  if (!observed)
    page.text('the reconciler has not seen this version; if that lasts, run taintkeeper doctor', '  ', 'yellow');
}

function countsOf({ setsTaints, status: { nodes } }: PolicyReport): string {
  if (!nodes) return '';
  const { tainted, selected } = nodes;
  if (tainted > selected) return `: ${count(selected, 'node')} selected, and ${tainted} still tainted`;
  return setsTaints || tainted > 0
    ? `: ${tainted} of ${selected} nodes are tainted`
    : `: ${count(selected, 'node')} selected`;
}

function showWorkloads(page: Page, { status: { workloads = [], coverage } }: PolicyReport): void {
  if (workloads.length === 0) return;
  page.blank();
  page.table([
    { cells: ['#', 'PLACED', 'WAY IN', 'WORKLOAD'] },
    ...workloads.map((workload, i) => {
      const { placed, desired, wayIn, reason } = workload;
      const isShort = placed < desired || reason === 'WorkloadNotFound';
      return {
        cells: [String(i + 1), `${placed}/${desired}`, wayIn, `${reportKey(workload)}${reason ? ` (${reason})` : ''}`],
        tone: isShort ? ('red' as const) : undefined,
      };
    }),
  ]);
  const more = (coverage?.workloads ?? 0) - workloads.length;
  if (more > 0) page.text(`and ${more} more`);
  for (const [i, { warning }] of workloads.entries()) if (warning) page.text(warning, `warning, #${i + 1}: `, 'yellow');
}

/** Nodes that would read the same share a row, and those that lack a pod come first. */
function showNodes(page: Page, { nodes, status: { workloads = [] } }: PolicyReport): void {
  const keys = workloads.slice(0, MAX_COLUMNS).map(reportKey);
  if (keys.length === 0 || nodes.length === 0) return;
  const cell = (pods: number | undefined): string => (pods === 0 ? 'MISS' : String(pods ?? '-'));
  const alike = groupBy(nodes, ({ pods }) => [keys.map((key) => cell(pods[key])).join()]);
  const rows = [...alike]
    .map(([cells, group]) => ({
      cells: [...cells.split(','), sample(group.map(({ name }) => name))],
      tone: cells.includes('MISS') ? ('red' as const) : undefined,
    }))
    .sort((a, b) => Number(!a.tone) - Number(!b.tone));
  page.blank();
  page.table([{ cells: [...keys.map((_, i) => `#${i + 1}`), 'PODS ON NODES'] }, ...rows.slice(0, MAX_ROWS)]);
  page.text(
    'Each # is a workload above. A number is its pods on each of those nodes, MISS means that it belongs there and has none, and - that it has none and needs none.',
  );
  if (rows.length > MAX_ROWS || workloads.length > keys.length) page.text('and more; -o yaml shows all');
}
