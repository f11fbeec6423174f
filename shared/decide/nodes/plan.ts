// What the policies want of one node, as if no window were open on it.
import { type Labels, own } from '../../api/meta.ts';
import { OWNED } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type PolicyRecord, writeOwned } from '../../api/records.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesByExplicitKey, matchesCurrentTaint } from '../cluster/matching.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { selects } from '../kubernetes/selectors.ts';
import type { PlannedNode } from './belonging.ts';
import { type GatePlan, planGates } from './gates.ts';
import { planLabels } from './labels.ts';
import { type NodeChange, type Problem, readOwnership, recordsOf } from './ownership.ts';
import { planTaints } from './taints.ts';

export interface NodePlan {
  /** The policies that select the node, oldest first. */
  selected: readonly Policy[];
  /** The selecting policies that want their taints on the node now. A policy whose gate is open does not. */
  wanting: readonly Policy[];
  taints: Taint[];
  labels: Labels;
  /** The ownership annotation. */
  owned: string | undefined;
  /** The policies that the node's present annotation names. */
  owners: string[];
  changes: NodeChange[];
  /** The policies for which a write is due, if only to the annotation. */
  pending: string[];
  problems: Problem[];
  waiting: GatePlan['waiting'];
  passing: GatePlan['passing'];
  /** The taints that may be ours and on their way off. Their tolerations must outlast them. */
  outgoing: Taint[];
}

/** `withheld` are the taints, as text, that a limit keeps from going on or coming off for now. */
export function planOf(node: Node, cluster: Cluster, withheld: readonly string[] = []): NodePlan {
  return withheld.length > 0 ? planNode(node, cluster, withheld) : cluster.memo.derive(planNode, node);
}

function planNode(node: Node, cluster: Cluster, withheld: readonly string[] = []): NodePlan {
  const ownership = readOwnership(node, cluster.policies);
  const present = closedTaints(node);
  const labelPlan = planLabels(node.labels, ownership, cluster.policies.unsuspended);
  const { selected, labels } = labelPlan;

  // A taint that we added, and that no policy lists any more, is on its way off and keeps nothing out.
  const isLeaving = (taint: Taint): boolean =>
    ownership.owners('taints', textOf(taint)).length > 0 &&
    !selected.some((policy) => matchesCurrentTaint(policy, taint) && matchesByExplicitKey(policy, taint));
  const planned: PlannedNode = { name: node.name, labels, selected, taints: present.filter((one) => !isLeaving(one)) };
  const gates = planGates(node, planned, ownership, cluster);
  const suspended = cluster.policies.suspended.filter(({ nodeSelector }) => selects(nodeSelector, labels));
  const taintPlan = planTaints({ present, ownership, planned, suspended, withheld, ...gates }, cluster);

  const records = [...ownership.frozen, ...recordsOf([...labelPlan.owned, ...taintPlan.owned], gates.bootstrapped)];
  const changes = [...labelPlan.changes, ...taintPlan.changes];
  const rerecorded = ownership.damaged ? [] : differing(ownership.records, records);
  return {
    selected: [...selected, ...labelPlan.looping, ...suspended],
    wanting: gates.wanting,
    taints: taintPlan.taints,
    labels,
    owned: rerecorded.length > 0 ? writeOwned(records) : node.owned,
    owners: ownership.records.map(({ name }) => name),
    changes,
    pending: [...new Set([...changes.map(({ policy }) => policy), ...rerecorded])],
    problems: [
      ...(ownership.damaged ? damage(node, selected, cluster) : []),
      ...labelPlan.problems,
      ...taintPlan.problems,
    ],
    waiting: gates.waiting,
    passing: gates.passing,
    outgoing: ownership.damaged ? present : taintPlan.outgoing,
  };
}

function differing(before: readonly PolicyRecord[], after: readonly PolicyRecord[]): string[] {
  const textFor = (records: readonly PolicyRecord[], name: string): string =>
    JSON.stringify(records.filter((record) => record.name === name));
  const names = new Set([...before, ...after].map(({ name }) => name));
  return [...names].filter((name) => textFor(before, name) !== textFor(after, name));
}

/** The damage is also reported to a policy that no longer selects the node, if it may have left something there. */
function damage(node: Node, selected: readonly Policy[], cluster: Cluster): Problem[] {
  const message = `the annotation ${OWNED} cannot be read, so nothing is removed from this node; repair or delete it`;
  const mayHold = (policy: Policy): boolean =>
    (policy.taintManagement === 'Managed' && node.taints.some((taint) => matchesCurrentTaint(policy, taint))) ||
    Object.entries(policy.nodeLabels).some(([key, value]) => own(node.labels, key) === value);
  return cluster.policies.enforced
    .filter((policy) => selected.includes(policy) || mayHold(policy))
    .map(({ name }) => ({ policy: name, reason: 'OwnershipDamaged', message }));
}
