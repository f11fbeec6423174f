// What the reconciler adds to a workload that admission missed.
import { type Taint, mayEvict } from '../../api/taints.ts';
import { type Workload, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { injectableTaints, withTolerationsFor } from '../injection/injection.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';

/**
 * The taints for which admission missed a toleration that the workload needs now. A bound pod needs only those that
 * would evict it.
 */
export function taintsMissedByAdmission(workload: Workload, cluster: Cluster): Taint[] {
  const namespace = cluster.state.namespaces.get(workload.namespace);
  if (!namespace || workload.deleting || (workload.kind === 'Pod' && !isLive(workload))) return [];
  const missed = (
    protections = cluster.protections(workload),
    isNeeded: (taint: Taint) => boolean = () => true,
  ): Taint[] => {
    const lacking = injectableTaints(workload, namespace, protections).filter(
      (taint) => isNeeded(taint) && !isTolerated(taint, workload.tolerations),
    );
    // Only so many can be added.
    return lacking.length > 0 ? toleratedAmong(lacking, withTolerationsFor(lacking, workload)) : [];
  };
  if (workload.kind === 'DaemonSet' || !workload.nodeName) return missed();

  const node = cluster.state.nodes.get(workload.nodeName);
  const applying = cluster
    .protections(workload)
    .filter(({ policy }) => node && planOf(node, cluster).wanting.includes(policy));
  return missed(applying, mayEvict);
}

const toleratedAmong = (taints: Taint[], { tolerations }: Workload): Taint[] =>
  taints.filter((taint) => isTolerated(taint, tolerations));
