// From a review to its patch. No I/O.
import { isDeepStrictEqual } from 'node:util';
import type { NodeAffinity } from '../shared/api/affinity.ts';
import { type Labels, splitList } from '../shared/api/meta.ts';
import { HAND_OVER, INJECTED, NAME, ORPHAN, OWNED, RELEASE, STEERED, TIME_LIMITS } from '../shared/api/names.ts';
import type { Namespace, Node } from '../shared/api/node.ts';
import { textOf } from '../shared/api/taints.ts';
import type { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import {
  type Injection,
  MAX_INJECTED,
  TOO_MANY,
  admitDaemonSet,
  droppedTolerations,
} from '../shared/decide/injection/injection.ts';
import { admitPod } from '../shared/decide/injection/new-pod.ts';
import { keptAffinity, keptTolerations } from '../shared/decide/injection/pod-update.ts';
import { keptTaints, taintsAtRegistration } from '../shared/decide/nodes/admission.ts';
import type { NodeChange } from '../shared/decide/nodes/ownership.ts';
import { type Operation, annotationPatch, listPatch } from './patch.ts';
import { type PodTarget, type Review, type Target, readDaemonSet, readNode, readPod } from './review.ts';

/** A request that would have undone something that we added. */
export type Undoing =
  | { kind: 'DaemonSet'; daemonSet: Target }
  | { kind: 'Node'; node: Node; removed: NodeChange[]; fieldManager: string; username: string };

export interface Mutation {
  kind: 'Pod' | 'DaemonSet' | 'Node' | 'Other';
  patch: Operation[];
  /** The pod or DaemonSet, if it was read. */
  target?: Target;
  /** Shown to whoever sent the request. */
  warnings?: string[];
  undoing?: Undoing | undefined;
}

export function mutate(review: Review, namespace: Namespace | undefined, policies: PolicySet): Mutation {
  const { kind, operation, subResource } = review;
  switch (subResource ? '' : `${operation} ${kind.group ?? ''}/${kind.kind}`) {
    case 'CREATE /Pod':
      return mutatePod(review, namespace, policies);
    case 'UPDATE /Pod':
      return keepPodAdditions(review);
    case 'CREATE apps/DaemonSet':
    case 'UPDATE apps/DaemonSet':
      return mutateDaemonSet(review, namespace, policies);
    case 'CREATE /Node':
      return { kind: 'Node', patch: mutateNode(review, policies) };
    case 'UPDATE /Node':
      return keepNodeTaints(review, policies);
    default:
      return { kind: 'Other', patch: [] };
  }
}

function mutatePod(review: Review, namespace: Namespace | undefined, policies: PolicySet): Mutation {
  if (!namespace?.optedIn) return { kind: 'Pod', patch: [] };
  const target = readPod(review.object, namespace.name);
  return { kind: 'Pod', target, patch: podPatch(target, namespace, policies) };
}

function podPatch(subject: PodTarget, namespace: Namespace, policies: PolicySet): Operation[] {
  // The mirror of a static pod describes what the kubelet already runs.
  if (subject.owner.kind === 'Node') return [];
  const after = admitPod(subject, subject.steering, namespace, policies);
  const isSteered = after.steering !== subject.steering;
  const isTolerating = !isDeepStrictEqual(after.tolerations, subject.tolerations);
  if (!isSteered && !isTolerating && after.timeLimits === subject.timeLimits) return [];
  const records = { [STEERED]: after.steering.steered, [TIME_LIMITS]: after.timeLimits };
  return [
    ...injectionPatch(subject, isTolerating ? after : { ...after, tolerations: subject.tolerations }, records),
    ...(isSteered ? [affinityPatch(subject, after.steering.affinity)] : []),
  ];
}

function affinityPatch({ hasAffinity }: PodTarget, nodeAffinity: NodeAffinity): Operation {
  return hasAffinity
    ? { op: 'add', path: '/spec/affinity/nodeAffinity', value: nodeAffinity }
    : { op: 'add', path: '/spec/affinity', value: { nodeAffinity } };
}

function keepPodAdditions(review: Review): Mutation {
  const [target, old] = [
    readPod(review.object, review.namespace ?? ''),
    readPod(review.oldObject, review.namespace ?? ''),
  ];
  const tolerations = keptTolerations(target.tolerations, old);
  const affinity = keptAffinity(target.steering.affinity, old.steering);
  const patch: Operation[] = [];
  if (!isDeepStrictEqual(tolerations, target.tolerations))
    patch.push({ op: 'add', path: '/spec/tolerations', value: tolerations });
  if (!isDeepStrictEqual(affinity, target.steering.affinity)) patch.push(affinityPatch(target, affinity));
  // A client that replaces the whole pod drops our records too.
  const records = Object.fromEntries([INJECTED, STEERED, TIME_LIMITS].map((key) => [key, old.annotations?.[key]]));
  return {
    kind: 'Pod',
    target,
    patch: patch.length > 0 ? [...patch, ...annotationPatch(target.annotations, records)] : [],
  };
}

function mutateDaemonSet(review: Review, namespace: Namespace | undefined, policies: PolicySet): Mutation {
  const subject = readDaemonSet(review.object, review.namespace ?? '');
  const old = review.oldObject ? readDaemonSet(review.oldObject, subject.namespace) : undefined;
  // The reconciler asks for a release with an annotation. If the stored object has it too, it is left over from a
  // request that the webhook did not see, and is ignored.
  const asked = (key: string): string[] =>
    old && old.annotations?.[key] === undefined ? splitList(subject.annotations?.[key]) : [];
  const handOver = asked(HAND_OVER).flatMap((entry) => (entry === 'all' ? (old?.injected ?? []) : entry));
  const after = admitDaemonSet(
    { subject, old, release: asked(RELEASE), orphan: asked(ORPHAN), handOver },
    namespace,
    policies,
  );
  const isRevert = old && (subject.wasReverted || droppedTolerations(subject, old).length > 0);
  const isMistaken =
    subject.annotations?.[HAND_OVER] !== undefined && !handOver.some((entry) => old?.injected.includes(entry));
  const warnings = [
    ...(isMistaken
      ? [`nothing was handed over: give all, or entries of ${INJECTED}, which has ${old?.injected.join() || 'none'}`]
      : []),
    ...(after.injected.length >= MAX_INJECTED
      ? [`this DaemonSet gets no more from taintkeeper: ${TOO_MANY.message}`]
      : []),
  ];
  return {
    kind: 'DaemonSet',
    target: subject,
    patch: injectionPatch(subject, after, { [HAND_OVER]: undefined }),
    warnings,
    undoing: isRevert ? { kind: 'DaemonSet', daemonSet: old } : undefined,
  };
}

function mutateNode(review: Review, policies: PolicySet): Operation[] {
  const { node, annotations } = readNode(review.object);
  const { taints, owned } = taintsAtRegistration(node, policies);
  return [...listPatch('/spec/taints', node.taints, taints), ...annotationPatch(annotations, { [OWNED]: owned })];
}

/**
 * The first release's reconciler sends no field manager, and still runs during an upgrade. The chart tests the same.
 */
const RECONCILER_ACCOUNT = new RegExp(`^system:serviceaccount:[^:]+:${NAME}-reconciler$`);

function keepNodeTaints(review: Review, policies: PolicySet): Mutation {
  const [fieldManager, username] = [review.options?.fieldManager ?? '', review.userInfo?.username ?? ''];
  // Our own writes are recognised from the request alone, because this replica's policies may be out of date.
  if (fieldManager === NAME || RECONCILER_ACCOUNT.test(username)) return { kind: 'Node', patch: [] };
  const { node, annotations } = readNode(review.object);
  const { taints, owned, removed } = keptTaints(readNode(review.oldObject).node, node, policies);
  const kept = removed.filter(({ field }) => field === 'taints');
  const restore: Operation = { op: 'add', path: '/spec/taints', value: taints };
  return {
    kind: 'Node',
    patch: taints.length > node.taints.length ? [restore, ...annotationPatch(annotations, { [OWNED]: owned })] : [],
    warnings: taints
      .filter((taint) => !node.taints.includes(taint))
      .map(textOf)
      .map((text) => {
        const policy = kept.find((change) => change.text === text)?.policy;
        return policy
          ? `taint ${text} stays, because TaintPolicy ${policy} keeps it; to remove it for good, ` +
              "edit or delete the policy, or change the node's labels so that the policy does not select it"
          : `the node has taint ${text}, because a TaintPolicy that selects its new labels keeps it closed`;
      }),
    undoing: removed.length > 0 ? { kind: 'Node', node, removed, fieldManager, username } : undefined,
  };
}

function injectionPatch(subject: Target, { tolerations, injected }: Injection, more?: Partial<Labels>): Operation[] {
  const annotations = { [INJECTED]: injected.join() || undefined, [RELEASE]: undefined, [ORPHAN]: undefined, ...more };
  return [
    ...listPatch(`${subject.specPath}/tolerations`, subject.tolerations, tolerations),
    ...annotationPatch(subject.annotations, annotations),
  ];
}
