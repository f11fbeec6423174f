// Whether a toleration that we added makes the API server refuse the updates of a pod. The policy may be long gone, and
// the namespace may have opted out, so every pod is looked at.
import { isUpdateRefused } from '../../reconciler/workloads/frozen-pods.ts';
import { commandToFree, describeFrozen, mayBeFrozen } from '../../shared/decide/injection/frozen-pods.ts';
import type { Client } from '../../shared/kube/client.ts';
import { PODS, readAll } from '../../shared/kube/resources.ts';
import { type Finding, failed } from './finding.ts';

export async function checkFrozenPods(client: Client): Promise<Finding[]> {
  const parse = (raw: unknown) => [PODS.parse(raw)].filter(mayBeFrozen);
  const suspects = (await readAll(client, { ...PODS, parse })).flat();
  for (const pod of suspects) {
    const isRefused = await isUpdateRefused(client, pod);
    if (isRefused !== undefined)
      return isRefused ? suspects.map((one) => failed(describeFrozen(one), commandToFree(one))) : [];
  }
  return [];
}
