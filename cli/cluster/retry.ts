import pRetry from 'p-retry';
import { messageOf } from '../../shared/errors.ts';
import { retryAfter } from '../../shared/kube/api-error.ts';
import { CredentialError } from '../../shared/kube/plugin.ts';
import { pause } from '../../shared/time.ts';

const MAX_FAILURES = 5;
/** The pause doubles after each failure, which outlasts the 7 s or so that an API server takes to restart. */
const FIRST_PAUSE_MS = 500;

/** Tries again after an error, and gives up after five in a row. */
export function withRetries<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return pRetry(attempt, {
    retries: MAX_FAILURES - 1,
    signal,
    minTimeout: FIRST_PAUSE_MS,
    async onFailedAttempt({ error, retriesLeft }) {
      // Another try would prompt the person again.
      if (error instanceof CredentialError) throw error;
      if (retriesLeft === 0) {
        throw new Error(`gave up after ${MAX_FAILURES} errors in a row: ${messageOf(error)}`, { cause: error });
      }
      await pause(retryAfter(error));
    },
  });
}
