// A node update that drops a taint which a policy wants gets the taint back in the same request. Repairing it
// afterwards
// would take a few milliseconds, and the scheduler needs no more than that to place a waiting pod.
import type { Node } from '../../api/node.ts';
import { taintId, textOf, withTaintsBack } from '../../api/taints.ts';
import { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { snapshot } from '../cluster/snapshot.ts';
import { type NodeChange, isOn, recordWith } from './ownership.ts';
import { planOf } from './plan.ts';

interface Kept extends Pick<Node, 'taints' | 'owned'> {
  /** What the request drops although a policy wants it. Labels are only reported: the reconciler puts those back. */
  removed: NodeChange[];
}

export function keptTaints(old: Node, requested: Node, policies: PolicySet): Kept {
  // A client that replaces the whole node drops our record along with the taint.
  const node = { ...requested, owned: requested.owned ?? old.owned };
  const cluster = new Cluster(snapshot({}), policies);
  // A taint that the node did not have yet is being held back, and the old one that it replaces must stay meanwhile.
  const heldBack = planOf(node, cluster).changes.flatMap((change) =>
    change.action === 'add' && !isOn(old, change) ? change.text : [],
  );
  const { changes } = planOf(node, cluster, heldBack);
  // Whether a gate wants its taint depends on pods, which the webhook does not know.
  const isStanding = (name: string): boolean => policies.enforced.some((one) => one.name === name && !one.until);
  const removed = changes.filter(
    (change) =>
      change.action === 'add' && isOn(old, change) && (change.field === 'labels' || isStanding(change.policy)),
  );
  const kept = removed.filter(({ field }) => field === 'taints');
  const dropped = old.taints.filter((taint) => kept.some(({ text }) => text === textOf(taint)));
  const taints = withTaintsBack(node.taints, dropped, old.taints.map(taintId));
  // Whoever added the taint has tried to remove it, so from now on it is there only for the policy, and goes with it.
  return { taints, owned: recordWith(node.owned, kept), removed };
}
