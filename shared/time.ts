/** The time, and timers. The servers are handed a clock, so that a test can hand them one that it moves itself. */
export class Clock {
  /** Milliseconds that never go back, for measuring how long something takes. */
  now(): number {
    return performance.now();
  }

  /** The time of day, for timestamps that others read. */
  date(): Date {
    return new Date();
  }

  /** Calls the action after the time. Returns a function that cancels the call. */
  after(ms: number, action: () => void): () => void {
    const timer = setTimeout(action, Math.max(0, ms));
    return () => clearTimeout(timer);
  }

  /** Resolves after the time, or at once when the signal aborts. */
  pause(ms: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (): void => {
        cancel();
        signal?.removeEventListener('abort', finish);
        resolve();
      };
      const cancel = this.after(ms, finish);
      signal?.addEventListener('abort', finish);
    });
  }
}

/** A pause in real time, for commands and scripts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Clock().pause(ms, signal);
}

/**
 * TypeScript assumes that `signal.aborted` cannot change between two checks, even across an await. This checks anew.
 */
export function isAborted(signal: AbortSignal): boolean {
  return signal.aborted;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}

/** Doubles with each failure in a row. The jitter keeps replicas that failed together from retrying together. */
export function backoff(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), maxMs) * (0.75 + Math.random() / 4);
}

/** Kubernetes' Time. */
export function timestamp(date: Date): string {
  return date.toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Kubernetes' MicroTime, which must have six fractional digits. */
export function microTimestamp(date: Date): string {
  return date.toISOString().replace('Z', '000Z');
}
