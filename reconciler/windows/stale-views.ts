// The guard outlasts a window for as long as a scheduler or controller may still act on the node as it was while open.
import { finished } from 'node:stream/promises';
import * as z from 'zod';
import type { Marker } from '../../shared/api/marker.ts';
import type { Cluster } from '../../shared/decide/state/cluster.ts';
import { ApiError, type Client, hasStatus } from '../../shared/kube/client.ts';
import { DRY_RUN, list, mergePatch, request } from '../../shared/kube/requests.ts';
import { DAEMON_SETS, MARKERS, PODS } from '../../shared/kube/resources.ts';
import type { WatchContext } from '../../shared/kube/watch.ts';
import { isAborted } from '../../shared/time.ts';
import type { Settings } from '../context.ts';

/** The scheduler sends 50 requests a second, and may have a binding and a status queued for each unbound pod. */
const BACKLOG_MS_PER_POD = 2 * (1000 / 50);
const MAX_BACKLOG_MS = 60_000;
/** We keep a trial watch open for this long, which gives the API server time to refuse it if it has restarted. */
const PROBE_MS = 500;

type StaleViewContext = Omit<Settings, 'webhookGraceSeconds'> &
  Pick<WatchContext, 'client' | 'clock' | 'log'> & { signal: AbortSignal };

/** Returns false if it was interrupted, and the guard must stay. */
export async function outlastStaleViews(context: StaleViewContext, marker: Marker): Promise<boolean> {
  const { client, log, signal } = context;
  const delayMs = context.disarmDelaySeconds * 1000;
  const probeMs = Math.min(delayMs, PROBE_MS);
  if (signal.aborted) return false;
  await context.clock.pause(delayMs - probeMs + (await schedulerBacklogMs(context)), signal);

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

const table = z.object({ rows: z.array(z.unknown()).nullable() });

/**
 * The scheduler picks an open node for every waiting pod at once, and its rate limit delays their bindings until long
 * after the window. This estimates how long.
 */
async function schedulerBacklogMs({ client }: StaleViewContext): Promise<number> {
  // As a table, a pod is one short row.
  const accept = 'application/json;as=Table;g=meta.k8s.io;v=v1';
  const query = { fieldSelector: 'spec.nodeName=', resourceVersion: '0', includeObject: 'None' };
  try {
    const { rows } = table.parse(await request(client, { path: PODS.path(), query, accept }));
    return Math.min((rows?.length ?? 0) * BACKLOG_MS_PER_POD, MAX_BACKLOG_MS);
  } catch (error) {
    // With no answer at all, the API server is away, and the next attempt will find out for how long.
    if (!(error instanceof ApiError)) throw error;
    return MAX_BACKLOG_MS;
  }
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
