// A plan, for a person.
import type { NewPodChange } from '../../shared/decide/forecast/new-pods.ts';
import { MAX_LINES, section, showChanges } from '../output/changes.ts';
import { showMisplaced } from '../output/misplaced.ts';
import { type Page, type Tone, count, sample } from '../output/page.ts';
import type { Report } from './report.ts';

export function showPlan(page: Page, report: Report): void {
  const { policies, policiesDeleted, newPods, budgetsBroken, problems, warnings, ignoredWarnings, unchecked } = report;
  for (const policy of policies.filter(({ changed }) => changed)) showPolicy(page, policy);
  const same = policies.flatMap(({ name, changed }) => (changed ? [] : name));
  if (same.length > 0) {
    page.text(`${count(same.length, 'policy is', 'policies are')} unchanged: ${sample(same)}`);
    page.blank();
  }
  section(page, `${count(policiesDeleted.length, 'policy', 'policies')} deleted`, policiesDeleted, (name) => [
    '- policy',
    name,
  ]);
  showChanges(page, report);
  section(page, `${count(report.shutOut.length, 'workload')} shut out of an exclusive pool`, report.shutOut, (one) => [
    `${one.fate === 'Refused' ? 'refused' : 'steered away'} by policy ${one.policy}:`,
    one.workload,
  ]);
  for (const { name, grants } of policies) section(page, `What policy ${name} gives new pods`, grants, describeChange);
  section(
    page,
    `The new pods of ${count(new Set(newPods.map(({ who }) => who)).size, 'workload')} change`,
    newPods,
    describeChange,
  );
  section(
    page,
    `${count(budgetsBroken.length, 'disruption budget')} broken; NoSchedule and taintkeeper relocate would respect them`,
    budgetsBroken,
    ({ name, disruptionsAllowed, podsEvicted }) => [`${podsEvicted} evicted, ${disruptionsAllowed} allowed:`, name],
    'red',
  );
  for (const { name, misplaced } of policies) showMisplaced(page, name, misplaced);
  section(
    page,
    'Not as wanted',
    problems,
    ({ policy, message, node }) => [`policy ${policy}: ${message}; on`, node],
    'red',
  );
  showWarnings(page, count(warnings.length, 'warning'), warnings, 'yellow');
  showWarnings(page, `${count(ignoredWarnings.length, 'warning')} ignored`, ignoredWarnings);
  const { nodes, daemonSetsRolled, daemonSetsPatched, podsRepaired, windows } = report;
  const changes = [
    policiesDeleted,
    nodes,
    daemonSetsRolled,
    daemonSetsPatched,
    podsRepaired,
    windows,
    newPods,
    report.shutOut,
  ].flat();
  if (changes.length > 0 || same.length < policies.length) page.text('This is a plan: nothing has been changed.');
  else page.text(warnings.length > 0 ? 'taintkeeper itself would change nothing.' : 'Nothing would change.');
  page.blank();
  page.text('Not checked', '', 'bold');
  for (const { reason, workloads } of unchecked.slice(0, MAX_LINES))
    page.text(workloads.length > 0 ? `${sample(workloads)}: ${reason}` : reason, '  * ', 'yellow');
  if (unchecked.length > MAX_LINES) page.text(`and ${unchecked.length - MAX_LINES} more; -o yaml shows all`, '  ');
  page.text(
    'other admission rules, preemption, limits on attached volumes, and nodes that an autoscaler adds or removes',
    '  * ',
  );
}

const describeChange = ({ action, what, who }: NewPodChange): [string, string] => [
  `${action === 'add' ? 'will' : 'will no longer'} ${what}:`,
  who,
];

function showWarnings(page: Page, title: string, warnings: Report['warnings'], tone?: Tone): void {
  if (warnings.length === 0) return;
  page.text(title, '', tone);
  for (const { kind, message, nodes } of warnings.slice(0, MAX_LINES))
    page.text(`${message}${nodes ? ` (${sample(nodes)})` : ''} [${kind}]`, '  * ', tone);
  if (warnings.length > MAX_LINES) page.text(`and ${warnings.length - MAX_LINES} more; -o yaml shows all`, '  ');
  page.blank();
}

const WAYS = {
  OwnToleration: 'gets in by its own toleration',
  Injection: 'gets in by injection',
  Window: 'gets in by windows',
  None: 'cannot get in',
};

function showPolicy(page: Page, policy: Report['policies'][number]): void {
  const { name, nodesSelected, limits, suspend, workloads } = policy;
  page.text(`Policy ${name} selects ${count(nodesSelected, 'node')}`, '', nodesSelected > 0 ? 'bold' : 'yellow');
  if (suspend) page.text('it is suspended, so it changes no node', '  * ', 'yellow');
  if (limits?.nodesPerMinute)
    page.text(`its taints change on at most ${count(limits.nodesPerMinute, 'node')} a minute`, '  * ');
  for (const { workload, wayIn, unwanted, desired, reason, message, warning } of workloads.slice(0, MAX_LINES)) {
    const usual = wayIn === 'None' && desired === 0 ? ' has no pods' : ` ${WAYS[wayIn]}`;
    const way = reason === 'WorkloadNotFound' ? '' : unwanted ? ' is not wanted on these nodes' : usual;
    page.text(`${workload}${way}${message ? `: ${message}` : ''}`, '  * ', message ? 'yellow' : undefined);
    if (warning && warning !== message) page.text(warning, '    warning: ', 'yellow');
  }
  if (workloads.length > MAX_LINES) page.text(`and ${workloads.length - MAX_LINES} more; -o yaml shows all`, '  ');
  page.blank();
}
