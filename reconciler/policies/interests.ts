// What a policy's last status was worked out from. A change wakes the policy only if it touches that, so no code has to
// know what a status reads.
import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../shared/api/meta.ts';
import type { Namespace, Node } from '../../shared/api/node.ts';
import type { Workload } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import type { Interest, Read } from '../../shared/decide/cluster/memo.ts';
import { type Lens, nodesOf } from '../../shared/decide/cluster/state.ts';
import type { Steps } from '../../shared/decide/kubernetes/steps.ts';
import type { Change } from '../state/changes.ts';

const WHOLE: Lens<unknown> = (object) => object;

export class Interests {
  readonly #cluster: Cluster;
  /** By `keyFor`. */
  readonly #lenses = new Map<string, Set<Lens<never>>>();
  /** The reads of each remembered result that has been gone through. */
  readonly #seen = new WeakSet<readonly Read[]>();
  #areTouched = false;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Each read counts from the moment that it is made, so a change between two steps is not missed. */
  *noteDuring<T>(steps: Steps<T>): Steps<T> {
    for (; ; yield) {
      const step = this.#noting(() => steps.next());
      if (step.done) return step.value;
    }
  }

  /** `versions` are the object before and after the change. If there is only one, it has come or gone. */
  areTouchedBy(versions: Extract<Change, { versions: unknown }>['versions']): boolean {
    // Each lens is filed under the kind of object that it takes.
    const viewsBy = (lens: Lens<never>): unknown[] => versions.map((version) => lens(version as never));
    const lenses = versions.flatMap(keysOf).flatMap((key) => [...(this.#lenses.get(key) ?? [])]);
    // A lens may read something else for the new version than it did for the old, which counts from now on.
    this.#areTouched ||= this.#noting(() =>
      [...new Set(lenses)].map(viewsBy).some(([a, b]) => !isDeepStrictEqual(a, b)),
    );
    return this.#areTouched;
  }

  #noting<T>(work: () => T): T {
    return this.#cluster.memo.noting((read) => this.#note(read), work);
  }

  #note({ source }: Read): void {
    if (source && 'kind' in source) {
      const key = keyFor(source.kind, source.key);
      this.#lenses.set(key, (this.#lenses.get(key) ?? new Set()).add(source.lens ?? WHOLE));
    } else if (source && !this.#seen.has(source.reads)) {
      this.#seen.add(source.reads);
      for (const read of source.reads) this.#note(read);
    }
  }
}

const keyFor = (kind: Interest['kind'], key?: string): string => (key === undefined ? kind : `${kind} ${key}`);

function keysOf(object: Node | Namespace | Workload): string[] {
  const keys = object.kind === 'Pod' ? [`in ${object.namespace}`, ...nodesOf(object)] : [keyOf(object)];
  return [undefined, ...keys].map((key) => keyFor(object.kind, key));
}
