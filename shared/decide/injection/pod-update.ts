// A live pod may lose neither a toleration nor a term of its node affinity. Both are atomic lists, so applying the pod's
// manifest again drops what we added to them, and would be refused. This puts it back. It reads only the stored pod, so
// it works after the policy is gone.
import { isDeepStrictEqual } from 'node:util';
import {
  type Addition,
  type NodeAffinity,
  type NodeSelectorTerm,
  PREFERRED,
  REQUIRED,
  readSteering,
} from '../../api/affinity.ts';
import type { Toleration } from '../../api/taints.ts';
import { readTimeLimits } from '../../api/time-limits.ts';
import { differsOnlyInTime, includes, isSameToleration } from '../kubernetes/toleration-merge.ts';
import { type Injection, ourTolerations } from './injection.ts';
import { type Steerable, preferenceFor, withAdditions, withoutAdditions } from './steering.ts';

/**
 * The requested tolerations in the stored order, with ours among them. One of the pod's own that the request drops stays
 * dropped, so the API server refuses what it would refuse without us.
 */
export function keptTolerations(requested: readonly Toleration[], old: Injection): Toleration[] {
  const ours = [...ourTolerations(old).values()];
  const { displaced = [] } = readTimeLimits(old.timeLimits);
  const unmatched = requested.filter((one) => !displaced.some((other) => isSameToleration(one, other)));
  const counterparts = new Map<Toleration, Toleration>();
  const theirsFirst = old.tolerations.toSorted((a, b) => Number(ours.includes(a)) - Number(ours.includes(b)));
  for (const isAlike of [isSameToleration, differsOnlyInTime]) {
    for (const stored of theirsFirst.filter((one) => !counterparts.has(one))) {
      const found = unmatched.find((one) => isAlike(one, stored));
      if (!found) continue;
      counterparts.set(stored, found);
      unmatched.splice(unmatched.indexOf(found), 1);
    }
  }
  // A toleration that one of ours includes was dropped by PodTolerationRestriction, and so because of us.
  const isOurDoing = (stored: Toleration): boolean => ours.some((one) => includes(one, stored));
  return [
    ...old.tolerations.flatMap<Toleration>((one) => counterparts.get(one) ?? (isOurDoing(one) ? one : [])),
    ...unmatched,
  ];
}

/** The requested node affinity, with what steering added to the stored one. */
export function keptAffinity(requested: NodeAffinity, old: Steerable): NodeAffinity {
  const { required = [], preferred = [] } = readSteering(old.steered);
  const affinity = { ...requested };
  const stored = old.affinity[REQUIRED]?.nodeSelectorTerms;
  const terms = stored && keptTerms(requested[REQUIRED]?.nodeSelectorTerms ?? [{}], stored, required);
  if (terms) affinity[REQUIRED] = { nodeSelectorTerms: terms };
  const has = (one: NodeAffinity, wanted: object): boolean =>
    one[PREFERRED]?.some((preference) => isDeepStrictEqual(preference, wanted)) ?? false;
  const dropped = preferred.map(preferenceFor).filter((one) => has(old.affinity, one) && !has(requested, one));
  if (dropped.length > 0) affinity[PREFERRED] = [...(requested[PREFERRED] ?? []), ...dropped];
  return affinity;
}

const PARTS = ['matchExpressions', 'matchFields'] as const;

/** Whether each term starts with the requirements of the one in its place, as a pod with a scheduling gate may change. */
function onlyAddTo(terms: NodeSelectorTerm[], base: NodeSelectorTerm[]): boolean {
  const startsAlike = (term: NodeSelectorTerm, i: number): boolean =>
    PARTS.every((part) => (term[part] ?? []).every((one, j) => isDeepStrictEqual(one, terms[i]?.[part]?.[j])));
  return terms.length === base.length && base.every(startsAlike);
}

/** Undefined if the request has our requirements already, or would be refused without us too. */
function keptTerms(
  requested: NodeSelectorTerm[],
  stored: NodeSelectorTerm[],
  additions: Addition[],
): NodeSelectorTerm[] | undefined {
  const own = withoutAdditions(stored, additions);
  if (onlyAddTo(requested, stored) || !onlyAddTo(requested, own ?? [{}])) return undefined;
  return requested.flatMap((term, i) =>
    withAdditions(own?.slice(i, i + 1), additions).map((steered) => {
      const parts = PARTS.map(
        (part) => [part, [...(steered[part] ?? []), ...(term[part] ?? []).slice(own?.[i]?.[part]?.length)]] as const,
      );
      return Object.fromEntries(parts.filter(([, requirements]) => requirements.length > 0));
    }),
  );
}
