import * as z from 'zod';
import { keyOf } from '../../shared/api/meta.ts';
import type { Pod } from '../../shared/api/workload.ts';
import type { Outcome } from '../../shared/decide/windows/outcome.ts';
import type { Client } from '../../shared/kube/client.ts';
import { get } from '../../shared/kube/requests.ts';
import { pathOf } from '../../shared/kube/resources.ts';

const SELECTED_NODE = 'volume.kubernetes.io/selected-node';

const claimSchema = z.object({
  metadata: z.object({ annotations: z.object({ [SELECTED_NODE]: z.string().optional() }).optional() }),
  spec: z.object({ volumeName: z.string().optional() }),
});

/**
 * Once the scheduler has chosen a node for a volume claim, it binds the pod when the volume is ready, even if the node
 * is tainted again by then. The window can therefore close.
 */
export async function awaitsVolume(client: Client, pod: Pod, timeoutMs?: number): Promise<Outcome | undefined> {
  for (const pattern of pod.claims) {
    const address = { namespace: pod.namespace, name: pattern.replace('*', pod.name) };
    const raw = await get(client, pathOf('v1', 'persistentvolumeclaims', address), { timeoutMs });
    const claim = claimSchema.optional().parse(raw);
    const node = claim?.metadata.annotations?.[SELECTED_NODE];
    if (!node || claim.spec.volumeName) continue;
    return { reason: 'VolumeProvisioning', message: `pod ${keyOf(pod)} has chosen ${node}, and waits for its volume` };
  }
  return undefined;
}
