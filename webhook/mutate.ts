// From a review to its patch. No I/O.
import { isDeepStrictEqual } from 'node:util';
import { type NodeAffinity, termsOf } from '../shared/api/affinity.ts';
import { INJECTED, NAME, OWNED, RELEASE, STEERED, TIME_LIMITS } from '../shared/api/names.ts';
import type { Namespace, Node } from '../shared/api/node.ts';
import { textOf } from '../shared/api/taints.ts';
import type { Cluster } from '../shared/decide/cluster/cluster.ts';
import type { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import { type OpenPools, excessWarnings, exclusionsOf } from '../shared/decide/injection/exclusions.ts';
import { type AdmittedPod, admitPod } from '../shared/decide/injection/new-pod.ts';
import { keptAffinity, keptTolerations } from '../shared/decide/injection/pod-update.ts';
import { keptTaints, taintsAtRegistration } from '../shared/decide/nodes/admission.ts';
import { openPoolsIn } from '../shared/decide/nodes/exclusive-pools.ts';
import type { NodeChange } from '../shared/decide/nodes/ownership.ts';
import { mutateDaemonSet } from './mutate-daemon-set.ts';
import { type Operation, annotationPatch, injectionPatch, listPatch } from './patch.ts';
import { type PodTarget, type Review, type Target, readNode, readPod } from './review.ts';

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

/** `pools` has the nodes. Without it, nothing is steered away from an exclusive pool. */
export function mutate(
  review: Review,
  namespace: Namespace | undefined,
  policies: PolicySet,
  pools?: Cluster,
): Mutation {
  const { kind, operation, subResource } = review;
  const openPools = namespace && pools && openPoolsIn(namespace, pools);
  switch (subResource ? '' : `${operation} ${kind.group ?? ''}/${kind.kind}`) {
    case 'CREATE /Pod':
      return mutatePod(review, namespace, policies, openPools);
    case 'UPDATE /Pod':
      return keepPodAdditions(review);
    case 'CREATE apps/DaemonSet':
    case 'UPDATE apps/DaemonSet': {
      const { reverted, ...mutation } = mutateDaemonSet(review, namespace, policies, openPools);
      return { kind: 'DaemonSet', ...mutation, undoing: reverted && { kind: 'DaemonSet', daemonSet: reverted } };
    }
    case 'CREATE /Node':
      return { kind: 'Node', patch: mutateNode(review, policies) };
    case 'UPDATE /Node':
      return keepNodeTaints(review, policies);
    default:
      return { kind: 'Other', patch: [] };
  }
}

function mutatePod(
  review: Review,
  namespace: Namespace | undefined,
  policies: PolicySet,
  openPools: OpenPools | undefined,
): Mutation {
  if (!namespace?.optedIn) return { kind: 'Pod', patch: [] };
  const target = readPod(review.object, namespace.name, policies.readsRequests);
  // The mirror of a static pod describes what the kubelet already runs.
  if (target.owner.kind === 'Node') return { kind: 'Pod', target, patch: [] };
  const after = admitPod(target, target.steering, namespace, policies, openPools);
  const patch = podPatch(target, after);
  if (after.exclusions.length === 0) return { kind: 'Pod', target, patch };
  const { affinity, steered } = after.steering;
  const admitted = { nodeSelector: target.nodeSelector, nodeAffinity: termsOf(affinity), steered };
  const pools = exclusionsOf(admitted).filter(({ policy }) => policies.exclusive.some(({ name }) => name === policy));
  const warnings = [
    ...pools.map(
      ({ policy }) => `this pod is kept off the nodes that TaintPolicy ${policy} reserves for other workloads`,
    ),
    ...excessWarnings(admitted, after.exclusions),
  ];
  return { kind: 'Pod', target, patch, warnings };
}

function podPatch(subject: PodTarget, after: AdmittedPod): Operation[] {
  const isSteered = after.steering !== subject.steering;
  const isTolerating = !isDeepStrictEqual(after.tolerations, subject.tolerations);
  if (!isSteered && !isTolerating && after.timeLimits === subject.timeLimits) return [];
  const records = { [STEERED]: after.steering.steered, [TIME_LIMITS]: after.timeLimits };
  return [
    ...injectionPatch(subject, isTolerating ? after : { ...after, tolerations: subject.tolerations }, records),
    ...(isSteered ? [affinityPatch(subject, after.steering.affinity)] : []),
  ];
}

function affinityPatch({ affinity }: PodTarget, nodeAffinity: NodeAffinity): Operation {
  return affinity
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

function mutateNode(review: Review, policies: PolicySet): Operation[] {
  const { node, annotations } = readNode(review.object);
  const { taints, owned } = taintsAtRegistration(node, policies);
  // A dry run that loses the release annotation shows `doctor` that the webhook was called.
  const after = { [OWNED]: owned, [RELEASE]: undefined };
  return [...listPatch('/spec/taints', node.taints, taints), ...annotationPatch(annotations, after)];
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
