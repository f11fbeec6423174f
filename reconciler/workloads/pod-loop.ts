// The loop that appends a toleration to a live pod which admission missed.
import { keyOf } from '../../shared/api/meta.ts';
import { INJECTED } from '../../shared/api/names.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { tolerationRepair } from '../../shared/decide/actions.ts';
import { withTolerationsFor } from '../../shared/decide/admission/injection.ts';
import { hasStatus, isRefusal } from '../../shared/kube/client.ts';
import { ifFound, mergePatch } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { type Context, follow, makeQueue } from '../context.ts';
import { RECHECK_MS, refusal, reportAdded } from './repairs.ts';

export function startPodLoop(context: Context): void {
  const { caches, client, clock, observed } = context;
  const noteRepair = ({ nodeName }: Pod): void => void (nodeName && observed.podRepairedAt.set(nodeName, clock.now()));
  const queue = makeQueue(context, 'pods', { concurrency: 8, handle: reconcile });
  const enqueue = (pods: Iterable<Pod>): void => {
    for (const pod of pods) queue.add(keyOf(pod));
  };
  follow(context, (change) => {
    if (change.of === 'everything') enqueue(caches.pods.values());
    else if (change.of === 'node') enqueue(caches.pods.onNode(change.name));
    else if (change.of === 'pod') queue.add(change.key, 'urgent');
  });

  async function reconcile(key: string): Promise<void> {
    const pod = caches.pods.get(key);
    if (!pod) return;
    const repair = tolerationRepair(pod, caches.cluster);
    if (!repair) return observed.setObstacle(pod, undefined);

    const { tolerations, injected } = withTolerationsFor(repair.taints, pod);
    const metadata = { resourceVersion: pod.resourceVersion, annotations: { [INJECTED]: injected.join() } };
    try {
      // This is noted before the write too, as the watch may show the node loop the toleration before our answer comes.
      noteRepair(pod);
      const raw = await ifFound(mergePatch(client, PODS.path(pod), { metadata, spec: { tolerations } }));
      if (raw === undefined) return;
      noteRepair(pod);
      reportAdded(context, pod, repair.taints.map(textOf));
      caches.pods.observe(PODS.parse(raw));
    } catch (error) {
      if (!isRefusal(error) && !hasStatus(error, 500)) throw error;
      observed.setObstacle(pod, refusal(error));
      queue.addAfter(key, RECHECK_MS);
    }
  }
}
