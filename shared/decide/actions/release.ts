// When a toleration that we injected may be taken back. It stays until its taint has left every node.
import type { Policy } from '../../api/policy/policy.ts';
import type { ObstacleReason } from '../../api/policy/reasons.ts';
import { type Toleration, mayEvict, textOf } from '../../api/taints.ts';
import type { DaemonSet } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { type Want, ourTolerations, wantedTolerations } from '../injection/injection.ts';
import { covers, tolerates } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import { presentOn } from '../nodes/planned-taints.ts';
import { selectionOf } from '../nodes/selection.ts';

/** The entries of a DaemonSet's record that no policy wants any more, by what is to become of them. */
interface Unwanted {
  release: string[];
  orphan: string[];
  /** Entries that must stay for now, because their taint may still be on a node. */
  held: string[];
}

const DISABLED: ObstacleReason[] = ['PodInjectionDisabled', 'TemplateInjectionDisabled'];

export function unwantedTolerations(daemonSet: DaemonSet, cluster: Cluster): Unwanted {
  const unwanted: Unwanted = { release: [], orphan: [], held: [] };
  const namespace = cluster.state.namespaces.get(daemonSet.namespace);
  const { stored, valid } = cluster.policies;
  if (!namespace || daemonSet.deleting) return unwanted;

  // A namespace that opts out keeps what it has. So does a NoExecute toleration whose injection is disabled, since no window
  // can stand in for it.
  const revokes = ({ taint, bans }: Want): boolean =>
    bans.some(({ reason }) => reason === 'TolerationNotAllowed' || (DISABLED.includes(reason) && !mayEvict(taint)));
  const wanted = wantedTolerations(daemonSet, namespace, cluster.protections(daemonSet)).flatMap((want) =>
    revokes(want) ? [] : textOf(want.taint),
  );
  const orphaned = valid
    .filter((policy) => policy.deleting && policy.deletionPolicy === 'Orphan' && cluster.protects(policy, daemonSet))
    .flatMap((policy) => policy.taintsToPass.map(textOf));

  const { suspended } = cluster.policies;
  const frozen = new Set(suspended.flatMap(({ taintsToPass }) => taintsToPass.map(textOf)));
  // While any policy cannot be read, we release nothing, because that policy may want the toleration.
  const holdsAll = valid.length < stored.length || suspended.some((policy) => cluster.protects(policy, daemonSet));
  const leaving = new Set(valid.flatMap(({ deleting, taints }) => (deleting ? taints.map(textOf) : [])));
  const protecting = cluster.protections(daemonSet).map(({ policy }) => policy);
  const ours = ourTolerations(daemonSet);
  const isHeld = (entry: string): boolean => {
    const toleration = ours.get(entry);
    if (holdsAll || frozen.has(entry) || !toleration) return holdsAll || frozen.has(entry);
    // A wildcard would be held by any taint at all. What it let the workload pass is in `taintsToPass` by name.
    return isStillNeeded(toleration, leaving.has(entry) || !toleration.key ? [] : protecting, cluster);
  };

  for (const entry of daemonSet.injected.filter((entry) => !wanted.includes(entry))) {
    if ([...orphaned, ...daemonSet.handOver].includes(entry) || daemonSet.handOver.includes('all'))
      unwanted.orphan.push(entry);
    else if (isHeld(entry)) unwanted.held.push(entry);
    else unwanted.release.push(entry);
  }
  return unwanted;
}

function isStillNeeded(toleration: Toleration, protecting: readonly Policy[], cluster: Cluster): boolean {
  for (const node of cluster.state.nodes.values()) {
    const plan = planOf(node, cluster);
    const tolerated = presentOn(plan).filter(({ taint }) => tolerates(toleration, taint));
    // With a damaged record, any taint may be ours and on its way off.
    if (tolerated.some(({ state }) => state === 'leaving' || selectionOf(node, cluster).ownership.damaged)) return true;
    // The policy's taint has changed, but the old one is someone else's and has stayed.
    const current = plan.selected.filter((policy) => protecting.includes(policy)).flatMap(({ taints }) => taints);
    const isSuperseded = tolerated.some(({ taint }) => !current.some((policyTaint) => covers(policyTaint, taint)));
    if (current.length > 0 && isSuperseded) return true;
  }
  return false;
}
