// Watches an open window until nobody needs it any more, or it must close.
import type { Marker } from '../../shared/api/marker.ts';
import { keyOf } from '../../shared/api/meta.ts';
import type { Pod, Workload } from '../../shared/api/workload.ts';
import type { Known } from '../../shared/decide/cluster/state.ts';
import type { Candidate, Window } from '../../shared/decide/windows/candidates.ts';
import { type Outcome, entrantOutcome, interference, objection, podOf } from '../../shared/decide/windows/outcome.ts';
import { isAborted } from '../../shared/time.ts';
import { type Context, waitFor } from '../context.ts';
import { GUARD_NOT_LIVE, isGuardLive } from './guard/markers.ts';
import { PROOF_LIFETIME_MS } from './guard/proof.ts';
import { awaitsVolume } from './volumes.ts';

/** Claims are not watched, as few windows are for a pod that has one. */
const CLAIM_POLL_MS = 100;

export const INTERRUPTED: Outcome = {
  reason: 'WindowInterrupted',
  message: 'the reconciler stopped or lost its lease',
};

export interface Result {
  candidate: Candidate;
  outcome: Outcome;
  /** The uid of a pod that got in. */
  pod?: string | undefined;
}

/** Returns a reason, judged from the caches, why the window for these candidates must not open or stay open. */
export function currentObjection(
  { caches }: Context,
  { node, candidates }: Window,
  marker: Marker,
): Outcome | undefined {
  const current = caches.markersOf(node.name).find(({ uid }) => uid === marker.uid);
  return objection(candidates, caches.nodes.store.get(node.name), current, caches.cluster);
}

export async function watchEntry(
  context: Context,
  { node, candidates, residents }: Window & { residents: ReadonlySet<string> },
  marker: Marker,
  deadline: number,
): Promise<Result[]> {
  const { caches, client, signal } = context;
  const entrants = candidates.flatMap((candidate) => candidate.entrants);
  const settled = new Map<Workload, Omit<Result, 'candidate'>>();
  const waiting = (among: Workload[]): Workload[] => among.filter((entrant) => !settled.has(entrant));
  const lookUp = (entrant: Workload): Known<Pod | undefined> => podOf(entrant, node.name, residents, caches.cluster);
  const podFor = (entrant: Workload): Pod | undefined => {
    const pod = lookUp(entrant);
    return pod === 'unknown' ? undefined : pod;
  };
  const latest = (entrant: Workload): Workload =>
    (entrant.kind === 'Pod' ? podFor(entrant) : caches.daemonSets.store.get(keyOf(entrant))) ?? entrant;
  let ending: Outcome | undefined;

  function isOver(): boolean {
    for (const entrant of waiting(entrants)) {
      const outcome = entrantOutcome(entrant, lookUp(entrant), caches.cluster);
      if (outcome)
        settled.set(entrant, { outcome, pod: outcome.reason === 'PodBound' ? podFor(entrant)?.uid : undefined });
    }
    const remaining = candidates.map((candidate) => ({
      ...candidate,
      entrants: waiting(candidate.entrants).map(latest),
    }));
    ending ??=
      interference(caches.nodes.store.get(node.name), marker) ??
      currentObjection(context, { node, candidates: remaining }, marker);
    return ending !== undefined || settled.size === entrants.length;
  }

  const hasClaims = entrants.some(({ claims }) => claims.length > 0);
  const left = (): number => deadline - context.clock.now();
  while (!isOver() && left() > 0 && !signal.aborted) {
    await waitFor(context, isOver, Math.min(left(), hasClaims ? CLAIM_POLL_MS : PROOF_LIFETIME_MS));
    if (isOver() || left() <= 0 || isAborted(signal)) break;
    if (!(await isGuardLive(client, marker, left()).catch(() => true)) && !isOver()) ending = GUARD_NOT_LIVE;
    for (const entrant of waiting(entrants)) {
      const pod = ending || left() <= 0 ? undefined : podFor(entrant);
      const outcome = pod && (await awaitsVolume(client, pod, left()).catch(() => undefined));
      if (outcome) settled.set(entrant, { outcome });
    }
  }

  ending ??= signal.aborted ? INTERRUPTED : { reason: 'WindowTimedOut', message: 'no pod was bound in time' };
  const otherwise = { outcome: ending };
  return candidates.map((candidate) => {
    const results = candidate.entrants.map((entrant) => settled.get(entrant) ?? otherwise);
    return { candidate, ...(results.find(({ outcome }) => outcome.reason === 'PodBound') ?? results[0] ?? otherwise) };
  });
}
