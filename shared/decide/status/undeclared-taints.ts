// Karpenter buys a node for a Pending pod if the NodePool says that the pod would fit there. If a policy then taints the node, the
// pod still waits, and Karpenter buys the next.
import { inNameOrder, own } from '../../api/meta.ts';
import { NODE_POOL_LABEL, type NodePool } from '../../api/neighbours.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { shellWord } from '../../api/shell-word.ts';
import { type Taint, keepsPodsOff, taintId, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { requirementsOfPool } from '../cluster/matching.ts';
import { mayMeet } from '../cluster/node-pools.ts';
import { opposite } from '../kubernetes/selectors.ts';
import { poolOf } from '../nodes/selection.ts';

export interface Undeclared {
  nodePool: string;
  message: string;
  /** The command that declares the taints. */
  command: string;
}

const fieldOf = ({ until }: Policy) => (until ? 'startupTaints' : 'taints');

function missingFrom(pool: NodePool, policy: Policy, cluster: Cluster): Taint[] {
  if (policy.taintManagement === 'External' || pool.isStatic || pool.deleting) return [];
  const missing = policy.taints.filter(
    (taint) => keepsPodsOff(taint) && !pool[fieldOf(policy)].some((one) => textOf(one) === textOf(taint)),
  );
  // Its nodes may be given a label later, which only those that exist can show.
  const isSelected = (): boolean =>
    mayMeet(pool, requirementsOfPool(policy)) ||
    poolOf(policy, cluster).some(({ labels }) => own(labels, NODE_POOL_LABEL) === pool.name);
  return missing.length > 0 && isSelected() ? missing : [];
}

const makesOthers = (pool: NodePool, policy: Policy): boolean =>
  requirementsOfPool(policy).some((one) => mayMeet(pool, [opposite(one)]));

/** A merge patch replaces a whole list, and each one replaces the nodes, so one patch serves all the policies. */
function commandFor(pool: NodePool, policies: readonly Policy[], cluster: Cluster): string {
  const spec: Partial<Record<'taints' | 'startupTaints', Taint[]>> = {};
  for (const policy of policies) {
    for (const { key, value, effect } of missingFrom(pool, policy, cluster)) {
      // Karpenter refuses a key and effect that is in both lists.
      for (const field of ['taints', 'startupTaints'] as const) {
        const [added, all] = [{ key, value, effect }, spec[field] ?? pool[field]];
        const others = all.filter((one) => taintId(one) !== taintId(added));
        spec[field] =
          field === fieldOf(policy) ? [...others, added] : others.length < all.length ? others : spec[field];
      }
    }
  }
  return `kubectl patch nodepools.karpenter.sh ${shellWord(pool.name)} --type merge -p ${shellWord(JSON.stringify({ spec: { template: { spec } } }))}`;
}

export function undeclaredTaints(policy: Policy, cluster: Cluster): Undeclared[] {
  return cluster.state.neighbours('nodePools').flatMap((pool): Undeclared | [] => {
    const missing = missingFrom(pool, policy, cluster);
    if (missing.length === 0) return [];
    const sharing = cluster.policies.unsuspended.filter((one) => one.name !== policy.name && !makesOthers(pool, one));
    const caution = makesOthers(pool, policy)
      ? '; it can make other nodes too, which would get the taint as well, so split the NodePool before you patch it'
      : '';
    return {
      nodePool: pool.name,
      message:
        `NodePool ${pool.name} can make nodes that policy ${policy.name} selects, and lacks ${missing.map(textOf).join(', ')} in its ${fieldOf(policy)}, ` +
        `so Karpenter would buy node after node for a pod that cannot pass that${caution}`,
      command: commandFor(pool, [...sharing, policy].sort(inNameOrder), cluster),
    };
  });
}
