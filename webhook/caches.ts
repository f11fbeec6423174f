import type { Namespace, Node } from '../shared/api/node.ts';
import { type StoredPolicy, decidesAlike } from '../shared/api/policy/policy.ts';
import { Cluster } from '../shared/decide/cluster/cluster.ts';
import { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import { snapshot } from '../shared/decide/cluster/state.ts';
import { OptionalWatch } from '../shared/kube/optional-watch.ts';
import { NAMESPACES, NODES, POLICIES } from '../shared/kube/resources.ts';
import { Store } from '../shared/kube/store.ts';
import { Watch, type WatchContext } from '../shared/kube/watch.ts';

/** All that admission knows of the cluster. */
export interface Knowledge {
  /** Undefined until the caches have synced. */
  policies(): PolicySet | undefined;
  namespace(name: string): Namespace | undefined | Promise<Namespace | undefined>;
  /** The policies with the nodes, which are watched only while a policy is exclusive. `node` is one that a pod names. */
  pools(node?: string): Promise<Cluster | undefined>;
  /** Whether everything that was needed has been loaded, at some time. */
  hasSynced(): boolean;
}

/** The first pod of a namespace, or for a node, can reach us a moment before the namespace or the node does. */
const POLL_MS = 10;
const POLLS = 25;

export function watchKnowledge(context: WatchContext & { namespace: string }, signal: AbortSignal): Knowledge {
  let current: PolicySet | undefined;
  let cluster: Cluster | undefined;
  let hasSynced = false;
  const nodes = new OptionalWatch(context, NODES, () => new Store<Node>(), signal);
  const onPolicy = (before?: StoredPolicy, after?: StoredPolicy): void => {
    if (decidesAlike(before, after)) return;
    current = cluster = undefined;
    nodes.keep(policies.store.values().some((one) => one.invalid === undefined && one.exclusive));
  };
  const policies: Watch<StoredPolicy> = new Watch(context, POLICIES, new Store(onPolicy), signal);
  const namespaces = new Watch(context, NAMESPACES, new Store<Namespace>(), signal);
  const policySet = (): PolicySet | undefined =>
    policies.synced && namespaces.synced ? (current ??= new PolicySet(policies.store.values())) : undefined;

  async function awaited<T>(get: () => T | undefined): Promise<T | undefined> {
    for (let i = 0; i < POLLS && !get(); i++) await context.clock.pause(POLL_MS);
    return get();
  }

  function pools(): Cluster | undefined {
    const [set, store] = [policySet(), nodes.synced];
    if (!set || (set.exclusive.length > 0 && !store)) return undefined;
    const live = store && { nodes: store, revision: () => store.revision };
    return (cluster ??= new Cluster({ ...snapshot({}, { ownNamespace: context.namespace }), ...live }, set));
  }

  return {
    policies: policySet,
    namespace: (name) => namespaces.store.get(name) ?? awaited(() => namespaces.store.get(name)),
    async pools(node) {
      if (policySet()?.exclusive.length) await awaited(() => (node ? nodes.synced?.get(node) : nodes.synced));
      return pools();
    },
    hasSynced: () => (hasSynced ||= pools() !== undefined),
  };
}
