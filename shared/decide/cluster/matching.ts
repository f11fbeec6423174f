// Which entries of a policy's `workloads` match which pods, and which of its `taints` match which taints of a node. A
// policy protects the pods that its entries match, unless one of those entries has `placement: Never`. It then bans them.
import { type Requirement, requirementsOf } from '../../api/affinity.ts';
import { type Group, groupBy } from '../../api/group-by.ts';
import { compareText, inNameOrder, own } from '../../api/meta.ts';
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { KNOWN_GROUPS, type WorkloadEntry } from '../../api/policy/workloads.ts';
import { type Taint, isWildcard } from '../../api/taints.ts';
import { type DaemonSet, type Owner, type Pod, type Subject, isDaemon } from '../../api/workload.ts';
import { selects } from '../kubernetes/selectors.ts';
import { covers } from '../kubernetes/tolerations.ts';

/** The controllers that name a ReplicaSet after themselves and the hash in this label. */
const OVER_REPLICA_SETS = [
  { apiGroup: 'argoproj.io', kind: 'Rollout', label: 'rollouts-pod-template-hash' },
  { apiGroup: 'apps', kind: 'Deployment', label: 'pod-template-hash' },
];

/** A CronJob appends the minutes since 1970 to its name. They have not looked like a date, such as 20300101, since 2009. */
const SCHEDULED_JOB = /^(.+)-(?!20)\d{8}$/;

const MAX_NAME = 253;
/** What is left of a Deployment's name at the least, when it is cut to fit into its ReplicaSet's. */
const LEAST_PREFIX = MAX_NAME - '-0123456789'.length;

/** The workload that people would name, such as the Deployment rather than its ReplicaSet. */
export function topOwner({ owner, labels }: Subject): Owner {
  if (owner.kind === 'Job' && owner.apiGroup === 'batch') {
    const name = SCHEDULED_JOB.exec(owner.name)?.[1];
    return name ? { apiGroup: 'batch', kind: 'CronJob', name } : owner;
  }
  if (owner.kind !== 'ReplicaSet' || owner.apiGroup !== 'apps') return owner;
  for (const { apiGroup, kind, label } of OVER_REPLICA_SETS) {
    const hash = own(labels, label);
    if (hash && owner.name.endsWith(`-${hash}`)) return { apiGroup, kind, name: owner.name.slice(0, -hash.length - 1) };
  }
  return owner;
}
/** `Kind namespace/name`. It names a workload in messages, and is the same for all of its pods. */
export function workloadKey(subject: Subject): string {
  const { kind, name } = topOwner(subject);
  return `${kind} ${subject.namespace}/${name}`;
}

/** The pods of each workload, in the order of their names. The workloads are in the order of their keys. */
export function byWorkload(pods: readonly Pod[]): Group<Pod>[] {
  const groups = [...groupBy(pods, (pod) => [workloadKey(pod)])].sort(([a], [b]) => compareText(a, b));
  return groups.map(([, group]) => group.sort(inNameOrder));
}

export const isMadeBy = ({ namespace, name }: DaemonSet, pod: Pod): boolean =>
  isDaemon(pod) && pod.owner.name === name && pod.namespace === namespace;

export const ownerKey = ({ owner, namespace }: Subject): string => `${owner.kind} ${namespace}/${owner.name}`;

/** How a status names the workload. */
export function identify(subject: Subject): { key: string; namespace: string; kind: string; name: string } {
  const { kind, name } = topOwner(subject);
  return { key: workloadKey(subject), namespace: subject.namespace, kind, name };
}

export function pointsTo(entry: WorkloadEntry, namespace: Namespace): boolean {
  if (!entry.namespaceSelector) return entry.namespace === namespace.name;
  return selects(entry.namespaceSelector, namespace.labels);
}

/** Whether the entry matches the subject. The caller has checked the namespace with `pointsTo`. */
export function matches(entry: WorkloadEntry, subject: Subject): boolean {
  const { kind, apiGroup, name, podSelector, podNodeSelector, podResource } = entry;
  // This cheap test rules out most entries. A ReplicaSet's or Job's name starts with that of its own controller.
  if (name !== undefined && !subject.owner.name.startsWith(name.slice(0, LEAST_PREFIX))) return false;
  const owner = kind === undefined || kind === subject.owner.kind ? subject.owner : topOwner(subject);
  const mayBeCut = owner !== subject.owner && subject.owner.name.length === MAX_NAME;
  return (
    (kind ?? owner.kind) === owner.kind &&
    (apiGroup ?? KNOWN_GROUPS.get(kind ?? '') ?? owner.apiGroup) === owner.apiGroup &&
    (name === undefined || (mayBeCut ? name.startsWith(owner.name) : name === owner.name)) &&
    (!podSelector || selects(podSelector, subject.labels)) &&
    (!podNodeSelector || selects(podNodeSelector, subject.nodeSelector)) &&
    (!podResource || asksFor(subject, podResource))
  );
}

/** Charts write `nvidia.com/gpu: 0` for a pod that needs none. */
const asksFor = ({ requests }: Subject, resource: string): boolean =>
  Object.hasOwn(requests, resource) && Boolean(requests[resource]);

/** The policy's `nodeSelector`, as one list. */
export const requirementsOfPool = ({ nodeSelector }: Policy): Requirement[] => [
  ...requirementsOf(nodeSelector.matchLabels ?? {}),
  ...(nodeSelector.matchExpressions ?? []),
];

export const selectsBy = (policy: Policy, label: string): boolean =>
  requirementsOfPool(policy).some(({ key }) => key === label);

export function matchesCurrentTaint({ taints }: Policy, taint: Taint): boolean {
  return taints.some((policyTaint) => covers(policyTaint, taint));
}

/** A policy lets its workloads past the taints that it lists, and past those that it did list and that have not left yet. */
export function matchesCurrentOrFormerTaint({ taintsToPass }: Policy, taint: Taint): boolean {
  return taintsToPass.some((policyTaint) => covers(policyTaint, taint));
}

/** Wildcards do not count here. They say nothing about which taints belong on a node, so they keep none there. */
export function matchesByExplicitKey({ taintsToPass }: Policy, taint: Taint): boolean {
  return taintsToPass.some((one) => !isWildcard(one) && !one.byWildcard && covers(one, taint));
}

/**
 * Why the subject is made for one node, if it is: a kind named DaemonSet runs it, it mirrors a static pod, or one of the
 * entries that match it says so. Such a pod is never steered or moved.
 */
export function perNodeReason(
  subject: Subject,
  entries: readonly WorkloadEntry[],
): 'DaemonSet' | 'Node' | WorkloadEntry | undefined {
  const { kind } = subject.owner;
  return kind === 'DaemonSet' || kind === 'Node' ? kind : entries.find(({ perNode }) => perNode);
}
