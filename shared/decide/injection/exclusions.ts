// An exclusion is required node affinity that keeps a workload off a policy's nodes. It is made from the negation of the
// policy's `nodeSelector`, for an entry with `placement: Never` and for an exclusive pool. It goes on after any other steering.
import {
  type Exclusion,
  MAX_TERMS,
  type NodeSelectorTerm,
  type Requirement,
  readSteering,
  requirementsOf,
} from '../../api/affinity.ts';
import type { Labels } from '../../api/meta.ts';
import type { Namespace } from '../../api/node.ts';
import { EVERY_NODE } from '../../api/policy/labels.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import type { WorkloadEntry } from '../../api/policy/workloads.ts';
import type { Subject } from '../../api/workload.ts';
import type { Listing, PolicySet, Protection } from '../cluster/policy-set.ts';
import { labelsMeeting, opposite, selects } from '../kubernetes/selectors.ts';
import { TEMPLATE_DISABLED, injectionBan } from './injection.ts';
import { type Added, isEmpty, steeringTo, withAdditions, withoutAdditions } from './steering.ts';

/** The part of a pod or a DaemonSet that exclusions read and change. */
export type Affine = Pick<Subject, 'nodeSelector' | 'nodeAffinity' | 'steered'>;

/** The enforced exclusive pools that the subject could get into, and that do not list it. */
export type OpenPools = (subject: Subject) => Policy[];

/** A selector can list thousands of values, and each term repeats them. The API server takes 256 KiB of annotations. */
const MAX_BYTES = 64 * 1024;

export const TOO_MANY_TERMS: Why = {
  reason: 'TooManyTerms',
  message:
    `its node affinity would have more than ${MAX_TERMS} terms or ${MAX_BYTES / 1024} KiB, so it is not kept off; each test of ` +
    "a nodeSelector multiplies the terms, so select the policy's nodes by a single label",
};

/** The policy's nodes stay open where another policy selects them and is among `protections`. Undefined if all of them do. */
export function exclusionFrom(policy: Policy, protections: readonly Protection[] = []): Exclusion | undefined {
  const tests = steeringTo(policy);
  const shared = protections
    .map((one) => steeringTo(one.policy))
    .filter((other) => labelsMeeting([...tests, ...other]));
  if (shared.some((other) => implies(tests, other))) return undefined;
  const outside = (tests.length > 0 ? tests : EVERY_NODE.matchExpressions).map((one) => [opposite(one)]);
  return { policy: policy.name, terms: [...outside, ...shared] };
}

const implies = (given: readonly Requirement[], wanted: readonly Requirement[]): boolean =>
  wanted.every((one) => !labelsMeeting([...given, opposite(one)]));

/** The rule that forbids giving the subject an exclusion, if there is one. `entries` are those that have a say. */
export function exclusionBan(
  { kind }: Subject,
  namespace: Namespace,
  entries: readonly WorkloadEntry[],
): Why<ObstacleReason> | undefined {
  if (kind === 'DaemonSet' && entries.some((one) => one.templateInjection === 'Disabled')) return TEMPLATE_DISABLED;
  return injectionBan(namespace, !entries.some((one) => one.podInjection === 'Disabled'));
}

/** For `placement: Never`. An operator that replaces a changed pod does not care which policy changed it. */
export function entriesWithASay({ entries }: Listing, protections: readonly Protection[]): WorkloadEntry[] {
  return [...entries, ...protections.flatMap((one) => one.entries).filter((one) => one.podInjection === 'Disabled')];
}

/** The exclusions that the subject is to have for its bans, and for these exclusive pools. */
export function wantedExclusions(
  subject: Subject,
  namespace: Namespace,
  policies: PolicySet,
  pools: readonly Policy[] = [],
): Exclusion[] {
  const bans = policies.bans(subject, namespace);
  if (bans.length + pools.length === 0) return [];
  const protections = policies.protections(subject, namespace);
  const allows = (entries: WorkloadEntry[]): boolean => !exclusionBan(subject, namespace, entries);
  const unbanned = pools.filter((pool) => !bans.some(({ policy }) => policy === pool));
  return [
    ...bans.map((ban) => (allows(entriesWithASay(ban, protections)) ? exclusionFrom(ban.policy) : undefined)),
    ...(allows(protections.flatMap(({ entries }) => entries)) ? unbanned : []).map((pool) =>
      exclusionFrom(pool, protections),
    ),
  ].filter((one) => one !== undefined);
}

export const exclusionsOf = ({ steered }: Pick<Affine, 'steered'>): Exclusion[] => readSteering(steered).away ?? [];

/** The name of the policy whose recorded exclusion rules out a node with these labels. */
export function excluderOf(subject: Affine, { labels }: { labels: Labels }): string | undefined {
  const rulesOut = ({ terms }: Exclusion): boolean =>
    !terms.some((term) => selects({ matchExpressions: term }, labels));
  return exclusionsOf(subject).find(rulesOut)?.policy;
}

/** Those of the exclusions that the subject's selector and affinity do not keep to. */
export function lacking({ nodeSelector, nodeAffinity }: Affine, exclusions: readonly Exclusion[]): Exclusion[] {
  const keepsTo = ({ matchExpressions }: NodeSelectorTerm, { terms }: Exclusion): boolean =>
    terms.some((term) => implies([...requirementsOf(nodeSelector), ...(matchExpressions ?? [])], term));
  const own = nodeAffinity?.filter((term) => !isEmpty(term)) ?? [{}];
  return exclusions.filter((exclusion) => !own.every((term) => keepsTo(term, exclusion)));
}

/** For whoever sends a pod or a DaemonSet that admission could not give all of these exclusions. */
export function excessWarnings(admitted: Affine, wanted: readonly Exclusion[]): string[] {
  return lacking(admitted, wanted).map(({ policy }) => `for TaintPolicy ${policy}, ${TOO_MANY_TERMS.message}`);
}

/** Every way of taking one term from each exclusion, after one of `first`. */
export function combined(exclusions: readonly Exclusion[], first: readonly Added[] = []): readonly Added[] {
  return exclusions.reduce(
    (all, { terms }) =>
      (all.length > 0 ? all : [{ matchExpressions: [] }]).flatMap(({ matchExpressions }) =>
        terms.map((term) => ({ matchExpressions: [...matchExpressions, ...term] })),
      ),
    first,
  );
}

function recording(steered: string | undefined, away: Exclusion[]): string | undefined {
  const record = { ...readSteering(steered), away: away.length > 0 ? away : undefined };
  return (record.away ?? record.required ?? record.preferred) && JSON.stringify(record);
}

/** `own` has no exclusions yet. One that it has no need of is left out, and so is one that would pass the limits. */
export function withExclusions(own: Affine, exclusions: readonly Exclusion[]): Affine {
  let { nodeAffinity } = own;
  const away: Exclusion[] = [];
  for (const exclusion of lacking(own, exclusions)) {
    if ((nodeAffinity?.length ?? 1) * exclusion.terms.length > MAX_TERMS || away.length === MAX_TERMS) continue;
    const terms = withAdditions(nodeAffinity, combined([exclusion]));
    if (JSON.stringify(terms).length > MAX_BYTES) continue;
    nodeAffinity = terms;
    away.push(exclusion);
  }
  return {
    nodeSelector: own.nodeSelector,
    nodeAffinity,
    steered: away.length > 0 ? recording(own.steered, away) : own.steered,
  };
}

/** Undoes `withExclusions`. Terms that someone else has edited since stay whole. */
export function withoutExclusions({ nodeSelector, nodeAffinity, steered }: Affine): Affine {
  const away = exclusionsOf({ steered });
  if (away.length === 0) return { nodeSelector, nodeAffinity, steered };
  return {
    nodeSelector,
    nodeAffinity: withoutAdditions(nodeAffinity, combined(away)),
    steered: recording(steered, []),
  };
}
