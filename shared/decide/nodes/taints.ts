// The taints that a node is to have.
import type { Policy } from '../../api/policy/policy.ts';
import { type Taint, keepsPodsOff, parseTaintText, taintId, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentTaint } from '../cluster/matching.ts';
import type { GatePlan } from './gates.ts';
import {
  type Demand,
  type Findings,
  type Ownership,
  entriesFor,
  entriesOf,
  resolveWishes,
  valueConflicts,
} from './ownership.ts';
import { type PlannedNode, isStanding, presentOn } from './planned-taints.ts';
import { unmetPreconditions } from './preconditions.ts';

interface TaintInput extends Pick<GatePlan, 'wanting' | 'retiring'> {
  present: readonly Taint[];
  ownership: Ownership;
  outlook: PlannedNode;
  withheld: readonly string[];
  /** Whether the node's NodePool has the taint too. */
  isDeclared: (taint: Taint) => boolean;
  isInForce: (policy: string) => boolean;
}

/** What becomes of one taint. With no change, it stays. */
export interface Fate {
  taint: Taint;
  change?: 'coming' | 'leaving';
  isHeld?: boolean;
}

interface TaintPlan extends Findings {
  /** In the order that the node is to have them. */
  fates: Fate[];
}

/** The taints that cannot go on yet. One that is not stuck waits only for a toleration that is on its way. */
type Held = Map<Demand<Taint>, { isStuck: boolean }>;

export function planTaints(input: TaintInput, cluster: Cluster): TaintPlan {
  const { present, ownership, wanting } = input;
  const isOurs = (text: string): boolean => ownership.owners('taints', text).length > 0;
  const { demands, problems } = resolveWishes(wanting.flatMap(wishesOf), isOurs);
  const plan: TaintPlan = { fates: [], owned: [], changes: [], problems };

  const held: Held = new Map();
  for (const demand of demands.values()) {
    const current = present.find((taint) => taintId(taint) === demand.id);
    if (current && (textOf(current) === demand.text || !isOurs(textOf(current)))) continue;
    const isLimited = input.withheld.includes(demand.text);
    if (isLimited) held.set(demand, { isStuck: true });
    // If someone removed a taint of ours, it goes back without preconditions, unless it could evict a pod.
    if (isOurs(demand.text) && demand.value.effect !== 'NoExecute') continue;
    const problems = unmetPreconditions(demand.value, demand.policies, input, cluster);
    if (problems.length > 0)
      held.set(demand, { isStuck: isLimited || problems.some(({ reason }) => reason === 'TaintHeldBack') });
    plan.problems.push(...problems);
  }

  for (const taint of present) plan.fates.push(fateOf(taint, demands.get(taintId(taint)), held, input, plan));
  restoreOldTaints(demands, held, input, plan);

  for (const demand of demands.values()) {
    if (!held.has(demand) && isTaken(demand.id, plan)) continue;
    plan.fates.push({ taint: demand.value, change: 'coming', isHeld: held.has(demand) });
    if (held.has(demand)) continue;
    plan.owned.push(...entriesFor(demand, 'taints'));
    plan.changes.push(...entriesFor(demand, 'taints').map((entry) => ({ ...entry, action: 'add' as const })));
  }
  return plan;
}

/** Whether a taint with this key and effect stays on the node. */
const isTaken = (id: string, { fates }: TaintPlan): boolean =>
  fates.some(({ taint, change, isHeld }) => taintId(taint) === id && (change !== 'leaving' || isHeld));

function wishesOf(policy: Policy) {
  if (policy.taintManagement === 'External') return [];
  return policy.taints.map(({ key, value, effect }) => {
    const taint: Taint = { key, ...(value && { value }), effect };
    return { id: taintId(taint), text: textOf(taint), value: taint, policy };
  });
}

/** Keeps or removes one taint that is on the node. */
function fateOf(
  taint: Taint,
  demand: Demand<Taint> | undefined,
  held: Held,
  { ownership, wanting, retiring, outlook, withheld, isInForce, isDeclared }: TaintInput,
  plan: TaintPlan,
): Fate {
  const text = textOf(taint);
  const owners = ownership.owners('taints', text);
  if (demand?.text === text) {
    if (owners.length > 0 || demand.policies.some(({ until }) => until))
      plan.owned.push(...entriesFor(demand, 'taints'));
    return { taint };
  }

  // No gate removes the taint of a suspended policy.
  const isFrozen =
    ownership.frozen.some(({ taints }) => taints?.includes(text)) ||
    outlook.selected.some((one) => one.suspend && one.taintManagement === 'Managed' && matchesCurrentTaint(one, taint));
  const gates = isFrozen ? [] : retiring.filter((policy) => matchesCurrentTaint(policy, taint));
  const removers = owners.length > 0 ? owners : gates.map(({ name }) => name);
  // A policy that turns External hands its taints over to whoever sets them now.
  const handsOver = (policy: Policy): boolean =>
    policy.taintManagement === 'External' && owners.includes(policy.name) && matchesCurrentTaint(policy, taint);
  if (removers.length === 0 || wanting.some(handsOver) || (gates.length === 0 && isDeclared(taint))) {
    if (demand) plan.problems.push(...valueConflicts(demand, text));
    return { taint };
  }

  const entries = removers.map((policy) => ({ policy, field: 'taints' as const, text }));
  // The old taint stays until its replacement can go on, so that the swap is one write and the node is never untainted.
  // A node that has moved to another pool waits for that pool's taint too. A gate or a deletion waits for nothing that is stuck.
  const hasMoved = (name: string): boolean => isInForce(name) && !outlook.selected.some((one) => one.name === name);
  const isLastBar =
    owners.length > 0 &&
    owners.every(hasMoved) &&
    !presentOn(outlook).some((one) => one.keptBy.some(isStanding) && keepsPodsOff(one.taint));
  const isSuccessor = ([other, { isStuck }]: [Demand<Taint>, { isStuck: boolean }]): boolean =>
    (other === demand && (!isStuck || (!withheld.includes(other.text) && owners.some(isInForce)))) ||
    other.policies.some(({ name }) => owners.includes(name)) ||
    (isLastBar && keepsPodsOff(taint) && keepsPodsOff(other.value));
  const isHeld = [...held].some(isSuccessor) || withheld.includes(text);
  if (isHeld) plan.owned.push(...entries);
  else plan.changes.push(...entries.map((entry) => ({ ...entry, action: 'remove' as const })));
  return { taint, change: 'leaving', isHeld };
}

/** An old taint that waits for its replacement is put back too if someone removes it, unless it could evict a pod. */
function restoreOldTaints(
  demands: ReadonlyMap<string, Demand<Taint>>,
  held: Held,
  { ownership, withheld }: TaintInput,
  plan: TaintPlan,
): void {
  const swapping = [...held.keys()].flatMap(({ policies }) => policies.map(({ name }) => name));
  for (const entry of entriesOf(ownership.records.filter(({ name }) => swapping.includes(name)))) {
    const taint = entry.field === 'taints' && !withheld.includes(entry.text) ? parseTaintText(entry.text) : undefined;
    const isMissing = taint && !isTaken(taintId(taint), plan);
    const successor = taint && demands.get(taintId(taint));
    if (!isMissing || taint.effect === 'NoExecute' || (successor && !held.has(successor))) continue;
    plan.fates.push({ taint, change: 'leaving', isHeld: true });
    plan.owned.push(entry);
    plan.changes.push({ ...entry, action: 'add' });
  }
}
