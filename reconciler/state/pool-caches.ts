// What the reconciler must know while a policy is exclusive. An intruder can be in any namespace, and no field selector picks
// pods by their nodes' labels. So this watches every pod, and keeps only those on the nodes of exclusive pools.
import { NAME } from '../../shared/api/names.ts';
import type { WebhookConfiguration } from '../../shared/api/webhook.ts';
import type { Pod } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import type { Known } from '../../shared/decide/cluster/state.ts';
import { exclusionsOf } from '../../shared/decide/injection/exclusions.ts';
import { selects } from '../../shared/decide/kubernetes/selectors.ts';
import { selectionOf } from '../../shared/decide/nodes/selection.ts';
import { OptionalWatch } from '../../shared/kube/optional-watch.ts';
import { PODS, VALIDATING_CONFIGURATIONS, named } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import type { WatchContext } from '../../shared/kube/watch.ts';
import type { Clock } from '../../shared/time.ts';
import type { ChangeFeed } from './changes.ts';

/** Listing every pod of a large cluster takes a minute. Nodes that join a pool get at most a tenth of the time for it. */
const REST_FACTOR = 10;

export class PoolCaches {
  readonly #pods: OptionalWatch<Pod>;
  readonly #configurations: OptionalWatch<WebhookConfiguration>;
  readonly #cluster: () => Cluster;
  readonly #changes: ChangeFeed;
  readonly #clock: Clock;
  /** The nodes on which a pod has been passed over, since they were in no pool. */
  #passedOver = new Set<string>();
  /** Those of them that an edit of a policy has brought into a pool. Their pods are unknown until the next list. */
  #unknown = new Set<string>();
  #isListing = false;
  #cancelRest: (() => void) | undefined;
  #restedAt = 0;
  #revision = 0;

  constructor(context: WatchContext & { changes: ChangeFeed }, cluster: () => Cluster, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#changes = context.changes;
    this.#clock = context.clock;
    const onPod = (...both: (Pod | undefined)[]): void => {
      this.#revision += 1;
      if (this.#pods.synced)
        this.#changes.announce({ of: 'unlisted', versions: both.filter((pod) => pod !== undefined) });
    };
    const pods = { ...PODS, keeps: (pod: Pod) => this.#keeps(pod) };
    this.#pods = new OptionalWatch(context, pods, () => new Store(onPod, ({ nodeName }) => [nodeName]), signal);
    const makeStore = (): Store<WebhookConfiguration> => new Store(() => this.#changed());
    this.#configurations = new OptionalWatch(context, named(VALIDATING_CONFIGURATIONS, NAME), makeStore, signal);
    signal.addEventListener('abort', () => this.#cancelRest?.(), { once: true });
  }

  get revision(): number {
    return this.#revision;
  }

  /** Whether the first lists are in. */
  get synced(): boolean {
    return this.#pods.synced !== undefined && this.#configurations.synced !== undefined;
  }

  residentsOn(node: string): Known<readonly Pod[]> {
    return (!this.#unknown.has(node) && this.#pods.synced?.indexed(node)) || 'unknown';
  }

  hasValidatingWebhook(): boolean | undefined {
    const store = this.#configurations.synced;
    return store && Boolean(store.get(NAME)?.webhooks.length);
  }

  followPolicies(): void {
    const isWanted = this.#cluster().policies.valid.some(({ exclusive }) => exclusive);
    void this.#configurations.keep(isWanted)?.ready.then(() => this.#changed());
    const started = this.#pods.keep(isWanted);
    if (started) return void this.#awaitList(started.ready);
    const entered = [...this.#passedOver].filter((node) => this.#isInPool(node));
    if (entered.length === 0) return;
    for (const node of entered) this.#unknown.add(node);
    this.#revision += 1;
    void this.#awaitList(this.#pods.resync());
  }

  /** A node that is relabelled into a pool may have pods that were passed over. Until they are listed, it counts as empty. */
  followNode(node: string): void {
    if (this.#isListing || this.#cancelRest || !this.#passedOver.has(node) || !this.#isInPool(node)) return;
    const list = (): void => void this.#awaitList(this.#pods.resync());
    this.#cancelRest = this.#clock.after(Math.max(0, this.#restedAt - this.#clock.now()), list);
  }

  async #awaitList(listed: Promise<void> | undefined): Promise<void> {
    this.#cancelRest?.();
    this.#cancelRest = undefined;
    const [started, passedOver] = [this.#clock.now(), new Set<string>()];
    [this.#passedOver, this.#isListing] = [passedOver, true];
    await listed;
    // A later list has taken the place of this one.
    if (this.#passedOver !== passedOver) return;
    [this.#unknown, this.#isListing] = [new Set(), false];
    this.#restedAt = this.#clock.now() + REST_FACTOR * (this.#clock.now() - started);
    this.#changed();
    for (const node of passedOver) this.followNode(node);
  }

  #keeps(pod: Pod): boolean {
    if (pod.finished || pod.deleting || pod.isMirror) return false;
    if (!pod.nodeName) return pod.unschedulable !== undefined && exclusionsOf(pod).length > 0;
    // A pod can arrive a moment before its node does.
    if (!this.#cluster().state.nodes.get(pod.nodeName) || this.#isInPool(pod.nodeName)) return true;
    this.#passedOver.add(pod.nodeName);
    return false;
  }

  /** A policy in DryRun selects no node yet, but its status is a forecast. */
  #isInPool(name: string): boolean {
    const cluster = this.#cluster();
    const node = cluster.state.nodes.get(name);
    const labels = node && selectionOf(node, cluster).labels;
    return cluster.policies.valid.some(
      ({ exclusive, nodeSelector }) => exclusive && labels && selects(nodeSelector, labels),
    );
  }

  #changed(): void {
    this.#revision += 1;
    this.#changes.announce({ of: 'status' });
  }
}
