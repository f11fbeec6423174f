// Does this DaemonSet belong on this node? Coverage, gates and a taint's preconditions all ask here.
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Taint } from '../../api/taints.ts';
import type { DaemonSet } from '../../api/workload.ts';
import { blockingTaints, mismatchedField } from '../scheduling/fit.ts';
import { lists } from '../scheduling/tolerations.ts';
import type { Cluster } from '../state/cluster.ts';

/** A node with the labels that it is about to have. */
export interface PlannedNode extends Pick<Node, 'name' | 'labels' | 'taints'> {
  /** The policies that select it. */
  selected: readonly Policy[];
}

/** A taint that the DaemonSet does not tolerate, and that no policy on the node helps it past. */
export interface Barrier {
  taint: Taint;
  /** The policies that select the node and list the taint. None of them protects the DaemonSet. */
  policies: Policy[];
  /** False for a taint that is expected to go by itself, such as another gate's or Kubernetes' `not-ready`. */
  isLasting: boolean;
}

/** 'ruledOut' if the DaemonSet's own selector or affinity excludes the node. Otherwise, the taints in its way. */
export function barriersTo(daemonSet: DaemonSet, node: PlannedNode, cluster: Cluster): Barrier[] | 'ruledOut' {
  if (mismatchedField(daemonSet, node)) return 'ruledOut';
  return blockingTaints(daemonSet, node.taints).flatMap((taint) => {
    const policies = node.selected.filter((policy) => lists(policy, taint));
    if (policies.some((policy) => cluster.protects(policy, daemonSet))) return [];
    const isKept = policies.some(({ until, taintManagement }) => !until && taintManagement === 'Managed');
    return { taint, policies, isLasting: isKept || !(isTemporary(taint) || policies.some(({ until }) => until)) };
  });
}

/** A cloud controller, Karpenter or Cluster API has yet to give the node its labels. */
const REGISTERING = /\/(uninitialized|unregistered)$/;
/** By their names, these are taints that an agent or an autoscaler takes off a new node. */
const STARTING = /not-ready$|^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\/|^readiness\.k8s\.io\//;

export const isRegistering = ({ taints }: Pick<Node, 'taints'>): boolean =>
  taints.some(({ key }) => REGISTERING.test(key));

export const isTemporary = ({ key }: Taint): boolean => isReserved(key) || STARTING.test(key) || REGISTERING.test(key);
