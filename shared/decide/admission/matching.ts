// Which entries of a policy's `workloads` match which pods. A policy protects the pods that its entries match.
import { own } from '../../api/meta.ts';
import type { Namespace } from '../../api/node.ts';
import { BUILT_IN_GROUPS, type WorkloadEntry } from '../../api/policy/spec.ts';
import type { Owner, Subject } from '../../api/workload.ts';
import { selects } from '../scheduling/selectors.ts';

/** The workload that people would name: the Deployment rather than its ReplicaSet. */
export function topOwner({ owner, labels }: Subject): Owner {
  const hash = owner.kind === 'ReplicaSet' && owner.apiGroup === 'apps' && own(labels, 'pod-template-hash');
  if (!hash || !owner.name.endsWith(`-${hash}`)) return owner;
  return { apiGroup: 'apps', kind: 'Deployment', name: owner.name.slice(0, -hash.length - 1) };
}

/** `Kind namespace/name`. It names a workload in messages, and is the same for all of its pods. */
export function workloadKey(subject: Subject): string {
  const { kind, name } = topOwner(subject);
  return `${kind} ${subject.namespace}/${name}`;
}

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
export function matches({ kind, apiGroup, name, podSelector }: WorkloadEntry, subject: Subject): boolean {
  // This cheap test rules out most entries. It also holds for a Deployment, whose ReplicaSets start with its name.
  if (name !== undefined && !subject.owner.name.startsWith(name)) return false;
  const owner = kind === 'Deployment' ? topOwner(subject) : subject.owner;
  return (
    (kind ?? owner.kind) === owner.kind &&
    (apiGroup ?? BUILT_IN_GROUPS.get(kind ?? '') ?? owner.apiGroup) === owner.apiGroup &&
    (name ?? owner.name) === owner.name &&
    (!podSelector || selects(podSelector, subject.labels))
  );
}
