// Holds nodes back as their policies' `limits` demand, and wakes them when their turn has come.
import type { Node } from '../../shared/api/node.ts';
import { type Policy, sameIntent } from '../../shared/api/policy/policy.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { type Move, TaintCounts, isRepair, movesOf, withheldBy } from '../../shared/decide/nodes/limits.ts';
import { ApiError } from '../../shared/kube/api-error.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { type Context, gatherMs, makeQueue } from '../context.ts';

/** A node that is woken may not need its turn any more, so the next is woken this much later. */
const NEXT_IN_LINE_MS = 20;
const ROOM = 'room';

interface Pace {
  /** When a node last gained or lost the policy's taints. */
  movedAt: number;
  waiting: Set<string>;
}

export class Brake {
  readonly #context: Context;
  readonly #wake: (node: string) => void;
  /** Its keys are ROOM, and the uids of policies with a pace. */
  readonly #timers: WorkQueue;
  /** By the policy's uid. */
  readonly #paces = new Map<string, Pace>();
  /** By name: what a node is to be after a write that may still be on its way. */
  readonly #reserved = new Map<string, Node>();
  readonly #waitingForRoom = new Set<string>();
  /** The policies as the last leader left them. A taint that one of them lacks at the start went unseen, and is due at once. */
  readonly #inherited: Policy[];
  #counted: { policies: PolicySet; counts: TaintCounts } | undefined;

  constructor(context: Context, wake: (node: string) => void) {
    this.#context = context;
    this.#wake = wake;
    this.#inherited = new PolicySet(context.caches.policies.store.values()).unsuspended.filter(
      ({ generation, status }) => status.observedGeneration === generation,
    );
    this.#timers = makeQueue(context, 'limits', { concurrency: 1, handle: (key) => this.#wakeUp(key) });
    // The last leader may have moved a node a moment ago, so a new one waits for a whole interval first.
    for (const policy of context.caches.cluster.policies.enforced) this.#paceOf(policy).movedAt = context.clock.now();
  }

  /** Must be called at every change of a node. */
  note(name: string): void {
    const versions = [this.#context.caches.nodes.store.get(name), this.#reserved.get(name)];
    const mayMakeRoom = this.#counts().note(
      name,
      versions.filter((node) => node !== undefined),
    );
    if (mayMakeRoom && this.#waitingForRoom.size > 0) this.#timers.addAfter(ROOM, gatherMs(this.#context, 20));
  }

  /** The taints that the node must not gain or lose now. It is woken when that may have changed. */
  withheld(node: Node, cluster: Cluster, settled: Node | undefined): string[] {
    const stopped = movesOf(node, cluster, settled).flatMap((move) => {
      const overLimit = this.#counts().stopped(node, move);
      if (overLimit.length > 0) this.#waitingForRoom.add(node.name);
      const isDrift = !settled && isRepair(move) && this.#inherited.some((one) => sameIntent(one, move.policy));
      const waitMs = isDrift ? 0 : this.#waitMs(move.policy);
      if (waitMs <= 0 || (overLimit.length > 0 && move.losses.length === 0)) return overLimit;
      this.#paceOf(move.policy).waiting.add(node.name);
      this.#timers.addAfter(move.policy.uid, waitMs);
      return move;
    });
    return withheldBy(stopped, node, cluster);
  }

  /** Counts the moves against the limits before the write is sent, so that writes side by side cannot overshoot. */
  async reserving<T>(desired: Node, moves: readonly Move[], write: () => Promise<T>): Promise<T> {
    const before = moves.map(({ policy }) => ({ pace: this.#paceOf(policy), movedAt: this.#paceOf(policy).movedAt }));
    const now = this.#context.clock.now();
    for (const { pace } of before) pace.movedAt = now;
    if (moves.length > 0) {
      this.#reserved.set(desired.name, desired);
      this.note(desired.name);
    }
    try {
      const result = await write();
      this.forget(desired.name);
      return result;
    } catch (error) {
      // Without a clear no, the write may have landed, and it goes on counting until the node is tried again.
      if (error instanceof ApiError && error.status < 500) {
        for (const { pace, movedAt } of before.filter((one) => one.pace.movedAt === now)) pace.movedAt = movedAt;
        this.forget(desired.name);
      }
      throw error;
    }
  }

  forget(name: string): void {
    if (this.#reserved.delete(name)) this.note(name);
  }

  #counts(): TaintCounts {
    const { cluster } = this.#context.caches;
    const { policies } = cluster;
    if (this.#counted?.policies === policies) return this.#counted.counts;
    this.#counted = { policies, counts: new TaintCounts(cluster) };
    for (const name of this.#reserved.keys()) this.note(name);
    for (const uid of this.#paces.keys())
      if (!policies.enforced.some((policy) => policy.uid === uid)) this.#paces.delete(uid);
    return this.#counted.counts;
  }

  #paceOf({ uid }: Policy): Pace {
    const pace = this.#paces.get(uid) ?? { movedAt: -Infinity, waiting: new Set() };
    this.#paces.set(uid, pace);
    return pace;
  }

  #waitMs(policy: Policy): number {
    const intervalMs = 60_000 / (policy.limits?.nodesPerMinute ?? Infinity);
    return this.#paceOf(policy).movedAt + intervalMs - this.#context.clock.now();
  }

  #wakeUp(key: string): void {
    if (key === ROOM) {
      for (const name of this.#waitingForRoom) this.#wake(name);
      return this.#waitingForRoom.clear();
    }
    const policy = this.#context.caches.cluster.policies.unsuspended.find(({ uid }) => uid === key);
    const [next] = policy ? this.#paceOf(policy).waiting : [];
    if (!policy || next === undefined) return;
    const waitMs = this.#waitMs(policy);
    if (waitMs <= 0) {
      this.#paceOf(policy).waiting.delete(next);
      this.#wake(next);
    }
    this.#timers.addAfter(
      key,
      waitMs > 0 ? waitMs : Math.min(NEXT_IN_LINE_MS, 60_000 / (policy.limits?.nodesPerMinute ?? 1)),
    );
  }
}
