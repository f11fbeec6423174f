// The loop that appends a toleration to a live pod which admission missed.
import { keyOf } from '../../shared/api/meta.ts';
import { INJECTED } from '../../shared/api/names.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/reasons.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { type AddTolerations, tolerationRepair, tolerationTopUp } from '../../shared/decide/actions/actions.ts';
import { mergeRefusal } from '../../shared/decide/injection/frozen-pods.ts';
import { withTolerationsFor } from '../../shared/decide/injection/injection.ts';
import { TOLERATION_REMOVED } from '../../shared/decide/injection/interference.ts';
import { forEachInSteps } from '../../shared/decide/kubernetes/steps.ts';
import { isTolerated } from '../../shared/decide/kubernetes/tolerations.ts';
import { hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import { OUR_DRY_RUN, OUR_WRITE, type Options, mergePatch } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { type Context, follow, makeQueue, runInSlices } from '../context.ts';
import { mergeDetector, refusesTolerations } from './frozen-pods.ts';
import { bookkeeping } from './release.ts';
import { Grace, RECHECK_MS, refusal, reportAdded } from './repairs.ts';

/** The key that stands for all pods. There may be so many that even queueing them has to be done in slices. */
const EVERY_POD = '*';

/** A new policy, or an upgrade, may find thousands of running pods to top up. */
const TOP_UP_MS = 100;
/** Repairs that hang, as on another webhook, must not stop the top-ups of every namespace. */
const MAX_YIELD_MS = 5000;

export function startPodLoop(context: Context): void {
  const { caches, client, clock, log, observed, signal } = context;
  const noteRepair = ({ nodeName }: Pod): void => void (nodeName && observed.podRepairedAt.set(nodeName, clock.now()));
  const queue = makeQueue(context, 'pods', { concurrency: 8, maxRetryMs: 2000, handle: reconcile });
  const topUps = makeQueue(context, 'running-pods', { concurrency: 1, handle: topUp });
  /** By uid: the pods that could not be topped up under the present policies. */
  const refused = new Set<string>();
  const grace = new Grace(context);
  const detectMerge = mergeDetector(context);
  const enqueue = (pod: Pod): void => queue.add(keyOf(pod));
  follow(context, (change) => {
    if (change.of === 'everything') refused.clear();
    if (change.of === 'everything') queue.add(EVERY_POD);
    else if (change.of === 'node') caches.pods.onNode(change.name).forEach(enqueue);
    else if (change.of === 'pod') queue.add(change.key, 'urgent');
  });

  async function reconcile(key: string): Promise<void> {
    if (key === EVERY_POD) return void (await runInSlices(context, forEachInSteps(caches.pods.values(), enqueue)));
    const pod = caches.pods.get(key);
    const action = pod && tolerationRepair(pod, caches.cluster);
    const obstacle = action && (await repair(action));
    if (obstacle) queue.addAfter(key, RECHECK_MS);
    else grace.reset(key);
    // The pod may have gone meanwhile, and nothing would then remove its obstacle.
    if (pod && caches.pods.get(key)?.uid === pod.uid) observed.setObstacle(pod, obstacle);
    if (pod && !action && !refused.has(pod.uid) && tolerationTopUp(pod, caches.cluster)) topUps.add(key);
    if (pod) await detectMerge(pod);
  }

  /** A top-up waits for the repairs, since a pod that needs one cannot start, or holds a taint back. */
  async function topUp(key: string): Promise<void> {
    const latest = clock.now() + MAX_YIELD_MS;
    do await clock.pause(TOP_UP_MS, signal);
    while (!queue.isIdle && clock.now() < latest && !signal.aborted);
    const pod = signal.aborted ? undefined : caches.pods.get(key);
    const action = pod && !refused.has(pod.uid) && tolerationTopUp(pod, caches.cluster);
    const obstacle = action && (await repair(action));
    if (!obstacle) return;
    refused.add(action.target.uid);
    log.warn({ name: key, error: obstacle.message }, 'cannot give a running pod its tolerations');
  }

  async function repair({ target: pod, taints }: AddTolerations<Pod>): Promise<Why<ObstacleReason> | undefined> {
    const { tolerations, injected } = withTolerationsFor(taints, pod);
    const metadata = { resourceVersion: pod.resourceVersion, annotations: { [INJECTED]: injected.join() } };
    const send = async (options: Options): Promise<Pod> =>
      PODS.parse(await mergePatch(client, PODS.path(pod), { metadata, spec: { tolerations } }, options));
    const isRepaired = (after: Pod): boolean => taints.every((taint) => isTolerated(taint, after.tolerations));
    try {
      // A dry run goes first, so that we never store the record of a toleration which another rule has removed.
      if (!isRepaired(await send(OUR_DRY_RUN))) return TOLERATION_REMOVED;
      // The reconciler may not get a pod, but the answer to an empty patch is the pod as it is stored.
      const { managedFields } = bookkeeping.parse(await mergePatch(client, PODS.path(pod), {}, OUR_DRY_RUN)).metadata;
      // This is noted before the write too, as the watch may show the node loop the toleration before our answer comes.
      noteRepair(pod);
      const after = await send(OUR_WRITE);
      noteRepair(pod);
      caches.pods.observe(after);
      // That write has made us the owner of the list, and a server-side apply of the pod's manifest would conflict.
      if (managedFields?.some(({ operation }) => operation === 'Apply'))
        await mergePatch(client, PODS.path(pod), { metadata: { uid: pod.uid, managedFields } }, OUR_WRITE);
      return isRepaired(after) ? void reportAdded(context, pod, taints.map(textOf)) : TOLERATION_REMOVED;
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      if (refusesTolerations(error)) return mergeRefusal(pod, tolerations) ?? refusal(error);
      if (isRefusal(error) || (hasStatus(error, 500) && !grace.excuses(keyOf(pod)))) return refusal(error);
      throw error;
    }
  }
}
