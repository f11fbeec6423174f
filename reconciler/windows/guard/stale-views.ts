// The guard outlasts a window for as long as a scheduler or controller may still act on the node as it was while open.
import { finished } from 'node:stream/promises';
import type { Marker } from '../../../shared/api/marker.ts';
import type { Node } from '../../../shared/api/node.ts';
import type { Cluster } from '../../../shared/decide/cluster/cluster.ts';
import { hasStatus } from '../../../shared/kube/api-error.ts';
import type { Client } from '../../../shared/kube/client.ts';
import { DRY_RUN, list, mergePatch } from '../../../shared/kube/requests.ts';
import { DAEMON_SETS, MARKERS } from '../../../shared/kube/resources.ts';
import type { WatchContext } from '../../../shared/kube/watch.ts';
import { isAborted } from '../../../shared/time.ts';
import type { Settings } from '../../context.ts';
import { outlastSchedulerBacklog } from './backlog.ts';

/** We keep a trial watch open for this long, which gives the API server time to refuse it if it has restarted. */
const PROBE_MS = 500;

type StaleViewContext = Omit<Settings, 'webhookGraceSeconds'> &
  Pick<WatchContext, 'client' | 'clock' | 'log'> & { signal: AbortSignal };

/** Returns false if it was interrupted, and the guard must stay. `guarded` are all guarded nodes, if they are known. */
export async function outlastStaleViews(
  context: StaleViewContext,
  marker: Marker,
  guarded?: readonly Node[],
): Promise<boolean> {
  const { client, log, signal } = context;
  const delayMs = context.disarmDelaySeconds * 1000;
  const probeMs = Math.min(delayMs, PROBE_MS);
  if (signal.aborted) return false;
  await outlastSchedulerBacklog(context, delayMs - probeMs, guarded);

  // After an API server restart, the scheduler's watches back off for tens of seconds, while its writes work again.
  let since = marker.resourceVersion;
  while (!isAborted(signal) && !(await watchHolds(context, since, probeMs))) {
    log.warn({ node: marker.name }, 'the API server may have restarted during a window, so its guard stays longer');
    since = (await list(client, MARKERS.path({ namespace: marker.namespace }), MARKERS.parse)).resourceVersion;
    await context.clock.pause(context.restartDelaySeconds * 1000, signal);
  }
  return !isAborted(signal);
}

/**
 * A daemon pod that was asked for while the node was open may still be waiting for a webhook that hangs, and meets the
 * guard only afterwards. A dry run that is sent later waits for the same timeout, and so ends later.
 */
export async function outlastAdmission(client: Client, { state }: Cluster): Promise<void> {
  const admitted = state.daemonSets.values().find(({ namespace }) => state.namespaces.get(namespace)?.optedIn);
  if (admitted) await mergePatch(client, DAEMON_SETS.path(admitted), {}, DRY_RUN).catch(() => undefined);
}

/**
 * Whether the API server has run without a restart since this version. It ends a watch that starts from a version older
 * than its own start, so any leader can find that out without having stored anything.
 */
async function watchHolds(
  { client, clock, namespace, signal }: StaleViewContext,
  resourceVersion: string,
  ms: number,
): Promise<boolean> {
  try {
    const watch = await client.open({ path: MARKERS.path({ namespace }), query: { watch: 'true', resourceVersion } });
    const ended = finished(watch.resume()).catch(() => undefined);
    const holds = await Promise.race([ended.then(() => false), clock.pause(ms, signal).then(() => !watch.complete)]);
    watch.destroy();
    return holds;
  } catch (error) {
    if (hasStatus(error, 410)) return false;
    throw error;
  }
}
