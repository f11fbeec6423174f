// One window on one node: lift the taints, wait for the entrants, and close.
import type { Marker } from '../../shared/api/marker.ts';
import { readWindow } from '../../shared/api/records.ts';
import { isLifted } from '../../shared/decide/kubernetes/lift.ts';
import type { Window } from '../../shared/decide/windows/candidates.ts';
import type { Outcome } from '../../shared/decide/windows/outcome.ts';
import { messageOf } from '../../shared/errors.ts';
import { hasStatus } from '../../shared/kube/api-error.ts';
import { backoff } from '../../shared/time.ts';
import { readNode, writeNode } from '../nodes/writer.ts';
import { GUARD_NOT_LIVE } from './guard/markers.ts';
import type { Proof } from './guard/proof.ts';
import { INTERRUPTED, type Result, currentObjection, watchEntry } from './monitor.ts';
import type { WindowContext } from './reports.ts';

/** A live guard sees a new marker within milliseconds. This also bounds the retries after conflicts. */
export const PROOF_MS = 3000;
/** Closing starts this long before the time is up, so that the taint is back by then. */
const CLOSING_MS = 200;
const CLOSE_ATTEMPTS = 10;

/** A window that has passed the checks which need a request. */
export interface PreparedWindow extends Window {
  /** The uids of the pods that were on the node before. */
  residents: ReadonlySet<string>;
}

/** What the windows of a batch share. */
export interface Armed {
  marker: Marker;
  proof: Proof;
  timeoutMs: number;
}

/** Returns how the window ended, and whether its taints were lifted. If closing fails, the batch tries again. */
export async function runWindow(
  context: WindowContext,
  window: PreparedWindow,
  armed: Armed,
): Promise<{ outcomes: Outcome[]; wasLifted: boolean }> {
  const { clock, metrics, reports } = context;
  const { node, candidates, residents } = window;
  const { marker, timeoutMs } = armed;
  const forAll = (outcome: Outcome): Result[] => candidates.map((candidate) => ({ candidate, outcome }));
  let results: Result[];
  let liftedAt: number | undefined;
  let wasLifted = true;
  try {
    const lift = await proveAndLift(context, window, armed);
    if ('reason' in lift) {
      results = forAll(lift);
      wasLifted = false;
    } else {
      liftedAt = lift.at;
      reports.opened(node.name, marker, candidates);
      results = await watchEntry(context, window, marker, lift.at + timeoutMs - CLOSING_MS);
    }
  } catch (error) {
    results = forAll({ reason: 'WindowFailed', message: messageOf(error) });
  }

  reports.whenClosed(node.name, marker, () => {
    if (liftedAt !== undefined) metrics.lifted.observe((clock.now() - liftedAt) / 1000);
    reports.ended({ name: node.name, policies: marker.policies }, results, residents);
  });
  await closeWindow(context, node.name, marker);
  return { outcomes: results.map(({ outcome }) => outcome), wasLifted };
}

async function proveAndLift(
  context: WindowContext,
  window: Window,
  { marker, proof, timeoutMs }: Armed,
): Promise<{ at: number } | Outcome> {
  const { caches, clock, signal } = context;
  const giveUp = clock.now() + PROOF_MS;
  for (let attempt = 1; !signal.aborted; attempt++) {
    const isProven = await proof.renewFor(window.node.name);
    const node = caches.nodes.store.get(window.node.name);
    if (!node) return { reason: 'NodeDeleted', message: 'the node was deleted' };
    // Another leader has closed this window already.
    if (readWindow(node.window)?.id === marker.uid) break;
    const objection = currentObjection(context, window, marker);
    if (objection) return objection;
    try {
      const at = clock.now();
      const lift = {
        step: 'lift',
        marker,
        deadline: new Date(clock.date().getTime() + timeoutMs).toISOString(),
      } as const;
      if (proof.holdsFor(node) && (await writeNode(context, node, lift, { timeoutMs: timeoutMs - CLOSING_MS })))
        return { at };
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
    }
    if (clock.now() > giveUp)
      return isProven ? { reason: 'WindowFailed', message: 'the node keeps changing' } : GUARD_NOT_LIVE;
    await clock.pause(backoff(attempt, 5, 250), signal);
  }
  return INTERRUPTED;
}

/**
 * Puts the taints back, and returns whether that worked. It also writes to a node that never opened, so that a lift
 * which a frozen leader still has on its way fails.
 */
export async function closeWindow(context: WindowContext, name: string, marker: Marker): Promise<boolean> {
  for (let attempt = 1, node = context.caches.nodes.store.get(name); ; attempt++, node = undefined) {
    try {
      node ??= await readNode(context, name);
      if (node) await writeNode(context, node, { step: 'close', marker });
      context.reports.closed(name, marker, node !== undefined && isLifted(node));
      return true;
    } catch (error) {
      if (hasStatus(error, 409) && attempt < CLOSE_ATTEMPTS) continue;
      context.log.warn({ node: name, error: messageOf(error) }, 'cannot close a window yet');
      return false;
    }
  }
}
