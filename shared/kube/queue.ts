import { type Clock, backoff } from '../time.ts';
import { retryAfter } from './api-error.ts';

export interface QueueOptions {
  clock: Clock;
  concurrency: number;
  /** Reads the present state for the key. If it throws, the key is tried again, later each time. */
  handle: (key: string) => Promise<void> | void;
  onError: (key: string, error: unknown) => void;
  maxRetryMs?: number;
  signal: AbortSignal;
}

/** Most failures are conflicts, which succeed on the next try. */
const FIRST_RETRY_MS = 5;
const MAX_RETRY_MS = 30_000;
/** Most keys need no request, so thousands could run without the event loop getting a turn. */
const SLICE_MS = 10;

/** Keys to work on. A key waits at most once, and is never worked on twice at the same time. */
export class WorkQueue {
  readonly #options: QueueOptions;
  readonly #urgent = new Set<string>();
  readonly #bulk = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  /** Keys that were added while running, and whether urgently. */
  readonly #again = new Map<string, boolean>();
  readonly #failures = new Map<string, number>();
  readonly #timers = new Map<string, { due: number; cancel: () => void }>();
  #sliceEnds = 0;
  #isScheduled = false;

  constructor(options: QueueOptions) {
    this.#options = options;
    const clearTimers = (): void => this.#timers.forEach(({ cancel }) => cancel());
    options.signal.addEventListener('abort', clearTimers, { once: true });
  }

  get depth(): number {
    return this.#urgent.size + this.#bulk.size;
  }

  /** Whether no key is due or being worked on. */
  get isIdle(): boolean {
    return this.depth + this.#running.size === 0;
  }

  add(key: string, priority: 'urgent' | 'bulk' = 'bulk'): void {
    const isUrgent = priority === 'urgent';
    if (this.#running.has(key)) {
      this.#again.set(key, isUrgent || this.#again.get(key) === true);
      return;
    }
    if (isUrgent) this.#bulk.delete(key);
    if (!this.#urgent.has(key)) (isUrgent ? this.#urgent : this.#bulk).add(key);
    this.#schedule();
  }

  /** Adds the key after the time. If the key already waits for an earlier time, the earlier time stands. */
  addAfter(key: string, ms: number, priority?: 'urgent' | 'bulk'): void {
    const due = this.#options.clock.now() + ms;
    const pending = this.#timers.get(key);
    if (this.#options.signal.aborted || (pending && pending.due <= due)) return;
    pending?.cancel();
    const cancel = this.#options.clock.after(ms, () => {
      this.#timers.delete(key);
      this.add(key, priority);
    });
    this.#timers.set(key, { due, cancel });
  }

  /** Resolves once what is running now has finished. */
  async settled(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      this.#sliceEnds = this.#options.clock.now() + SLICE_MS;
      this.#start();
    });
  }

  #start(): void {
    const { concurrency, signal } = this.#options;
    for (const [lane, limit] of [
      // Urgent keys have room of their own, so that they do not wait behind bulk requests that hang.
      [this.#urgent, concurrency * 2],
      [this.#bulk, concurrency],
    ] as const) {
      for (const key of lane) {
        if (signal.aborted || this.#running.size >= limit) break;
        lane.delete(key);
        this.#running.set(key, this.#work(key, lane === this.#urgent));
      }
    }
  }

  async #work(key: string, wasUrgent: boolean): Promise<void> {
    const { handle, onError, maxRetryMs = MAX_RETRY_MS, signal } = this.#options;
    try {
      // The handler starts in a later microtask, so that the key counts as running before the handler can add it again.
      await Promise.resolve(key).then(handle);
      this.#failures.delete(key);
    } catch (error) {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      if (!signal.aborted) onError(key, error);
      const delay = Math.max(backoff(failures, FIRST_RETRY_MS, maxRetryMs), retryAfter(error));
      this.addAfter(key, delay, wasUrgent && failures <= 3 ? 'urgent' : 'bulk');
    }
    this.#running.delete(key);
    const again = this.#again.get(key);
    this.#again.delete(key);
    if (again !== undefined) this.add(key, again ? 'urgent' : 'bulk');
    if (this.#options.clock.now() < this.#sliceEnds) this.#start();
    else if (this.depth > 0) this.#schedule();
  }
}
