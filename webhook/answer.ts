// From a request's body to its answer.
import type { Logger } from 'pino';
import * as z from 'zod';
import { type Namespace, namespaceSchema } from '../shared/api/node.ts';
import { targetOf } from '../shared/api/workload.ts';
import { workloadKey } from '../shared/decide/cluster/matching.ts';
import type { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import { messageOf } from '../shared/errors.ts';
import type { Clock } from '../shared/time.ts';
import type { Knowledge } from './caches.ts';
import type { WebhookMetrics } from './metrics.ts';
import { type Mutation, type Undoing, mutate } from './mutate.ts';
import { type Review, reviewSchema } from './review.ts';
import { candidateIn, proofOf, validate } from './validate.ts';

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
  allowed: boolean;
  status?: { code: number; message: string };
  patchType?: 'JSONPatch';
  patch?: string;
  warnings?: string[];
}

export type Route = 'mutate' | 'validate';

export async function answer(body: unknown, answerer: Answerer, route: Route = 'mutate'): Promise<Answer> {
  const { knowledge, metrics, log, clock } = answerer;
  const started = clock.now();
  const parsed = reviewSchema.safeParse(body);
  if (!parsed.success) {
    metrics.admissions.inc({ kind: 'Other', result: 'malformed' });
    return { status: 400, body: { message: `not an AdmissionReview: ${z.prettifyError(parsed.error)}` } };
  }
  const { apiVersion, kind, request } = parsed.data;
  const namespace =
    request.namespace && knowledge.policies() ? await knowledge.namespace(request.namespace) : undefined;
  let response: Response | undefined;
  try {
    response = await (route === 'mutate' ? mutation : validation)(request, namespace, answerer);
  } catch (error) {
    metrics.admissions.inc({ kind: 'Other', result: 'unreadable' });
    log.warn({ uid: request.uid, error: messageOf(error).slice(0, 500) }, 'allowed an object that cannot be read');
    // The configuration's failurePolicy says whether a pod that was not judged may pass.
    if (route === 'validate') return { status: 500, body: { message: 'the object cannot be read' } };
    response = { allowed: true };
  }
  if (!response) {
    metrics.admissions.inc({ kind: 'Other', result: 'unsynced' });
    return { status: 503, body: { message: 'the policies, or the nodes, are not loaded yet' } };
  }
  metrics.duration.observe((clock.now() - started) / 1000);
  return { status: 200, body: { apiVersion, kind, response: { uid: request.uid, ...response } } };
}

/** It never denies: the worst that it does is to change nothing. Undefined while the policies are not known. */
async function mutation(
  request: Review,
  namespace: Namespace | undefined,
  { knowledge, metrics, log, onUndoing }: Answerer,
): Promise<Response | undefined> {
  const pools = namespace && knowledge.policies()?.exclusive.length ? await knowledge.pools() : undefined;
  const policies = pools?.policies ?? knowledge.policies();
  if (!policies) return undefined;
  const response: Response = { allowed: true };
  const found = mutate(request, namespace, policies, pools);
  if (found.patch.length > 0) {
    response.patchType = 'JSONPatch';
    response.patch = Buffer.from(JSON.stringify(found.patch)).toString('base64');
  }
  metrics.admissions.inc({ kind: found.kind, result: found.patch.length > 0 ? 'patched' : 'unchanged' });
  if (log.isLevelEnabled('debug'))
    log.debug({ uid: request.uid, namespace: request.namespace, ...describe(found, namespace, policies) }, 'reviewed');
  if (found.warnings?.length) response.warnings = found.warnings;
  if (found.undoing && !request.dryRun) onUndoing(found.undoing);
  return response;
}

/** Undefined while the policies or the nodes are not known. */
async function validation(
  request: Review,
  namespace: Namespace | undefined,
  { knowledge, metrics, log }: Answerer,
): Promise<Response | undefined> {
  const candidate = candidateIn(request);
  if (!candidate) return { allowed: true };
  const { subject } = candidate;
  const pools = await knowledge.pools(subject.nodeName || targetOf(subject));
  if (!pools) return undefined;
  const { refusal, warnings, objections } =
    proofOf(candidate, request) ??
    validate(candidate, namespace ?? namespaceSchema.parse({ metadata: { name: subject.namespace } }), pools);
  metrics.validations.inc({ kind: subject.kind });
  for (const objection of request.dryRun ? [] : objections) metrics.refusals.inc(objection);
  if (objections.length > 0)
    log.debug({ uid: request.uid, workload: workloadKey(subject), objections }, 'it could get into an exclusive pool');
  if (refusal) return { allowed: false, status: { code: 403, ...refusal } };
  return { allowed: true, ...(warnings.length > 0 && { warnings }) };
}

function describe({ kind, target, patch }: Mutation, namespace: Namespace | undefined, policies: PolicySet): object {
  if (!target) return { kind, patch };
  const protecting = namespace ? policies.protections(target, namespace).map(({ policy }) => policy.name) : [];
  return { kind, name: target.name, workload: workloadKey(target), policies: protecting, patch };
}
