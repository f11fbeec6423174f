// Which exclusions a DaemonSet's template lacks, and which it may lose.
import { isDeepStrictEqual } from 'node:util';
import type { Exclusion } from '../../api/affinity.ts';
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type DaemonSet, type Pod, revisionOf } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isMadeBy } from '../cluster/matching.ts';
import { isOrphaning } from '../cluster/policy-set.ts';
import { exclusionsOf, lacking, wantedExclusions } from '../injection/exclusions.ts';
import { admitExclusions, entryOf, isWanted } from '../injection/template-exclusions.ts';
import { isIntruderOn, mayPassATaint, openPoolsIn, refuses } from '../nodes/exclusive-pools.ts';
import { poolOf } from '../nodes/selection.ts';
import { type Unwanted, type Wait, heldByPolicy, isHandedOver } from './release.ts';

/** The exclusions that the DaemonSet has after a request that asks to release these entries. */
function addedWith(release: string[], daemonSet: DaemonSet, namespace: Namespace, cluster: Cluster): Exclusion[] {
  const request = { subject: daemonSet, old: daemonSet, release };
  return exclusionsOf(admitExclusions(request, namespace, cluster.policies, openPoolsIn(namespace, cluster)));
}

/** Whether an exclusion for the pool might evict a pod that no rollout is about to replace. Nothing evicts an intruder unasked. */
function wouldEvict(daemonSet: DaemonSet, pool: Policy, cluster: Cluster): boolean {
  const isStaying = (pod: Pod): boolean =>
    isMadeBy(daemonSet, pod) && (!daemonSet.rolls || revisionOf(pod) === revisionOf(daemonSet));
  return poolOf(pool, cluster).some((node) => {
    const pods = isIntruderOn(node, daemonSet, cluster) ? cluster.state.residentsOn(node.name) : [];
    return pods === 'unknown' || pods.some(isStaying);
  });
}

/** Whether a change of any node or pod could make an exclusion due. */
export function mayBeSteeredAway(daemonSet: DaemonSet, cluster: Cluster): boolean {
  const isUnsettled = (pool: Policy): boolean =>
    refuses(pool) &&
    !cluster.protects(pool, daemonSet) &&
    !exclusionsOf(daemonSet).some(({ policy }) => policy === pool.name);
  const isOptedIn = cluster.state.namespaces.get(daemonSet.namespace)?.optedIn ?? false;
  return isOptedIn && mayPassATaint(daemonSet) && cluster.policies.exclusive.some(isUnsettled);
}

/** A suspended policy starts no repair, since that deletes pods. */
export function exclusionsMissedByAdmission(daemonSet: DaemonSet, cluster: Cluster): Exclusion[] {
  const namespace = cluster.state.namespaces.get(daemonSet.namespace);
  if (!namespace?.optedIn || daemonSet.deleting) return [];
  const recorded = exclusionsOf(daemonSet).map(({ policy }) => policy);
  const open = openPoolsIn(namespace, cluster)(daemonSet);
  const pools = open.filter((pool) => !recorded.includes(pool.name) && !wouldEvict(daemonSet, pool, cluster));
  const asked = pools.map(({ name }) => entryOf({ policy: name }));
  return lacking(daemonSet, addedWith(asked, daemonSet, namespace, cluster)).filter(
    ({ policy }) => !cluster.policies.suspended.some(({ name }) => name === policy),
  );
}

/** `replacements` must go on in the same write, because their policies now select other nodes. */
export function unwantedExclusions(daemonSet: DaemonSet, cluster: Cluster): Unwanted & { replacements: Exclusion[] } {
  const { state, policies } = cluster;
  const found: Unwanted = { release: [], orphan: [], held: [] };
  const namespace = daemonSet.steered !== undefined && !daemonSet.deleting && state.namespaces.get(daemonSet.namespace);
  if (!namespace) return { ...found, replacements: [] };
  const recorded = exclusionsOf(daemonSet);
  for (const exclusion of recorded.filter((one) => !isWanted(one, daemonSet, namespace, policies))) {
    const [entry, policy] = [entryOf(exclusion), policies.get(exclusion.policy)];
    const live = policies.enforced.find((one) => one === policy);
    // A policy that cannot be read may want the exclusion as it is.
    const hold = live ? holdFor(live, daemonSet, namespace, cluster) : policy?.invalid !== undefined && {};
    if (isOrphaning(policy) || isHandedOver(entry, daemonSet)) found.orphan.push(entry);
    else if (hold) found.held.push({ entry, ...hold });
    else found.release.push(entry);
  }
  const after = found.release.length > 0 ? addedWith(found.release, daemonSet, namespace, cluster) : [];
  const isReplacement = (one: Exclusion): boolean =>
    found.release.includes(entryOf(one)) && !recorded.some((old) => isDeepStrictEqual(old, one));
  return { ...found, replacements: after.filter(isReplacement) };
}

/** An outdated exclusion stays until its successor can go on. */
function holdFor(policy: Policy, daemonSet: DaemonSet, namespace: Namespace, cluster: Cluster): Wait {
  const pools = policy.exclusive === 'Enforce' ? [policy] : [];
  const wanted = wantedExclusions(daemonSet, { ...namespace, optedIn: true }, cluster.policies, pools);
  if (policy.suspend || !wanted.some((one) => one.policy === policy.name)) return heldByPolicy(policy, cluster);
  const isStuck = !namespace.optedIn || (!cluster.bans(policy, daemonSet) && wouldEvict(daemonSet, policy, cluster));
  return isStuck ? {} : undefined;
}
