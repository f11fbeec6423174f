// When a toleration that we injected may be taken back. It stays until its taint has left every node.
import { mayEvict, textOf } from '../../api/taints.ts';
import type { DaemonSet } from '../../api/workload.ts';
import { planOf } from '../nodes/plan.ts';
import { covers, isWhitelisted, tolerates } from '../scheduling/tolerations.ts';
import type { Cluster } from '../state/cluster.ts';
import { closedTaints } from '../windows/lift.ts';
import { findOurs } from './injection.ts';

/** The entries of a DaemonSet's record that no policy wants any more, by what is to become of them. */
interface Unwanted {
  release: string[];
  orphan: string[];
  /** Entries that must stay for now, because their taint may still be on a node. */
  held: string[];
}

export function unwantedTolerations(daemonSet: DaemonSet, cluster: Cluster): Unwanted {
  const unwanted: Unwanted = { release: [], orphan: [], held: [] };
  const namespace = cluster.state.namespaces.get(daemonSet.namespace);
  const { stored, valid } = cluster.policies;
  if (!namespace || daemonSet.deleting) return unwanted;

  const wanted = cluster.protections(daemonSet).flatMap(({ policy, templateInjection, podInjection }) =>
    policy.taintsToPass
      // No window can stand in for a NoExecute toleration, so disabling injection does not take one away.
      .filter(
        (taint) =>
          ((templateInjection && podInjection) || mayEvict(taint)) && isWhitelisted(taint, namespace.whitelist),
      )
      .map(textOf),
  );
  const orphaned = valid
    .filter((policy) => policy.deleting && policy.deletionPolicy === 'Orphan' && cluster.protects(policy, daemonSet))
    .flatMap((policy) => policy.taintsToPass.map(textOf));

  const isSuspended = (entry: string): boolean =>
    cluster.policies.suspended.some(
      (policy) => cluster.protects(policy, daemonSet) || policy.taintsToPass.map(textOf).includes(entry),
    );

  for (const entry of daemonSet.injected.filter((entry) => !wanted.includes(entry))) {
    if ([...orphaned, ...daemonSet.handOver].includes(entry) || daemonSet.handOver.includes('all'))
      unwanted.orphan.push(entry);
    // While any policy cannot be read, we release nothing, because that policy may want the toleration.
    else if (valid.length < stored.length || isSuspended(entry) || isStillNeeded(entry, daemonSet, cluster))
      unwanted.held.push(entry);
    else unwanted.release.push(entry);
  }
  return unwanted;
}

function isStillNeeded(entry: string, daemonSet: DaemonSet, cluster: Cluster): boolean {
  const toleration = findOurs(daemonSet, entry);
  if (!toleration) return false;
  const isLeaving = cluster.policies.valid.some(
    (policy) => policy.deleting && policy.taints.some((taint) => textOf(taint) === entry),
  );
  // A wildcard would be held by any taint at all. What it let the workload pass is in `taintsToPass` by name.
  const protecting = isLeaving || !toleration.key ? [] : cluster.protections(daemonSet).map(({ policy }) => policy);
  for (const node of cluster.state.nodes.values()) {
    const plan = planOf(node, cluster);
    if (plan.outgoing.some((taint) => tolerates(toleration, taint))) return true;
    // The policy's taint has changed, but the old one is someone else's and has stayed.
    const current = plan.selected.filter((policy) => protecting.includes(policy)).flatMap(({ taints }) => taints);
    const isSuperseded = closedTaints(node).some(
      (taint) => tolerates(toleration, taint) && !current.some((policyTaint) => covers(policyTaint, taint)),
    );
    if (current.length > 0 && isSuperseded) return true;
  }
  return false;
}
