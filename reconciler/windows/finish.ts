// The end of a batch: close every window, wait until nobody can still act on an open node, and disarm the guard.
import pMap from 'p-map';
import type { Marker } from '../../shared/api/marker.ts';
import type { Node } from '../../shared/api/node.ts';
import { isAvoidanceTaint } from '../../shared/decide/kubernetes/lift.ts';
import { intruders } from '../../shared/decide/windows/outcome.ts';
import { messageOf } from '../../shared/errors.ts';
import { listPodsOn } from '../../shared/kube/resources.ts';
import { backoff } from '../../shared/time.ts';
import { type Context, waitFor } from '../context.ts';
import { disarmFor } from './guard/markers.ts';
import { outlastAdmission, outlastStaleViews } from './guard/stale-views.ts';
import type { WindowContext } from './reports.ts';
import { MOST_OPEN } from './slots.ts';
import { PROOF_MS, closeWindow } from './window.ts';

/** This is short, because a node stays without its taints until the retry succeeds. */
export const CLOSE_RETRY_MS = 1000;

/** A node that may have been open, with the uids of the pods that it had before, if those are known. */
interface Opened {
  node: Pick<Node, 'name' | 'uid'>;
  residents?: ReadonlySet<string>;
}

/** For a marker that this leader did not run, any of the nodes may have been open. */
export function possiblyOpened({ caches }: Context, marker: Marker): Opened[] {
  return marker.nodes.flatMap((name) => caches.nodes.store.get(name) ?? []).map((node) => ({ node }));
}

/** Throws if a node could not be closed. That node stays guarded, and the others are released. */
export async function finishBatch(context: WindowContext, marker: Marker, opened: readonly Opened[]): Promise<void> {
  const closed = await closeAll(context, marker, marker.nodes);
  const unclosed = marker.nodes.filter((name) => !closed.includes(name));
  if (closed.length > 0) {
    const waitIsOver = new AbortController();
    const disarmed = disarmWhenSafe(context, marker, closed, opened).finally(() => waitIsOver.abort());
    await Promise.all([disarmed, keepClosing(context, marker, unclosed, waitIsOver.signal)]);
  }
  if (unclosed.length > 0) throw new Error(`the window on ${unclosed.join(', ')} could not be closed`);
}

/** Returns the nodes that are closed now. Those that are without their taints come first. */
async function closeAll(context: WindowContext, marker: Marker, names: readonly string[]): Promise<string[]> {
  const rank = (name: string): number => Number(!context.caches.nodes.store.get(name)?.taints.some(isAvoidanceTaint));
  const close = async (name: string): Promise<string[]> => ((await closeWindow(context, name, marker)) ? [name] : []);
  return (
    await pMap(
      names.toSorted((a, b) => rank(a) - rank(b)),
      close,
      { concurrency: MOST_OPEN },
    )
  ).flat();
}

/** The wait to disarm can last a minute, and a node that is still open must not wait for its end. */
async function keepClosing(context: WindowContext, marker: Marker, names: string[], stop: AbortSignal): Promise<void> {
  for (let [left, attempt] = [names, 1]; left.length > 0 && !stop.aborted; attempt++) {
    await context.clock.pause(backoff(attempt, 10, CLOSE_RETRY_MS), stop);
    const closed = await closeAll(context, marker, left);
    left = left.filter((name) => !closed.includes(name));
  }
}

export async function disarmWhenSafe(
  context: WindowContext,
  marker: Marker,
  closed: string[],
  opened: readonly Opened[],
): Promise<void> {
  const { client, caches, log, reports } = context;
  const guarded = [marker, ...caches.markers.store.values()]
    .flatMap(({ nodes }) => nodes)
    .map((name) => caches.nodes.store.get(name));
  if (
    !(await outlastStaleViews(
      context,
      marker,
      caches.synced ? guarded.filter((node) => node !== undefined) : undefined,
    ))
  )
    return;
  await outlastAdmission(client, caches.cluster);

  // We look for intruders only on the node that was open, and not on a new one with its name.
  const suspect = opened.filter(
    ({ node }) => closed.includes(node.name) && caches.nodes.store.get(node.name)?.uid === node.uid,
  );
  const inspect = ({ node: { name }, residents }: Opened): Promise<void> =>
    listPodsOn(client, name, 'cached').then(
      (pods) => reports.intruded({ name, policies: marker.policies }, intruders(marker, pods, residents)),
      (error: unknown) => log.warn({ node: name, error: messageOf(error) }, 'cannot look for intruders'),
    );
  await pMap(suspect, inspect, { concurrency: 4 });

  await disarmFor(client, marker, closed);
  const isReleased = (name: string): boolean => caches.markersOf(name).every(({ uid }) => uid !== marker.uid);
  await waitFor(context, () => closed.every(isReleased), PROOF_MS);
}
