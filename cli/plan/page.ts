// A plan, for a person.
import { MAX_LINES, section, showChanges } from '../output/changes.ts';
import { showMisplaced } from '../output/misplaced.ts';
import { type Page, count, sample } from '../output/page.ts';
import type { Report } from './report.ts';

export function showPlan(page: Page, report: Report): void {
  const { policies, policiesDeleted, budgetsBroken, problems, warnings } = report;
  for (const policy of policies) showPolicy(page, policy);
  section(page, `${count(policiesDeleted.length, 'policy', 'policies')} deleted`, policiesDeleted, (name) => [
    '- policy',
    name,
  ]);
  showChanges(page, report);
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
  if (warnings.length > 0) {
    page.text(count(warnings.length, 'warning'), '', 'yellow');
    for (const { message, nodes } of warnings.slice(0, MAX_LINES))
      page.text(`${message}${nodes ? ` (${sample(nodes)})` : ''}`, '  * ', 'yellow');
    if (warnings.length > MAX_LINES) page.text(`and ${warnings.length - MAX_LINES} more; -o yaml shows all`, '  ');
    page.blank();
  }
  const changes = [policiesDeleted, report.nodes, report.daemonSetsRolled, report.podsRepaired, report.windows].flat();
  if (changes.length > 0) page.text('This is a plan: nothing has been changed.');
  else page.text(warnings.length > 0 ? 'taintkeeper itself would change nothing.' : 'Nothing would change.');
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
  for (const { workload, wayIn, desired, reason, message, warning } of workloads.slice(0, MAX_LINES)) {
    const way =
      reason === 'WorkloadNotFound' ? '' : wayIn === 'None' && desired === 0 ? ' has no pods' : ` ${WAYS[wayIn]}`;
    page.text(`${workload}${way}${message ? `: ${message}` : ''}`, '  * ', message ? 'yellow' : undefined);
    if (warning) page.text(warning, '    warning: ', 'yellow');
  }
  if (workloads.length > MAX_LINES) page.text(`and ${workloads.length - MAX_LINES} more; -o yaml shows all`, '  ');
  page.blank();
}
