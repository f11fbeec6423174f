// News of each change that could alter a decision. The caches and the observations announce it, and the loops follow
// it.
import { keyOf } from '../../shared/api/meta.ts';
import type { Namespace, Node } from '../../shared/api/node.ts';
import { type Pod, type Workload, isLive } from '../../shared/api/workload.ts';

/** `versions` are the object before and after the change, as far as it existed. */
export type Change =
  /** A policy's spec, a namespace with workloads that a policy points to, or which pods are known. */
  | { of: 'everything' }
  /** Something that only status reports: that of these policies, or of any. */
  | { of: 'status'; policies?: readonly string[] }
  /** A workload that only a status reads: one that a dry run may foresee losing its node, or a pod in an exclusive pool. */
  | { of: 'unlisted'; versions: Workload[] }
  /** Any other namespace has changed, or has been found to have no pods. */
  | { of: 'namespace'; versions: Namespace[] }
  | { of: 'node'; name: string; versions: Node[]; hasRebooted: boolean }
  /** A marker has changed, or the leader has started or finished working on its batch of windows. */
  | { of: 'marker'; name: string; nodes: readonly string[]; policies: readonly string[] }
  | { of: 'daemonSet'; key: string; versions: Workload[] }
  | { of: 'pod'; key: string; pod: Pod; versions: Workload[]; event?: 'created' | 'deleted' | undefined };

/** `before` and `after` are the workload's versions in the cache. Without them, the workload itself has not changed. */
export function changeOf(workload: Workload, { before, after }: { before?: Workload; after?: Workload } = {}): Change {
  const key = keyOf(workload);
  const versions = before && after ? [before, after] : [workload];
  if (workload.kind === 'DaemonSet') return { of: 'daemonSet', key, versions };
  // A pod counts as deleted when its deletion begins, and not at all if it had finished by itself.
  const isDeleted = before?.kind === 'Pod' && isLive(before) && (!after || after.deleting);
  const event = isDeleted ? 'deleted' : undefined;
  return { of: 'pod', key, pod: workload, versions, event: after && !before ? 'created' : event };
}

export class ChangeFeed {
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
