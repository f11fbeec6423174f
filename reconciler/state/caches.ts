// The reconciler's copy of the cluster, kept current by watches. It announces each change that could alter a decision.
// A standby keeps its caches warm too, so that it can take over without listing every node first.
import { NOTHING_READ } from '../../shared/api/catalog.ts';
import type { Marker } from '../../shared/api/marker.ts';
import { keyOf } from '../../shared/api/meta.ts';
import type { Namespace, Node } from '../../shared/api/node.ts';
import { type StoredPolicy, decidesAlike, sameIntent } from '../../shared/api/policy/policy.ts';
import type { DaemonSet, Workload } from '../../shared/api/workload.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { joinScopes, podsToEnforce } from '../../shared/decide/cluster/pod-scope.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { type State, orNone } from '../../shared/decide/cluster/state.ts';
import { recordedEntries } from '../../shared/decide/injection/template-exclusions.ts';
import { FIGHTS } from '../../shared/kube/events.ts';
import { DAEMON_SETS, MARKERS, NAMESPACES, NODES, POLICIES } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import { Watch, type WatchContext } from '../../shared/kube/watch.ts';
import { type ChangeFeed, changeOf } from './changes.ts';
import { NeighbourCache } from './neighbours.ts';
import type { ObservationStore } from './observations.ts';
import { PodCaches } from './pod-caches.ts';
import { PoolCaches } from './pool-caches.ts';

interface CacheContext extends WatchContext {
  /** The namespace in which taintkeeper is installed. */
  namespace: string;
  changes: ChangeFeed;
  observed: ObservationStore;
}

export class Caches {
  readonly policies: Watch<StoredPolicy>;
  readonly namespaces: Watch<Namespace>;
  readonly nodes: Watch<Node>;
  readonly daemonSets: Watch<DaemonSet>;
  readonly markers: Watch<Marker>;
  readonly pods: PodCaches;
  readonly pools: PoolCaches;
  readonly ready: Promise<unknown>;
  readonly #neighbours: NeighbourCache;
  readonly #context: CacheContext;
  readonly #state: State;
  #cluster: Cluster | undefined;
  #synced = false;

  constructor(context: CacheContext, signal: AbortSignal) {
    const { namespace, changes, observed } = context;
    const onNode = (before?: Node, after?: Node): void => {
      const versions = [before, after].filter((node) => node !== undefined);
      const hasRebooted = before?.uid === after?.uid && Boolean(before?.bootID) && before?.bootID !== after?.bootID;
      if (after) this.pools.followNode(after.name);
      changes.announce({ of: 'node', name: versions[0]?.name ?? '', versions, hasRebooted });
    };
    const onMarker = (...versions: (Marker | undefined)[]): void => {
      for (const marker of versions) if (marker) changes.announce({ of: 'marker', ...marker });
    };
    const onWorkload = this.#onWorkload.bind(this);
    this.#context = context;
    this.#neighbours = new NeighbourCache(context, signal);
    this.policies = new Watch(context, POLICIES, new Store(this.#onPolicy.bind(this)), signal);
    this.namespaces = new Watch(context, NAMESPACES, new Store(this.#onNamespace.bind(this)), signal);
    this.nodes = new Watch(context, NODES, new Store(onNode), signal);
    this.daemonSets = new Watch(context, DAEMON_SETS, new Store<DaemonSet>(onWorkload), signal);
    this.markers = new Watch(context, MARKERS, new Store<Marker>(onMarker, ({ nodes }) => nodes), signal, namespace);
    new Watch(context, FIGHTS, observed.fights.reports, signal, namespace);
    this.pods = new PodCaches(context, onWorkload, this.#onPodsListed.bind(this));
    this.pools = new PoolCaches(context, () => this.cluster, signal);
    signal.addEventListener('abort', () => this.pods.watch(new Set()), { once: true });

    const sources = [
      this.nodes.store,
      this.namespaces.store,
      this.daemonSets.store,
      this.pods,
      this.pools,
      observed,
      observed.gates,
      this.#neighbours,
    ];
    this.#state = {
      nodes: this.nodes.store,
      namespaces: this.namespaces.store,
      daemonSets: this.daemonSets.store,
      catalog: NOTHING_READ,
      neighbours: this.#neighbours.get,
      knowsPodsIn: (name) => this.pods.knows(name),
      podsIn: (name) => this.pods.inNamespace(name),
      knownPodsOn: (node) => this.pods.onNode(node),
      residentsOn: (node) => this.pools.residentsOn(node),
      ownNamespace: namespace,
      hasValidatingWebhook: () => this.pools.hasValidatingWebhook(),
      obstacle: (workload) => observed.obstacle(workload),
      gateProgress: (policy, node) => observed.gates.progress(policy, node),
      isIdle: observed.idleEntries.has,
      revision: () => sources.reduce((sum, { revision }) => sum + revision, 0),
    };
    const essential = [this.policies, this.namespaces, this.nodes, this.daemonSets, this.markers, this.#neighbours];
    this.ready = Promise.all(essential.map((watch) => watch.ready)).then(() => {
      this.#synced = true;
      this.#startOver();
    });
  }

  get synced(): boolean {
    return this.#synced;
  }

  /** A live view of the caches. It is replaced only when a policy changes in a way that matters. */
  get cluster(): Cluster {
    return (this.#cluster ??= new Cluster(this.#state, new PolicySet(this.policies.store.values())));
  }

  marker(name: string): Marker | undefined {
    return this.markers.store.get(keyOf({ namespace: this.#context.namespace, name }));
  }

  /** A node has more than one marker only if a leader that was frozen has created one late. */
  markersOf(node: string): readonly Marker[] {
    return this.markers.store.indexed(node);
  }

  #onPolicy(before?: StoredPolicy, after?: StoredPolicy): void {
    if (decidesAlike(before, after))
      return this.#context.changes.announce({ of: 'status', policies: [after?.name ?? ''] });
    this.#cluster = undefined;
    if (this.#synced && !sameIntent(before, after)) this.#neighbours.hurry();
    this.#startOver();
  }

  /** A namespace matters to most decisions only through its workloads, and a new one has none. */
  #onNamespace(...both: (Namespace | undefined)[]): void {
    const versions = both.filter((namespace) => namespace !== undefined);
    const [name] = versions.map(keyOf);
    if (!this.#synced || name === undefined) return;
    const daemonSets = this.daemonSets.store.values().filter(({ namespace }) => namespace === name);
    const isPointedTo = podsToEnforce(this.cluster.policies.valid, versions).size > 0;
    const hasWorkloads = daemonSets.length + orNone(this.pods.inNamespace(name)).length > 0;
    if ((isPointedTo && hasWorkloads) || daemonSets.some((one) => recordedEntries(one).length > 0))
      return this.#startOver();
    if (isPointedTo && !this.pods.knowsAll) this.#watchPods();
    this.#context.changes.announce({ of: 'namespace', versions });
  }

  #onPodsListed(scope: string): void {
    const namespace = this.namespaces.store.get(scope);
    const hasDaemonSets = this.daemonSets.store.values().some((one) => one.namespace === scope);
    if (!namespace || hasDaemonSets || orNone(this.pods.inNamespace(scope)).length > 0) return this.#startOver();
    this.#context.changes.announce({ of: 'namespace', versions: [namespace] });
  }

  #onWorkload(before?: Workload, after?: Workload): void {
    const { changes, observed } = this.#context;
    if (before && before.uid !== after?.uid) observed.setObstacle(before, undefined);
    const latest = after ?? before;
    if (!latest || !this.#synced) return;
    if (latest.kind === 'DaemonSet') this.#watchPods();
    if ([before, after].some((version) => version && this.#isListedOrChanged(version))) {
      changes.announce(changeOf(latest, { before, after }));
    } else if (this.cluster.policies.valid.some(({ mode }) => mode === 'DryRun')) {
      changes.announce({ of: 'unlisted', versions: [before, after].filter((one) => one !== undefined) });
    }
  }

  #isListedOrChanged(workload: Workload): boolean {
    const { cluster } = this;
    if (workload.kind === 'DaemonSet' && cluster.policies.exclusive.length > 0) return true;
    if (workload.injected.length > 0 || workload.steered || cluster.protections(workload).length > 0) return true;
    return cluster.policies.valid.some((policy) =>
      policy.mode === 'DryRun' || policy.deleting
        ? cluster.entriesFor(policy, workload).length > 0
        : cluster.bans(policy, workload),
    );
  }

  #watchPods(): void {
    const { cluster } = this;
    this.pods.watch(cluster.policies.valid.map((policy) => cluster.scopeOf(policy)).reduce(joinScopes, new Set()));
  }

  #startOver(): void {
    if (!this.#synced) return;
    this.#watchPods();
    this.pools.followPolicies();
    this.#context.changes.announce({ of: 'everything' });
  }
}
