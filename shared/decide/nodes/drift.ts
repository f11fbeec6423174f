// Drift is a taint or label that a policy wants and that someone removed from a node.
import { isNewer } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { readOwned } from '../../api/records.ts';
import type { Taint } from '../../api/taints.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { type NodeChange, entriesOf, isOn } from './ownership.ts';

/**
 * The changes that repair drift. Our record shows what we had added. `settled` is the node as it was when it last
 * needed no change, which also shows what others had added, and what was removed together with the record.
 */
export function driftOf(node: Node, changes: readonly NodeChange[], settled: Node | undefined): NodeChange[] {
  const records = readOwned(node.owned);
  const recorded = records === 'damaged' ? [] : entriesOf(records);
  return changes.filter(
    (change) =>
      change.action === 'add' &&
      (recorded.some(({ field, text }) => field === change.field && text === change.text) ||
        (settled?.uid === node.uid && isOn(settled, change))),
  );
}

/** A time during which a node was without taints that it should have had. */
export interface Exposure {
  taints: Taint[];
  /** A timestamp at which the node is known to have had them. */
  since: string;
  /** The version of the node that lacked them. */
  resourceVersion: string;
  /** Whether the leader saw the taints go, so that this version is the very one that removed them. */
  wasSeen: boolean;
}

/** The pods that owe their place to the missing taints. */
export function intrudersDuring(
  { taints, since, resourceVersion, wasSeen }: Exposure,
  pods: readonly Pod[],
  cluster: Cluster,
): Pod[] {
  const cameLater = (pod: Pod): boolean => {
    // Timestamps are in whole seconds, and `since` may be long before the removal. The order of the writes tells more.
    const isNeeded = wasSeen || pod.placedAt === since;
    return pod.placedAt >= since && (!isNeeded || isNewer(pod.resourceVersion, resourceVersion));
  };
  return pods.filter(
    (pod) =>
      cameLater(pod) &&
      pod.owner.kind !== 'Node' &&
      !blockingTaints(pod, taints).every((taint) => cluster.letsPass(pod, taint)),
  );
}
