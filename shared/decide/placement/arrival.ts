// Whether a replacement has arrived, and whether a workload is ready for its next move.
import { type Pod, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { type Steerer, misplacementOf } from './misplaced.ts';

/** What has become of a replacement. `pod` is the one that is waited for, or has gone wrong. */
export type Arrival =
  { state: 'Arrived'; pod: Pod } | { state: 'LandedWrongly' | 'Awaited'; pod: Pod | undefined; message: string };

/** `newcomers` are the workload's pods that did not exist before the eviction. */
export function arrivalAmong(newcomers: readonly Pod[], policy: Steerer, cluster: Cluster): Arrival {
  const wrong = newcomers.find((pod) => misplacementOf(pod, policy, cluster));
  if (wrong) {
    const fate = wrong.nodeName ? `landed on ${wrong.nodeName}, which is wrong again` : 'was steered wrongly again';
    return {
      state: 'LandedWrongly',
      pod: wrong,
      message: `the replacement ${wrong.name} ${fate}; run taintkeeper doctor`,
    };
  }
  const [pod] = newcomers
    .filter(({ deleting, failed }) => !deleting && !failed)
    .sort((a, b) => Number(isUp(a, cluster)) - Number(isUp(b, cluster)));
  if (!pod)
    return {
      state: 'Awaited',
      pod,
      message: newcomers.length > 0 ? 'its replacement has failed' : 'no replacement has been created',
    };
  return isUp(pod, cluster)
    ? { state: 'Arrived', pod }
    : { state: 'Awaited', pod, message: `the replacement ${describeWait(pod)}` };
}

/** A Job's pod may finish between two looks. A node that is too new to be known cannot be judged yet. */
function isUp(pod: Pod, { state }: Cluster): boolean {
  const hasRun = pod.readySince !== undefined || pod.finished;
  return hasRun && state.nodes.get(pod.nodeName) !== undefined;
}

/**
 * Why the workload cannot spare this pod yet. An earlier run may have been interrupted in the middle of a move, and
 * only the workload's other pods can show that.
 */
export function unfinishedMove(
  pod: Pod,
  siblings: readonly Pod[],
  isMisplaced: (pod: Pod) => boolean,
): string | undefined {
  // Evicting a pod that is not Ready costs nothing, so it only waits for what looks like a replacement.
  const isReplacement = (other: Pod): boolean =>
    !isMisplaced(other) && (!other.nodeName || other.placedAt > pod.placedAt);
  // A StatefulSet makes no pod while one with a lower ordinal is not Ready.
  const comesFirst = ({ name }: Pod): boolean =>
    pod.owner.kind === 'StatefulSet' && ordinalOf(name) < ordinalOf(pod.name);
  const isStarting = (other: Pod): boolean =>
    isLive(other) &&
    other.readySince === undefined &&
    (pod.readySince !== undefined || isReplacement(other) || comesFirst(other));
  // A ReplicaSet replaces a pod at once. Other controllers may wait until it is gone.
  const isLeaving = (other: Pod): boolean => other.deleting && other.owner.kind !== 'ReplicaSet';
  const unsettled = siblings.find((other) => other !== pod && (isStarting(other) || isLeaving(other)));
  return unsettled && `its workload's pod ${describeWait(unsettled)}`;
}

export const ordinalOf = (name: string): number => Number(name.slice(name.lastIndexOf('-') + 1)) || 0;

function describeWait({ name, deleting, nodeName, unschedulable }: Pod): string {
  if (deleting) return `${name} is terminating`;
  return nodeName ? `${name} is not Ready` : `${name} is Pending${unschedulable ? `: ${unschedulable.message}` : ''}`;
}
