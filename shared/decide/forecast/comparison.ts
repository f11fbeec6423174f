// Runs the same trials with and without a change, and tells which losses are the change's doing.
import type { Steps } from '../kubernetes/steps.ts';
import type { Misfits } from './reach.ts';
import type { Unplaced } from './trial.ts';

/** What is counted: a workload, or a DaemonSet on one node. */
export interface Unit {
  key: string;
  /** How many of its pods may go without a node, because they have none now either. */
  spare: number;
  /**
   * 'Direct': the change closes a node that it runs on, or edits it. 'New': it is a daemon pod that only the change brings about.
   * 'Indirect': at most other pods crowd it.
   */
  stake: 'Direct' | 'New' | 'Indirect';
  /** Whether the change makes a gate close whenever the unit is missing. */
  isAwaited?: boolean;
}

export interface Loss extends Unplaced, Pick<Unit, 'isAwaited'> {
  /** False if some trials left the unit all of its pods. */
  isCertain: boolean;
  /** Whether only the trials with closed gates showed it. */
  needsClosedGate?: boolean;
}

/** `losses` has the worst trial of each unit that the change harms. `anyway` has the keys of the others that a trial left short. */
export interface Comparison {
  losses: Map<string, Loss>;
  anyway: string[];
}

type Trials = (trial: number) => Steps<Map<string, Unplaced>>;

export function* compareTrials(
  units: ReadonlyMap<string, Unit>,
  before: Trials,
  after: Trials,
  count: number,
): Steps<Comparison> {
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
  const unchanged = changed.size > 0 ? yield* run(before) : undefined;
  const [losses, anyway] = [new Map<string, Loss>(), [] as string[]];
  for (const [name, failures] of changed) {
    const { key = name, stake = 'Indirect', isAwaited } = units.get(name) ?? {};
    // Its loss may be no likelier than before, but now it closes the node to others.
    const closesGate = isAwaited === true && (failures.has(0) || failures.size > count / 20);
    if (closesGate || isHarmed(stake, failures, unchanged?.get(name) ?? new Map<number, Unplaced>(), count))
      losses.set(name, { ...[...failures.values()].reduce(worseOf), isAwaited, isCertain: failures.size === count });
    else anyway.push(key);
  }
  return { losses, anyway };
}

/**
 * Adds what the trials with closed gates found. A closed pool can fill every other node, and any change then reshuffles the nodes
 * on which a DaemonSet loses the race for room. So a DaemonSet that those trials leave short anyway is named, and not blamed.
 */
export function withClosedGates(open: Comparison, closed: Comparison, units: ReadonlyMap<string, Unit>): Comparison {
  const [losses, excused] = [new Map(open.losses), new Set(closed.anyway)];
  for (const [name, loss] of closed.losses)
    if (!losses.has(name) && !excused.has(units.get(name)?.key ?? name))
      losses.set(name, { ...loss, isCertain: false, needsClosedGate: true });
  return { losses, anyway: [...open.anyway, ...closed.anyway].filter((key) => !losses.has(key)) };
}

function isHarmed(
  stake: Unit['stake'],
  after: Map<number, Unplaced>,
  before: Map<number, Unplaced>,
  trials: number,
): boolean {
  // Any daemon pod can lose a race for a full node. The first trial shows whether this one fits beside the pods that are there.
  if (stake === 'New') return after.has(0) || after.size > trials / 2;
  // In a full cluster any change reshuffles who is unlucky, and about as many trials then get better as worse.
  const excess = countWorse(after, before) - 2 * countWorse(before, after);
  // A cordon may leave a workload short in every trial, with or without the change, and must not hide what the change does.
  return stake === 'Direct' ? excess > 0 || after.size === trials : excess > Math.floor(trials / 20);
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
