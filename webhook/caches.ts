import type { Namespace } from '../shared/api/node.ts';
import { type StoredPolicy, decidesAlike } from '../shared/api/policy/policy.ts';
import { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import { NAMESPACES, POLICIES } from '../shared/kube/resources.ts';
import { Store } from '../shared/kube/store.ts';
import { Watch, type WatchContext } from '../shared/kube/watch.ts';

/** All that admission knows of the cluster. */
export interface Knowledge {
  /** Undefined until the caches have synced. */
  policies(): PolicySet | undefined;
  namespace(name: string): Namespace | undefined | Promise<Namespace | undefined>;
}

/** A namespace's first pod can reach us a moment before the namespace does. */
const NAMESPACE_POLL_MS = 10;
const NAMESPACE_POLLS = 25;

export function watchKnowledge(context: WatchContext, signal: AbortSignal): Knowledge {
  let current: PolicySet | undefined;
  const onPolicy = (before?: StoredPolicy, after?: StoredPolicy): void => {
    if (!decidesAlike(before, after)) current = undefined;
  };
  const policies = new Watch(context, POLICIES, new Store(onPolicy), signal);
  const namespaces = new Watch(context, NAMESPACES, new Store<Namespace>(), signal);

  async function awaitNamespace(name: string): Promise<Namespace | undefined> {
    for (let i = 0; i < NAMESPACE_POLLS && !namespaces.store.get(name); i++)
      await context.clock.pause(NAMESPACE_POLL_MS);
    return namespaces.store.get(name);
  }

  return {
    policies: () =>
      policies.synced && namespaces.synced ? (current ??= new PolicySet(policies.store.values())) : undefined,
    namespace: (name) => namespaces.store.get(name) ?? awaitNamespace(name),
  };
}
