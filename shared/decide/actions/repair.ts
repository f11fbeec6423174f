// What the reconciler adds to a workload that admission missed.
import { type Taint, mayEvict } from '../../api/taints.ts';
import { type Workload, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { injectableTaints, withTolerationsFor } from '../injection/injection.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import { appliesTo } from '../nodes/planned-taints.ts';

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
  // There is a limit to how many can be added.
  const { tolerations } = lacking.length > 0 ? withTolerationsFor(lacking, workload) : workload;
  return lacking.filter((taint) => isTolerated(taint, tolerations));
}
