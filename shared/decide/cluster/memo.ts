// Remembers results that were worked out from a State, and notices by itself when one is out of date.
//
// While a result is worked out, each read of the state is noted with its answer. The result stands for as long as
// all of those reads still give the same answers, so nobody has to say what a change invalidates.
import type { Lookup, State } from './state.ts';

interface Entry<V> {
  value: V;
  /** Each function repeats one read, and says whether its answer is still the same. */
  reads: (() => boolean)[];
  /** The state's revision when the reads were last checked. */
  revision: number | undefined;
}

/** Works out one kind of result for an object, such as a node. Those objects are never modified, only replaced. */
type Work<K, C, V> = (key: K, context: C) => V;

export class Memo<C> {
  /** The given state, with each read noted. */
  readonly state: State;
  readonly #context: C;
  readonly #tables = new Map<Work<never, C, unknown>, WeakMap<object, Entry<unknown>>>();
  /** The reads of the result that is being worked out now, if one is. */
  #reads: Entry<unknown>['reads'] | undefined;

  /** `context` is handed to each `work`. */
  constructor(state: State, context: C) {
    this.#context = context;
    const lookup = <T>(source: Lookup<T>): Lookup<T> => ({
      get: (key) => this.#read(() => source.get(key)),
      values: () => this.#read(() => source.values()),
    });
    this.state = {
      nodes: lookup(state.nodes),
      namespaces: lookup(state.namespaces),
      daemonSets: lookup(state.daemonSets),
      knowsPodsIn: (namespace) => this.#read(() => state.knowsPodsIn(namespace)),
      podsIn: (namespace) => this.#read(() => state.podsIn(namespace)),
      knownPodsOn: (node) => this.#read(() => state.knownPodsOn(node)),
      obstacle: (workload) => this.#read(() => state.obstacle(workload)),
      gateProgress: (policy, node) => this.#read(() => state.gateProgress(policy, node)),
      wasFoundOpen: (policy, node) => this.#read(() => state.wasFoundOpen(policy, node)),
      revision: () => state.revision(),
    };
  }

  /**
   * The result of `work`, which runs only if something that it read last time has changed. If `isSame` says that the
   * new result equals the old, the old one is kept, so that results which were built on it stand too.
   */
  derive<K extends object, V>(work: Work<K, C, V>, key: K, isSame?: (old: V, value: V) => boolean): V {
    if (!this.#tables.has(work)) this.#tables.set(work, new WeakMap());
    const table = this.#tables.get(work) as WeakMap<K, Entry<V>>; // Only this function's results are ever put in it.
    return this.#read(() => {
      const old = table.get(key);
      const revision = this.state.revision();
      if (old && old.revision === revision) return old.value;
      if (old && this.#noting(undefined, () => old.reads.every((isUnchanged) => isUnchanged()))) {
        old.revision = revision;
        return old.value;
      }
      const reads: Entry<V>['reads'] = [];
      const fresh = this.#noting(revision === undefined ? undefined : reads, () => work(key, this.#context));
      const value = old && isSame?.(old.value, fresh) ? old.value : fresh;
      table.set(key, { value, reads, revision });
      return value;
    });
  }

  #read<T>(get: () => T): T {
    const answer = get();
    this.#reads?.push(() => get() === answer);
    return answer;
  }

  #noting<T>(reads: Entry<unknown>['reads'] | undefined, work: () => T): T {
    const outer = this.#reads;
    this.#reads = reads;
    try {
      return work();
    } finally {
      this.#reads = outer;
    }
  }
}
