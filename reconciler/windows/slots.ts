// Keeps the number of nodes that are without their taints within each policy's `maxOpenNodes`.
import type { Policy } from '../../shared/api/policy/policy.ts';
import { isAvoidanceTaint } from '../../shared/decide/kubernetes/lift.ts';
import type { Caches } from '../state/caches.ts';

/**
 * More windows than this do not finish sooner. The DaemonSet controller creates 20 pods a second, so they would only
 * leave more nodes waiting without their taints, until the windows time out.
 */
export const MOST_OPEN = 16;

export class Slots {
  readonly #caches: Caches;
  /** By node, the policies of each window that this leader has open, or has waiting in a batch. */
  readonly #open = new Map<string, readonly Policy[]>();
  readonly #waiting = new Map<string, readonly Policy[]>();

  constructor(caches: Caches) {
    this.#caches = caches;
  }

  /** How many more windows the policies could have open once the waiting ones have opened too. */
  spare(policies: readonly Policy[]): number {
    return Math.min(...policies.map((policy) => this.#free(policy) - countFor(policy, this.#waiting)));
  }

  enqueue(node: string, policies: readonly Policy[]): void {
    this.#waiting.set(node, policies);
  }

  /** Returns whether the node's window may open now. */
  take(node: string, policies: readonly Policy[]): boolean {
    if (policies.some((policy) => this.#free(policy) <= 0)) return false;
    this.#waiting.delete(node);
    this.#open.set(node, policies);
    return true;
  }

  release(node: string): void {
    this.#waiting.delete(node);
    this.#open.delete(node);
  }

  /** A node that an earlier leader left open, or that refuses the closing write, takes a slot too. */
  #free(policy: Policy): number {
    const { markers, nodes } = this.#caches;
    const leftOpen = markers.store
      .values()
      .flatMap((marker) => (marker.policies.includes(policy.name) ? marker.nodes : []))
      .filter((name) => !this.#open.has(name) && nodes.store.get(name)?.taints.some(isAvoidanceTaint));
    return Math.min(policy.fallback.maxOpenNodes, MOST_OPEN) - countFor(policy, this.#open) - leftOpen.length;
  }
}

function countFor({ name }: Policy, windows: ReadonlyMap<string, readonly Policy[]>): number {
  return [...windows.values()].filter((policies) => policies.some((policy) => policy.name === name)).length;
}
