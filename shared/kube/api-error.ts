// What a failed request says. Where the API server tells a cause only in a sentence, this file reads that, and no other does.
import * as z from 'zod';

export const failure = z.object({
  message: z.string(),
  details: z
    .object({ name: z.string().optional(), causes: z.array(z.object({ field: z.string().optional() })).nullish() })
    .nullish(),
});

/** The API server answered, and the answer was no. */
export class ApiError extends Error {
  readonly status: number;
  readonly retryAfterMs: number;
  /** The paths of the fields that failed validation. */
  readonly fields: string[];
  /** The name of the object that the API server says the error is about. */
  readonly subject: string | undefined;

  constructor(status: number, message: string, retryAfterMs = 0, details?: z.output<typeof failure>['details']) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    this.fields = details?.causes?.flatMap(({ field }) => field ?? []) ?? [];
    this.subject = details?.name;
  }

  /** The ValidatingAdmissionPolicy that refused the request. The API server names it only in this fixed form. */
  get denial(): { policy: string; message: string } | undefined {
    const [, policy, message] =
      /ValidatingAdmissionPolicy '(.*?)' with binding '.*?' denied request: (.*)/s.exec(this.message) ?? [];
    return policy && message ? { policy, message } : undefined;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** An API server that has just started says 403 until it has read the roles and the admission rules. */
const NOT_AN_ADMISSION_RULE = /forbidden: (User ".*" cannot |not yet ready to handle request)/;

/** Whether an admission rule said no. */
export function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 403, 422) && !NOT_AN_ADMISSION_RULE.test(error.message);
}

/** Whether an eviction failed because the pod has more than one PodDisruptionBudget. It can then never be evicted. */
export const isUnderTwoBudgets = (error: unknown): boolean =>
  hasStatus(error, 500) && error.message.includes('PodDisruptionBudget');

export function retryAfter(error: unknown): number {
  return error instanceof ApiError ? error.retryAfterMs : 0;
}
