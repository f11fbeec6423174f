// How long after a window the scheduler may still send a binding that it decided on during the window.
//
// The scheduler picks an open node for every waiting pod that fits there, and its rate limit then delays their bindings
// and everything behind them. A pod that it does not try, or that fits no node, sends no binding and so delays nothing.
import * as z from 'zod';
import type { Node } from '../../../shared/api/node.ts';
import type { Pod } from '../../../shared/api/workload.ts';
import { mismatchedField } from '../../../shared/decide/kubernetes/filters/node-affinity.ts';
import { scarceResource } from '../../../shared/decide/kubernetes/filters/resources.ts';
import { ApiError } from '../../../shared/kube/api-error.ts';
import type { Client } from '../../../shared/kube/client.ts';
import { list, request } from '../../../shared/kube/requests.ts';
import { PODS } from '../../../shared/kube/resources.ts';
import type { WatchContext } from '../../../shared/kube/watch.ts';

/** The scheduler sends 50 requests a second, and may have a binding and a status queued for each pod. */
const MS_PER_POD = 2 * (1000 / 50);
const MAX_MS = 60_000;
/** With fewer pods, the wait is shorter than finding out more about them. With more, that would cost too much. */
const [FEW_PODS, MANY_PODS] = [50, 10_000];

type BacklogContext = Pick<WatchContext, 'client' | 'clock'> & { signal: AbortSignal };

/** Waits for `leastMs`, and then for the backlog. */
export async function outlastSchedulerBacklog(
  context: BacklogContext,
  leastMs: number,
  guarded?: readonly Node[],
): Promise<void> {
  const { client, clock, signal } = context;
  const pauseFor = (pods: number, moreMs = 0): Promise<void> =>
    clock.pause(moreMs + Math.min(pods * MS_PER_POD, MAX_MS), signal);
  const tried = await countTried(client);
  const hopeless = guarded && tried > FEW_PODS && tried < MANY_PODS ? await countHopeless(client, guarded) : 0;
  await pauseFor(Math.max(0, tried - hopeless), leastMs);
  if (hopeless === 0 || signal.aborted) return;
  // If those pods have found another node after all, their bindings are in the same queue.
  const remaining = await countTried(client);
  if (remaining < hopeless) await pauseFor(remaining);
}

const UNBOUND = { fieldSelector: 'spec.nodeName=' };
const table = z.object({ rows: z.array(z.object({ cells: z.array(z.unknown()) })).nullable() });

/** How many pods are unbound and have no scheduling gate. */
async function countTried(client: Client): Promise<number> {
  // As a table, a pod is one short row, and its third cell is the STATUS that kubectl shows.
  const accept = 'application/json;as=Table;g=meta.k8s.io;v=v1';
  const query = { ...UNBOUND, resourceVersion: '0', includeObject: 'None' };
  try {
    const { rows } = table.parse(await request(client, { path: PODS.path(), query, accept }));
    return (rows ?? []).filter(({ cells }) => cells[2] !== 'SchedulingGated').length;
  } catch (error) {
    // With no answer at all, the API server is away, and the next attempt will find out for how long.
    if (!(error instanceof ApiError)) throw error;
    return Infinity;
  }
}

/** How many pods the scheduler has found no node for, and could not have placed on a guarded node either. */
async function countHopeless(client: Client, guarded: readonly Node[]): Promise<number> {
  // Most waiting pods have one of a few specs, and there may be a thousand nodes to try each on.
  const verdicts = new Map<string, boolean>();
  const site = { lists: (resource: string) => guarded.some(({ allocatable }) => resource in allocatable) };
  function isHopeless(pod: Pod): boolean {
    if (pod.unschedulable === undefined || pod.isGated) return false;
    const key = JSON.stringify([pod.nodeSelector, pod.nodeAffinity, pod.requests, pod.unschedulable.scarce]);
    const verdict =
      verdicts.get(key) ?? guarded.every((node) => mismatchedField(pod, node) ?? scarceResource(pod, node, site));
    verdicts.set(key, verdict);
    return verdict;
  }
  const listed = await list(client, PODS.path(), (raw) => isHopeless(PODS.parse(raw)), { query: UNBOUND }).catch(
    () => undefined,
  );
  return listed?.items.filter(Boolean).length ?? 0;
}
