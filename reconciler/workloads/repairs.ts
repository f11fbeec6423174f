// What repairing a pod and repairing a DaemonSet have in common.
import { keyOf } from '../../shared/api/meta.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/status.ts';
import type { Workload } from '../../shared/api/workload.ts';
import { workloadKey } from '../../shared/decide/admission/matching.ts';
import { messageOf } from '../../shared/errors.ts';
import { type Context, policyEvent } from '../context.ts';

/** Nothing tells us when another admission rule relents, so we ask again this often. */
export const RECHECK_MS = 10_000;

export function refusal(error: unknown): Why<ObstacleReason> {
  const advice = 'allow it in that rule, or opt the namespace out';
  return { reason: 'TolerationRefused', message: `the toleration was refused (${advice}): ${messageOf(error)}` };
}

export function reportAdded(context: Context, workload: Workload, tolerations: string[]): void {
  context.metrics.workloadWrites.inc({ kind: workload.kind, action: 'repair' });
  context.log.info(
    { kind: workload.kind, name: keyOf(workload), tolerations },
    'added tolerations that admission missed',
  );
  const note = `added ${tolerations.join(', ')} to ${workloadKey(workload)}`;
  for (const { policy } of context.caches.cluster.protections(workload)) {
    policyEvent(context, policy.name, 'TolerationsAdded', note);
  }
}
