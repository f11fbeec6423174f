// What only a pod's controller can tell about an eviction.
import * as z from 'zod';
import { KNOWN_GROUPS, apiVersionOf } from '../../shared/api/policy/workloads.ts';
import { type Pod, isBare, isLive } from '../../shared/api/workload.ts';
import type { Client } from '../../shared/kube/client.ts';
import { get } from '../../shared/kube/requests.ts';
import { pathOf } from '../../shared/kube/resources.ts';
import { unlessDenied } from '../cluster/session.ts';

const count = z.number().optional();
const controller = z.object({
  spec: z.object({ replicas: count, backoffLimit: count, podFailurePolicy: z.unknown().optional() }),
  status: z.object({ failed: z.number().default(0) }).prefault({}),
});

/**
 * `wait` says that the controller lacks a pod already, as when it cannot create the last replacement. `leave` says why
 * the pod must stay. A controller that we do not know, or may not read, raises no objection.
 */
export async function objectionOfOwner(
  client: Client,
  pod: Pod,
  siblings: readonly Pod[],
): Promise<{ wait?: string; leave?: string }> {
  const { apiGroup, kind, name } = pod.owner;
  if (isBare(pod) || KNOWN_GROUPS.get(kind) !== apiGroup) return {};
  const path = pathOf(apiVersionOf(apiGroup), `${kind.toLowerCase()}s`, { namespace: pod.namespace, name });
  const found = controller.optional().parse(await get(client, path).catch(unlessDenied));
  if (!found) return {};
  const { replicas = 0, backoffLimit = Infinity, podFailurePolicy } = found.spec;
  if (!podFailurePolicy && found.status.failed >= backoffLimit)
    return { leave: 'its Job has no retry left, and would fail; let it finish, or --force evicts it all the same' };
  const live = siblings.filter((other) => isLive(other) && other.owner.name === name).length;
  return live < replicas ? { wait: `its ${kind} has only ${live} of ${replicas} pods` } : {};
}
