// `plan`: what applying policies would do.
import { keyOf } from '../../shared/api/meta.ts';
import type { Policy, StoredPolicy } from '../../shared/api/policy/policy.ts';
import { reportKey } from '../../shared/api/policy/status.ts';
import { isWildcard } from '../../shared/api/taints.ts';
import { isPerNode } from '../../shared/decide/nodes/agents.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { brokenBudgets } from '../../shared/decide/placement/budgets.ts';
import { coverage } from '../../shared/decide/reports/coverage.ts';
import { preview } from '../../shared/decide/reports/preview.ts';
import type { Cluster } from '../../shared/decide/state/cluster.ts';
import { clusterOf } from '../../shared/decide/state/inventory.ts';
import { NOTHING_OBSERVED } from '../../shared/decide/state/observations.ts';
import { asEnforced } from '../../shared/decide/state/policy-set.ts';
import { complete } from '../../shared/decide/steps.ts';
import { UsageError } from '../../shared/errors.ts';
import { findMisplaced } from '../cluster/misplaced.ts';
import type { PlanFlags } from '../flags.ts';
import { readPolicies } from '../input/policies.ts';
import { MAX_LINES, changesIn, section, showChanges } from '../output/changes.ts';
import { type MisplacedPod, showMisplaced, toMisplacedPod } from '../output/misplaced.ts';
import { type Page, count, print, warn } from '../output/page.ts';
import { liveSource, savedSource } from './source.ts';

/** Later than any policy that exists, which therefore wins a conflict. */
const NOT_YET_CREATED = '9999-12-31T23:59:59Z';

export async function plan(flags: PlanFlags): Promise<boolean> {
  if (flags.filename.includes('-') && flags.state?.includes('-')) {
    throw new UsageError('standard input can be either the policies or the state');
  }
  const written = await readPolicies(flags.filename, warn);
  const source = flags.state ? await savedSource(flags.state) : await liveSource(flags, written);
  const before = clusterOf(source.inventory);
  const planned = written.map((policy) => asApplied(policy, before.policies.get(policy.name)));
  const outcome = complete(preview(before, before.policies.enforcing(...planned)));

  const { after } = outcome;
  const evicted = outcome.evicted.map(({ pod }) => pod);
  const gone = new Set(evicted.map(keyOf));
  const residents = await source.residents(planned, after);
  const misplaced = (policy: Policy): MisplacedPod[] =>
    findMisplaced(residents, policy, after)
      .map(toMisplacedPod)
      .filter(({ name }) => !gone.has(name));
  const report = {
    policies: planned.map((policy) => ({ ...summary(policy, after), misplaced: misplaced(policy) })),
    ...changesIn(outcome),
    budgetsBroken: evicted.length > 0 ? brokenBudgets(await source.budgets(), evicted) : [],
    problems: outcome.problems,
  };
  print(flags.output, report, (page) => {
    for (const policy of report.policies) showPolicy(page, policy);
    showChanges(page, report);
    section(
      page,
      `${count(report.budgetsBroken.length, 'disruption budget')} broken; NoSchedule and taintkeeper relocate would respect them`,
      report.budgetsBroken,
      ({ name, disruptionsAllowed, podsEvicted }) => [`${podsEvicted} evicted, ${disruptionsAllowed} allowed:`, name],
      'red',
    );
    for (const { name, misplaced } of report.policies) showMisplaced(page, name, misplaced);
    section(
      page,
      'Not as wanted',
      report.problems,
      ({ policy, message, node }) => [`policy ${policy}: ${message}; on`, node],
      'red',
    );
    const changes = [report.nodes, report.daemonSetsRolled, report.podsRepaired, report.windows].flat();
    page.text(changes.length > 0 ? 'This is a plan: nothing has been changed.' : 'Nothing would change.');
  });
  return !flags.strict || report.podsEvicted.length + report.problems.length === 0;
}

function asApplied(policy: Policy, stored: StoredPolicy | undefined): Policy {
  const { name, mode } = policy;
  if (mode === 'DryRun' && stored?.invalid === undefined && stored?.mode === 'Enforce') {
    throw new UsageError(`policy ${name}: spec.mode: a live policy cannot go back to DryRun`);
  }
  if (mode === 'DryRun') warn(`policy ${name} is a dry run; this is what it would do with mode: Enforce`);
  if (stored?.deleting) warn(`policy ${name} is being deleted; apply it once it is gone`);
  return { ...asEnforced(policy), uid: stored?.uid ?? 'planned', created: stored?.created ?? NOT_YET_CREATED };
}

function summary(policy: Policy, after: Cluster) {
  const selected = after.state.nodes.values().filter((node) => planOf(node, after).selected.includes(policy));
  const found = complete(coverage(policy, after, { observed: NOTHING_OBSERVED, isForecast: true }));
  const workloads = (found === 'unknown' ? [] : found).map(({ key, wayIn, desired, why, warning }) => ({
    workload: key,
    wayIn,
    desired,
    ...why,
    warning,
  }));
  return {
    name: policy.name,
    nodesSelected: selected.length,
    limits: policy.limits,
    suspend: policy.suspend,
    warnings: wildcardWarnings(policy),
    workloads,
  };
}

function wildcardWarnings({ taints, workloads }: Policy): string[] {
  const passesCordons = taints.some((taint) => isWildcard(taint) && ['', 'NoSchedule'].includes(taint.effect));
  return workloads.flatMap((entry, i) =>
    passesCordons && !isPerNode(entry)
      ? `workloads[${i}] (${reportKey(entry)}) lets pods that are not per-node tolerate any taint, so they would pass cordons and land on nodes that are being drained or are lost; give the entry kind: DaemonSet or perNode: true, or name the taints`
      : [],
  );
}

const WAYS = {
  OwnToleration: 'gets in by its own toleration',
  Injection: 'gets in by injection',
  Window: 'gets in by windows',
  None: 'cannot get in',
};

function showPolicy(page: Page, policy: ReturnType<typeof summary>): void {
  const { name, nodesSelected, limits, suspend, warnings, workloads } = policy;
  page.text(`Policy ${name} selects ${count(nodesSelected, 'node')}`, '', nodesSelected > 0 ? 'bold' : 'yellow');
  for (const warning of warnings) page.text(warning, '  warning: ', 'yellow');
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
