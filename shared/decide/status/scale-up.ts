// New pods and nodes are not yet as a policy wants them, for a moment. That turns no green policy red.
import type { Node } from '../../api/node.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { growersFor } from '../cluster/node-pools.ts';
import type { Basis } from './causes.ts';

/** Timestamps have whole seconds, and the scheduler may have a queue. */
const MOMENT_MS = 10_000;
export const NEW_NODE_MS = 300_000;

export const isYounger = (since: string, ms: number, { now }: Pick<Basis, 'now'>): boolean =>
  now !== undefined && Date.parse(now) - Date.parse(since) < ms;

export const hasJustJoined = ({ created }: Node, basis: Basis): boolean => isYounger(created, MOMENT_MS, basis);

/** Whether the scheduler has yet to try the pod, or Karpenter can be expected to add a node for it. */
export function isOnItsWay(pod: Pod, cluster: Cluster, basis: Basis): boolean {
  if (!pod.unschedulable) return isYounger(pod.placedAt, MOMENT_MS, basis);
  return (
    pod.unschedulable.triedNodes && isYounger(pod.placedAt, NEW_NODE_MS, basis) && growersFor(pod, cluster).length > 0
  );
}
