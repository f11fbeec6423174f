// The workloads that are in an exclusive pool, or wait for it, although no policy lists them there.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { MAX_WORKLOADS } from '../../api/policy/status.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { byWorkload, identify } from '../cluster/matching.ts';
import { type Known, UNSCHEDULED, orNone, where } from '../cluster/state.ts';
import { unselected } from '../kubernetes/filters/node-affinity.ts';
import { untoleratedTaint } from '../kubernetes/filters/taints.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { isIntruderOn, mayPassATaint, refuserOn, refuses } from '../nodes/exclusive-pools.ts';
import { poolOf } from '../nodes/selection.ts';
import { whyNoNodeLeft } from './ban-coverage.ts';
import { type Coverage, NO_PODS } from './causes.ts';

/** Unlike `isLive`, this is not misled by a pod that claims a node as its owner. */
const runs = ({ nodeName, finished, deleting }: Pod): boolean => nodeName !== '' && !finished && !deleting;

export function* intrudersIn(policy: Policy, cluster: Cluster): Steps<Known<Pod[]>> {
  if (!policy.exclusive) return [];
  const found = yield* flatMapInSteps<Node, Pod | 'unknown'>(poolOf(policy, cluster), (node) => {
    const pods = cluster.state.residentsOn(node.name);
    return pods === 'unknown' ? pods : pods.filter((pod) => runs(pod) && isIntruderOn(node, pod, cluster));
  });
  const pods = found.filter((pod) => pod !== 'unknown');
  return pods.length < found.length ? 'unknown' : pods;
}

export function* intruderCoverage(policy: Policy, cluster: Cluster): Steps<Known<Coverage[]>> {
  const intruders = yield* intrudersIn(policy, cluster);
  if (intruders === 'unknown' || !policy.exclusive) return intruders === 'unknown' ? intruders : [];
  const inside = byWorkload(intruders).map((pods): Coverage => {
    const [first] = pods;
    const remedy = cluster.isPerNode(first)
      ? 'list it in the policy, with placement: Never if it is to stay off'
      : `list it in the policy, or see with taintkeeper relocate ${policy.name} --dry-run how it can be moved`;
    const message = `${pods.length} of its pods ${pods.length === 1 ? 'runs' : 'run'} in the exclusive pool, such as ${first.name} on ${first.nodeName}; ${remedy}`;
    return { ...unlisted(first, pods.length), covered: false, why: { reason: 'Intruders', message } };
  });
  // The pool has done its job for a pod that it turned away, so that is only a remark.
  const waiting = orNone(cluster.state.residentsOn(UNSCHEDULED)).filter((pod) => pod.unschedulable && pod.steered);
  const outside = yield* flatMapInSteps(byWorkload(waiting).slice(0, MAX_WORKLOADS), (pods): Coverage | [] => {
    const why = whyNoNodeLeft(pods[0], policy, cluster);
    return why ? { ...unlisted(pods[0], pods.length), covered: true, why } : [];
  });
  return [...inside, ...(yield* refusedDaemonSets(policy, cluster)), ...outside];
}

/** Its controller gives up a round at the first refusal, and counts each refused pod as unavailable, so other nodes suffer too. */
function refusedDaemonSets(policy: Policy, cluster: Cluster): Steps<Coverage[]> {
  const unlistedOnes = where(
    cluster.state.daemonSets,
    (one) => !one.deleting && !cluster.protects(policy, one) && mayPassATaint(one),
  );
  return flatMapInSteps(refuses(policy) ? unlistedOnes : [], (daemonSet): Coverage | [] => {
    const node = poolOf(policy, cluster).find(
      (one) => refuserOn(one, daemonSet, cluster) && !unselected(daemonSet, one) && !untoleratedTaint(daemonSet, one),
    );
    const message =
      `its pods for the exclusive pool's nodes, such as ${node?.name}, are refused, which stalls its rollouts and can leave other ` +
      'new nodes without it; list it in the policy, with placement: Never if it is to stay off';
    return node ? { ...unlisted(daemonSet, 0), covered: false, why: { reason: 'DaemonSetRefused', message } } : [];
  });
}

const unlisted = (first: Workload, desired: number): Omit<Coverage, 'covered' | 'why'> => ({
  ...identify(first),
  ...NO_PODS,
  isBanned: true,
  desired,
});
