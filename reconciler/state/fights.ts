// The fights that are going on: those that the webhook reports by Events, and those that the loops notice.
import type { Node } from '../../shared/api/node.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import type { identify } from '../../shared/decide/cluster/matching.ts';
import type { Fight } from '../../shared/kube/events.ts';
import { Store } from '../../shared/kube/store.ts';
import type { Clock } from '../../shared/time.ts';

interface Noted {
  /** By their uids, so that a fight does not pass on to a new policy of the same name. */
  policies: string[];
  /** When the fight is over, by the monotonic clock, unless it is noted again. */
  until: number;
}
type NodeFight = Noted & { message: string };
type PodFight = Noted & { workload: ReturnType<typeof identify> };

export class Fights {
  /** A watch fills this. */
  readonly reports: Store<Fight>;
  /** By the node's uid. */
  readonly #onNodes = new Map<string, NodeFight>();
  /** By whatever a pod and its replacements have in common. */
  readonly #overPods = new Map<string, PodFight>();
  readonly #clock: Clock;
  readonly #onChange: () => void;

  constructor(clock: Clock, onChange: () => void) {
    this.reports = new Store(onChange, ({ objectUid }) => [objectUid]);
    this.#clock = clock;
    this.#onChange = onChange;
  }

  noteNode({ uid }: Node, fight: NodeFight): void {
    this.#onNodes.set(uid, fight);
    this.#onChange();
  }

  notePods(lineage: string, fight: PodFight): void {
    this.#overPods.set(lineage, fight);
    this.#onChange();
  }

  /** Forgets the fights that are over, and returns how long it is until the next may be. */
  expire(): number | undefined {
    const left = this.reports.values().map(({ until }) => until - this.#clock.date().getTime());
    for (const fights of [this.#onNodes, this.#overPods]) {
      for (const [key, { until }] of fights) {
        if (until > this.#clock.now()) left.push(until - this.#clock.now());
        else fights.delete(key);
      }
    }
    const soonest = left.reduce((least, ms) => (ms > 0 ? Math.min(least, ms) : least), Infinity);
    return soonest < Infinity ? soonest : undefined;
  }

  overTemplate({ uid, injected, steered }: DaemonSet, policy?: Policy): boolean {
    return (injected.length > 0 || steered !== undefined) && this.#reportsOn(uid, policy).length > 0;
  }

  overPods(): PodFight[] {
    return [...new Map([...this.#overPods.values()].map((fight) => [fight.workload.key, fight])).values()];
  }

  /** The webhook's report comes first, because only a request shows for certain who sent it. */
  onNode({ uid }: Node, policy: Policy): string | undefined {
    const noted = this.#onNodes.get(uid);
    const reported = this.#reportsOn(uid, policy).findLast(({ policies }) => policies.includes(policy.name));
    return reported?.note ?? (noted?.policies.includes(policy.uid) ? noted.message : undefined);
  }

  /** A report from before the policy was created is about another. That time is known only to the second. */
  #reportsOn(uid: string, policy: Policy | undefined): Fight[] {
    const [now, since] = [this.#clock.date().getTime(), policy ? Date.parse(policy.created) + 1000 : 0];
    return this.reports.indexed(uid).filter(({ at, until }) => until > now && at >= since);
  }
}
