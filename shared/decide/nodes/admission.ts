// The part of a node's plan that the webhook carries out. The reconciler would take a few milliseconds longer, and the
// scheduler needs no more than that to place a waiting pod. The webhook knows no workloads, so no precondition holds here.
import type { Node } from '../../api/node.ts';
import { readOwned } from '../../api/records.ts';
import { taintId, textOf, withTaintsBack } from '../../api/taints.ts';
import { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { type NodeChange, isOn, recordWith } from './ownership.ts';
import { type NodePlan, planOf } from './plan.ts';
import { bare, isStanding, nextOn } from './planned-taints.ts';

type Tainted = Pick<Node, 'taints' | 'owned'>;

/**
 * A node that registers is only given taints. The NodeRestriction plugin would refuse the node if we added a label, and a
 * NoExecute taint would evict the pods of a node that registers again.
 */
export function taintsAtRegistration(node: Node, policies: PolicySet): Tainted {
  if (readOwned(node.owned) === 'damaged') return node;
  const plan = planOf(node, Cluster.of({}, policies), { isNew: true });
  const present = node.taints.map(taintId);
  const taints = bare(nextOn(plan)).filter((one) => one.effect !== 'NoExecute' && !present.includes(taintId(one)));
  const added = plan.changes.filter(({ field, text }) => field === 'taints' && taints.map(textOf).includes(text));
  return added.length > 0 ? { taints: [...node.taints, ...taints], owned: recordWith(node.owned, added) } : node;
}

/**
 * An update gets back the standing taints that it drops. `removed` is what it drops although a policy wants it, labels
 * included, which only the reconciler puts back. So it does a gate's taint, since that depends on pods.
 */
export function keptTaints(old: Node, requested: Node, policies: PolicySet): Tainted & { removed: NodeChange[] } {
  // A client that replaces the whole node drops our record along with the taint.
  const node = { ...requested, owned: requested.owned ?? old.owned };
  const cluster = Cluster.of({}, policies);
  const additions = (plan: NodePlan): NodeChange[] => plan.changes.filter(({ action }) => action === 'add');
  // A taint that the node did not have yet is being held back, and the old one that it replaces must stay meanwhile.
  const withheld = additions(planOf(node, cluster)).flatMap((change) => (isOn(old, change) ? [] : change.text));
  const standing = policies.enforced.filter(isStanding).map(({ name }) => name);
  const removed = additions(planOf(node, cluster, { withheld })).filter(
    (change) => isOn(old, change) && (change.field === 'labels' || standing.includes(change.policy)),
  );
  const kept = removed.filter(({ field }) => field === 'taints');
  const dropped = old.taints.filter((taint) => kept.some(({ text }) => text === textOf(taint)));
  // Whoever added the taint has tried to remove it, so from now on it is there only for the policy, and goes with it.
  const owned = recordWith(node.owned, kept);
  return { taints: withTaintsBack(node.taints, dropped, old.taints.map(taintId)), owned, removed };
}
