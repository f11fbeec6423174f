// Which pods are on the wrong side of a policy. A live pod cannot be steered, so only an eviction moves them.
import { compareText, keyOf } from '../../api/meta.ts';
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Taint } from '../../api/taints.ts';
import { type Pod, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesByExplicitKey, matchesCurrentOrFormerTaint } from '../cluster/matching.ts';
import { blockingTaints } from '../kubernetes/fit.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { planOf } from '../nodes/plan.ts';
import { isInPool, requirers } from './pool.ts';

/**
 * 'Unprotected': it is on one of the policy's nodes, does not tolerate the policy's taints, and is not protected.
 * 'OutsidePool': the policy requires it on its nodes, and it runs elsewhere.
 */
export type Misplacement = 'Unprotected' | 'OutsidePool';

export interface Misplaced {
  pod: Pod;
  why: Misplacement;
}

/**
 * The taints by which the policy keeps the node for its workloads, including those that it has yet to put there. A
 * wildcard and Kubernetes' own taints keep a node for nobody.
 */
export function reservingTaints(policy: Policy, node: Node, cluster: Cluster): Taint[] {
  const { wanting, selected } = planOf(node, cluster);
  if (!(policy.suspend ? selected : wanting).includes(policy)) return [];
  const taints = policy.taintManagement === 'Managed' && !policy.suspend ? policy.taints : closedTaints(node);
  return taints.filter((taint) => matchesByExplicitKey(policy, taint) && !isReserved(taint.key));
}

export function misplacementOn(node: Node, pod: Pod, policy: Policy, cluster: Cluster): Misplacement | undefined {
  if (cluster.protects(policy, pod)) {
    const required = requirers(pod, cluster);
    return required.includes(policy) && !isInPool(node, required) ? 'OutsidePool' : undefined;
  }
  const mayPass = (taint: Taint): boolean =>
    cluster.protections(pod).some((other) => matchesCurrentOrFormerTaint(other.policy, taint));
  return blockingTaints(pod, reservingTaints(policy, node, cluster)).every(mayPass) ? undefined : 'Unprotected';
}

export function misplacementOf(pod: Pod, policy: Policy, cluster: Cluster): Misplacement | undefined {
  const node = cluster.state.nodes.get(pod.nodeName);
  const why = node && isLive(pod) ? misplacementOn(node, pod, policy, cluster) : undefined;
  return why && !belongsToItsNode(pod, cluster) ? why : undefined;
}

/** Such a pod would only come back. */
export function belongsToItsNode(pod: Pod, cluster: Cluster): boolean {
  const isPerNode = (policy: Policy): boolean => cluster.entriesFor(policy, pod).some(({ perNode }) => perNode);
  return pod.owner.kind === 'DaemonSet' || cluster.policies.enforced.some(isPerNode);
}

export function misplacedAmong(pods: readonly Pod[], policy: Policy, cluster: Cluster): Misplaced[] {
  return pods
    .flatMap((pod) => {
      const why = misplacementOf(pod, policy, cluster);
      return why ? { pod, why } : [];
    })
    .sort((a, b) => compareText(keyOf(a.pod), keyOf(b.pod)));
}
