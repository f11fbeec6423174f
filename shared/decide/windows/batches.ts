// Which windows can share a marker. Arming the guard, proving it and waiting to disarm it take far longer than a window
// itself, so a batch of windows does each of those once.
import { groupBy } from '../../api/group-by.ts';
import type { NewMarker } from '../../api/marker.ts';
import { own } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Taint, taintId, textOf } from '../../api/taints.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { Scheduler } from '../kubernetes/scheduler.ts';
import type { Candidate, Window } from './candidates.ts';
import type { Outcome } from './outcome.ts';
import { passesFor } from './passes.ts';

export interface Batch {
  windows: Window[];
  /** What is lifted from each node. */
  taints: Taint[];
  policies: Policy[];
  entrants: Workload[];
}

/**
 * The guard treats all nodes of a marker alike, and lets its entrants onto any of them. So the windows of a batch must
 * have the same entrants, the same policies, and the same taints in the same order.
 */
export function batchesOf(windows: readonly Window[]): Batch[] {
  const alike = groupBy(windows, (window) => {
    const { entrants, policies, taints } = batchOf([window]);
    const names = [entrants.map(({ uid }) => uid).sort(), policies.map(({ name }) => name).sort()];
    return [JSON.stringify([names, taints.map(textOf), window.node.taints.map(taintId)])];
  });
  return [...alike.values()].map(batchOf);
}

/** For windows that `batchesOf` would put together. */
function batchOf(windows: Window[]): Batch {
  const candidates = windows[0]?.candidates ?? [];
  return {
    windows,
    taints: [...new Map(candidates.flatMap(({ taints }) => taints).map((taint) => [textOf(taint), taint])).values()],
    policies: [...new Set(candidates.flatMap(({ policies }) => policies))],
    entrants: candidates.flatMap(({ entrants }) => entrants),
  };
}

export function markerFor(name: string, { windows, taints, policies, entrants }: Batch, cluster: Cluster): NewMarker {
  return {
    name,
    nodes: windows.map(({ node }) => node.name),
    hostnames: windows.map(({ node }) => own(node.labels, 'kubernetes.io/hostname') ?? node.name),
    taints,
    order: windows[0]?.node.taints.map(taintId) ?? [],
    policies: policies.map((policy) => policy.name),
    passes: passesFor(entrants, cluster),
  };
}

/** Why none of the candidate's pods has room beside those on the node. It cannot preempt them during a window. */
export function lackOfRoom(
  { entrants: [first], node }: Candidate,
  residents: readonly Pod[],
  { site }: Cluster,
): Outcome | undefined {
  const scheduler = new Scheduler(
    site,
    residents.flatMap((pod): [Pod, Node][] => (pod.nodeName && !pod.finished ? [[pod, node]] : [])),
  );
  // The pods of one node cannot show that affinity or a spread constraint is unmet.
  const misfit =
    first &&
    scheduler.crowdedOut(
      { ...first, constraints: { ...first.constraints, affinity: undefined, spread: undefined } },
      node,
    );
  return misfit && { reason: 'NodeDoesNotFit', message: `${misfit.reason} rules the node out` };
}

/** The nodes of a batch are all guarded until its last window has closed, so a batch grows only while windows succeed. */
export const FIRST_BATCH_SIZE = 10;
const MAX_BATCH_SIZE = 100;

export function nextBatchSize(size: number, { planned, succeeded }: { planned: number; succeeded: number }): number {
  if (succeeded < planned) return Math.max(1, succeeded);
  return Math.min(Math.max(size, 2 * planned), MAX_BATCH_SIZE);
}
