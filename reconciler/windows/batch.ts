// One batch of windows, from start to end: check each node, arm the guard, open the windows in turn, and disarm.
import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import type { Marker, NewMarker } from '../../shared/api/marker.ts';
import type { OutcomeReason } from '../../shared/api/policy/reasons.ts';
import { nodeUpdate } from '../../shared/decide/actions/actions.ts';
import { type Batch, batchesOf, lackOfRoom, markerFor } from '../../shared/decide/windows/batches.ts';
import type { Window } from '../../shared/decide/windows/candidates.ts';
import type { Outcome } from '../../shared/decide/windows/outcome.ts';
import { messageOf } from '../../shared/errors.ts';
import { listPodsOn } from '../../shared/kube/resources.ts';
import { waitFor } from '../context.ts';
import { rehearse } from '../nodes/writer.ts';
import { finishBatch } from './finish.ts';
import { arm } from './guard/markers.ts';
import { Proof } from './guard/proof.ts';
import { type WindowContext, isSuccess } from './reports.ts';
import { MOST_OPEN, type Slots } from './slots.ts';
import { PROOF_MS, type PreparedWindow, runWindow } from './window.ts';

/** All of a batch's nodes are guarded while it lasts, so it opens no further window after this time. */
export const BATCH_MS = 5000;
/** A slot can also come free outside this batch. */
const SLOT_POLL_MS = 50;
/** After one of these, the batch's other windows would end in the same way. */
const ENDS_THE_BATCH: readonly OutcomeReason[] = [
  'GuardNotLive',
  'MarkerDeleted',
  'PolicyChanged',
  'WindowInterrupted',
];

export interface BatchHooks {
  slots: Slots;
  /** Called just before the marker is created. */
  onArming(marker: NewMarker): void;
  /** Called once no more of its windows will open, with how many were planned and how many let their pods in. */
  onOpened(counts: { planned: number; succeeded: number }): void;
}

/** If this throws, the marker remains, and `Recovery` finishes the batch. */
export async function runBatch(context: WindowContext, batch: Batch, hooks: BatchHooks): Promise<void> {
  const { client, caches, clock, namespace } = context;
  const checked = await pMap(batch.windows, (window) => prepare(context, window, batch), { concurrency: MOST_OPEN });
  // A check can take some candidates off a window, which then no longer fits with the others. It gets its turn later.
  const [ready] = batchesOf(checked.flat());
  const windows = checked.flat().filter((window) => ready?.windows.includes(window));
  if (!ready) return;

  let marker: Marker;
  try {
    // The marker is named after its first node, unless an earlier marker that no longer guards that node still is.
    const [first = ''] = windows.map(({ node }) => node.name);
    const planned = markerFor(caches.marker(first) ? `batch-${randomUUID()}` : first, ready, caches.cluster);
    hooks.onArming(planned);
    marker = await arm(client, namespace, planned);
  } catch (error) {
    for (const window of windows) reportFailure(context, window, ready, error);
    return;
  }

  await waitFor(context, () => caches.marker(marker.name)?.uid === marker.uid, PROOF_MS);
  const timeoutMs = Math.min(...ready.policies.map(({ fallback }) => fallback.timeoutSeconds)) * 1000;
  const armed = { marker, proof: new Proof(context, marker), timeoutMs };
  const lifted: PreparedWindow[] = [];
  const running = new Set<Promise<void>>();
  let [succeeded, endsAt] = [0, clock.now() + BATCH_MS];

  async function open(window: PreparedWindow): Promise<void> {
    const { outcomes, wasLifted } = await runWindow(context, window, armed);
    if (wasLifted) lifted.push(window);
    if (outcomes.some(isSuccess)) succeeded += 1;
    if (outcomes.some(({ reason }) => ENDS_THE_BATCH.includes(reason))) endsAt = 0;
    hooks.slots.release(window.node.name);
  }
  const waiting = [...windows];
  for (let [next] = waiting; next && clock.now() < endsAt && !context.signal.aborted; [next] = waiting) {
    if (hooks.slots.take(next.node.name, ready.policies)) {
      const done: Promise<void> = open(next).finally(() => running.delete(done));
      running.add(done);
      waiting.shift();
    } else {
      await Promise.race([...running, clock.pause(SLOT_POLL_MS)]);
    }
  }
  await Promise.all(running);
  hooks.onOpened({ planned: windows.length, succeeded });
  await finishBatch(context, marker, lifted);
}

/** The checks that need a request. Returns the window with the candidates that pass them, if any do. */
async function prepare(context: WindowContext, window: Window, batch: Batch): Promise<PreparedWindow[]> {
  const { client, caches, reports } = context;
  const { node } = window;
  try {
    const pods = await listPodsOn(client, node.name, 'cached');
    const residents = new Set([...pods, ...caches.pods.onNode(node.name)].map(({ uid }) => uid));
    const candidates = window.candidates.filter((candidate) => {
      const outcome = lackOfRoom(candidate, pods, caches.cluster);
      if (outcome) reports.declined(candidate, outcome);
      return !outcome;
    });
    if (candidates.length === 0) return [];
    // The lift is tried as a dry run first. A node that refuses it would also refuse the closing write, and stay guarded.
    const lift = { step: 'lift', marker: { uid: 'rehearsal', taints: batch.taints }, deadline: '' } as const;
    await rehearse(context, nodeUpdate(node, caches.cluster, lift));
    return [{ node, candidates, residents }];
  } catch (error) {
    reportFailure(context, window, batch, error);
    return [];
  }
}

function reportFailure(
  { reports }: WindowContext,
  { node, candidates }: Window,
  { policies }: Batch,
  error: unknown,
): void {
  const outcome: Outcome = { reason: 'WindowFailed', message: messageOf(error) };
  const results = candidates.map((candidate) => ({ candidate, outcome }));
  reports.ended({ name: node.name, policies: policies.map(({ name }) => name) }, results, new Set());
}
