// From a review to its patch. No I/O.
import { splitList } from '../shared/api/meta.ts';
import { INJECTED, ORPHAN, OWNED, RELEASE } from '../shared/api/names.ts';
import type { Namespace } from '../shared/api/node.ts';
import { type Injection, admit, droppedTolerations } from '../shared/decide/admission/injection.ts';
import { taintsAtRegistration } from '../shared/decide/admission/node-registration.ts';
import type { PolicySet } from '../shared/decide/state/policy-set.ts';
import { type Operation, annotationPatch, listPatch } from './patch.ts';
import { type Review, type Target, readDaemonSet, readNode, readPod } from './review.ts';

interface Mutation {
  kind: 'Pod' | 'DaemonSet' | 'Node' | 'Other';
  patch: Operation[];
  /** The DaemonSet, if the request would have dropped a toleration of ours. */
  reverted?: Target | undefined;
}

export function mutate(review: Review, namespace: Namespace | undefined, policies: PolicySet): Mutation {
  const { kind, operation, subResource } = review;
  switch (subResource ? '' : `${operation} ${kind.group ?? ''}/${kind.kind}`) {
    case 'CREATE /Pod':
      return { kind: 'Pod', patch: mutatePod(review, namespace, policies) };
    case 'CREATE apps/DaemonSet':
    case 'UPDATE apps/DaemonSet':
      return mutateDaemonSet(review, namespace, policies);
    case 'CREATE /Node':
      return { kind: 'Node', patch: mutateNode(review, policies) };
    default:
      return { kind: 'Other', patch: [] };
  }
}

function mutatePod(review: Review, namespace: Namespace | undefined, policies: PolicySet): Operation[] {
  if (!namespace?.optedIn) return [];
  const subject = readPod(review.object, namespace.name);
  // The mirror of a static pod describes what the kubelet already runs.
  if (subject.owner.kind === 'Node') return [];
  const after = admit({ subject }, namespace, policies);
  return after.tolerations.length > subject.tolerations.length ? injectionPatch(subject, after) : [];
}

function mutateDaemonSet(review: Review, namespace: Namespace | undefined, policies: PolicySet): Mutation {
  const subject = readDaemonSet(review.object, review.namespace ?? '');
  const old = review.oldObject ? readDaemonSet(review.oldObject, subject.namespace) : undefined;
  // The reconciler asks for a release with an annotation. If the stored object has it too, it is left over from a
  // request that the webhook did not see, and is ignored.
  const asked = (key: string): string[] =>
    old && old.annotations?.[key] === undefined ? splitList(subject.annotations?.[key]) : [];
  const after = admit({ subject, old, release: asked(RELEASE), orphan: asked(ORPHAN) }, namespace, policies);
  const reverted = old && droppedTolerations(subject, old).length > 0 ? old : undefined;
  return { kind: 'DaemonSet', patch: injectionPatch(subject, after), reverted };
}

function mutateNode(review: Review, policies: PolicySet): Operation[] {
  const { node, annotations } = readNode(review.object);
  const { taints, owned } = taintsAtRegistration(node, policies);
  return [...listPatch('/spec/taints', node.taints, taints), ...annotationPatch(annotations, { [OWNED]: owned })];
}

function injectionPatch(subject: Target, { tolerations, injected }: Injection): Operation[] {
  const annotations = { [INJECTED]: injected.join() || undefined, [RELEASE]: undefined, [ORPHAN]: undefined };
  return [
    ...listPatch(`${subject.specPath}/tolerations`, subject.tolerations, tolerations),
    ...annotationPatch(subject.annotations, annotations),
  ];
}
