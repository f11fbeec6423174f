// What the policies want of one node. This is the only authority on its taints.
import { own } from '../../api/meta.ts';
import { OWNED } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type PolicyRecord, writeOwned } from '../../api/records.ts';
import { type Taint, taintId, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesByExplicitKey, matchesCurrentTaint } from '../cluster/matching.ts';
import { isDeclaredOn } from '../cluster/node-pools.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { covers } from '../kubernetes/tolerations.ts';
import { type GatePlan, planGates } from './gates.ts';
import { type NodeChange, type Problem, recordsOf } from './ownership.ts';
import { type PlannedNode, isStanding, meaningOf, presentOn } from './planned-taints.ts';
import { selectionOf } from './selection.ts';
import { type Fate, planTaints } from './taints.ts';

export interface NodePlan extends PlannedNode, Pick<GatePlan, 'waiting' | 'passing'> {
  /** The ownership annotation. */
  owned: string | undefined;
  changes: NodeChange[];
  /** The policies for which a write is due, if only to the annotation. */
  pending: string[];
  problems: Problem[];
}

interface Circumstances {
  /** The taints, as text, that a limit keeps from going on or coming off for now. */
  withheld?: readonly string[] | undefined;
  /** Whether the node is registering at this moment. */
  isNew?: boolean;
}

export function planOf(node: Node, cluster: Cluster, given?: Circumstances): NodePlan {
  return given?.isNew || given?.withheld?.length ? planNode(node, cluster, given) : cluster.memo.derive(planNode, node);
}

function planNode(node: Node, cluster: Cluster, { withheld = [], isNew }: Circumstances = {}): NodePlan {
  const selection = selectionOf(node, cluster);
  const { ownership, applied, selected, labels } = selection;
  const keepers = selected.filter((policy) => policy.suspend || applied.includes(policy));
  const present = closedTaints(node);
  const planned = (fates: readonly Fate[]): PlannedNode => ({
    name: node.name,
    labels,
    selected,
    taints: fates.map(({ taint, change, isHeld = false }) => {
      const state = change ?? (node.taints.includes(taint) ? 'on' : 'lifted');
      return { taint, state, isHeld, ...meaningOf(taint, keepers) };
    }),
  });

  // Gates and preconditions judge the node by the taints that it is going to have whatever they decide.
  const isStaying = (taint: Taint): boolean =>
    ownership.owners('taints', textOf(taint)).length === 0 ||
    applied.some((policy) => matchesCurrentTaint(policy, taint) && matchesByExplicitKey(policy, taint));
  const coming = applied.filter(isStanding).flatMap(({ taints }) => taints);
  const outlook = planned([
    ...present.filter(isStaying).map((taint) => ({ taint })),
    ...coming.flatMap((taint): Fate | [] =>
      present.some((one) => covers(taint, one)) ? [] : { taint, change: 'coming' },
    ),
  ]);
  const gates = planGates({ node, outlook, isNew, ...selection }, cluster);
  const isInForce = (name: string): boolean => cluster.policies.enforced.some((one) => one.name === name);
  const isDeclared = (taint: Taint): boolean => isDeclaredOn(node, taint, cluster);
  const taintPlan = planTaints({ present, ownership, outlook, withheld, isInForce, isDeclared, ...gates }, cluster);

  const records = [...ownership.frozen, ...recordsOf([...selection.owned, ...taintPlan.owned], gates.bootstrapped)];
  const changes = [...selection.changes, ...taintPlan.changes];
  const rerecorded = ownership.damaged ? [] : differing(ownership.records, records);
  return {
    ...planned(taintPlan.fates),
    owned: rerecorded.length > 0 ? writeOwned(records) : node.owned,
    changes,
    pending: [...new Set([...changes.map(({ policy }) => policy), ...rerecorded])],
    problems: [
      ...(ownership.damaged ? damage(node, applied, cluster) : []),
      ...selection.problems,
      ...taintPlan.problems,
      ...applied.flatMap((policy) => (gates.wanting.includes(policy) ? [] : gateConflicts(policy, outlook))),
    ],
    waiting: gates.waiting,
    passing: gates.passing,
  };
}

/** An open gate removes only its own value of a taint, so any other keeps the node closed for good. */
function gateConflicts({ name, taints }: Policy, outlook: PlannedNode): Problem[] {
  return presentOn(outlook).flatMap(({ taint, keptBy }): Problem | [] => {
    const own = keptBy.length === 0 && taints.find((one) => taintId(one) === taintId(taint));
    const message = own && `would remove ${textOf(own)}, but someone else set ${textOf(taint)}, which is left alone`;
    return message ? { policy: name, reason: 'ValueConflict', message } : [];
  });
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
