// The exclusions in a DaemonSet's template. Like a toleration there, each is carried forward through every update until the
// reconciler asks for its release.
import { isDeepStrictEqual } from 'node:util';
import type { Exclusion, NodeSelectorTerm } from '../../api/affinity.ts';
import type { Namespace } from '../../api/node.ts';
import type { Subject } from '../../api/workload.ts';
import { PolicySet } from '../cluster/policy-set.ts';
import {
  type Affine,
  type OpenPools,
  combined,
  exclusionsOf,
  wantedExclusions,
  withExclusions,
  withoutExclusions,
} from './exclusions.ts';
import type { AdmissionRequest } from './injection.ts';
import { isEmpty, withoutAddition } from './steering.ts';

const PREFIX = 'affinity/';

/** How a request for a release names an exclusion. The entry of a toleration always has a colon, and this never does. */
export const entryOf = ({ policy }: Pick<Exclusion, 'policy'>): string => `${PREFIX}${policy}`;

export function describeEntries(entries: readonly string[], article = 'its'): string {
  const tolerations = entries.filter((entry) => entry.includes(':'));
  const policies = entries.flatMap((entry) => (entry.includes(':') ? [] : entry.slice(PREFIX.length)));
  return [
    tolerations.length > 0 && `${article} toleration for ${tolerations.join(', ')}`,
    policies.length > 0 && `${article} node affinity against the nodes of policy ${policies.join(', ')}`,
  ]
    .filter(Boolean)
    .join(' and ');
}

/** The entries of both of the DaemonSet's records. */
export const recordedEntries = (daemonSet: Subject): string[] => [
  ...daemonSet.injected,
  ...exclusionsOf(daemonSet).map(entryOf),
];

/** Whether the policies still call for a recorded exclusion as it is. No node is looked at, so no node rolls a DaemonSet. */
export function isWanted(recorded: Exclusion, subject: Subject, namespace: Namespace, policies: PolicySet): boolean {
  const pools = policies.exclusive.filter(({ name, exclusive }) => name === recorded.policy && exclusive === 'Enforce');
  // A namespace that opts out keeps what it has.
  const wanted = wantedExclusions(subject, { ...namespace, optedIn: true }, policies, pools);
  return wanted.some((one) => isDeepStrictEqual(one, recorded));
}

export interface TemplateRequest extends Omit<AdmissionRequest, 'old'> {
  old?: Subject;
}

/** The template's affinity after admission. `subject` has its tolerations already. With no namespace, nothing new is added. */
export function admitExclusions(
  { subject, old, release = [], orphan = [], handOver = [] }: TemplateRequest,
  namespace?: Namespace,
  policies = new PolicySet([]),
  openPools: OpenPools = () => [],
): Affine {
  const { own, carried } = takeApart(subject, old);
  const isAsked = (one: Exclusion, entries: readonly string[]): boolean =>
    entries.includes(entryOf(one)) && !(namespace && isWanted(one, subject, namespace, policies));
  const left = carried.filter((one) => handOver.includes(entryOf(one)) || isAsked(one, orphan));
  const kept = carried.filter((one) => !left.includes(one) && !isAsked(one, release));
  const base = { ...withExclusions(own, left), steered: undefined };
  const admit = (wanted: Exclusion[]): Affine => withExclusions(base, withNewOnes(kept, wanted));
  if (!namespace) return admit([]);
  const banned = admit(wantedExclusions(subject, namespace, policies));
  // The controller deletes the pods that a new exclusion rules out, and only the reconciler knows whether there are any. It
  // asks for a pool's exclusion as it does for an outdated one to be replaced: by naming its entry in a release.
  const spared = old ? openPools(old).filter(({ name }) => !release.includes(entryOf({ policy: name }))) : [];
  const pools = openPools({ ...subject, ...banned }).filter((pool) => !spared.includes(pool));
  return pools.length > 0 ? admit(wantedExclusions(subject, namespace, policies, pools)) : banned;
}

const withNewOnes = (known: Exclusion[], others: Exclusion[]): Exclusion[] => [
  ...known,
  ...others.filter(({ policy }) => !known.some((one) => one.policy === policy)),
];

/** The affinity that the DaemonSet's owner wants, and the exclusions that the request or the stored object has. */
function takeApart(subject: Affine, old: Affine | undefined): { own: Affine; carried: Exclusion[] } {
  const had = old ? exclusionsOf(old) : [];
  const asRecorded = withoutExclusions(subject);
  if (asRecorded.nodeAffinity !== subject.nodeAffinity)
    return { own: asRecorded, carried: withNewOnes(had, exclusionsOf(subject)) };
  const { nodeAffinity } = withoutExclusions({ ...subject, steered: old?.steered });
  const isEdited = old && had.length > 0 && nodeAffinity && nodeAffinity === subject.nodeAffinity;
  return { own: { ...asRecorded, nodeAffinity: isEdited ? ownAmong(nodeAffinity, old) : nodeAffinity }, carried: had };
}

/**
 * Someone may have edited the terms in place. That shows in each stored term still being in its position, with our requirements.
 * Any other list is the owner's own, even where it has a requirement that is equal to one of ours.
 */
function ownAmong(terms: NodeSelectorTerm[], old: Affine): NodeSelectorTerm[] {
  const [additions, count] = [combined(exclusionsOf(old)), old.nodeAffinity?.length ?? 0];
  const stripped = terms.slice(0, count).map((term, i) => withoutAddition(term, additions[i % additions.length]));
  const own = stripped.filter((term) => term !== undefined).filter((term) => !isEmpty(term));
  if (own.length < count) return terms;
  // Each of the owner's terms was repeated for each of ours.
  const distinct = own.filter((term, i) => i % additions.length === 0 || !isDeepStrictEqual(term, own[i - 1]));
  return [...distinct, ...terms.slice(count)];
}
