// Whether each protected workload has its pods where it belongs. We count for ourselves: a DaemonSet's own status
// leaves out the very nodes that a taint keeps it from.
import { groupBy } from '../../api/group-by.ts';
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { WorkloadEntry } from '../../api/policy/spec.ts';
import { type Why, type WorkloadStatus, reportKey } from '../../api/policy/status.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import { type DaemonSet, type Pod, type Workload, isDaemon, isLive } from '../../api/workload.ts';
import { topOwner, workloadKey } from '../admission/matching.ts';
import { obstacleTo } from '../admission/obstacles.ts';
import { type Barrier, barriersTo } from '../nodes/belonging.ts';
import { planOf } from '../nodes/plan.ts';
import { blockingTaints, mismatchedField } from '../scheduling/fit.ts';
import { isTolerated } from '../scheduling/tolerations.ts';
import type { Cluster } from '../state/cluster.ts';
import type { Observations } from '../state/observations.ts';
import type { Known } from '../state/state.ts';
import { mayOpen } from '../windows/permit.ts';

export interface Coverage extends Omit<WorkloadStatus, 'reason' | 'message' | 'missingNodes'> {
  key: string;
  covered: boolean;
  missingNodes: string[];
  why: Why | undefined;
}

/** What coverage is worked out from, beside the cluster. */
export interface Basis {
  observed: Observations;
  /** In a dry run: whether the workload has its toleration only in the preview. */
  wouldBeInjected?: (key: string) => boolean;
  /** A plan creates no pods, so in a plan a missing pod is no fault. */
  isForecast?: true;
}

export function coverage(policy: Policy, cluster: Cluster, basis: Basis): Known<Coverage[]> {
  const pods = cluster.protectedPods(policy);
  if (pods === 'unknown') return pods;
  const replicas = pods.filter((pod) => !isDaemon(pod) && isLive(pod));
  return [
    ...entriesWithNothing(policy, cluster).map((entry) => ofEntry(entry, basis)),
    ...cluster.daemonSetsOf(policy).map((daemonSet) => ofDaemonSet(daemonSet, policy, cluster, basis)),
    ...[...groupBy(replicas, (pod) => [workloadKey(pod)]).values()].flatMap((pods) =>
      ofPods(pods, policy, cluster, basis),
    ),
  ].sort(
    (a, b) => Number(a.covered) - Number(b.covered) || Number(!a.why) - Number(!b.why) || compareText(a.key, b.key),
  );
}

/** These controllers replace a pod that has ended, so such a pod does not show that the workload runs. */
const KEPT_RUNNING = ['ReplicaSet', 'StatefulSet', 'ReplicationController'];

/** The policy's entries that match no DaemonSet and no pod. While its pods are not known, no entry is said to be so. */
export function entriesWithNothing(policy: Policy, cluster: Cluster): WorkloadEntry[] {
  const all = cluster.protectedPods(policy);
  if (all === 'unknown') return [];
  const pods = all.filter(
    (pod) => !isDaemon(pod) && !pod.deleting && !(pod.finished && KEPT_RUNNING.includes(pod.owner.kind)),
  );
  const found: Workload[] = [...cluster.daemonSetsOf(policy), ...pods];
  return policy.workloads.filter(
    (entry) => !found.some((workload) => cluster.entriesFor(policy, workload).includes(entry)),
  );
}

/** Whether the DaemonSet would run on the node if it could pass the taints of the policies that protect it. */
function belongsOn(daemonSet: DaemonSet, node: Node, cluster: Cluster): boolean {
  const { labels, taints, selected } = planOf(node, cluster);
  const barriers = barriersTo(daemonSet, { name: node.name, labels, taints, selected }, cluster);
  // A gate that waits for another agent is meant to open, so its taint is no reason to stay away.
  const isAgentGate = ({ policies }: Barrier): boolean => policies.some(({ until }) => until?.workloads);
  return !node.deleting && barriers !== 'ruledOut' && barriers.every(isAgentGate);
}

function runsOn(daemonSet: DaemonSet, { name }: Node, cluster: Cluster): boolean {
  const pods = cluster.daemonPods(daemonSet, name);
  return pods !== 'unknown' && pods.some((pod) => pod.nodeName && isLive(pod));
}

/** The policy's DaemonSets that belong on the node, and have no pod there. */
export function missingFrom(node: Node, policy: Policy, cluster: Cluster): DaemonSet[] {
  return cluster.daemonSetsOf(policy).filter((one) => belongsOn(one, node, cluster) && !runsOn(one, node, cluster));
}

function ofEntry(entry: WorkloadEntry, basis: Basis): Coverage {
  const { namespace, kind, name } = entry;
  const key = reportKey(entry);
  const covered = basis.observed.isIdle(entry);
  const message = kind === 'DaemonSet' ? 'it does not exist' : 'it does not exist, or has no pods';
  const why: Why | undefined = covered ? undefined : { reason: 'WorkloadNotFound', message };
  return { key, namespace, kind, name, wayIn: 'None', desired: 0, placed: 0, covered, missingNodes: [], why };
}

function ofDaemonSet(daemonSet: DaemonSet, policy: Policy, cluster: Cluster, basis: Basis): Coverage {
  const nodes = cluster.state.nodes.values().filter((node) => belongsOn(daemonSet, node, cluster));
  const missing = nodes.filter((node) => !runsOn(daemonSet, node, cluster)).sort((a, b) => compareText(a.name, b.name));
  const { wayIn, obstacle } = wayInOf(daemonSet, policy, cluster);
  const fight: Why | undefined = basis.observed.isFighting(daemonSet)
    ? { reason: 'OperatorFight', message: FIGHT }
    : undefined;
  const [first] = missing;
  const pods = first ? cluster.daemonPods(daemonSet, first.name) : [];
  const [waiting] = pods === 'unknown' ? [] : pods;
  return {
    ...identify(daemonSet),
    wayIn,
    desired: nodes.length,
    placed: nodes.length - missing.length,
    covered: missing.length === 0,
    missingNodes: missing.map(({ name }) => name),
    ...setbacks(daemonSet, missing, cluster, basis),
    why: first ? whyMissing({ workload: daemonSet, obstacle, waiting }, missing, cluster, basis) : (fight ?? obstacle),
  };
}

const FIGHT =
  "its operator keeps trying to remove the toleration; use the operator's own setting for tolerations, " +
  'or set templateInjection: Disabled';

function ofPods(pods: Pod[], policy: Policy, cluster: Cluster, basis: Basis): Coverage[] {
  const byName = pods.toSorted((a, b) => compareText(a.name, b.name));
  const unbound = byName.filter(({ nodeName }) => !nodeName);
  const sample = unbound[0] ?? byName[0];
  if (!sample) return [];
  const { wayIn, obstacle } = wayInOf(sample, policy, cluster);
  const candidates = (sample.nodeName ? [] : [...cluster.state.nodes.values()])
    .filter((node) => planOf(node, cluster).wanting.includes(policy) && !mismatchedField(sample, node))
    .sort((a, b) => compareText(a.name, b.name));
  return [
    {
      ...identify(sample),
      wayIn,
      desired: pods.length,
      placed: pods.length - unbound.length,
      covered: unbound.length === 0,
      missingNodes: [],
      ...setbacks(sample, candidates, cluster, basis),
      why: sample.nodeName
        ? obstacle
        : whyMissing({ workload: sample, obstacle, waiting: sample }, candidates, cluster, basis),
    },
  ];
}

/**
 * Obstacles and backoffs, which only the reconciler can know. They go into the status so that the commands can read
 * them.
 */
function setbacks(workload: Workload, nodes: Node[], { state }: Cluster, basis: Basis): Partial<Coverage> {
  const key = workloadKey(workload);
  const backingOff = nodes.flatMap(({ name }) => {
    const failure = basis.observed.windowFailure(key, name);
    return failure ? { node: name, ...failure } : [];
  });
  return { obstacle: state.obstacle(workload), backingOff: backingOff.length > 0 ? backingOff : undefined };
}

function identify(workload: Workload): Pick<Coverage, 'key' | 'namespace' | 'kind' | 'name'> {
  const { kind, name } = topOwner(workload);
  return { key: workloadKey(workload), namespace: workload.namespace, kind, name };
}

function wayInOf(workload: Workload, policy: Policy, cluster: Cluster): { wayIn: Coverage['wayIn']; obstacle?: Why } {
  const untolerated = policy.taints.filter((taint) => !isTolerated(taint, workload.tolerations));
  const obstacleFor = (taint: Taint): Why | undefined => obstacleTo(taint, workload, cluster);
  const obstacle = blockingTaints(workload, untolerated).map(obstacleFor).find(Boolean);
  if (obstacle) {
    const isLiftable = policy.fallback.mode === 'Untaint' && untolerated.every(({ effect }) => effect !== 'NoExecute');
    return { wayIn: isLiftable ? 'Window' : 'None', obstacle };
  }
  const isInjected =
    untolerated.some((taint) => !obstacleFor(taint)) ||
    policy.taints.some((taint) => workload.injected.includes(textOf(taint)));
  return { wayIn: isInjected ? 'Injection' : 'OwnToleration' };
}

const WOULD_ENTER: Why = { reason: 'DryRun', message: 'it would be given its toleration if the policy were enforced' };

/** The most telling cause: a failed window, then a window that cannot open, then the scheduler's own words. */
function whyMissing(
  { workload, obstacle, waiting }: { workload: Workload; obstacle: Why | undefined; waiting: Pod | undefined },
  nodes: Node[],
  cluster: Cluster,
  basis: Basis,
): Why | undefined {
  const message = waiting?.unschedulable ?? 'its pods are not all bound yet';
  const pending: Why | undefined = basis.isForecast ? undefined : { reason: 'PodsMissing', message };
  if (!obstacle) {
    const [first] = workload.kind === 'DaemonSet' ? nodes : [];
    const permit = first && mayOpen(workload, first, cluster);
    if (permit && 'reason' in permit && permit.reason === 'TaintNotLiftable') return permit;
    return basis.wouldBeInjected?.(workloadKey(workload)) ? WOULD_ENTER : pending;
  }
  for (const { name } of nodes) {
    const failure = basis.observed.windowFailure(workloadKey(workload), name);
    if (failure) return { reason: failure.reason, message: `on ${name}, ${failure.message}; ${obstacle.message}` };
  }
  for (const node of nodes) {
    const permit = mayOpen(workload, node, cluster);
    if (!('reason' in permit) || permit.reason === 'Progressing') continue;
    // With no fallback, the obstacle is the thing to fix.
    const reason = permit.reason === 'FallbackDisabled' ? obstacle.reason : permit.reason;
    return { reason, message: `${obstacle.message}, and no window opens on ${node.name}: ${permit.message}` };
  }
  return pending ? { reason: obstacle.reason, message: `${obstacle.message}; ${message}` } : obstacle;
}
