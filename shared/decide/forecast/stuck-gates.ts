// The gates that would never open on a new node. A node whose gates are open already does not show that.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { agentsOf } from '../nodes/agents.ts';
import { barriersTo } from '../nodes/barriers.ts';
import { planOf } from '../nodes/plan.ts';
import { type PlannedNode, type PlannedTaint, nextOn } from '../nodes/planned-taints.ts';

export interface StuckGate {
  policy: string;
  agent: string;
  barrier: PlannedTaint;
  node: string;
}

/** Lets a node like this one register with every gate closed, and opens each gate whose agents can get in, in turn. */
export function stuckGatesOn(node: Node, cluster: Cluster): StuckGate[] {
  const plan = planOf(node, cluster);
  const standing = nextOn(plan).filter(({ lifetime }) => lifetime === 'standing');
  const stuckAmong = (closed: readonly Policy[]): StuckGate[] => {
    const gated = closed.flatMap((gate) =>
      gate.taints.map(
        (taint) => ({ taint, state: 'on', isHeld: false, keptBy: [gate], lifetime: 'gated' }) satisfies PlannedTaint,
      ),
    );
    const stuck = closed.flatMap((gate) => agentsKeptOff(gate, { ...plan, taints: [...standing, ...gated] }, cluster));
    const still = closed.filter(({ name }) => stuck.some(({ policy }) => policy === name));
    return still.length < closed.length ? stuckAmong(still) : stuck;
  };
  return stuckAmong(plan.selected.filter(({ until, suspend }) => until && !suspend));
}

/** A gate that tests only the node itself is taken to list its agents because they make those tests pass. */
function agentsKeptOff(gate: Policy, node: PlannedNode, cluster: Cluster): StuckGate[] {
  return agentsOf(gate, cluster).flatMap(({ key, template, isOptional }) => {
    const barriers = barriersTo(template, node, cluster);
    const [barrier] = barriers === 'ruledOut' ? [] : barriers;
    const isExcused = isOptional && (barrier?.lifetime === 'standing' || !gate.until?.workloads);
    return barrier && !isExcused ? { policy: gate.name, agent: key, barrier, node: node.name } : [];
  });
}
