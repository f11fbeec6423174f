// From a request's body to its answer. It never denies: the worst that it does is to change nothing.
import type { Logger } from 'pino';
import * as z from 'zod';
import type { Namespace } from '../shared/api/node.ts';
import { workloadKey } from '../shared/decide/cluster/matching.ts';
import type { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import { messageOf } from '../shared/errors.ts';
import type { Clock } from '../shared/time.ts';
import type { Knowledge } from './caches.ts';
import type { WebhookMetrics } from './metrics.ts';
import { type Mutation, type Undoing, mutate } from './mutate.ts';
import { reviewSchema } from './review.ts';

interface Answerer {
  knowledge: Knowledge;
  metrics: WebhookMetrics;
  log: Logger;
  clock: Clock;
  onUndoing: (undoing: Undoing) => void;
}

export interface Answer {
  status: number;
  body: object;
}

interface Response {
  uid: string;
  allowed: true;
  patchType?: 'JSONPatch';
  patch?: string;
  warnings?: string[];
}

export async function answer(body: unknown, { knowledge, metrics, log, clock, onUndoing }: Answerer): Promise<Answer> {
  const started = clock.now();
  const parsed = reviewSchema.safeParse(body);
  if (!parsed.success) {
    metrics.admissions.inc({ kind: 'Other', result: 'malformed' });
    return { status: 400, body: { message: `not an AdmissionReview: ${z.prettifyError(parsed.error)}` } };
  }
  const { apiVersion, kind, request } = parsed.data;
  const namespace =
    request.namespace && knowledge.policies() ? await knowledge.namespace(request.namespace) : undefined;
  const policies = knowledge.policies();
  if (!policies) {
    metrics.admissions.inc({ kind: 'Other', result: 'unsynced' });
    return { status: 503, body: { message: 'the policies are not loaded yet' } };
  }

  const response: Response = { uid: request.uid, allowed: true };
  try {
    const mutation = mutate(request, namespace, policies);
    if (mutation.patch.length > 0) {
      response.patchType = 'JSONPatch';
      response.patch = Buffer.from(JSON.stringify(mutation.patch)).toString('base64');
    }
    metrics.admissions.inc({ kind: mutation.kind, result: mutation.patch.length > 0 ? 'patched' : 'unchanged' });
    if (log.isLevelEnabled('debug'))
      log.debug(
        { uid: request.uid, namespace: request.namespace, ...describe(mutation, namespace, policies) },
        'reviewed',
      );
    if (mutation.warnings?.length) response.warnings = mutation.warnings;
    if (mutation.undoing && !request.dryRun) onUndoing(mutation.undoing);
  } catch (error) {
    metrics.admissions.inc({ kind: 'Other', result: 'unreadable' });
    log.warn({ uid: request.uid, error: messageOf(error).slice(0, 500) }, 'allowed an object that cannot be read');
  }
  metrics.duration.observe((clock.now() - started) / 1000);
  return { status: 200, body: { apiVersion, kind, response } };
}

function describe({ kind, target, patch }: Mutation, namespace: Namespace | undefined, policies: PolicySet): object {
  if (!target) return { kind, patch };
  const protecting = namespace ? policies.protections(target, namespace).map(({ policy }) => policy.name) : [];
  return { kind, name: target.name, workload: workloadKey(target), policies: protecting, patch };
}
