// The gates that would never open on a new node. A node whose gates are open already does not show that.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { isBlockedBy } from '../kubernetes/filters/taints.ts';
import { type Agent, agentsOf } from '../nodes/agents.ts';
import { barriersTo, wayPast } from '../nodes/barriers.ts';
import { runTests } from '../nodes/gate-tests.ts';
import { planOf } from '../nodes/plan.ts';
import { type PlannedNode, type PlannedTaint, meaningOf, nextOn } from '../nodes/planned-taints.ts';
import { whyUnliftable } from '../windows/permit.ts';

export interface StuckGate {
  gate: Policy;
  agent: string;
  /** Names the taint that keeps the agent off, and what to do about it. */
  cause: string;
  node: string;
}

/** Lets a node like this one register with its gates closed, and opens each gate whose agents can get in, in turn. */
export function stuckGatesOn(node: Node, cluster: Cluster): StuckGate[] {
  const plan = planOf(node, cluster);
  const standing = nextOn(plan).filter(({ lifetime }) => lifetime === 'standing');
  const stuckAmong = (closed: readonly Policy[]): StuckGate[] => {
    const gated = closed
      .flatMap(({ taints }) => taints)
      .map((taint): PlannedTaint => ({ taint, state: 'on', isHeld: false, ...meaningOf(taint, plan.selected) }));
    const newcomer = { ...plan, taints: [...standing, ...gated] };
    const stuck = closed.flatMap((gate) =>
      agentsOf(gate, cluster).flatMap((agent) => {
        const cause = whyKeptOff(agent, gate, newcomer, cluster);
        return cause ? { gate, agent: agent.key, cause, node: node.name } : [];
      }),
    );
    const still = closed.filter((gate) => stuck.some((one) => one.gate === gate));
    return still.length < closed.length ? stuckAmong(still) : stuck;
  };
  return stuckAmong(plan.selected.filter((policy) => startsClosed(policy, node, cluster)));
}

/** A gate whose tests hold on a node that has reported nothing yet waits for no agent. */
function startsClosed(policy: Policy, node: Node, cluster: Cluster): boolean {
  const { until, suspend } = policy;
  if (!until || suspend) return false;
  const [silent, unlabelled] = [
    { ...node, conditions: {}, allocatable: {} },
    { ...planOf(node, cluster), labels: {} },
  ];
  return until.workloads !== undefined || runTests(until, policy, silent, unlabelled, cluster).is === 'failed';
}

/** A gate that tests only the node itself is taken to need the agents that it lists, unless they are optional. */
function whyKeptOff(
  { template, isOptional }: Agent,
  gate: Policy,
  node: PlannedNode,
  cluster: Cluster,
): string | undefined {
  const barriers = barriersTo(template, node, cluster);
  if (barriers === 'ruledOut') return undefined;
  const mayBeExcused = !gate.until?.workloads || barriers.some(({ lifetime }) => lifetime === 'standing');
  if (isOptional && mayBeExcused) return undefined;
  const [barrier] = barriers;
  if (barrier)
    return `${textOf(barrier.taint)}; ${wayPast(barrier)}${mayBeExcused ? ', or set optional: true on its entry' : ''}`;
  // A policy lists it for every taint, but may have no means to let it in.
  return node.taints.flatMap((one) => {
    const obstacle = isBlockedBy(one.taint, template) && obstacleTo(one.taint, template, cluster);
    return obstacle && whyUnliftable(one, template, cluster) ? `${textOf(one.taint)}; ${obstacle.message}` : [];
  })[0];
}
