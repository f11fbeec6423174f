// What the reconciler adds to a workload that admission missed.
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { type Taint, mayEvict } from '../../api/taints.ts';
import { type Pod, type Workload, isLive, isRunning } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { injectableTaints, withTolerationsFor } from '../injection/injection.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import { appliesTo } from '../nodes/planned-taints.ts';
import { isSelectedBy } from '../nodes/selection.ts';

/**
 * The taints for which admission missed a toleration that the workload needs now. A bound pod needs only those that
 * would evict it.
 */
export function taintsMissedByAdmission(workload: Workload, cluster: Cluster): Taint[] {
  const namespace = cluster.state.namespaces.get(workload.namespace);
  if (!namespace || workload.deleting || (workload.kind === 'Pod' && !isLive(workload))) return [];
  const isBound = workload.kind === 'Pod' && workload.nodeName !== '';
  const node = isBound ? cluster.state.nodes.get(workload.nodeName) : undefined;
  const protections = cluster
    .protections(workload)
    .filter(({ policy }) => !isBound || (node && appliesTo(planOf(node, cluster), policy)));
  const lacking = injectableTaints(workload, namespace, protections).filter(
    (taint) => (!isBound || mayEvict(taint)) && !isTolerated(taint, workload.tolerations),
  );
  return addable(lacking, workload);
}

/** There is a limit to how many tolerations can be added. */
function addable(lacking: readonly Taint[], workload: Workload): Taint[] {
  const { tolerations } = lacking.length > 0 ? withTolerationsFor(lacking, workload) : workload;
  return lacking.filter((taint) => isTolerated(taint, tolerations));
}

/**
 * The NoSchedule taints that a running pod lacks tolerations for. It stays without them. But an autoscaler asks where the live pod
 * could go, and never replaces the node of a pod that it finds no place for. Per-node pods and a gate's taints are no part of that.
 */
export function taintsForAutoscalers(pod: Pod, cluster: Cluster): Taint[] {
  if (!isRunning(pod)) return [];
  const protections = cluster.protections(pod).filter(({ policy }) => !policy.suspend && !policy.until);
  const only = (taint: PolicyTaint): boolean => taint.effect === 'NoSchedule' && !isTolerated(taint, pod.tolerations);
  if (!protections.some(({ policy }) => policy.taints.some(only)) || cluster.isPerNode(pod)) return [];
  const [node, namespace] = [cluster.state.nodes.get(pod.nodeName), cluster.state.namespaces.get(pod.namespace)];
  if (!node || !namespace) return [];
  const here = protections.filter(({ policy }) => isSelectedBy(policy, node, cluster));
  const lacking = injectableTaints(pod, namespace, here, { only }).filter((taint) =>
    here.some(({ policy }) => policy.taints.includes(taint)),
  );
  return addable(lacking, pod);
}
