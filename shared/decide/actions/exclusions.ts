// Which exclusions a DaemonSet's template lacks, and which it may lose.
import type { Exclusion } from '../../api/affinity.ts';
import type { DaemonSet } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { exclusionsOf, lacking, wantedExclusions } from '../injection/exclusions.ts';
import { admitExclusions, entryOf, isWanted } from '../injection/template-exclusions.ts';
import { type Hold, type Unwanted, heldByPolicy } from './release.ts';

/** What an empty patch would add. That is never for an exclusive pool, since it would evict the pods that run there. */
export function exclusionsMissedByAdmission(daemonSet: DaemonSet, { state, policies }: Cluster): Exclusion[] {
  const namespace = state.namespaces.get(daemonSet.namespace);
  if (!namespace?.optedIn || daemonSet.deleting) return [];
  return lacking(daemonSet, exclusionsOf(admitExclusions({ subject: daemonSet, old: daemonSet }, namespace, policies)));
}

/** `replacements` must go on in the same write, because their policies now select other nodes. */
export function unwantedExclusions(daemonSet: DaemonSet, cluster: Cluster): Unwanted & { replacements: Exclusion[] } {
  const { state, policies } = cluster;
  const found = {
    release: [] as string[],
    orphan: [] as string[],
    held: [] as Hold[],
    replacements: [] as Exclusion[],
  };
  const namespace = daemonSet.steered !== undefined && !daemonSet.deleting && state.namespaces.get(daemonSet.namespace);
  if (!namespace) return found;
  const wanted = wantedExclusions(daemonSet, { ...namespace, optedIn: true }, policies);
  for (const exclusion of exclusionsOf(daemonSet).filter((one) => !isWanted(one, daemonSet, namespace, policies))) {
    const [entry, policy] = [entryOf(exclusion), policies.get(exclusion.policy)];
    const successor = wanted.find((one) => one.policy === exclusion.policy);
    const isOrphaned = policy?.invalid === undefined && policy?.deleting && policy.deletionPolicy === 'Orphan';
    const isStuck = policy?.invalid !== undefined || (successor && !namespace.optedIn);
    const live = policies.enforced.find((one) => one === policy);
    const hold = isStuck ? {} : live && (successor && !live.suspend ? undefined : heldByPolicy(live, cluster));
    if (isOrphaned || [entry, 'all'].some((one) => daemonSet.handOver.includes(one))) found.orphan.push(entry);
    else if (hold) found.held.push({ entry, ...hold });
    else {
      found.release.push(entry);
      if (successor) found.replacements.push(successor);
    }
  }
  return found;
}
