// What `relocate` asks the API server about a pod before it moves it. Every write here is a dry run.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { PREFERRED, REQUIRED, readSteering } from '../../shared/api/affinity.ts';
import { type Controller, controllerFrom } from '../../shared/api/controller.ts';
import { lettingGo } from '../../shared/api/let-go.ts';
import { GROUP } from '../../shared/api/names.ts';
import { KNOWN_GROUPS, apiVersionOf } from '../../shared/api/policy/workloads.ts';
import { type Owner, type Pod, isBare } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { topOwner } from '../../shared/decide/cluster/matching.ts';
import { asRequested } from '../../shared/decide/injection/new-pod.ts';
import { type Probed, replacementFor } from '../../shared/decide/placement/moves.ts';
import { hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { DRY_RUN, create, get, mergePatch } from '../../shared/kube/requests.ts';
import { PODS, pathOf } from '../../shared/kube/resources.ts';
import { unlessDenied } from '../cluster/session.ts';
import type { View } from './view.ts';
import { evict } from './writes.ts';

/** Undefined for a controller that we do not know, or may not read. */
export async function readController(client: Client, owner: Owner, namespace: string): Promise<Controller | undefined> {
  const { apiGroup, kind, name } = owner;
  if (kind === 'Pod' || KNOWN_GROUPS.get(kind) !== apiGroup) return undefined;
  const path = pathOf(apiVersionOf(apiGroup), `${kind.toLowerCase()}s`, { namespace, name });
  return controllerFrom(await get(client, path).catch(unlessDenied), owner, namespace);
}

/** `isUnproven` says that the caller may not make the dry run of a new pod. */
type Answer = Probed & { isUnproven?: true };

export async function probe(client: Client, pod: Pod, { policy, cluster }: View): Promise<Answer> {
  if (isBare(pod)) return {};
  const controller = await readController(client, pod.owner.kind === 'Job' ? pod.owner : topOwner(pod), pod.namespace);
  const patchRefusal = controller?.surges
    ? await mergePatch(client, PODS.path(pod), lettingGo(pod, policy.name), DRY_RUN).then(
        () => undefined,
        describePatchRefusal,
      )
    : undefined;
  return { controller, patchRefusal, ...(await tryReplacement(client, pod, cluster)) };
}

/** Why the pod may not be evicted at this moment. */
export function askBudget(client: Client, pod: Pod): Promise<string | undefined> {
  return evict(client, pod, { isDryRun: true }).then(
    () => undefined,
    (error: unknown) =>
      hasStatus(error, 429)
        ? 'a disruption budget allows no eviction now, and the move waits until it does'
        : undefined,
  );
}

function describePatchRefusal(error: unknown): string | undefined {
  if (isRefusal(error)) return `its labels cannot be changed: ${error.message}`;
  if (hasStatus(error, 403)) return 'you may not patch pods, which a move without a gap needs';
  if (hasStatus(error, 404, 409)) return undefined;
  throw error;
}

const stored = z.object({
  metadata: z.object({
    labels: z.unknown().optional(),
    annotations: z.record(z.string(), z.string()).default({}),
    ownerReferences: z.array(z.looseObject({})).default([]),
  }),
  spec: z.looseObject({ affinity: z.looseObject({}).optional() }),
});

/** Creates a copy of the pod as its controller would ask for it, and sees whether it is admitted and steered. */
async function tryReplacement(client: Client, pod: Pod, cluster: Cluster): Promise<Answer> {
  const original = stored.optional().parse(await get(client, PODS.path(pod)).catch(unlessDenied));
  if (!original) return { isUnproven: true };
  const { metadata, spec } = original;
  const { tolerations, nodeAffinity, preferences } = asRequested(pod);
  const copy = {
    metadata: {
      generateName: 'taintkeeper-probe-',
      labels: metadata.labels,
      annotations: Object.fromEntries(
        Object.entries(metadata.annotations).filter(([key]) => !key.startsWith(`${GROUP}/`)),
      ),
      ownerReferences: metadata.ownerReferences.map((owner) => ({ ...owner, blockOwnerDeletion: undefined })),
    },
    spec: {
      ...spec,
      nodeName: undefined,
      ephemeralContainers: undefined,
      tolerations,
      affinity: {
        ...spec.affinity,
        nodeAffinity: { [REQUIRED]: nodeAffinity && { nodeSelectorTerms: nodeAffinity }, [PREFERRED]: preferences },
      },
    },
  };
  try {
    const admitted = PODS.parse(await create(client, PODS.path({ namespace: pod.namespace }), copy, DRY_RUN));
    const expected = replacementFor(pod, cluster);
    const [got, wanted] = [readSteering(admitted.steered), readSteering(expected.steered)];
    const isSteered = isDeepStrictEqual([got.required, got.away], [wanted.required, wanted.away]);
    if (isSteered && (expected.injected.length === 0 || admitted.injected.length > 0))
      return { requests: admitted.requests };
    const message =
      'the webhook does not steer a dry run of its replacement as the policies say; run taintkeeper doctor';
    return { admission: { fault: 'Untouched', message } };
  } catch (error) {
    if (isRefusal(error))
      return { admission: { fault: 'Refused', message: `a dry run of its replacement was refused: ${error.message}` } };
    if (hasStatus(error, 403)) return { isUnproven: true };
    throw error;
  }
}
