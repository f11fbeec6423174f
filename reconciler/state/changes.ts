// News of each change that could alter a decision. The caches and the observations announce it, and the loops follow it.
import { keyOf } from '../../shared/api/meta.ts';
import type { Pod, Workload } from '../../shared/api/workload.ts';

export type Change =
  /** A policy's spec, a namespace that a policy points to, or which pods are known. */
  | { of: 'everything' }
  /** Something that only status reports. */
  | { of: 'status' }
  /** A workload that no policy protects, but that a dry run may foresee losing its node. */
  | { of: 'forecast' }
  | { of: 'node'; name: string }
  /** The marker of the node with this name has changed, or the leader has finished working on its window. */
  | { of: 'window'; name: string }
  | { of: 'daemonSet'; key: string }
  | { of: 'pod'; key: string; pod: Pod };

export function changeOf(workload: Workload): Change {
  const key = keyOf(workload);
  return workload.kind === 'DaemonSet' ? { of: 'daemonSet', key } : { of: 'pod', key, pod: workload };
}

export class Changes {
  readonly #listeners = new Set<(change: Change) => void>();

  /** Returns the function that ends the subscription. */
  subscribe(listener: (change: Change) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  announce(change: Change): void {
    for (const listener of this.#listeners) listener(change);
  }
}
