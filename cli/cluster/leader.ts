import { NAME } from '../../shared/api/names.ts';
import type { Client } from '../../shared/kube/client.ts';
import { leasePath, leaseSchema } from '../../shared/kube/leader.ts';
import { get } from '../../shared/kube/requests.ts';
import { pause } from '../../shared/time.ts';

const POLL_MS = 250;
const MAX_WAIT_MS = 15_000;

/** The reconciler that leads, if one does. Clocks differ, so it is judged by whether the Lease gets renewed. */
export async function liveLeader(client: Client, namespace: string): Promise<string | undefined> {
  const read = async () => leaseSchema.optional().parse(await get(client, leasePath(namespace, NAME)))?.spec;
  const first = await read();
  if (!first?.holderIdentity) return undefined;
  // A leader renews five times in the life of a Lease.
  const waitMs = ((first.leaseDurationSeconds ?? 0) * 1000) / 2;
  for (const deadline = performance.now() + Math.min(waitMs, MAX_WAIT_MS); performance.now() < deadline;) {
    await pause(POLL_MS);
    const lease = await read();
    if (lease?.renewTime !== first.renewTime || !lease?.holderIdentity) return lease?.holderIdentity || undefined;
  }
  // The Lease is too long to wait for a renewal, so we compare its renewTime with our own clock.
  const isYoung = Date.now() - Date.parse(first.renewTime ?? '') < waitMs;
  return waitMs > MAX_WAIT_MS && isYoung ? first.holderIdentity : undefined;
}
