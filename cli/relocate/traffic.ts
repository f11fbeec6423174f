// Which workloads may start a move. One goes first, and the others follow once it has landed.
import type { Pod } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import type { Go } from '../../shared/decide/placement/moves.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { podsUnderWay } from '../../shared/decide/placement/under-way.ts';

export class Traffic {
  readonly #most: number;
  /** By `workloadKey`: the replacement, until it has been seen to exist. */
  readonly #moving = new Map<string, Pod | undefined>();
  #hasLanded = false;
  #round: { cluster: Cluster; room: Room; underWay?: Pod[] } | undefined;
  /** Set once the first workload has failed in a way that the others would too. */
  halt: string | undefined;

  constructor(most: number) {
    this.#most = most;
  }

  get isFull(): boolean {
    return this.#moving.size >= (this.#hasLanded ? this.#most : 1);
  }

  roomIn(cluster: Cluster): Room {
    if (this.#round?.cluster !== cluster) this.#round = { cluster, room: new Room(cluster) };
    return this.#round.room;
  }

  /** Whether the move leaves a node for every replacement that has none yet, and finds one itself. */
  allows(pod: Pod, { how, next, node }: Go, cluster: Cluster): boolean {
    const room = this.roomIn(cluster);
    const seen = this.#round ? (this.#round.underWay ??= podsUnderWay(cluster)) : [];
    const unseen = [...this.#moving].flatMap(([key, own]) =>
      own && !seen.some((one) => workloadKey(one) === key) ? own : [],
    );
    const test = (): boolean => room.allows(next, node !== undefined, [...unseen, ...seen]);
    return how === 'Evict' ? room.without(pod, test) : test();
  }

  start(key: string, next: Pod): void {
    this.#moving.set(key, next);
  }

  /** From now on the cluster shows the replacement. */
  seen(key: string): void {
    this.#moving.set(key, undefined);
  }

  /** A pod that was given back, or never evicted, tells nothing about the others. */
  end(key: string, outcome?: 'Landed' | 'Failed'): void {
    this.#moving.delete(key);
    this.#hasLanded ||= outcome === 'Landed';
    if (outcome === 'Failed' && !this.#hasLanded) this.halt = `${key} went first, and did not land`;
  }
}
