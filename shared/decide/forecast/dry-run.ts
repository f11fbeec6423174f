// The status of a policy in DryRun: what it would be if enforced, and what would happen on the way.
import { keyOf } from '../../api/meta.ts';
import type { Policy, StoredPolicy } from '../../api/policy/policy.ts';
import { MAX_SAMPLES, type Status, type Tally } from '../../api/policy/status.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import type { Steps } from '../kubernetes/steps.ts';
import type { NodeChange } from '../nodes/ownership.ts';
import { poolOf } from '../nodes/selection.ts';
import { isTainted } from '../status/node-survey.ts';
import { type StatusBasis, invalidStatus, statusOf, withHeadline, withinSize } from '../status/status.ts';
import { type Preview, preview, settled } from './preview.ts';
import { forecast } from './shortfalls.ts';

/** The status of any policy, for the reconciler to write and for the `status` command to show. */
export function* currentStatus(policy: StoredPolicy, cluster: Cluster, basis: StatusBasis): Steps<Status> {
  if (policy.invalid !== undefined) return withHeadline(invalidStatus(policy, basis));
  return withHeadline(yield* (policy.mode === 'DryRun' ? dryRunStatus : statusOf)(policy, cluster, basis));
}

export function* dryRunStatus(policy: Policy, cluster: Cluster, basis: StatusBasis): Steps<Status> {
  // The preview starts from where the other policies are heading, so that their unfinished work is not blamed on this
  // one.
  const before = yield* settled(cluster);
  const outcome = yield* preview(before, cluster.policies.enforcing(policy));
  const { after } = outcome;
  const enforced = after.policies.versionOf(policy);
  const dryRun = tallies(outcome, enforced);
  const selected = poolOf(enforced, after);
  const changed = new Set(outcome.nodes.map(({ node }) => node));
  const troubled = new Set(outcome.problems.flatMap((problem) => (problem.policy === policy.name ? problem.node : [])));
  const isUpToDate = selected.map(({ name }) => !changed.has(name) && !troubled.has(name));
  const tainted = selected.filter((node) => isTainted(cluster.state.nodes.get(node.name) ?? node, policy));
  const message =
    `if enforced, it would change ${changed.size} node(s), roll ${dryRun.daemonSetsRolled.count} DaemonSet(s) ` +
    `and evict ${dryRun.podsEvicted.count} pod(s)${yield* describeShortfalls(before, after)}`;
  const injected = new Set(
    [...outcome.rolled, ...outcome.patched, ...outcome.repaired].map(({ workload }) => workloadKey(workload)),
  );
  const status = yield* statusOf(enforced, after, { ...basis, wouldBeInjected: (key) => injected.has(key) });
  return withinSize({
    ...status,
    appliedTaints: undefined,
    conditions: status.conditions?.map((one) =>
      one.type === 'Ready' && one.reason === 'NodesUpToDate' ? { ...one, reason: 'DryRun', message } : one,
    ),
    nodes: { selected: selected.length, upToDate: isUpToDate.filter(Boolean).length, tainted: tainted.length },
    dryRun,
  });
}

/** The reconciler knows only some pods, and has little time, so this finds less than `plan` does. */
function* describeShortfalls(before: Cluster, after: Cluster): Steps<string> {
  const { workloads, daemonSets } = yield* forecast({ before, after }, 1);
  const [first, ...others] = new Set([...daemonSets, ...workloads].map(({ key }) => key));
  if (!first) return '';
  return `; ${first}${others.length > 0 ? ` and ${others.length} more` : ''} would be left with fewer pods, and taintkeeper plan says why`;
}

function tallies(
  { nodes, rolled, evicted, windows, problems }: Preview,
  policy: Policy,
): NonNullable<Status['dryRun']> {
  const tally = <T>(items: T[], describe: (item: T) => string): Tally => ({
    count: items.length,
    samples: items.slice(0, MAX_SAMPLES).map(describe),
  });
  const onNodes = (field: NodeChange['field'], action: NodeChange['action']): Tally =>
    tally(
      nodes.filter((change) => change.field === field && change.action === action),
      ({ node, text }) => `${text} on ${node}`,
    );
  const limited = problems.filter((one) => one.policy === policy.name && one.reason === 'LimitReached');
  return {
    taintsAdded: onNodes('taints', 'add'),
    taintsRemoved: onNodes('taints', 'remove'),
    labelsAdded: onNodes('labels', 'add'),
    labelsRemoved: onNodes('labels', 'remove'),
    daemonSetsRolled: tally(rolled, ({ workload }) => keyOf(workload)),
    podsEvicted: tally(evicted, ({ pod }) => keyOf(pod)),
    ...(policy.limits && { nodesLimited: tally(limited, ({ node }) => node) }),
    windowsNeeded: tally(
      windows.filter(({ policies }) => policies.includes(policy)),
      ({ key, node }) => `${key} on ${node.name}`,
    ),
  };
}
