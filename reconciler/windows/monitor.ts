// Watches an open window until nobody needs it any more, or it must close.
import type { Marker } from '../../shared/api/marker.ts';
import { keyOf } from '../../shared/api/meta.ts';
import type { Pod, Workload } from '../../shared/api/workload.ts';
import type { Known } from '../../shared/decide/state/state.ts';
import type { Candidate } from '../../shared/decide/windows/candidates.ts';
import { type Outcome, entrantOutcome, interference, objection, podOf } from '../../shared/decide/windows/outcome.ts';
import { isAborted } from '../../shared/time.ts';
import { type Context, waitFor } from '../context.ts';
import { GUARD_NOT_LIVE, isGuardLive } from './guard.ts';
import { awaitsVolume } from './volumes.ts';

/** Claims are not watched, as few windows are for a pod that has one. */
const CLAIM_POLL_MS = 100;
/** Most windows close sooner than this. A window that lasts longer checks this often that its guard is still live. */
const GUARD_POLL_MS = 500;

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
  candidates: readonly Candidate[],
  marker: Marker,
): Outcome | undefined {
  const current = caches.markerOf(marker.name);
  const node = caches.nodes.store.get(marker.name);
  return objection(candidates, node, current?.uid === marker.uid ? current : undefined, caches.cluster);
}

export async function watchEntry(
  context: Context,
  candidates: readonly Candidate[],
  marker: Marker,
  { residents, deadline }: { residents: ReadonlySet<string>; deadline: number },
): Promise<Result[]> {
  const { caches, client, signal } = context;
  const entrants = candidates.flatMap((candidate) => candidate.entrants);
  const settled = new Map<Workload, Omit<Result, 'candidate'>>();
  const waiting = (among: Workload[]): Workload[] => among.filter((entrant) => !settled.has(entrant));
  const lookUp = (entrant: Workload): Known<Pod | undefined> => podOf(entrant, marker.name, residents, caches.cluster);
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
      interference(caches.nodes.store.get(marker.name), marker) ?? currentObjection(context, remaining, marker);
    return ending !== undefined || settled.size === entrants.length;
  }

  const hasClaims = entrants.some(({ claims }) => claims.length > 0);
  const left = (): number => deadline - context.clock.now();
  while (!isOver() && left() > 0 && !signal.aborted) {
    await waitFor(context, isOver, Math.min(left(), hasClaims ? CLAIM_POLL_MS : GUARD_POLL_MS));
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
