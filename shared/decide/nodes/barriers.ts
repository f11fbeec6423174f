// Does this DaemonSet, or other per-node workload, belong on this node? Coverage, gates and a taint's preconditions all
// ask here.
import type { Policy } from '../../api/policy/policy.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentOrFormerTaint } from '../cluster/matching.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { isBlockedBy } from '../kubernetes/filters/taints.ts';
import { type PlannedNode, type PlannedTaint, nextOn } from './planned-taints.ts';

/**
 * 'ruledOut' if the workload's selector or affinity, or a ban, excludes the node. Otherwise its barriers: the taints that it does
 * not tolerate, and that no policy on the node helps it past.
 */
export function barriersTo(workload: Workload, node: PlannedNode, cluster: Cluster): PlannedTaint[] | 'ruledOut' {
  if (mismatchedField(workload, node) || bannerOn(node, workload, cluster)) return 'ruledOut';
  const isHelped = (taint: Taint): boolean =>
    node.selected.some((policy) => matchesCurrentOrFormerTaint(policy, taint) && cluster.protects(policy, workload));
  return nextOn(node).filter(({ taint }) => isBlockedBy(taint, workload) && !isHelped(taint));
}

/** The policy that keeps the workload off the node by `placement: Never`, whether or not its affinity says so yet. */
export function bannerOn(
  { selected }: Pick<PlannedNode, 'selected'>,
  workload: Workload,
  cluster: Cluster,
): Policy | undefined {
  return selected.find((policy) => cluster.bans(policy, workload));
}

/** Names the taint that is in a workload's way, and says how to resolve that. */
export function describeBarrier(barrier: PlannedTaint): string {
  const otherwise = barrier.lifetime === 'standing' ? 'set optional: true on its entry' : 'wait for that taint to go';
  return `cannot pass ${textOf(barrier.taint)} (${wayPast(barrier)}; or ${otherwise})`;
}

export const wayPast = ({ keptBy: [policy] }: PlannedTaint): string =>
  policy
    ? `add the workload to policy ${policy.name}`
    : 'give it a toleration, or list that taint in an External policy that protects it';
