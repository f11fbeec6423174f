// A `Continuous` gate closes on a node while the agent that its tests depend on is replaced. The pods that are made meanwhile go
// to other nodes, and stay there after the gate has opened again.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { poolOf } from '../nodes/selection.ts';
import { draw, seedOf } from './draws.ts';

/** All of them count, since a policy need not list the agent that provides a resource, a label or a condition. */
export const gatesThatClose = ({ policies }: Cluster): Policy[] =>
  policies.unsuspended.filter(({ until }) => until?.mode === 'Continuous');

/**
 * Returns a function that leaves out the nodes which the gates close to a pod in this trial. A PreferNoSchedule taint counts too,
 * since it also sends the pod elsewhere while there is room.
 */
export function pastGates(gates: Policy[], trial: number, cluster: Cluster): (nodes: Node[], pod: Workload) => Node[] {
  const closed = gates.map((gate) => {
    const drawn = poolOf(gate, cluster).map(({ name }) => ({ name, turn: draw(seedOf(name), trial) }));
    // An agent's pods are deleted together, or rolled one node at a time.
    const nodes = trial % 3 === 1 ? drawn.sort((a, b) => a.turn - b.turn).slice(0, 1) : drawn;
    return { taints: gate.taints, names: new Set(nodes.map(({ name }) => name)) };
  });
  // Pods share an array of nodes only if they have the same tolerations, so the array is enough as a key.
  const known = new Map<Node[], Node[]>();
  return (nodes, { tolerations }) => {
    const barring = closed.filter(({ taints }) => !taints.every((taint) => isTolerated(taint, tolerations)));
    if (barring.length === 0) return nodes;
    const open = known.get(nodes) ?? nodes.filter(({ name }) => !barring.some(({ names }) => names.has(name)));
    known.set(nodes, open);
    return open;
  };
}
