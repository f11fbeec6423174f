// When an open window is to close, and who got in that should not have.
import type { Marker } from '../../api/marker.ts';
import { keyOf } from '../../api/meta.ts';
import { WINDOW } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import { sameIntent } from '../../api/policy/policy.ts';
import type { OutcomeReason, Why } from '../../api/policy/reasons.ts';
import { readWindow } from '../../api/records.ts';
import { taintId, textOf } from '../../api/taints.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { type Known, UNSCHEDULED } from '../cluster/state.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import type { Candidate } from './candidates.ts';
import { fitsPattern } from './passes.ts';
import { mayOpen } from './permit.ts';

export type Outcome = Why<OutcomeReason>;

/** A reason not to open the node for these candidates, or to close it now. `marker` is as the cluster has it now. */
export function objection(
  candidates: readonly Candidate[],
  node: Node | undefined,
  marker: Marker | undefined,
  cluster: Cluster,
): Outcome | undefined {
  if (!node || node.uid !== candidates[0]?.node.uid) return { reason: 'NodeDeleted', message: 'the node was deleted' };
  if (!marker || marker.deleting) return { reason: 'MarkerDeleted', message: "the window's marker was deleted" };
  const changed = candidates
    .flatMap(({ policies }) => policies)
    .find((policy) => !sameIntent(policy, cluster.policies.get(policy.name)));
  if (changed) return { reason: 'PolicyChanged', message: `policy ${changed.name} was changed or deleted` };
  for (const entrant of candidates.flatMap(({ entrants }) => entrants)) {
    const permit = mayOpen(entrant, node, cluster);
    if ('reason' in permit) return permit;
    const extra = permit.taints.find((taint) => !marker.taints.some((lifted) => textOf(lifted) === textOf(taint)));
    if (extra) return { reason: 'TaintNotLiftable', message: `${textOf(extra)} was added to the node` };
  }
  return undefined;
}

/** Whether someone has undone part of the lift. */
export function interference(node: Node | undefined, marker: Marker): Outcome | undefined {
  const back = node?.taints.find((taint) => marker.taints.some((lifted) => taintId(lifted) === taintId(taint)));
  if (back) return { reason: 'TaintReturned', message: `someone put ${textOf(back)} back` };
  if (!node || readWindow(node.window)?.id === marker.uid) return undefined;
  return { reason: 'WindowInterrupted', message: `someone removed the annotation ${WINDOW}` };
}

/** The entrant's pod now, if it has one. `before` are the uids of the pods that were on the node already. */
export function podOf(
  entrant: Workload,
  node: string,
  before: ReadonlySet<string>,
  cluster: Cluster,
): Known<Pod | undefined> {
  const find = (pods: Known<readonly Pod[]>, test: (pod: Pod) => boolean): Known<Pod | undefined> =>
    pods === 'unknown' ? pods : pods.find(test);
  if (entrant.kind === 'DaemonSet') return find(cluster.daemonPods(entrant, node), ({ uid }) => !before.has(uid));
  const isIt = ({ uid }: Pod): boolean => uid === entrant.uid;
  return cluster.state.knownPodsOn(UNSCHEDULED).find(isIt) ?? find(cluster.state.podsIn(entrant.namespace), isIt);
}

/** How the window has ended for one entrant. Undefined while it still needs the window. */
export function entrantOutcome(entrant: Workload, pod: Known<Pod | undefined>, cluster: Cluster): Outcome | undefined {
  if (pod === 'unknown') return undefined;
  const key = workloadKey(entrant);
  if (pod?.nodeName) return { reason: 'PodBound', message: `pod ${keyOf(pod)} was bound` };
  const current = entrant.kind === 'Pod' ? pod : cluster.state.daemonSets.get(keyOf(entrant));
  if (current?.uid !== entrant.uid || current.deleting)
    return { reason: 'WorkloadDeleted', message: `${key} was deleted` };
  if (pod?.unschedulable === undefined) return undefined;
  // The pod is unschedulable for another reason only if the scheduler now counts fewer tainted nodes than before, which
  // shows that it has seen this node open. If a later scheduler words its message differently, the window times out.
  const before = entrant.kind === 'Pod' ? (entrant.unschedulable?.taintedNodes ?? 0) : 1;
  const { taintedNodes = Infinity, message } = pod.unschedulable;
  return taintedNodes < before
    ? { reason: 'PodUnschedulable', message: `pod ${keyOf(pod)} cannot be scheduled: ${message}` }
    : undefined;
}

/**
 * The pods that got onto the node through the window although the marker did not name them. Timestamps are in whole
 * seconds, so `before` gives the uids of the pods that were on the node already, where we know them.
 */
export function intruders(marker: Marker, pods: readonly Pod[], before: ReadonlySet<string> = new Set()): Pod[] {
  const hasPass = (pod: Pod): boolean =>
    marker.passes.pods.includes(keyOf(pod)) ||
    (marker.passes.pods.some((pattern) => fitsPattern(pattern, keyOf(pod))) &&
      marker.passes.daemonSets.includes(`${pod.namespace}/${pod.owner.name}`));
  return pods.filter(
    (pod) =>
      !before.has(pod.uid) &&
      pod.placedAt >= marker.created &&
      pod.owner.kind !== 'Node' &&
      !hasPass(pod) &&
      !marker.taints.every((taint) => isTolerated(taint, pod.tolerations)),
  );
}
