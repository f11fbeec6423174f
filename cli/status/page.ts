// The status of policies, for a person.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import { reportKey } from '../../shared/api/policy/status.ts';
import { showMisplaced } from '../output/misplaced.ts';
import { type Page, count, sample } from '../output/page.ts';
import type { PolicyReport, Report } from './report.ts';

const MAX_GROUPS = 8;
const MAX_LINES = 8;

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

function showWorkloads(page: Page, { status: { workloads = [], coverage, conditions = [] } }: PolicyReport): void {
  if (workloads.length === 0) return;
  page.blank();
  page.table([
    { cells: ['PLACED', 'WAY IN', 'WORKLOAD'] },
    ...workloads.map((workload) => {
      const { placed, desired, wayIn, reason } = workload;
      const isShort = placed < desired || reason === 'WorkloadNotFound';
      return {
        // A workload that is kept off, or has no pods, needs no way in.
        cells: [
          `${placed}/${desired}`,
          wayIn === 'None' && !reason ? '-' : wayIn,
          `${reportKey(workload)}${reason ? ` (${reason})` : ''}`,
        ],
        tone: isShort ? ('red' as const) : undefined,
      };
    }),
  ]);
  const more = (coverage?.workloads ?? 0) - workloads.length;
  if (more > 0) page.text(`and ${more} more`);
  // A false condition has the message of one workload.
  const isFalse = conditions.some(({ type, status }) => type === 'WorkloadsCovered' && status === 'False');
  const isTold = isFalse && workloads.filter(({ message }) => message).length === 1;
  for (const workload of workloads) {
    if (workload.message && !isTold) page.text(`${reportKey(workload)}: ${workload.message}`, '  * ');
    if (workload.warning && workload.warning !== workload.message)
      page.text(`${reportKey(workload)}: ${workload.warning}`, 'warning: ', 'yellow');
  }
}

/** Nodes that have the same pods share an entry, and those that lack a pod come first. */
function showNodes(page: Page, { nodes }: PolicyReport): void {
  const linesOf = ({ pods }: PolicyReport['nodes'][number]): [string, number][] =>
    Object.entries(pods).sort(([a, m], [b, n]) => Number(m > 0) - Number(n > 0) || compareText(a, b));
  const groups = [...groupBy(nodes, (node) => [JSON.stringify(linesOf(node))]).values()]
    .map((group) => ({ names: group.map(({ name }) => name), lines: group.slice(0, 1).flatMap(linesOf) }))
    .filter(({ lines }) => lines.length > 0)
    .sort((a, b) => Number(a.lines[0]?.[1] !== 0) - Number(b.lines[0]?.[1] !== 0));
  for (const { names, lines } of groups.slice(0, MAX_GROUPS)) {
    page.blank();
    page.text(`On ${names.length > 1 ? 'each of ' : ''}${sample(names)}`, '', 'bold');
    for (const [workload, pods] of lines.slice(0, MAX_LINES))
      page.text(
        `${workload}${pods > 0 ? `: ${count(pods, 'pod')}` : ' is missing'}`,
        '  * ',
        pods > 0 ? undefined : 'red',
      );
    if (lines.length > MAX_LINES) page.text(`and ${count(lines.length - MAX_LINES, 'more workload')}`, '  ');
  }
  if (groups.length > MAX_GROUPS)
    page.text(`and ${groups.length - MAX_GROUPS} more groups of nodes; -o yaml shows all`);
}
