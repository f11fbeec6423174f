// The taints that a node is given as it registers.
import type { Node } from '../../api/node.ts';
import { readOwned } from '../../api/records.ts';
import { taintId, textOf } from '../../api/taints.ts';
import { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { snapshot } from '../cluster/snapshot.ts';
import { recordWith } from './ownership.ts';
import { planOf } from './plan.ts';

/**
 * The part of the node's plan that is safe to apply at admission, which only adds taints. The NodeRestriction plugin
 * would refuse the node if we added a label, and a NoExecute taint would evict the pods of a node that registers again.
 * The reconciler applies the rest.
 */
export function taintsAtRegistration(node: Node, policies: PolicySet): Pick<Node, 'taints' | 'owned'> {
  if (readOwned(node.owned) === 'damaged') return node;
  // The webhook knows no workloads. So no precondition holds a taint back, and no `until.workloads` is met.
  const state = snapshot({}, { gateProgress: ({ until }) => (until?.stableSeconds ? 'Unproven' : 'Stable') });
  const plan = planOf(node, new Cluster(state, policies));
  const present = node.taints.map(taintId);
  const taints = plan.taints.filter((taint) => taint.effect !== 'NoExecute' && !present.includes(taintId(taint)));
  const added = plan.changes.filter(({ field, text }) => field === 'taints' && taints.map(textOf).includes(text));
  if (added.length === 0) return node;
  return { taints: [...node.taints, ...taints], owned: recordWith(node.owned, added) };
}
