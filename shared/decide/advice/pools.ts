// The nodes, grouped by the taints that they are going to keep.
import { groupBy } from '../../api/group-by.ts';
import { compareText, splitList } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentTaint } from '../cluster/matching.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { selects } from '../kubernetes/selectors.ts';
import { isTemporary } from '../nodes/belonging.ts';

export interface Pool {
  taints: string[];
  nodes: string[];
}

/** Cluster Autoscaler puts this on an idle node, with the time as its value. */
const IDLE = 'DeletionCandidateOfClusterAutoscaler';

/** Without Kubernetes' own taints, startup taints and a gate's, which say what state a node is in and not whose it is. */
export function lastingTaints(node: Node, cluster: Cluster): Taint[] {
  const taints = closedTaints(node).filter((taint) => !isTemporary(taint) && taint.key !== IDLE);
  const gates = cluster.policies.enforced.filter(
    ({ until, nodeSelector }) => until && selects(nodeSelector, node.labels),
  );
  return taints.filter((taint) => !gates.some((policy) => matchesCurrentTaint(policy, taint)));
}

export function isControlPlaneTaint({ key }: Taint): boolean {
  return /^node-role\.kubernetes\.io\/(control-plane|master)$/.test(key);
}

/** The largest first. */
export function poolsOf(cluster: Cluster): Pool[] {
  const groups = groupBy(cluster.state.nodes.values(), (node) => [
    lastingTaints(node, cluster).map(textOf).sort(compareText).join(),
  ]);
  return [...groups]
    .sort(([a, some], [b, others]) => others.length - some.length || compareText(a, b))
    .map(([taints, nodes]) => ({ taints: splitList(taints), nodes: nodes.map(({ name }) => name).sort(compareText) }));
}
