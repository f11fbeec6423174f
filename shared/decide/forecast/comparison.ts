// Runs the same trials with and without a change, and tells which losses are the change's doing.
import type { Steps } from '../kubernetes/steps.ts';
import type { Misfits } from './reach.ts';
import type { Unplaced } from './trial.ts';

/** What is counted: a workload, or a DaemonSet on one node. */
export interface Unit {
  key: string;
  /** How many of its pods may go without a node, because they have none now either. */
  spare: number;
  /** Whether it is held to the pods that it has now, even if it could lose some without the change too. */
  isAffected: boolean;
}

export interface Loss extends Unplaced {
  /** False if some trials left the unit all of its pods. */
  isCertain: boolean;
}

type Trials = (trial: number) => Steps<Map<string, Unplaced>>;

/** `losses` has the worst trial of each unit that the change harms. `anyway` has the keys of the others that a trial left short. */
export function* compareTrials(
  units: ReadonlyMap<string, Unit>,
  before: Trials,
  after: Trials,
  count: number,
): Steps<{ losses: Map<string, Loss>; anyway: string[] }> {
  /** By unit: each trial that left it short. */
  function* run(trials: Trials): Steps<Map<string, Map<number, Unplaced>>> {
    const short = new Map<string, Map<number, Unplaced>>();
    for (let trial = 0; trial < count; trial++)
      for (const [name, unplaced] of yield* trials(trial))
        if (unplaced.count > (units.get(name)?.spare ?? Infinity))
          short.set(name, (short.get(name) ?? new Map<number, Unplaced>()).set(trial, unplaced));
    return short;
  }
  const changed = yield* run(after);
  const unchanged = [...changed.keys()].every((name) => units.get(name)?.isAffected) ? undefined : yield* run(before);
  const [losses, anyway] = [new Map<string, Loss>(), [] as string[]];
  for (const [name, failures] of changed) {
    const { key = name, isAffected } = units.get(name) ?? {};
    const others = unchanged?.get(name) ?? new Map<number, Unplaced>();
    // In a full cluster any change reshuffles who is unlucky. That shows as about as many trials getting better as worse, or as
    // a few bad trials among many.
    const chance = 2 * countWorse(others, failures) + Math.floor(count / 20);
    if (isAffected || countWorse(failures, others) > chance)
      losses.set(name, { ...[...failures.values()].reduce(worseOf), isCertain: failures.size === count });
    else anyway.push(key);
  }
  return { losses, anyway };
}

const countWorse = (these: Map<number, Unplaced>, those: Map<number, Unplaced>): number =>
  [...these].filter(([trial, { count }]) => count > (those.get(trial)?.count ?? 0)).length;

/** A cause other than a lack of room is the worse, since more nodes may not mend it. */
function worseOf(a: Unplaced, b: Unplaced): Unplaced {
  return (Number(lacksRoom(b.misfits)) - Number(lacksRoom(a.misfits)) || a.count - b.count) >= 0 ? a : b;
}

/** Whether some node would take the pod, but for the other pods' requests. */
export const lacksRoom = (misfits: Misfits): boolean =>
  [...misfits.values()].some(({ filter }) => filter === 'Resources');
