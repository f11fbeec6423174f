// What the reconciler adds to a workload that admission missed.
import { type Taint, mayEvict } from '../../api/taints.ts';
import { type Workload, isLive } from '../../api/workload.ts';
import { planOf } from '../nodes/plan.ts';
import { isTolerated } from '../scheduling/tolerations.ts';
import type { Cluster } from '../state/cluster.ts';
import { injectableTaints } from './injection.ts';

/**
 * The taints for which admission missed a toleration that the workload needs now. A bound pod needs only those that
 * would evict it.
 */
export function taintsMissedByAdmission(workload: Workload, cluster: Cluster): Taint[] {
  const namespace = cluster.state.namespaces.get(workload.namespace);
  if (!namespace || workload.deleting || (workload.kind === 'Pod' && !isLive(workload))) return [];
  const missed = (protections = cluster.protections(workload)): Taint[] =>
    injectableTaints(workload, namespace, protections).filter((taint) => !isTolerated(taint, workload.tolerations));
  if (workload.kind === 'DaemonSet' || !workload.nodeName) return missed();

  const node = cluster.state.nodes.get(workload.nodeName);
  const applying = cluster
    .protections(workload)
    .filter(({ policy }) => node && planOf(node, cluster).wanting.includes(policy));
  return missed(applying).filter(mayEvict);
}
