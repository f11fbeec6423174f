// One window, from start to end: check, arm, prove, lift, close, disarm.
import type { Marker } from '../../shared/api/marker.ts';
import { own } from '../../shared/api/meta.ts';
import type { Node } from '../../shared/api/node.ts';
import { readWindow } from '../../shared/api/records.ts';
import { taintId, textOf } from '../../shared/api/taints.ts';
import { nodeUpdate } from '../../shared/decide/actions.ts';
import type { Candidate } from '../../shared/decide/windows/candidates.ts';
import { type Outcome, intruders } from '../../shared/decide/windows/outcome.ts';
import { passesFor } from '../../shared/decide/windows/passes.ts';
import { messageOf } from '../../shared/errors.ts';
import { hasStatus } from '../../shared/kube/client.ts';
import { listPodsOn } from '../../shared/kube/resources.ts';
import { backoff } from '../../shared/time.ts';
import { type Context, waitFor } from '../context.ts';
import { readNode, rehearse, writeNode } from '../nodes/writer.ts';
import { GUARD_NOT_LIVE, arm, disarm, isGuardLive } from './guard.ts';
import { INTERRUPTED, type Result, currentObjection, watchEntry } from './monitor.ts';
import type { WindowReports } from './reports.ts';
import { outlastAdmission, outlastStaleViews } from './stale-views.ts';

export interface WindowContext extends Context {
  reports: WindowReports;
}

/** A live guard sees a new marker within milliseconds. This also bounds the retries after conflicts. */
const PROOF_MS = 3000;
/** Closing starts this long before the time is up, so that the taint is back by then. */
const CLOSING_MS = 200;
const CLOSE_ATTEMPTS = 10;

/**
 * Runs one window for candidates that are all for the same node. If it throws, the marker remains, and `Recovery`
 * finishes the window.
 */
export async function runWindow(
  context: WindowContext,
  candidates: readonly [Candidate, ...Candidate[]],
): Promise<void> {
  const { client, caches, reports } = context;
  const { node } = candidates[0];
  const forAll = (outcome: Outcome): Result[] => candidates.map((candidate) => ({ candidate, outcome }));
  const failure = (error: unknown): Result[] => forAll({ reason: 'WindowFailed', message: messageOf(error) });
  const entrants = candidates.flatMap((candidate) => candidate.entrants);
  const policies = [...new Set(candidates.flatMap((candidate) => candidate.policies))];
  const taints = [
    ...new Map(candidates.flatMap((candidate) => candidate.taints).map((taint) => [textOf(taint), taint])).values(),
  ];
  const timeoutMs = Math.min(...policies.map(({ fallback }) => fallback.timeoutSeconds)) * 1000;
  const window = { name: node.name, policies: policies.map(({ name }) => name) };

  let marker: Marker;
  const residents = new Set<string>();
  try {
    // The lift is tried as a dry run first. A node that refuses it would also refuse the closing write, and stay
    // guarded.
    const lift = { step: 'lift', marker: { uid: 'rehearsal', taints }, deadline: '' } as const;
    await rehearse(context, nodeUpdate(node, caches.cluster, lift));
    for (const { uid } of [...(await listPodsOn(client, node.name, 'cached')), ...caches.pods.onNode(node.name)])
      residents.add(uid);
    const passes = passesFor(entrants, caches.cluster);
    const hostname = own(node.labels, 'kubernetes.io/hostname') ?? node.name;
    marker = await arm(client, context.namespace, {
      ...window,
      hostname,
      taints,
      order: node.taints.map(taintId),
      passes,
    });
  } catch (error) {
    return reports.ended(window, failure(error), residents);
  }

  let results: Result[];
  let liftedAt: number | undefined;
  let opened: Node | undefined = node;
  try {
    const lift = await proveAndLift(context, candidates, marker, timeoutMs);
    if ('reason' in lift) {
      results = forAll(lift);
      opened = undefined;
    } else {
      liftedAt = lift.at;
      reports.opened(marker, candidates);
      results = await watchEntry(context, candidates, marker, {
        residents,
        deadline: lift.at + timeoutMs - CLOSING_MS,
      });
    }
  } catch (error) {
    results = failure(error);
  }

  reports.whenClosed(marker, () => {
    if (liftedAt !== undefined) context.metrics.lifted.observe((context.clock.now() - liftedAt) / 1000);
    reports.ended(window, results, residents);
  });
  reports.closed(marker, await close(context, marker));
  await disarmWhenSafe(context, marker, opened, residents);
}

/** Finishes a window that someone else left, or that could not be closed at the time. */
export async function recoverWindow(context: WindowContext, marker: Marker): Promise<void> {
  context.reports.closed(marker, await close(context, marker));
  await disarmWhenSafe(context, marker, context.caches.nodes.store.get(marker.name));
}

/**
 * Proves that the guard sees the marker, and then lifts the taints. The lift is conditional on a version of the node
 * that was read before the proof, so it fails if another leader has closed the window since.
 */
async function proveAndLift(
  context: WindowContext,
  candidates: readonly Candidate[],
  marker: Marker,
  timeoutMs: number,
): Promise<{ at: number } | Outcome> {
  const { client, caches, signal } = context;
  const giveUp = context.clock.now() + PROOF_MS;
  await waitFor(context, () => caches.markerOf(marker.name)?.uid === marker.uid, PROOF_MS);
  for (let attempt = 1; !signal.aborted; attempt++) {
    const node = await readNode(context, marker.name);
    const isProven = await isGuardLive(client, marker);
    if (!node) return { reason: 'NodeDeleted', message: 'the node was deleted' };
    if (readWindow(node.window)?.id === marker.uid) break;
    const objection = currentObjection(context, candidates, marker);
    if (objection) return objection;
    try {
      const at = context.clock.now();
      const deadline = new Date(context.clock.date().getTime() + timeoutMs).toISOString();
      const lift = { step: 'lift', marker, deadline } as const;
      if (isProven && (await writeNode(context, node, lift, { timeoutMs: timeoutMs - CLOSING_MS }))) return { at };
    } catch (error) {
      if (!hasStatus(error, 409) || context.clock.now() > giveUp) throw error;
    }
    if (!isProven && context.clock.now() > giveUp) return GUARD_NOT_LIVE;
    await context.clock.pause(backoff(attempt, 5, 250), signal);
  }
  return INTERRUPTED;
}

/** Puts the taints back. Returns false if the window had been closed already. */
async function close(context: Context, marker: Marker): Promise<boolean> {
  for (let attempt = 1, node = context.caches.nodes.store.get(marker.name); ; attempt++, node = undefined) {
    try {
      node ??= await readNode(context, marker.name);
      return node !== undefined && (await writeNode(context, node, { step: 'close', marker })) !== undefined;
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === CLOSE_ATTEMPTS) throw error;
    }
  }
}

export async function disarmWhenSafe(
  context: WindowContext,
  marker: Marker,
  opened: Node | undefined,
  residents?: ReadonlySet<string>,
): Promise<void> {
  const { client, caches, log, reports } = context;
  if (!(await outlastStaleViews(context, marker))) return;
  await outlastAdmission(client, caches.cluster);
  // We look for intruders only if the taints were really lifted, and only on that node, not on a new one with its name.
  if (opened && opened.uid === caches.nodes.store.get(marker.name)?.uid) {
    await listPodsOn(client, marker.name, 'cached').then(
      (pods) => reports.intruded(marker, intruders(marker, pods, residents)),
      (error: unknown) => log.warn({ node: marker.name, error: messageOf(error) }, 'cannot look for intruders'),
    );
  }
  await disarm(client, marker);
  await waitFor(context, () => caches.markerOf(marker.name)?.uid !== marker.uid, PROOF_MS);
}
