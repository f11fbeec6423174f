// What the DaemonSet controller would do on a node, if a window were open there.
import type { Node } from '../../api/node.ts';
import { type DaemonSet, type Pod, isLive, revisionOf } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { mayOpen } from './permit.ts';

/** Whether the DaemonSet controller would create a pod here if the taints were gone. */
export function lacksPod(daemonSet: DaemonSet, node: Node, cluster: Cluster): boolean {
  // The controller creates a pod only once the old one is gone. The exception is a rollout with maxSurge, which keeps
  // an old pod that is not Ready until its successor exists.
  const awaitsSurge = (pod: Pod): boolean =>
    daemonSet.surges && isLive(pod) && pod.readySince === undefined && revisionOf(pod) !== revisionOf(daemonSet);
  const pods = cluster.daemonPods(daemonSet, node.name);
  return pods !== 'unknown' && pods.every(awaitsSurge);
}

/**
 * The node to open for a rollout that cannot start. The controller wants a DaemonSet only on the nodes whose taints it
 * tolerates. If there are none, a percentage of them is 0, and it never replaces a pod. One open node gets it going.
 */
export function stalledRolloutOn(daemonSet: DaemonSet, cluster: Cluster): Node | undefined {
  if (!daemonSet.rollsByPercentage || !daemonSet.observed) return undefined;
  let found: Node | undefined;
  for (const node of cluster.state.nodes.values().filter((one) => !mismatchedField(daemonSet, one))) {
    const pods = cluster.daemonPods(daemonSet, node.name);
    const isUnderWay = pods === 'unknown' || pods.some(({ deleting }) => deleting);
    if (isUnderWay || blockingTaints(daemonSet, node.taints).length === 0) return undefined;
    const isOutdated = pods.length > 0 && pods.every((pod) => revisionOf(pod) !== revisionOf(daemonSet));
    if (isOutdated && (!found || node.name < found.name) && 'taints' in mayOpen(daemonSet, node, cluster)) found = node;
  }
  return found;
}
