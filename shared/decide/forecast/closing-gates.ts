// A `Continuous` gate closes on a node while its agent there is replaced. The pods that are made meanwhile go to other nodes,
// and stay there after the gate has opened again.
import type { Node } from '../../api/node.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { agentsOf, podsOfAgent } from '../nodes/agents.ts';
import { poolOf } from '../nodes/selection.ts';
import { draw, seedOf } from './draws.ts';

/** Leaves out the nodes that a closed gate keeps the pod off. One array of nodes must always come with the same tolerations. */
export type PastGates = (nodes: Node[], pod: Workload) => Node[];

/**
 * `share` is the chance that a node's gates are closed in the trial. A gate that tests only the node itself is taken to need the
 * agents that it lists, as one that waits for a device plugin's resource does.
 */
export function closingGatesIn(cluster: Cluster): (trial: number, share: number) => PastGates {
  const gates = cluster.policies.unsuspended
    .filter(({ until }) => until?.mode === 'Continuous')
    .map((gate) => {
      const agents = agentsOf(gate, cluster);
      const names = poolOf(gate, cluster).map(({ name }) => name);
      const hasAgent = (name: string): boolean =>
        agents.some((one) => podsOfAgent(one, gate, name, cluster).length > 0);
      return { taints: gate.taints, names: names.filter(hasAgent) };
    });
  return (trial, share) => {
    const closed = gates
      .map(({ taints, names }) => ({ taints, on: new Set(names.filter((name) => draw(seedOf(name), trial) < share)) }))
      .filter(({ on }) => on.size > 0);
    const known = new Map<Node[], Node[]>();
    return (nodes, { tolerations }) => {
      const barring = closed.filter(({ taints }) => !taints.every((taint) => isTolerated(taint, tolerations)));
      if (barring.length === 0) return nodes;
      const open = known.get(nodes) ?? nodes.filter(({ name }) => !barring.some(({ on }) => on.has(name)));
      known.set(nodes, open);
      return open;
    };
  };
}
