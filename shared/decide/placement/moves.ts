// How `relocate` moves a misplaced pod, or why it must not. In a surge the replacement is Ready before the pod goes, so the real
// scheduler decides. An eviction cannot be undone, so the model of the scheduler must find a node first.
import { type Amounts, maxOf } from '../../api/amounts.ts';
import type { Controller } from '../../api/controller.ts';
import { keyOf } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Pod, isBare } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { topOwner } from '../cluster/matching.ts';
import { orNone } from '../cluster/state.ts';
import { asRequested } from '../injection/new-pod.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { volumeOf } from '../kubernetes/filters/volumes.ts';
import { doubtOf } from '../kubernetes/scheduler.ts';
import { refuserOf } from '../nodes/exclusive-pools.ts';
import { poolOf } from '../nodes/selection.ts';
import { entryTo } from '../windows/entry.ts';
import { riskToJob } from './jobs.ts';
import { type Misplaced, type Steerer, exists, misplacementOn, reservingTaints } from './misplaced.ts';
import { asAdmitted } from './next-pod.ts';
import { requirers, steeringFault } from './pool.ts';
import { Room } from './room.ts';

/** What the person who runs the command accepts. */
export interface Consent {
  force?: true;
  deleteEmptydirData?: true;
  allowPending?: true;
}

/** What a command has found out about a workload by requests of its own. */
export interface Probed {
  /** It is fresher than the catalog's. */
  controller?: Controller | undefined;
  /** What a dry run of a new pod was given, as by a LimitRange. */
  requests?: Amounts | undefined;
  /** Why its pods cannot be let go. */
  patchRefusal?: string | undefined;
  /** What a dry run of a new pod showed. */
  admission?: { fault: 'Untouched' | 'Refused'; message: string } | undefined;
}

/** `isDoubt` says that the pod stays only for lack of a fact, which the reconciler never has. */
export interface Stay {
  how: 'Stay';
  reason: string;
  /** The flag that overrides the reason. */
  override?: string | undefined;
  isDoubt?: boolean;
}

export interface Go {
  how: 'Surge' | 'Evict';
  /** The replacement, and a node that would take it if one is known. */
  next: Pod;
  node: Node | undefined;
  /** Why no node is known. */
  trouble?: string | undefined;
  /** Why a Deployment's pod does not surge. */
  noSurge?: string | undefined;
}

export type Move = Stay | Go;

const stay = (reason: string, override?: string, isDoubt = false): Stay => ({ how: 'Stay', reason, override, isDoubt });
const FORCE = '--force evicts it all the same';
const PENDING = 'if an autoscaler will add a node, --allow-pending moves it all the same';

export function moveOf(misplaced: Misplaced, policy: Steerer, room: Room, consent: Consent, probed: Probed = {}): Move {
  const [{ pod, why }, { cluster }] = [misplaced, room];
  const controller = probed.controller ?? cluster.controllerOf(pod);
  if (pod.nodeName && cluster.isPerNode(pod))
    return stay('it was made for its node, so only a change of its DaemonSet or controller takes it off');
  const loss = lossFrom(pod, controller, room, consent);
  if (loss) return loss;
  // The pod may have been resized in place, or be older than a default.
  const next = {
    ...replacementFor(pod, cluster),
    requests: maxOf([pod.requests, controller?.template.requests, probed.requests]),
  };
  if (isBare(pod)) return { how: 'Evict', next, node: undefined };
  if (probed.admission?.fault === 'Untouched') return stay(probed.admission.message);
  const refusal = probed.admission && !consent.force ? stay(probed.admission.message, FORCE) : undefined;
  if (why === 'SteeredElsewhere' || !exists(policy)) return refusal ?? { how: 'Evict', next, node: undefined };

  const futility = whyFutile(misplaced, next, controller, cluster);
  if (futility) return stay(futility);
  const move = wayToGo(misplaced, next, room, consent, { ...probed, controller }, refusal);
  return whyItMayReturn(misplaced, next, move, policy, room) ?? move;
}

/** Under `exclusive: Report` nothing steers the replacement. A surge is worth a try all the same, since it can be undone. */
function whyItMayReturn({ why }: Misplaced, next: Pod, move: Move, policy: Policy, room: Room): Stay | undefined {
  if (why === 'OutsidePool' || move.how === 'Stay') return undefined;
  const { cluster } = room;
  const isWrong = (node: Node): boolean => misplacementOn(node, next, policy, cluster) !== undefined;
  const open = poolOf(policy, cluster).find((node) => entryTo(next, node, cluster) === 'Open' && isWrong(node));
  if (!open) return undefined;
  if (blockingTaints(next, reservingTaints(policy, open, cluster)).length > 0 && why !== 'Banned')
    return stay(`node ${open.name} does not have the policy's taints yet, so the pod could come back`);
  if (why === 'Intruder' && move.how === 'Surge' && !room.waysFor(next).every(isWrong)) return undefined;
  const remedy =
    why === 'Banned' ? "the policy's status says why" : 'take its toleration away, or set exclusive: Enforce';
  return stay(`its replacement is not steered away, and could come back to ${open.name}; ${remedy}`);
}

function wayToGo(misplaced: Misplaced, next: Pod, room: Room, consent: Consent, probed: Probed, refusal?: Stay): Move {
  const [{ pod }, { cluster }, { controller }] = [misplaced, room, probed];
  if (controller?.isRollingOut && !consent.force) return stay('its workload is in a rollout', FORCE);
  const noSurge = whyNoSurge(pod, controller, cluster) ?? probed.patchRefusal;
  const blocked = noSurge === undefined || !controller ? whySurgeFails(pod, next, room, probed) : undefined;
  if (blocked && !consent.force) return stay(blocked, FORCE, !controller);
  if ((noSurge ?? blocked) === undefined) return surgeOf(misplaced, next, room, consent);
  return refusal ?? evictionOf(pod, next, noSurge ?? blocked ?? '', room, consent);
}

/** What stops a Deployment's replacement for only as long as the pod itself is there. */
function whySurgeFails(pod: Pod, next: Pod, room: Room, { admission }: Probed): string | undefined {
  if (topOwner(pod).kind !== 'Deployment') return undefined;
  if (admission) return admission.message;
  const isOwnRival =
    (next.constraints.antiAffinity ?? next.constraints.spread) &&
    'reason' in room.find(next) &&
    !('reason' in room.without(pod, () => room.find(next)));
  return isOwnRival
    ? 'the pod itself keeps its replacement off every node, so it cannot move without a gap'
    : undefined;
}

/** What would be lost with the pod, wherever its replacement went. */
function lossFrom(pod: Pod, controller: Controller | undefined, room: Room, consent: Consent): Stay | undefined {
  if (isBare(pod) && !consent.force) return stay('no controller would replace it', FORCE);
  if (pod.hasEmptyDir && pod.nodeName && !consent.deleteEmptydirData)
    return stay('its emptyDir data would be lost', '--delete-emptydir-data evicts it all the same');
  if (consent.force) return undefined;
  if (pod.owner.kind !== 'Job')
    return pod.runsOnce ? stay(`it runs once, and its ${pod.owner.kind} may fail and make no other`, FORCE) : undefined;
  if (!controller?.job) return stay('its Job was not read, and might fail', FORCE, true);
  const siblings = orNone(room.cluster.state.podsIn(pod.namespace)).filter(
    ({ owner }) => owner.kind === 'Job' && owner.name === pod.owner.name,
  );
  const risk = riskToJob(pod, controller.job, siblings, room.movesOf(pod));
  return risk ? stay(risk, `let it finish, or ${FORCE}`) : undefined;
}

/** An ephemeral volume is made anew wherever the pod goes. */
export function replacementFor(pod: Pod, cluster: Cluster): Pod {
  const imposed = cluster.state.namespaces.get(pod.namespace)?.imposedSelector?.labels;
  const claims = pod.claims.filter((claim) => !claim.startsWith('*'));
  return asAdmitted({ ...asRequested(pod), claims, nodeSelector: { ...imposed, ...pod.nodeSelector } }, cluster);
}

/** Why the replacement would land no better, however many nodes there were. */
function whyFutile(
  { pod, why }: Misplaced,
  next: Pod,
  controller: Controller | undefined,
  cluster: Cluster,
): string | undefined {
  if (controller?.template.nodeName) return `its template names the node ${controller.template.nodeName}`;
  const isLocal = (claim: string): boolean | undefined =>
    volumeOf(pod, claim, cluster.state.catalog)?.nodeAffinity?.every(({ matchExpressions, matchFields }) =>
      [matchExpressions ?? [], matchFields ?? []]
        .flat()
        .some(
          ({ key, operator, values }) =>
            /(hostname|\.name|\/node(name)?)$/.test(key) && operator === 'In' && values?.length === 1,
        ),
    );
  if (next.claims.some(isLocal)) return `its volume ties it to the node ${pod.nodeName}`;
  const refuser = refuserOf(next, cluster);
  if (refuser)
    return `the exclusive policy ${refuser.name} would refuse its replacement; take its toleration away, or opt its namespace in`;
  const fault = why === 'OutsidePool' ? steeringFault(pod, requirers(pod, cluster), cluster) : undefined;
  return fault?.reason === 'NoNodesSelected' ? undefined : fault?.message;
}

/** Empty for a pod that is not a Deployment's, since that needs no saying. */
function whyNoSurge(pod: Pod, controller: Controller | undefined, { state }: Cluster): string | undefined {
  if (topOwner(pod).kind !== 'Deployment' || pod.owner.kind !== 'ReplicaSet') return '';
  if (!controller) return 'its Deployment was not read';
  if (!controller.surges) return 'its Deployment has the strategy Recreate, or maxSurge 0';
  if (controller.isRollingOut) return 'its Deployment is in a rollout';
  const isExclusive = (name: string): boolean =>
    !name.startsWith('*') && !state.catalog.claims.get(keyOf({ namespace: pod.namespace, name }))?.isShared;
  return pod.claims.some(isExclusive) ? 'only one node can mount its volume' : undefined;
}

function surgeOf({ pod, why }: Misplaced, next: Pod, room: Room, { allowPending }: Consent): Move {
  const { cluster } = room;
  const found = room.find(next);
  if (!('reason' in found)) return { how: 'Surge', next, node: found };
  const isPoolEmpty =
    why === 'OutsidePool' && requirers(pod, cluster).every((policy) => poolOf(policy, cluster).length === 0);
  if (room.waysFor(next).length === 0 && !isPoolEmpty && !allowPending) return stay(found.reason, PENDING);
  if (room.mayPreempt(next)) return stay(`${found.reason}, and its replacement would preempt other pods`);
  return { how: 'Surge', next, node: undefined, trouble: found.reason };
}

function evictionOf(pod: Pod, next: Pod, noSurge: string, room: Room, { allowPending }: Consent): Move {
  const found = room.findAfterEviction(pod, next);
  const doubt = doubtOf(next, room.cluster.site);
  const trouble =
    'reason' in found ? found.reason : doubt && `it cannot be told whether a node would take it: ${doubt}`;
  if ('reason' in found && allowPending && room.mayPreempt(next))
    return stay(`${found.reason}, and its replacement would preempt other pods`);
  if (trouble && !allowPending) return stay(trouble, PENDING, !('reason' in found));
  return { how: 'Evict', next, node: 'reason' in found ? undefined : found, trouble, noSurge: noSurge || undefined };
}

export const describeStay = ({ reason, override }: Stay): string => (override ? `${reason}; ${override}` : reason);

/** Why the pod is not expected to end up in its place. */
export function obstacleToMove({ why }: Misplaced, move: Move): Stay | undefined {
  if (move.how !== 'Stay' && (move.node ?? why === 'SteeredElsewhere')) return undefined;
  return move.how === 'Stay' ? move : stay(move.trouble ?? '');
}

/** Each move counts the room that the earlier ones take and leave. A pod that waits goes first, as its replacement will. */
export function planMoves(
  misplaced: readonly Misplaced[],
  policy: Steerer,
  room: Room,
  consent: Consent = {},
  probedFor: (pod: Pod) => Probed | undefined = () => undefined,
): (Misplaced & { move: Move })[] {
  return misplaced
    .toSorted((a, b) => Number(b.why === 'SteeredElsewhere') - Number(a.why === 'SteeredElsewhere'))
    .map((one) => {
      const move = moveOf(one, policy, room, consent, probedFor(one.pod));
      if (move.how !== 'Stay' && !isBare(one.pod)) room.assume(one.pod, move.next, move.node);
      return { ...one, move };
    });
}
