// Which pods are on the wrong side of a policy. A live pod cannot be steered, so only an eviction moves them.
import { isDeepStrictEqual } from 'node:util';
import { readSteering } from '../../api/affinity.ts';
import { compareText, keyOf } from '../../api/meta.ts';
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Taint } from '../../api/taints.ts';
import { type Pod, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { asRequested } from '../injection/new-pod.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { isIntruderOn } from '../nodes/exclusive-pools.ts';
import { planOf } from '../nodes/plan.ts';
import { bare, keptOn } from '../nodes/planned-taints.ts';
import { isSelectedBy, selectionOf } from '../nodes/selection.ts';
import { asAdmitted } from './next-pod.ts';
import { requirers } from './pool.ts';

/**
 * 'Unprotected': it is on one of the policy's nodes, does not tolerate the policy's taints, and is not protected.
 * 'OutsidePool': the policy requires it on its nodes, and it runs elsewhere.
 * 'SteeredElsewhere': it finds no node, and was steered in a way that a new pod would not be.
 * 'Banned': it is on one of the policy's nodes, although an entry says `placement: Never`.
 * 'Intruder': it is on a node of the policy's exclusive pool, and no policy that selects the node protects it.
 */
export type Misplacement = 'Unprotected' | 'OutsidePool' | 'SteeredElsewhere' | 'Banned' | 'Intruder';

export interface Misplaced {
  pod: Pod;
  why: Misplacement;
}

/**
 * The taints by which the policy keeps the node for its workloads, including those that it has yet to put there. A
 * wildcard and Kubernetes' own taints keep a node for nobody.
 */
export function reservingTaints(policy: Policy, node: Node, cluster: Cluster): Taint[] {
  return bare(keptOn(planOf(node, cluster), policy)).filter(({ key }) => !isReserved(key));
}

export function misplacementOn(node: Node, pod: Pod, policy: Policy, cluster: Cluster): Misplacement | undefined {
  if (!cluster.protects(policy, pod)) {
    const isInPool = isSelectedBy(policy, node, cluster);
    if (isInPool && cluster.bans(policy, pod)) return 'Banned';
    if (isInPool && policy.exclusive && isIntruderOn(node, pod, cluster)) return 'Intruder';
    const blocking = blockingTaints(pod, reservingTaints(policy, node, cluster));
    return blocking.every((taint) => cluster.letsPass(pod, taint)) ? undefined : 'Unprotected';
  }
  const required = requirers(pod, cluster);
  const isInPool = selectionOf(node, cluster).selected.some((one) => required.includes(one));
  return required.includes(policy) && !isInPool ? 'OutsidePool' : undefined;
}

/** For a protected pod, all that matters of its node is which policies select it. */
const selectionLens = (_: Policy, cluster: Cluster) => (node: Node) => selectionOf(node, cluster).selected;

/** The names of the policies that steered a waiting pod, or would now, if a new pod would get another affinity than it has. */
export function outdatedSteerers(pod: Pod, cluster: Cluster): string[] {
  const { required = [], away = [] } = pod.unschedulable && isLive(pod) ? readSteering(pod.steered) : {};
  const steerers = [...required, ...away].map(({ policy }) => policy);
  if (steerers.length === 0 || isDeepStrictEqual(asAdmitted(asRequested(pod), cluster).nodeAffinity, pod.nodeAffinity))
    return [];
  return [...new Set([...steerers, ...requirers(pod, cluster).map(({ name }) => name)])];
}

/** A policy that is gone is known only by its name, in the records of the pods that it steered. */
export type Steerer = Policy | Pick<Policy, 'name'>;

export const exists = (policy: Steerer): policy is Policy => 'taints' in policy;

/** A per-node pod would only come back, so it is misplaced only where a policy says that it must not be. */
export function misplacementOf(pod: Pod, policy: Steerer, cluster: Cluster): Misplacement | undefined {
  if (!pod.nodeName) return outdatedSteerers(pod, cluster).includes(policy.name) ? 'SteeredElsewhere' : undefined;
  if (!exists(policy)) return undefined;
  const node = cluster.state.nodes.get(
    pod.nodeName,
    cluster.protects(policy, pod) ? cluster.memo.derive(selectionLens, policy) : undefined,
  );
  const why = node && isLive(pod) ? misplacementOn(node, pod, policy, cluster) : undefined;
  return why === 'Banned' || why === 'Intruder' || (why && !cluster.isPerNode(pod)) ? why : undefined;
}

export function misplacedAmong(pods: readonly Pod[], policy: Steerer, cluster: Cluster): Misplaced[] {
  return pods
    .flatMap((pod) => {
      const why = misplacementOf(pod, policy, cluster);
      return why ? { pod, why } : [];
    })
    .sort((a, b) => compareText(keyOf(a.pod), keyOf(b.pod)));
}
