// The writes of `relocate`: evicting a pod, and giving back one that was let go.
import pMap from 'p-map';
import { givingBack, readLetGo } from '../../shared/api/let-go.ts';
import { type Pod, isBare } from '../../shared/api/workload.ts';
import { hasStatus, isUnderTwoBudgets } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { DRY_RUN, create, get, mergePatch } from '../../shared/kube/requests.ts';
import { LET_GO_PODS, PODS, pathOf, read, readAll } from '../../shared/kube/resources.ts';
import { pause } from '../../shared/time.ts';
import { withRetries } from '../cluster/retry.ts';
import { IN_PARALLEL, unlessDenied } from '../cluster/session.ts';

/** With `isUnchanged`, the pod is evicted only if nobody has written to it since it was read. */
export async function evict(client: Client, pod: Pod, { isDryRun = false, isUnchanged = false } = {}): Promise<void> {
  const { namespace, name, uid, resourceVersion } = pod;
  const eviction = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid, ...(isUnchanged && { resourceVersion }) } },
  };
  await create(client, `${PODS.path(pod)}/eviction`, eviction, { isRetriedByCaller: true, ...(isDryRun && DRY_RUN) });
}

/**
 * Whether trying again is no use. With 404 and 409 the pod has gone or changed, and the next round sees that. 429 is a budget's no.
 */
export const isFinal = (error: unknown): boolean => hasStatus(error, 400, 401, 403, 422) || isUnderTwoBudgets(error);

const ADOPTION_MS = 10_000;
const POLL_MS = 100;

/** The ReplicaSet then has a pod too many, and deletes the one that is furthest from Ready. If it is gone, the pod must go too. */
export async function giveBack(client: Client, listed: Pod): Promise<void> {
  const reread = async (): Promise<Pod | undefined> =>
    [await read(client, PODS, listed)].find((pod) => pod?.uid === listed.uid && !pod.deleting);
  const pod = await reread();
  const record = pod && readLetGo(pod);
  if (!pod || !record) return;
  const path = pathOf('apps/v1', 'replicasets', { namespace: pod.namespace, name: record.replicaSet });
  const isGone = await get(client, path).then((found) => found === undefined, unlessDenied);
  if (isGone) return evict(client, pod);
  await mergePatch(client, PODS.path(pod), givingBack(pod));
  for (const deadline = performance.now() + ADOPTION_MS; performance.now() < deadline; await pause(POLL_MS)) {
    const current = await reread();
    if (!current || !isBare(current)) return;
  }
}

/** The pods that a run for this policy has let go, and has neither evicted nor given back. */
export async function listLetGo(client: Client, policy: string): Promise<Pod[]> {
  return (await readAll(client, LET_GO_PODS)).filter((pod) => !pod.deleting && readLetGo(pod)?.policy === policy);
}

export async function giveAllBack(client: Client, policy: string): Promise<Pod[]> {
  const pods = await listLetGo(client, policy);
  await pMap(pods, (pod) => withRetries(() => giveBack(client, pod)), IN_PARALLEL);
  return pods;
}
