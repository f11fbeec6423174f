// Where a replacement would find a node, also while other replacements are on their way.
import { groupBy } from '../../api/group-by.ts';
import { compareText, keyOf } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { type Pod, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { ownerKey, workloadKey } from '../cluster/matching.ts';
import { UNSCHEDULED } from '../cluster/state.ts';
import { Scheduler } from '../kubernetes/scheduler.ts';
import { selects } from '../kubernetes/selectors.ts';
import { shapeOf } from '../windows/candidates.ts';
import { entryTo, isEntered } from '../windows/entry.ts';

/** So many pods on their way are protected from a further move. */
const MAX_PROTECTED = 20;

const repels = ({ constraints: { antiAffinity = [], spread = [] } }: Pod, { labels }: Pod): boolean =>
  [...antiAffinity, ...spread].some(({ selector }) => selector && selects(selector, labels));

export class Room {
  readonly cluster: Cluster;
  readonly #ways = new Map<string, Node[]>();
  /** By `ownerKey`: how many pods have been assumed to move. */
  readonly #moves = new Map<string, number>();
  #model: Scheduler | undefined;
  /** Each search starts where the last one ended, so that it does not pass over the same full nodes again and again. */
  #turn = 0;

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  get #scheduler(): Scheduler {
    return (this.#model ??= this.cluster.scheduler());
  }

  /** The nodes that are open to the pod, however full. */
  waysFor(pod: Pod): Node[] {
    const { cluster } = this;
    const shape = shapeOf(pod, cluster);
    const ways =
      this.#ways.get(shape) ??
      cluster.state.nodes.values().filter((node) => !node.deleting && isEntered(entryTo(pod, node, cluster)));
    this.#ways.set(shape, ways);
    return ways;
  }

  find(pod: Pod): Node | { reason: string } {
    const ways = this.waysFor(pod);
    const reasons = new Set<string>();
    for (let i = 0; i < ways.length; i++) {
      const node = ways[this.#turn++ % ways.length];
      const misfit = node && this.#scheduler.crowdedOut(pod, node);
      if (misfit) reasons.add(misfit.reason);
      else if (node) return node;
    }
    if (ways.length === 0)
      return {
        reason:
          'it has nowhere else to go: its selector, its affinity, its volumes, taints or cordons rule out every other node',
      };
    return { reason: `no node would take it now, because of ${[...reasons].sort(compareText).join(' or ')}` };
  }

  without<T>(pod: Pod, work: () => T): T {
    const node = this.cluster.state.nodes.get(pod.nodeName);
    if (node) this.#scheduler.remove(pod, node);
    const result = work();
    if (node) this.#scheduler.place(pod, node);
    return result;
  }

  /**
   * A node for the replacement once the pod has been evicted. That may free other workloads' waiting pods, which come first, and
   * which anti-affinity or a spread constraint sets against the replacement.
   * Each is counted on every node that opens to it.
   */
  findAfterEviction(pod: Pod, next: Pod): Node | { reason: string } {
    const scheduler = this.#scheduler;
    const waiting = this.cluster.state
      .knownPodsOn(UNSCHEDULED)
      .filter((one) => one.unschedulable && isLive(one) && (repels(one, next) || repels(next, one)))
      .filter((one) => workloadKey(one) !== workloadKey(pod));
    const barred = [...groupBy(waiting, (one) => [ownerKey(one)]).values()].flatMap(([rival]) =>
      this.waysFor(rival).flatMap((node) => (scheduler.crowdedOut(rival, node) ? { rival, node } : [])),
    );
    return this.without(pod, () => {
      const freed = barred.filter(({ rival, node }) => !scheduler.crowdedOut(rival, node));
      for (const { rival, node } of freed) scheduler.place(rival, node);
      const found = this.find(next);
      for (const { rival, node } of freed) scheduler.remove(rival, node);
      if (!('reason' in found) || !freed[0] || 'reason' in this.find(next)) return found;
      return {
        reason: `evicting it frees the waiting pod ${keyOf(freed[0].rival)}, which could keep its replacement out`,
      };
    });
  }

  /** Counts the pod as moved, if its replacement has a node. One that waits has none picked yet. */
  assume(pod: Pod, next: Pod, node: Node | undefined): void {
    this.#moves.set(ownerKey(pod), this.movesOf(pod) + 1);
    const [from, to] = [
      this.cluster.state.nodes.get(pod.nodeName),
      node ?? (pod.nodeName ? undefined : this.find(next)),
    ];
    if (!to || 'reason' in to) return;
    if (from) this.#scheduler.remove(pod, from);
    this.#scheduler.place(next, to);
  }

  movesOf(pod: Pod): number {
    return this.#moves.get(ownerKey(pod)) ?? 0;
  }

  mayPreempt(pod: Pod): boolean {
    const isLower = (other: Pod): boolean =>
      isLive(other) && (other.constraints.priority ?? 0) < (pod.constraints.priority ?? 0);
    return this.waysFor(pod).some(({ name }) => this.cluster.state.knownPodsOn(name).some(isLower));
  }

  /**
   * Whether one more replacement may join those that have no node yet. The scheduler may put those anywhere, so each of them that
   * is sure of a node must stay so, and with `mustFit` the new one must be too.
   */
  allows(next: Pod, mustFit: boolean, underWay: readonly Pod[]): boolean {
    if (mustFit && !this.#isSure(next, underWay)) return false;
    return underWay.slice(0, MAX_PROTECTED).every((pod, i) => {
      const others = underWay.toSpliced(i, 1);
      return this.#isSure(pod, [...others, next]) || !this.#isSure(pod, others);
    });
  }

  /** Whether some node would take the pod even if all of its rivals came there first. */
  #isSure(pod: Pod, rivals: readonly Pod[]): boolean {
    const scheduler = this.#scheduler;
    return this.waysFor(pod).some((node) => {
      if (scheduler.crowdedOut(pod, node)) return false;
      const coming = rivals.filter((rival) => isEntered(entryTo(rival, node, this.cluster)));
      for (const rival of coming) scheduler.place(rival, node);
      const fits = !scheduler.crowdedOut(pod, node);
      for (const rival of coming) scheduler.remove(rival, node);
      return fits;
    });
  }
}
