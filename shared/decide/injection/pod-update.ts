// A live pod may lose neither a toleration nor a term of its node affinity. Both are atomic lists, so applying the pod's
// manifest again drops what we added to them, and would be refused. This puts it back. It reads only the stored pod, so
// it works after the policy is gone.
import { isDeepStrictEqual } from 'node:util';
import { type NodeAffinity, type NodeSelectorTerm, PREFERRED, REQUIRED, readSteering } from '../../api/affinity.ts';
import type { Toleration } from '../../api/taints.ts';
import { readTimeLimits } from '../../api/time-limits.ts';
import { differsOnlyInTime, includes, isSameToleration } from '../kubernetes/toleration-merge.ts';
import { combined } from './exclusions.ts';
import { type Injection, ourTolerations } from './injection.ts';
import { type Added, type Steerable, isEmpty, preferenceFor, withoutAddition } from './steering.ts';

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
  const { required = [], preferred = [], away = [] } = readSteering(old.steered);
  const affinity = { ...requested };
  const stored = old.affinity[REQUIRED]?.nodeSelectorTerms;
  const terms = stored && keptTerms(requested[REQUIRED]?.nodeSelectorTerms ?? [{}], stored, combined(away, required));
  if (terms) affinity[REQUIRED] = { nodeSelectorTerms: terms };
  const has = (one: NodeAffinity, wanted: object): boolean =>
    one[PREFERRED]?.some((preference) => isDeepStrictEqual(preference, wanted)) ?? false;
  const dropped = preferred.map(preferenceFor).filter((one) => has(old.affinity, one) && !has(requested, one));
  if (dropped.length > 0) affinity[PREFERRED] = [...(requested[PREFERRED] ?? []), ...dropped];
  return affinity;
}

const PARTS = ['matchExpressions', 'matchFields'] as const;

/** Whether the term starts with the requirements of `base`. A pod with a scheduling gate may gain more. */
const onlyAddsTo = (term: NodeSelectorTerm | undefined, base: NodeSelectorTerm): boolean =>
  PARTS.every((part) => (base[part] ?? []).every((one, i) => isDeepStrictEqual(one, term?.[part]?.[i])));

/** Undefined if the request has our requirements already, or would be refused without us too. */
function keptTerms(
  requested: NodeSelectorTerm[],
  stored: NodeSelectorTerm[],
  additions: readonly Added[],
): NodeSelectorTerm[] | undefined {
  if (additions.length === 0 || stored.every((term, i) => onlyAddsTo(requested[i], term))) return undefined;
  // Steering has repeated each of the pod's terms, unless it is empty, for each policy.
  const sources = requested.flatMap((term) =>
    (isEmpty(term) && requested.length > 1 ? [undefined] : additions).map((addition) => ({ term, addition })),
  );
  const terms = stored.flatMap((steered, i): NodeSelectorTerm[] => {
    const { term, addition } = sources[i] ?? {};
    const own = withoutAddition(steered, addition);
    if (!term || !own || !onlyAddsTo(term, own)) return [];
    const parts = PARTS.map(
      (part) => [part, [...(steered[part] ?? []), ...(term[part] ?? []).slice(own[part]?.length)]] as const,
    );
    return [Object.fromEntries(parts.filter(([, requirements]) => requirements.length > 0))];
  });
  return terms.length === stored.length && sources.length === stored.length ? terms : undefined;
}
