// The nodes, grouped by the taints that they are going to keep.
import { groupBy } from '../../api/group-by.ts';
import { compareText, splitList } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { planOf } from '../nodes/plan.ts';
import { bare, presentOn } from '../nodes/planned-taints.ts';

export interface Pool {
  taints: string[];
  nodes: string[];
}

/** The taints that say whose the node is, and not what state it is in. */
export function standingTaints(node: Node, cluster: Cluster): Taint[] {
  return bare(presentOn(planOf(node, cluster)).filter(({ lifetime }) => lifetime === 'standing'));
}

export function isControlPlaneTaint({ key }: Taint): boolean {
  return /^node-role\.kubernetes\.io\/(control-plane|master)$/.test(key);
}

/** The largest first. */
export function poolsOf(cluster: Cluster): Pool[] {
  const groups = groupBy(cluster.state.nodes.values(), (node) => [
    standingTaints(node, cluster).map(textOf).sort(compareText).join(),
  ]);
  return [...groups]
    .sort(([a, some], [b, others]) => others.length - some.length || compareText(a, b))
    .map(([taints, nodes]) => ({ taints: splitList(taints), nodes: nodes.map(({ name }) => name).sort(compareText) }));
}
