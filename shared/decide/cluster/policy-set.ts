// The policies, indexed by the namespaces that they point to.
import { compareText } from '../../api/meta.ts';
import type { Namespace } from '../../api/node.ts';
import type { Policy, StoredPolicy } from '../../api/policy/policy.ts';
import { type WorkloadEntry, isNever } from '../../api/policy/workloads.ts';
import type { Subject } from '../../api/workload.ts';
import { matches, perNodeReason, pointsTo } from './matching.ts';

export interface Protection {
  policy: Policy;
  /** Those of its entries that match. */
  entries: WorkloadEntry[];
  templateInjection: boolean;
  /** False if any policy disables it, since an operator that replaces a changed pod does not care who changed it. */
  podInjection: boolean;
  /** The stronger one, if entries differ. Undefined if the pod is made for one node, by this or any other policy's word. */
  placement: (typeof PLACEMENTS)[number] | undefined;
}

/** A policy, and some of its entries. */
export type Listing = Pick<Protection, 'policy' | 'entries'>;

const PLACEMENTS = ['Required', 'Preferred'] as const;

export function asEnforced(policy: Policy): Policy {
  return policy.mode === 'Enforce' ? policy : { ...policy, mode: 'Enforce' };
}

/** Whether the policy is being deleted, and leaves what it added where it is. */
export const isOrphaning = (policy: StoredPolicy | undefined): boolean =>
  policy !== undefined && policy.invalid === undefined && policy.deleting && policy.deletionPolicy === 'Orphan';

/** All policies at one moment. Make a new one when any of them changes. */
export class PolicySet {
  /** Oldest first. */
  readonly stored: readonly StoredPolicy[];
  readonly valid: readonly Policy[];
  /** The policies in force: those that are valid, not in DryRun, and not being deleted. */
  readonly enforced: readonly Policy[];
  /** The policies in force that are not suspended. Only these change nodes. */
  readonly unsuspended: readonly Policy[];
  readonly suspended: readonly Policy[];
  /** The policies in force that have `exclusive`. */
  readonly exclusive: readonly Policy[];
  /** Whether a pod's requests can decide if an entry of those in force matches it. */
  readonly readsRequests: boolean;
  readonly #byName: ReadonlyMap<string, StoredPolicy>;
  readonly #byNamespace = new WeakMap<Namespace, Record<'all' | 'never', Listing[]>>();

  constructor(policies: Iterable<StoredPolicy>) {
    this.stored = [...policies].sort((a, b) => compareText(a.created, b.created) || compareText(a.name, b.name));
    this.valid = this.stored.filter((policy): policy is Policy => policy.invalid === undefined);
    this.enforced = this.valid.filter((policy) => policy.mode === 'Enforce' && !policy.deleting);
    this.unsuspended = this.enforced.filter(({ suspend }) => !suspend);
    this.suspended = this.enforced.filter(({ suspend }) => suspend);
    this.exclusive = this.enforced.filter(({ exclusive }) => exclusive);
    this.readsRequests = this.enforced.some(({ workloads }) => workloads.some(({ podResource }) => podResource));
    this.#byName = new Map(this.stored.map((policy) => [policy.name, policy]));
  }

  get(name: string): StoredPolicy | undefined {
    return this.#byName.get(name);
  }

  /** The set as it would be with these policies applied and enforced, each in place of its namesake. */
  enforcing(...policies: Policy[]): PolicySet {
    const others = this.stored.filter(({ name }) => !policies.some((policy) => policy.name === name));
    return new PolicySet([...others, ...policies.map(asEnforced)]);
  }

  /** This set's version of the policy. */
  versionOf(policy: Policy): Policy {
    return this.valid.find(({ name }) => name === policy.name) ?? policy;
  }

  /** The enforced policies that protect the subject, oldest first. */
  protections(subject: Subject, namespace: Namespace): Protection[] {
    const found = matching(this.#pointingTo(namespace).all, subject).filter(({ entries }) => !entries.some(isNever));
    const podInjection = found.every(({ entries }) => entries.every((entry) => entry.podInjection !== 'Disabled'));
    const isPerNode = found.some(({ entries }) => perNodeReason(subject, entries));
    return found.map(({ policy, entries }) => ({
      policy,
      entries,
      podInjection,
      templateInjection: entries.every((entry) => entry.templateInjection !== 'Disabled'),
      placement: isPerNode ? undefined : PLACEMENTS.find((one) => entries.some(({ placement }) => placement === one)),
    }));
  }

  /** The enforced policies that keep the subject off their nodes, oldest first, each with the entries that say so. */
  bans(subject: Subject, namespace: Namespace): Listing[] {
    return matching(this.#pointingTo(namespace).never, subject);
  }

  #pointingTo(namespace: Namespace): Record<'all' | 'never', Listing[]> {
    let found = this.#byNamespace.get(namespace);
    if (!found) {
      const listings = (test: (entry: WorkloadEntry) => boolean): Listing[] =>
        this.enforced
          .map((policy) => ({
            policy,
            entries: policy.workloads.filter((one) => pointsTo(one, namespace) && test(one)),
          }))
          .filter(({ entries }) => entries.length > 0);
      found = { all: listings(() => true), never: listings(isNever) };
      this.#byNamespace.set(namespace, found);
    }
    return found;
  }
}

function matching(listings: readonly Listing[], subject: Subject): Listing[] {
  const found: Listing[] = [];
  for (const { policy, entries } of listings) {
    if (entries.some((entry) => matches(entry, subject)))
      found.push({ policy, entries: entries.filter((entry) => matches(entry, subject)) });
  }
  return found;
}
