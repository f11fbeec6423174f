import { setImmediate } from 'node:timers/promises';
import { API_VERSION, POLICY_KIND } from '../shared/api/names.ts';
import type { Node } from '../shared/api/node.ts';
import type { Steps } from '../shared/decide/kubernetes/steps.ts';
import { messageOf } from '../shared/errors.ts';
import { hasStatus } from '../shared/kube/api-error.ts';
import type { EventReason, Recorder } from '../shared/kube/events.ts';
import { type QueueOptions, WorkQueue } from '../shared/kube/queue.ts';
import type { WatchContext } from '../shared/kube/watch.ts';
import type { ReconcilerMetrics } from './metrics.ts';
import type { Caches } from './state/caches.ts';
import type { Change, ChangeFeed } from './state/changes.ts';
import type { ObservationStore } from './state/observations.ts';

export interface Settings {
  /** The namespace in which taintkeeper is installed. */
  namespace: string;
  webhookGraceSeconds: number;
  disarmDelaySeconds: number;
  restartDelaySeconds: number;
  /** Without it, no Event says that a gate is stuck. */
  stuckGateSeconds?: number;
}

/** What every loop of one term works with. */
export interface Context extends Settings, WatchContext {
  caches: Caches;
  observed: ObservationStore;
  changes: ChangeFeed;
  metrics: ReconcilerMetrics;
  recorder: Recorder;
  /**
   * Aborts when the loops must start nothing new. `client` works until the Lease is lost, so windows can still close.
   */
  signal: AbortSignal;
}

/** Thrown to try a key again soon, when nothing is wrong but a cache is behind. */
export class NotYet extends Error {}

export function makeQueue(
  { clock, log, metrics, signal }: Context,
  name: string,
  options: Pick<QueueOptions, 'concurrency' | 'handle' | 'maxRetryMs'>,
): WorkQueue {
  const depth = metrics.queueDepth.labels(name);
  const queue: WorkQueue = new WorkQueue({
    ...options,
    clock,
    signal,
    handle(key) {
      depth.set(queue.depth);
      return options.handle(key);
    },
    onError(key, error) {
      metrics.queueRetries.inc({ queue: name });
      const isRoutine = error instanceof NotYet || hasStatus(error, 409);
      log[isRoutine ? 'debug' : 'warn']({ queue: name, key, error: messageOf(error) }, 'will try again');
    },
  });
  return queue;
}

/** Calls the listener at once with 'everything', then at each change until the term ends. */
export function follow({ changes, signal }: Context, listener: (change: Change) => void): void {
  if (signal.aborted) return;
  signal.addEventListener('abort', changes.subscribe(listener), { once: true });
  listener({ of: 'everything' });
}

/** Runs the test at every change, until it passes, the time is up or the term ends. */
export async function waitFor({ changes, clock, signal }: Context, test: () => boolean, ms: number): Promise<void> {
  if (signal.aborted || test()) return;
  const over = new AbortController();
  const finish = (): void => over.abort();
  over.signal.addEventListener(
    'abort',
    changes.subscribe(() => test() && finish()),
  );
  signal.addEventListener('abort', finish, { signal: over.signal });
  await clock.pause(ms, over.signal);
  finish();
}

const SLICE_MS = 10;

/** Runs a long decision, and lets everything else run between slices of it. `busyMs` leaves those pauses out. */
export async function runInSlices<T>(
  { clock, signal }: Context,
  steps: Steps<T>,
): Promise<{ result: T; busyMs: number }> {
  for (let busyMs = 0; ; await setImmediate(undefined, { signal })) {
    const started = clock.now();
    let step = steps.next();
    while (!step.done && clock.now() - started < SLICE_MS) step = steps.next();
    busyMs += clock.now() - started;
    if (step.done) return { result: step.value, busyMs };
  }
}

/** How long to gather changes before work that visits every node, so that it takes a bounded share of the time. */
export function gatherMs({ caches }: Context, leastMs: number): number {
  return leastMs + caches.nodes.store.size / 5;
}

export function nodeEvent(
  { recorder }: Context,
  { name, uid }: Pick<Node, 'name' | 'uid'>,
  reason: EventReason,
  note: string,
): void {
  recorder.record({ apiVersion: 'v1', kind: 'Node', name, uid }, reason, note);
}

export function policyEvent({ recorder, caches }: Context, name: string, reason: EventReason, note: string): void {
  const uid = caches.policies.store.get(name)?.uid;
  if (uid) recorder.record({ apiVersion: API_VERSION, kind: POLICY_KIND, name, uid }, reason, note);
}
