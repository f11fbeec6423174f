// Remembers results that were worked out from a State, and notices by itself when one is out of date.
//
// While a result is worked out, each read of the state is noted with its answer. The result stands for as long as
// all of those reads still give the same answers, so nobody has to say what a change invalidates.
import type { Pod } from '../../api/workload.ts';
import type { Lens, Lookup, State } from './state.ts';

/** The objects that a read was of: all of a kind, or those under one key. Pods are under `in NAMESPACE` and their node. */
export interface Interest {
  kind: 'Node' | 'Namespace' | 'DaemonSet' | 'Pod';
  key?: string | undefined;
  lens?: Lens<never> | undefined;
}

export interface Read {
  isUnchanged(): boolean;
  /** Objects, or another result with the reads that it was worked out from. */
  source: Interest | { reads: readonly Read[] } | undefined;
}

interface Entry<V> {
  value: V;
  reads: Read[];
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
  /** Is told of each read, while a result is being worked out. */
  #onRead: ((read: Read) => void) | undefined;

  /** `context` is handed to each `work`. */
  constructor(state: State, context: C) {
    this.#context = context;
    const lookup = <T>(kind: Interest['kind'], source: Lookup<T>): Lookup<T> => {
      let last: { reader: unknown; key: string; lens: unknown } | undefined;
      return {
        get: (key, lens) => {
          // Going through a namespace's pods reads the namespace for each. Noting every one would cost more memory than the pods.
          if (last && last.reader === this.#onRead && last.key === key && last.lens === lens) return source.get(key);
          last = { reader: this.#onRead, key, lens };
          return this.read(() => source.get(key), { kind, key, lens });
        },
        values: (lens) => this.read(() => source.values(), { kind, lens }),
      };
    };
    // A lens on pods says which of them matter, wherever they are.
    const pods = (key: string, lens?: Lens<Pod>): Interest => (lens ? { kind: 'Pod', lens } : { kind: 'Pod', key });
    this.state = {
      nodes: lookup('Node', state.nodes),
      namespaces: lookup('Namespace', state.namespaces),
      daemonSets: lookup('DaemonSet', state.daemonSets),
      catalog: state.catalog,
      neighbours: (kind) => this.read(() => state.neighbours(kind)),
      knowsPodsIn: (key) => this.read(() => state.knowsPodsIn(key), { kind: 'Namespace', key }),
      podsIn: (namespace, lens) => this.read(() => state.podsIn(namespace), pods(`in ${namespace}`, lens)),
      knownPodsOn: (node, lens) => this.read(() => state.knownPodsOn(node), pods(node, lens)),
      residentsOn: (node) => this.read(() => state.residentsOn(node), pods(node)),
      ownNamespace: state.ownNamespace,
      hasValidatingWebhook: () => this.read(() => state.hasValidatingWebhook()),
      obstacle: (workload) => this.read(() => state.obstacle(workload)),
      gateProgress: (policy, node) => this.read(() => state.gateProgress(policy, node)),
      isIdle: (entry) => this.read(() => state.isIdle(entry)),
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
    const current = (): Entry<V> => {
      const old = table.get(key);
      const revision = this.state.revision();
      if (
        old &&
        (old.revision === revision || this.noting(undefined, () => old.reads.every((read) => read.isUnchanged())))
      )
        return Object.assign(old, { revision });
      const reads: Read[] = [];
      const fresh = this.noting(revision === undefined ? undefined : (read) => reads.push(read), () =>
        work(key, this.#context),
      );
      const value = old && isSame?.(old.value, fresh) ? old.value : fresh;
      // The entry keeps its identity, because the reads of other results point to it.
      const entry = Object.assign(old ?? {}, { value, reads, revision });
      table.set(key, entry);
      return entry;
    };
    const entry = current();
    return entry.reads.length === 0 ? entry.value : this.read(() => current().value, entry);
  }

  read<T>(get: () => T, source?: Read['source']): T {
    const answer = get();
    this.#onRead?.({ isUnchanged: () => get() === answer, source });
    return answer;
  }

  noting<T>(onRead: ((read: Read) => void) | undefined, work: () => T): T {
    const outer = this.#onRead;
    this.#onRead = onRead;
    try {
      return work();
    } finally {
      this.#onRead = outer;
    }
  }
}
