// A policy's pool is the nodes that it selects. This says why a pod that is to run there cannot.
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { growerOf } from '../cluster/node-pools.ts';
import { injectionBan } from '../injection/injection.ts';
import { asRequested } from '../injection/new-pod.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { selects } from '../kubernetes/selectors.ts';
import { poolOf } from '../nodes/selection.ts';

/** The policies that require the pod on their nodes. It may run on the nodes of any of them. */
export function requirers(pod: Pod, cluster: Cluster): Policy[] {
  return cluster.protections(pod).flatMap(({ policy, placement }) => (placement === 'Required' ? policy : []));
}

const named = (policies: readonly Policy[]): string => `policy ${policies.map(({ name }) => name).join(' or ')}`;

/** Why a new pod like this one would not be steered onto the pools of these policies, or could not run there. */
export function steeringFault(pod: Pod, policies: readonly Policy[], cluster: Cluster): Why | undefined {
  const namespace = cluster.state.namespaces.get(pod.namespace);
  const podInjection = cluster.protections(pod).every((protection) => protection.podInjection);
  const pool = policies.flatMap((policy) => poolOf(policy, cluster));
  const own = asRequested(pod);
  const fault = namespace && namespaceFault(namespace, policies, cluster, podInjection);
  if (fault || pool.some((node) => !mismatchedField(own, node))) return fault;
  const field = pool.every((node) => mismatchedField(own, node) === 'nodeSelector') ? 'nodeSelector' : 'node affinity';
  return { reason: 'PoolRuledOut', message: `its own ${field} rules out every node of ${named(policies)}` };
}

/** The part of `steeringFault` that holds for every pod of the namespace. */
export function namespaceFault(
  namespace: Namespace,
  policies: readonly Policy[],
  cluster: Cluster,
  podInjection = true,
): Why | undefined {
  const ban = injectionBan(namespace, podInjection);
  if (ban) return { reason: ban.reason, message: `its pods are not steered, because ${ban.message}` };
  if (policies.length === 0) return undefined;
  const pool = policies.flatMap((policy) => poolOf(policy, cluster));
  if (pool.length === 0) {
    const grower = policies.map((policy) => growerOf(policy, cluster)).find(Boolean);
    const fate = grower ? `wait for NodePool ${grower.name} to add a node` : 'have nowhere to run';
    return { reason: 'NoNodesSelected', message: `its pods ${fate}, because ${named(policies)} selects no node` };
  }
  const imposed = namespace.imposedSelector;
  if (!imposed || pool.some(({ labels }) => selects({ matchLabels: imposed.labels }, labels))) return undefined;
  const message = `the annotation ${imposed.annotation} on namespace ${namespace.name} rules out every node of ${named(policies)}`;
  return { reason: 'PoolRuledOut', message };
}
