// One way in which replacing every pod could go. Which pod the scheduler sees first, and which node it likes best, cannot be
// known, so a forecast makes several trials with different guesses.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Workload, isBare } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Usage } from '../kubernetes/filters/resources.ts';
import { Scheduler } from '../kubernetes/scheduler.ts';
import { type Steps, filterInSteps, flatMapInSteps } from '../kubernetes/steps.ts';
import { pastGates } from './closing-gates.ts';
import { draw, seedOf } from './draws.ts';
import { type Misfits, countMisfit } from './reach.ts';
import { type Replica, fixedPodsIn } from './replicas.ts';

/** The pods of one unit that found no node, and what ruled out the nodes for the last of them. */
export interface Unplaced {
  count: number;
  misfits: Misfits;
}

interface Style {
  /** Which pods are left running. */
  stays(replica: Replica): boolean;
  /** Whether each workload's pods come together, as they do from one controller. */
  isGrouped: boolean;
  heedsPreferences: boolean;
  /** The pod takes the emptiest of this many nodes that fit. */
  choices: number;
  /** Whether it first avoids the nodes and zones of its workload's other pods, as the scheduler's default spread constraints do. */
  spreads: boolean;
}

const ZONE = 'topology.kubernetes.io/zone';

/** In the first trial only the pods that must move are replaced. Nothing replaces a pod that has no controller. */
function styleOf(trial: number): Style {
  return {
    stays: ({ next }) =>
      trial === 0 || (next.kind === 'Pod' && (next.nodeName !== '' || (trial % 2 === 1 && isBare(next)))),
    isGrouped: trial % 4 < 3,
    heedsPreferences: trial % 5 < 4,
    choices: [8, 8, 2][trial % 3] ?? 1,
    spreads: trial % 7 > 2,
  };
}

/**
 * Returns a function that runs the trial with a given number, and tells by unit which pods were left without a node. The `gates`
 * are closed until every pod has had its turn on the other nodes, by a window too.
 */
export function trialsOf(
  replicas: readonly Replica[],
  cluster: Cluster,
  gates: Policy[],
): (trial: number) => Steps<Map<string, Unplaced>> {
  const fixed = fixedPodsIn(cluster);
  const rounds = gates.length > 0 ? 3 : 2;
  const seeded = replicas.map((replica) => ({ replica, own: seedOf(replica.id), group: seedOf(replica.key) }));
  return function* (trial) {
    const [style, scheduler] = [styleOf(trial), cluster.scheduler(fixed)];
    const whileClosed = pastGates(gates, trial, cluster);
    const queue = yield* flatMapInSteps(seeded, ({ replica, own, group }) => {
      if (!replica.home || !style.stays(replica)) {
        const turn = style.isGrouped ? draw(group, trial) + draw(own, trial) / 1e6 : draw(own, trial);
        return {
          replica,
          turn: turn - (replica.next.constraints.priority ?? 0),
          start: draw(own, -1 - trial),
          misfits: NOT_TRIED,
        };
      }
      scheduler.place(replica.next, replica.home);
      return [];
    });
    /** By workload, and by node or zone: how many pods have been placed. */
    const siblings = new Map<string, number>();
    let waiting = queue.sort((a, b) => a.turn - b.turn);
    // A window opens only for a pod that the scheduler has given up on, and so after the other pods have their nodes.
    for (let round = 0, before = Infinity; waiting.length > 0 && (round < rounds || waiting.length < before); round++) {
      before = waiting.length;
      const refusals = new Refusals();
      waiting = yield* filterInSteps(waiting, (item) => {
        const { key, next, reach } = item.replica;
        const domainsOf = ({ name, labels: { [ZONE]: zone } }: Node): string[] =>
          style.spreads ? [`${key} ${name}`, ...(zone ? [`${key} in ${zone}`] : [])] : [];
        const crowdOn = (node: Node): number => domainsOf(node).reduce((sum, one) => sum + (siblings.get(one) ?? 0), 0);
        const tiers = [
          ...(style.heedsPreferences ? reach.byPreference : [reach.open]),
          ...(round > 0 ? [reach.byWindow] : []),
        ].map((nodes) => (round < 2 ? whileClosed(nodes, next) : nodes));
        const found =
          refusals.known(item.replica) ??
          choose(next, tiers, { start: item.start, choices: style.choices, crowdOn }, scheduler);
        if (found instanceof Map) return (item.misfits = refusals.note(item.replica, found));
        scheduler.place(next, found);
        for (const domain of domainsOf(found)) siblings.set(domain, (siblings.get(domain) ?? 0) + 1);
        refusals.notePlacement();
        return false;
      });
    }
    const unplaced = new Map<string, Unplaced>();
    for (const {
      replica: { unit, reach },
      misfits,
    } of waiting)
      unplaced.set(unit, {
        count: (unplaced.get(unit)?.count ?? 0) + 1,
        misfits: new Map([...misfits, ...reach.misfits]),
      });
    return unplaced;
  };
}

/** Showing that no node takes a pod visits every node, and a full cluster has many such pods. */
class Refusals {
  /** Room only shrinks, so a lack of it goes for every later pod with the same nodes and the same requests. */
  readonly #forRoom = new Map<object, Map<string, Misfits>>();
  /** Any other cause may end with the next pod that is placed. */
  readonly #forNow = new Map<Workload, Misfits>();

  known({ next, reach }: Replica): Misfits | undefined {
    if (next.constraints.scheduler) return undefined;
    return (
      this.#forRoom.get(reach)?.get(JSON.stringify(next.requests)) ??
      (next.kind === 'Pod' ? this.#forNow.get(next) : undefined)
    );
  }

  note({ next, reach }: Replica, misfits: Misfits): Misfits {
    this.#forNow.set(next, misfits);
    if ([...misfits.values()].every(({ filter }) => filter === 'Resources'))
      this.#forRoom.set(
        reach,
        (this.#forRoom.get(reach) ?? new Map<string, Misfits>()).set(JSON.stringify(next.requests), misfits),
      );
    return misfits;
  }

  notePlacement(): void {
    if (this.#forNow.size > 0) this.#forNow.clear();
  }
}

/** Once one node fits, a better one is looked for only among this many. */
const ENOUGH_NODES = 50;
const NOT_TRIED: Misfits = new Map();

interface Guess extends Pick<Style, 'choices'> {
  /** Where in a list of nodes the search begins, from 0 up to 1. */
  start: number;
  /** How many of the workload's pods count against the node. */
  crowdOn: (node: Node) => number;
}

/** A node of the first tier that has one which fits, or else what ruled the nodes out. */
function choose(
  pod: Workload,
  tiers: readonly Node[][],
  { start, choices, crowdOn }: Guess,
  scheduler: Scheduler,
): Node | Misfits {
  const misfits: Misfits = new Map();
  for (const nodes of tiers) {
    let best: { node: Node; load: number } | undefined;
    for (
      let i = 0, found = 0;
      i < (best ? Math.min(ENOUGH_NODES, nodes.length) : nodes.length) && found < choices;
      i++
    ) {
      const node = nodes[(Math.floor(start * nodes.length) + i) % nodes.length] as Node; // The index is within the list.
      const misfit = scheduler.crowdedOut(pod, node);
      if (misfit && !best) countMisfit(misfits, misfit);
      if (misfit) continue;
      found += 1;
      const load = crowdOn(node) + loadOf(node, scheduler.usageOn(node), pod);
      if (!best || load < best.load) best = { node, load };
    }
    if (best) return best.node;
  }
  return misfits;
}

function loadOf({ allocatable }: Node, usage: Usage, { requests }: Workload): number {
  const share = (name: string): number =>
    ((usage.get(name) ?? 0) + (requests[name] ?? 0)) / (allocatable[name] ?? Infinity);
  return share('cpu') + share('memory') + share('pods') / 10;
}
