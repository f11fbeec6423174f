import type { Pod } from '../../shared/api/workload.ts';
import type { PodScope } from '../../shared/decide/cluster/pod-scope.ts';
import { type Known, nodesOf } from '../../shared/decide/cluster/state.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { type Listener, NONE, Store } from '../../shared/kube/store.ts';
import { Watch, type WatchContext } from '../../shared/kube/watch.ts';

const EVERYWHERE = '';
/** Each watch is a connection. Past this many, one watch of the whole cluster costs less. */
const MAX_WATCHES = 50;

/** Pods, watched only where a policy points. */
export class PodCaches {
  readonly #watches = new Map<string, { watch: Watch<Pod>; stop: AbortController }>();
  /** The answers of `onNode`, which must stay the same array until they change. */
  readonly #byNode = new Map<string, readonly Pod[]>();
  #revision = 0;
  #wanted: ReadonlySet<string> = new Set();
  readonly #context: WatchContext;
  readonly #onPod: Listener<Pod>;
  readonly #onSynced: (scope: string) => void;

  constructor(context: WatchContext, onPod: Listener<Pod>, onSynced: (scope: string) => void) {
    this.#context = context;
    this.#onPod = onPod;
    this.#onSynced = onSynced;
  }

  /** Grows with every change to a pod, or to which pods are known. */
  get revision(): number {
    return this.#revision;
  }

  watch(namespaces: PodScope): void {
    this.#wanted = namespaces === 'everywhere' || namespaces.size > MAX_WATCHES ? new Set([EVERYWHERE]) : namespaces;
    for (const scope of this.#wanted) if (!this.#watches.has(scope)) this.#start(scope);
    this.#stopUnwanted();
  }

  /** A watch that others are replacing goes on until they have synced, so that known pods never become unknown. */
  #stopUnwanted(): void {
    const unsynced = [...this.#wanted].filter((scope) => !this.#watches.get(scope)?.watch.synced);
    for (const [scope, { watch, stop }] of this.#watches) {
      const isAwaited = watch.synced && (scope === EVERYWHERE ? unsynced.length > 0 : unsynced.includes(EVERYWHERE));
      if (this.#wanted.has(scope) || isAwaited) continue;
      stop.abort();
      this.#watches.delete(scope);
      this.#changed();
    }
  }

  get isListing(): boolean {
    return [...this.#watches.values()].some(({ watch }) => !watch.synced);
  }

  get knowsAll(): boolean {
    return this.#watches.get(EVERYWHERE)?.watch.synced ?? false;
  }

  knows(namespace: string): boolean {
    return this.#watchOf(namespace)?.synced ?? false;
  }

  inNamespace(namespace: string): Known<readonly Pod[]> {
    const watch = this.#watchOf(namespace);
    return watch?.synced ? watch.store.indexed(`in ${namespace}`) : 'unknown';
  }

  onNode(node: string): readonly Pod[] {
    const pods = this.#byNode.get(node) ?? this.#inUse().flatMap(({ store }) => store.indexed(node));
    if (pods.length === 0) return NONE;
    this.#byNode.set(node, pods);
    return pods;
  }

  *values(): Iterable<Pod> {
    for (const { store } of this.#inUse()) yield* store.values();
  }

  get(key: string): Pod | undefined {
    return this.#watchOf(key.slice(0, key.indexOf('/')))?.store.get(key);
  }

  observe(pod: Pod): void {
    this.#watchOf(pod.namespace)?.store.observe(pod);
  }

  #watchOf(namespace: string): Watch<Pod> | undefined {
    const whole = this.#watches.get(EVERYWHERE)?.watch;
    return whole?.synced ? whole : this.#watches.get(namespace)?.watch;
  }

  /**
   * While one kind of watch replaces the other, both have the same pods. The watch of the whole cluster then counts.
   */
  #inUse(): Watch<Pod>[] {
    const whole = this.#watches.get(EVERYWHERE)?.watch;
    return whole?.synced ? [whole] : [...this.#watches.values()].map(({ watch }) => watch);
  }

  #start(scope: string): void {
    const stop = new AbortController();
    const store = new Store<Pod>(
      (before, after) => {
        this.#changed([before, after].flatMap((pod) => (pod ? nodesOf(pod) : [])));
        if (watch.synced && watch === this.#watchOf((after ?? before)?.namespace ?? '')) this.#onPod(before, after);
      },
      (pod) => [`in ${pod.namespace}`, ...nodesOf(pod)],
    );
    const watch: Watch<Pod> = new Watch(this.#context, PODS, store, stop.signal, scope);
    this.#watches.set(scope, { watch, stop });
    void watch.ready.then(() => {
      this.#stopUnwanted();
      // A namespace without pods changes no node's list.
      this.#changed(store.size > 0 ? undefined : []);
      this.#onSynced(scope);
    });
  }

  #changed(nodes: Iterable<string> = this.#byNode.keys()): void {
    this.#revision += 1;
    for (const node of nodes) this.#byNode.delete(node);
  }
}
