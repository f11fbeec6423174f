// The part of a node's plan that the webhook carries out. The reconciler would take a few milliseconds longer, and the
// scheduler needs no more than that to place a waiting pod. The webhook knows no workloads, so no precondition holds here.
import type { Node } from '../../api/node.ts';
import { readOwned } from '../../api/records.ts';
import { keepsPodsOff, parseTaintText, taintId, textOf, withTaintsBack } from '../../api/taints.ts';
import { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { type NodeChange, isOn, recordWith } from './ownership.ts';
import { type NodePlan, planOf } from './plan.ts';
import { bare, isRegistering, isStanding, keptOn } from './planned-taints.ts';
import { selectionOf } from './selection.ts';

type Tainted = Pick<Node, 'taints' | 'owned'>;

/**
 * A node that registers is only given taints. The NodeRestriction plugin would refuse the node if we added a label, and a
 * NoExecute taint would evict the pods of a node that registers again.
 */
export function taintsAtRegistration(node: Node, policies: PolicySet): Tainted {
  if (readOwned(node.owned) === 'damaged') return node;
  return withAdded(node, dueAtAdmission(planOf(node, Cluster.of({}, policies), { isNew: true }), node));
}

/** The changes that add a taint which evicts nobody, and whose key and effect are free on the node. */
function dueAtAdmission({ changes }: NodePlan, { taints }: Tainted): NodeChange[] {
  return changes.filter(({ field, action, text }) => {
    const taint = field === 'taints' && action === 'add' ? parseTaintText(text) : undefined;
    return taint && taint.effect !== 'NoExecute' && !taints.some((one) => taintId(one) === taintId(taint));
  });
}

function withAdded({ taints, owned }: Tainted, added: readonly NodeChange[]): Tainted {
  if (added.length === 0) return { taints, owned };
  const texts = [...new Set(added.map(({ text }) => text))];
  return {
    taints: [...taints, ...texts.flatMap((text) => parseTaintText(text) ?? [])],
    owned: recordWith(owned, added),
  };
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
  const restored = {
    taints: withTaintsBack(node.taints, dropped, old.taints.map(taintId)),
    owned: recordWith(node.owned, kept),
  };
  const { taints, owned } = bridged(old, { ...node, ...restored }, cluster);
  return { taints, owned, removed };
}

/**
 * One request may drop the taint that closed a node, and give the node the labels for which another policy closes it. The
 * node then gets that policy's taints at once. Only the reconciler can count nodes and look at pods, so with a limit or a
 * NoExecute taint, our old taint stays until it has. The end of a registration is exempt from limits, as its start is.
 */
function bridged(old: Node, node: Node, cluster: Cluster): Tainted {
  const before = planOf(old, cluster);
  const dropped = old.taints.filter(
    (taint) => keepsPodsOff(taint) && !node.taints.some((one) => taintId(one) === taintId(taint)),
  );
  const { selected, ownership } = selectionOf(node, cluster);
  const newcomers = selected.filter((policy) => !before.selected.includes(policy));
  if (dropped.length === 0 || newcomers.length === 0 || ownership.damaged) return node;
  const isNew = isRegistering(before);
  const plan = planOf(node, cluster, { isNew });
  const added = dueAtAdmission(plan, node).filter((change) =>
    newcomers.some(({ name, limits }) => name === change.policy && (isNew || !limits)),
  );
  const after = withAdded(node, added);
  const closing = newcomers.flatMap((policy) => bare(keptOn(plan, policy))).filter(keepsPodsOff);
  if (closing.length === 0 || closing.some((taint) => after.taints.some((one) => textOf(one) === textOf(taint))))
    return after;
  // A taint that was set by hand is its keeper's from now on, so that it goes once the new one is on.
  const adopted = before.taints.flatMap(({ taint, keptBy }): NodeChange[] =>
    keptBy.flatMap((policy) =>
      isStanding(policy) && !policy.suspend && dropped.includes(taint)
        ? { policy: policy.name, field: 'taints', text: textOf(taint), action: 'add' }
        : [],
    ),
  );
  const isOurs = (text: string): boolean =>
    ownership.owners('taints', text).length > 0 || adopted.some((one) => one.text === text);
  const ours = dropped.filter((taint) => isOurs(textOf(taint)));
  return {
    taints: withTaintsBack(after.taints, ours, old.taints.map(taintId)),
    owned: recordWith(after.owned, adopted),
  };
}
