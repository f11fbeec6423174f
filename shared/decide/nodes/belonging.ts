// Does this DaemonSet, or other per-node workload, belong on this node? Coverage, gates and a taint's preconditions all
// ask here.
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesByExplicitKey, matchesCurrentOrFormerTaint, matchesCurrentTaint } from '../cluster/matching.ts';
import { blockingTaints, mismatchedField } from '../kubernetes/fit.ts';

/** A node with the labels that it is about to have. */
export interface PlannedNode extends Pick<Node, 'name' | 'labels' | 'taints'> {
  /** The policies that select it. */
  selected: readonly Policy[];
}

/** A taint that the workload does not tolerate, and that no policy on the node helps it past. */
export interface Barrier {
  taint: Taint;
  /** The policies that select the node and list the taint. None of them protects the workload. */
  policies: Policy[];
  /** False for a taint that is expected to go by itself, such as another gate's or Kubernetes' `not-ready`. */
  isLasting: boolean;
}

/** 'ruledOut' if the workload's own selector or affinity excludes the node. Otherwise, the taints in its way. */
export function barriersTo(workload: Workload, node: PlannedNode, cluster: Cluster): Barrier[] | 'ruledOut' {
  if (mismatchedField(workload, node)) return 'ruledOut';
  return blockingTaints(workload, node.taints).flatMap((taint) => {
    if (
      node.selected.some((policy) => matchesCurrentOrFormerTaint(policy, taint) && cluster.protects(policy, workload))
    )
      return [];
    const policies = node.selected.filter((policy) => matchesByExplicitKey(policy, taint));
    const isKept = policies.some(({ until, taintManagement }) => !until && taintManagement === 'Managed');
    return { taint, policies, isLasting: isKept || !(isTemporary(taint) || policies.some(({ until }) => until)) };
  });
}

/** Names the taint that is in a workload's way, and says how to resolve that. */
export function describeBarrier({ taint, policies: [policy], isLasting }: Barrier): string {
  const remedy = policy
    ? `add the workload to policy ${policy.name}`
    : 'give it a toleration, or list that taint in an External policy that protects it';
  return `cannot pass ${textOf(taint)} (${remedy}; or ${isLasting ? 'set optional: true on its entry' : 'wait for that taint to go'})`;
}

/** How autoscalers and clouds mark a node that they are about to remove. An autoscaler may change its mind. */
const REMOVAL =
  /^(ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt(ed|ion)|aws-node-termination-handler\/.*|cloud\.google\.com\/impending-node-termination)$/;
/** A cloud controller, Karpenter or Cluster API has yet to give the node its labels. */
const REGISTERING = /\/(uninitialized|unregistered)$/;
/** By their names, these are taints that an agent or an autoscaler takes off a new node. */
const STARTING = /not-ready$|^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\/|^readiness\.k8s\.io\//;

/** A gate's own taint does not count, whatever its name, or the gate would wait for itself. */
export function isRegistering({ taints, selected }: PlannedNode): boolean {
  return taints.some(
    (taint) =>
      REGISTERING.test(taint.key) && !selected.some((policy) => policy.until && matchesCurrentTaint(policy, taint)),
  );
}

export const marksRemoval = ({ key }: Taint): boolean => REMOVAL.test(key);

export const isTemporary = ({ key }: Taint): boolean =>
  isReserved(key) || STARTING.test(key) || REGISTERING.test(key) || REMOVAL.test(key);
