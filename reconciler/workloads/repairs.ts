// What repairing a pod and repairing a DaemonSet have in common.
import { keyOf } from '../../shared/api/meta.ts';
import { FENCE_NAME } from '../../shared/api/names.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/reasons.ts';
import type { DaemonSet, Workload } from '../../shared/api/workload.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { TOLERATION_REMOVED } from '../../shared/decide/injection/interference.ts';
import { describeEntries } from '../../shared/decide/injection/template-exclusions.ts';
import { messageOf } from '../../shared/errors.ts';
import { ApiError, hasStatus } from '../../shared/kube/api-error.ts';
import { type Context, policyEvent } from '../context.ts';

/** Nothing tells us when another admission rule relents, so we ask again this often. */
export const RECHECK_MS = 10_000;

/** What the fence said, if it is the fence that refused the request. */
export const fenceRefusal = (error: unknown): string | undefined =>
  error instanceof ApiError && error.denial?.policy === FENCE_NAME ? error.denial.message : undefined;

/** The reconciler sends nothing that the fence forbids, so a refusal by the fence means that someone changed the request. */
export function describeFailure(error: unknown): string {
  const refusal = fenceRefusal(error);
  return refusal
    ? `another mutating webhook changes taintkeeper's patch, so the fence refuses it: ${refusal}`
    : messageOf(error);
}

export function refusal(error: unknown): Why<ObstacleReason> {
  const said = fenceRefusal(error);
  // The fence answers with 422 when a record has lost its toleration. It also does if a rule fails to run, which its words show.
  if (said && hasStatus(error, 422))
    return { ...TOLERATION_REMOVED, message: `${TOLERATION_REMOVED.message}; the fence says: ${said}` };
  if (said) return { reason: 'TolerationRefused', message: describeFailure(error) };
  const advice = 'allow it in that rule, or opt the namespace out';
  return { reason: 'TolerationRefused', message: `the toleration was refused (${advice}): ${messageOf(error)}` };
}

/** Since when each piece of work has been failing. A failure counts only once it has lasted for --webhook-grace. */
export class Grace {
  readonly #context: Context;
  readonly #since = new Map<string, number>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Notes a failure, and returns whether it may still be a passing one, such as a webhook that is starting. */
  excuses(key: string): boolean {
    const { clock, webhookGraceSeconds } = this.#context;
    const since = this.#since.get(key) ?? clock.now();
    this.#since.set(key, since);
    return clock.now() - since < webhookGraceSeconds * 1000;
  }

  reset(key: string): void {
    this.#since.delete(key);
  }
}

/** A change to a DaemonSet's template replaces its pods, and its owner will want to know who did that. */
export function reportRolled({ recorder }: Context, { namespace, name, uid }: DaemonSet, change: string): void {
  const regarding = { apiVersion: 'apps/v1', kind: 'DaemonSet', namespace, name, uid };
  recorder.record(regarding, 'DaemonSetRolled', `taintkeeper ${change}, which rolls its pods`, { namespace });
}

/** `tolerations` are entries of the workload's records. Those of a DaemonSet may stand for exclusions. */
export function reportAdded(context: Context, workload: Workload, tolerations: string[]): void {
  const { cluster } = context.caches;
  context.metrics.workloadWrites.inc({ kind: workload.kind, action: 'repair' });
  context.log.info(
    { kind: workload.kind, name: keyOf(workload), tolerations },
    'added tolerations that admission missed',
  );
  if (workload.kind === 'DaemonSet')
    reportRolled(context, workload, `added ${describeEntries(tolerations, 'a')} to the template`);
  const note = `added ${tolerations.join(', ')} to ${workloadKey(workload)}`;
  for (const policy of cluster.policies.enforced.filter((one) => cluster.entriesFor(one, workload).length > 0)) {
    policyEvent(context, policy.name, 'TolerationsAdded', note);
  }
}
