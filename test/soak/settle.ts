// What must be true once the faults pause or stop.
import { pause } from '../../shared/time.ts';
import { unfinished } from './observer/convergence.ts';
import { falselyGreen, isGreen } from './observer/green.ts';
import { World } from './observer/reading.ts';

function worldOf(events) {
  const world = new World();
  for (const event of events) world.apply(event);
  return world;
}

/** A status trails the cluster, by as much as a change of leader and a dead watch. */
const STATUS_LAG_MS = 30_000;
const STILL_MS = 1500;

/**
 * Promise 10. Waits until the statuses have stood still for a moment with no policy falsely green. Returns what is false
 * if that does not come, and how many policies were green.
 */
export async function checkGreen({ history }, lagMs = STATUS_LAG_MS) {
  let [last, since] = ['', 0];
  for (; ; await pause(250)) {
    const world = worldOf(history());
    const lies = [...falselyGreen(world)];
    const green = world
      .all('TaintPolicy')
      .filter(isGreen)
      .map(({ metadata }) => metadata.name);
    if (last !== JSON.stringify([lies, green])) [last, since] = [JSON.stringify([lies, green]), performance.now()];
    if (performance.now() - since > (lies.length > 0 ? lagMs : STILL_MS)) return { lies, green: green.length };
  }
}

/** Promise 6: the cluster converges, and then nothing is written. Returns what was wrong at the last look, if no converged stretch of `quietMs` without a write came in time. */
export async function settle({ history, replicas }, { quietMs, patienceMs }) {
  // The proxies also see the writes that no watch does: Events, and those that store nothing.
  const countWrites = () =>
    history().filter(({ object }) => object.kind !== 'Pod').length +
    replicas.flatMap(({ proxy }) => proxy.requests.filter(({ isWrite }) => isWrite)).length;
  const started = performance.now();
  let [count, quietSince] = [0, started];
  for (; performance.now() - quietSince < quietMs; await pause(250)) {
    const world = worldOf(history());
    const [left, written] = [[...unfinished(world)], countWrites()];
    if (left.length > 0 || written !== count) {
      [count, quietSince] = [written, performance.now()];
      const problems = left.length > 0 ? left : ['the cluster has converged, and writes go on'];
      if (quietSince - started > patienceMs) return { problems };
    }
  }
  return { problems: [], settledMs: Math.round(quietSince - started) };
}
