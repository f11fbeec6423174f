// Whether `relocate` may evict a misplaced pod now, and whether its replacement has arrived.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Pod, isBare, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { asAdmitted, asRequested } from '../injection/new-pod.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { mayOpen } from '../windows/permit.ts';
import { type Misplaced, misplacementOf, misplacementOn } from './misplaced.ts';
import { requirers, steeringFault } from './pool.ts';

/** What the person who runs the command accepts losing. */
export interface Consent {
  force?: true;
  deleteEmptydirData?: true;
}

/** Why the pod must stay where it is, if it must. */
export function reasonToStay(
  { pod, why }: Misplaced,
  policy: Policy,
  cluster: Cluster,
  consent: Consent,
): string | undefined {
  if (isBare(pod) && !consent.force) return 'no controller would replace it; --force evicts it all the same';
  if (pod.hasEmptyDir && !consent.deleteEmptydirData)
    return 'its emptyDir data would be lost; --delete-emptydir-data evicts it all the same';
  const fault = why === 'OutsidePool' ? steeringFault(pod, requirers(pod, cluster), cluster) : undefined;
  if (fault) return fault.message;

  const next = replacementFor(pod, cluster);
  const here = cluster.state.nodes.get(pod.nodeName);
  if (why === 'Unprotected' && here && blockingTaints(next, closedTaints(here)).length === 0)
    return `node ${here.name} does not have the policy's taints yet, so the pod could come back`;
  const isWayOut = (node: Node): boolean =>
    node !== here && mayEnter(next, node, cluster) && !misplacementOn(node, next, policy, cluster);
  if (cluster.state.nodes.values().some(isWayOut)) return undefined;
  return 'it has nowhere else to go: its selector, its affinity, taints or cordons rule out every other node';
}

function replacementFor(pod: Pod, cluster: Cluster): Pod {
  const imposed = cluster.state.namespaces.get(pod.namespace)?.imposedSelector?.labels;
  return asAdmitted({ ...asRequested(pod), nodeSelector: { ...imposed, ...pod.nodeSelector } }, cluster);
}

function mayEnter(pod: Pod, node: Node, cluster: Cluster): boolean {
  if (node.deleting || node.cordoned || mismatchedField(pod, node)) return false;
  return blockingTaints(pod, closedTaints(node)).length === 0 || 'taints' in mayOpen(pod, node, cluster);
}

/** What has become of a replacement. `pod` is the one that is waited for, or has gone wrong. */
export type Arrival =
  { state: 'Arrived'; pod: Pod } | { state: 'LandedWrongly' | 'Awaited'; pod: Pod | undefined; message: string };

/** `newcomers` are the workload's pods that did not exist before the eviction. */
export function arrivalAmong(newcomers: readonly Pod[], policy: Policy, cluster: Cluster): Arrival {
  const wrong = newcomers.find((pod) => misplacementOf(pod, policy, cluster));
  if (wrong) {
    const message = `the replacement ${wrong.name} landed on ${wrong.nodeName}, which is wrong again`;
    return {
      state: 'LandedWrongly',
      pod: wrong,
      message: `${message}; look for nodeName in its template, and run taintkeeper doctor`,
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
  const isStarting = (other: Pod): boolean =>
    isLive(other) && other.readySince === undefined && (pod.readySince !== undefined || isReplacement(other));
  // A ReplicaSet replaces a pod at once. Other controllers may wait until it is gone.
  const isLeaving = (other: Pod): boolean => other.deleting && other.owner.kind !== 'ReplicaSet';
  const unsettled = siblings.find((other) => other !== pod && (isStarting(other) || isLeaving(other)));
  return unsettled && `its workload's pod ${describeWait(unsettled)}`;
}

function describeWait({ name, deleting, nodeName, unschedulable }: Pod): string {
  if (deleting) return `${name} is terminating`;
  return nodeName ? `${name} is not Ready` : `${name} is Pending${unschedulable ? `: ${unschedulable.message}` : ''}`;
}
