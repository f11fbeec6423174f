// The pods that are about to take room on a node, whoever set them going. An earlier run may have, so this goes by the cluster.
import { groupBy } from '../../api/group-by.ts';
import { type Pod, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { ownerKey, workloadKey } from '../cluster/matching.ts';
import { knownPods } from '../cluster/state.ts';
import { asDefaulted } from '../injection/new-pod.ts';
import { needsWindows } from '../windows/entry.ts';
import { replacementFor } from './moves.ts';
import { asAdmitted } from './next-pod.ts';

export function podsUnderWay(cluster: Cluster): Pod[] {
  const pods = knownPods(cluster.state).filter((pod) => !cluster.isPerNode(pod));
  // A pod that the scheduler has given up on fits none of the nodes that have room now.
  const unbound = pods.filter(
    (pod) => !pod.nodeName && isLive(pod) && !pod.isGated && (!pod.unschedulable || needsWindows(pod, cluster)),
  );
  const groups = groupBy(pods, (pod) => [...new Set([ownerKey(pod), workloadKey(pod)])]);
  const missing = [...cluster.state.catalog.controllers].flatMap(([key, { template, replicas = 0 }]) => {
    const own = groups.get(key) ?? [];
    const count = Math.min(replicas - own.filter(isLive).length, MAX_MISSING);
    if (count <= 0) return [];
    const leaving = own.find(({ deleting }) => deleting);
    const next = leaving
      ? replacementFor(leaving, cluster)
      : asAdmitted(asDefaulted(template, own, cluster).workload, cluster);
    return Array.from({ length: count }, () => next);
  });
  return [...missing, ...unbound];
}

/** A controller that lacks more is most likely stuck. */
const MAX_MISSING = 5;
