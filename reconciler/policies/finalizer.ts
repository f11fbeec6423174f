// The finalizer keeps a deleted policy until what it added has been released.
import { keyOf } from '../../shared/api/meta.ts';
import type { StoredPolicy } from '../../shared/api/policy/policy.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import { finalizerChange, leftBehindBy } from '../../shared/decide/actions/actions.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { isOrphaning } from '../../shared/decide/cluster/policy-set.ts';
import { type Context, policyEvent } from '../context.ts';
import { setFinalizer } from '../writes.ts';

/** Adds or removes the finalizer if that is due, and returns whether it did. */
export async function keepFinalizer(context: Context, policy: StoredPolicy): Promise<boolean> {
  const { client, caches } = context;
  const isInForce = caches.cluster.policies.enforced.some(({ name }) => name === policy.name);
  const action = isInForce || policy.deleting ? finalizerChange(policy, isInForce) : undefined;
  if (!action || (policy.deleting && !mayLetGo(context, policy))) return false;
  const after = await setFinalizer(client, action);
  if (after) caches.policies.store.observe(after);
  return true;
}

/**
 * The finalizer stays until the policy's windows and nodes are clean. A DaemonSet that cannot be released is only
 * reported.
 */
function mayLetGo(context: Context, policy: StoredPolicy): boolean {
  const { caches, observed } = context;
  const batches = [...caches.markers.store.values(), ...observed.runningBatches.entries().map(([, batch]) => batch)];
  if (batches.some(({ policies }) => policies.includes(policy.name))) return false;
  const { nodes, daemonSets } = leftBehindBy(policy, caches.cluster);
  if (nodes.length > 0) return false;
  // With the policy gone, nothing would say that its tolerations were to stay, and they would be removed.
  if (isOrphaning(policy)) return daemonSets.length === 0;
  const failureOf = (daemonSet: DaemonSet): string => observed.releaseFailures.get(keyOf(daemonSet)) ?? '';
  if (!daemonSets.every(failureOf)) return false;
  for (const daemonSet of daemonSets) {
    const note = `left ${daemonSet.injected.length > 0 ? 'tolerations' : 'node affinity'} on ${workloadKey(daemonSet)}, and keeps trying: ${failureOf(daemonSet)}`;
    policyEvent(context, policy.name, 'TolerationsLeft', note);
  }
  return true;
}
