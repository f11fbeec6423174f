// When a toleration that we injected may be taken back. It stays until its taint has left every node, and for as long as
// one of that taint's guardians (nodes/preconditions.ts) needs the DaemonSet on a node.
import type { Policy } from '../../api/policy/policy.ts';
import type { ObstacleReason } from '../../api/policy/reasons.ts';
import { type Taint, type Toleration, mayEvict, textOf } from '../../api/taints.ts';
import type { DaemonSet } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentOrFormerTaint, matchesCurrentTaint } from '../cluster/matching.ts';
import { isOrphaning } from '../cluster/policy-set.ts';
import {
  type Want,
  injectableTaints,
  ourTolerations,
  wantedTolerations,
  withTolerationsFor,
  withoutEntries,
} from '../injection/injection.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { isBlockedBy } from '../kubernetes/filters/taints.ts';
import { isTolerated, tolerates } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import type { PlannedNode, PlannedTaint } from '../nodes/planned-taints.ts';
import { describeUnlisted, guardiansOf } from '../nodes/preconditions.ts';
import { selectionOf } from '../nodes/selection.ts';
import { whyUnliftable } from '../windows/permit.ts';
import { entriesWithNothing, isExcused } from './unmatched-entries.ts';

/** The entries of a DaemonSet's record that no policy wants any more, by what is to become of them. */
export interface Unwanted {
  release: string[];
  orphan: string[];
  held: Hold[];
}

export interface Hold {
  entry: string;
  /** Set if only a person can end the wait. `policies` are those that it waits for. */
  cause?: { message: string; policies: Policy[] };
}

const DISABLED: ObstacleReason[] = ['PodInjectionDisabled', 'TemplateInjectionDisabled'];

/**
 * A namespace that opts out keeps what it has. So does a NoExecute toleration whose injection is disabled, since no window
 * can stand in for it.
 */
const isRevoked = ({ taint, bans }: Want): boolean =>
  bans.some(({ reason }) => reason === 'TolerationNotAllowed' || (DISABLED.includes(reason) && !mayEvict(taint)));

const textsOf = (policies: readonly Policy[]): Set<string> =>
  new Set(policies.flatMap(({ taintsToPass }) => taintsToPass.map(textOf)));

export const isHandedOver = (entry: string, { handOver }: DaemonSet): boolean =>
  handOver.includes(entry) || handOver.includes('all');

export const unwantedTolerations = (daemonSet: DaemonSet, cluster: Cluster): Unwanted =>
  cluster.memo.derive(sortOut, daemonSet);

function sortOut(daemonSet: DaemonSet, cluster: Cluster): Unwanted {
  const namespace = cluster.state.namespaces.get(daemonSet.namespace);
  if (!namespace || daemonSet.deleting || daemonSet.injected.length === 0) return { release: [], orphan: [], held: [] };
  const wants = wantedTolerations(daemonSet, namespace, cluster.protections(daemonSet));
  const wanted = new Set(wants.flatMap((want) => (isRevoked(want) ? [] : textOf(want.taint))));
  const unwanted = daemonSet.injected.filter((entry) => !wanted.has(entry));

  const orphaned = textsOf(
    cluster.policies.valid.filter((one) => isOrphaning(one) && cluster.protects(one, daemonSet)),
  );
  const orphan = unwanted.filter((entry) => orphaned.has(entry) || isHandedOver(entry, daemonSet));
  const candidates = unwanted.filter((entry) => !orphan.includes(entry));
  const held = candidates.length > 0 ? holdsOn(candidates, daemonSet, cluster) : [];
  return { release: candidates.filter((entry) => !held.some((hold) => hold.entry === entry)), orphan, held };
}

/** The taints that only these entries let the DaemonSet pass, and that admission adds tolerations for as it releases them. */
export function replacementsFor(release: readonly string[], daemonSet: DaemonSet, cluster: Cluster): Taint[] {
  const namespace = cluster.state.namespaces.get(daemonSet.namespace);
  if (!namespace || cluster.state.obstacle(daemonSet)) return [];
  const { tolerations } = withoutEntries(daemonSet, { release, orphan: [] });
  return injectableTaints(daemonSet, namespace, cluster.protections(daemonSet)).filter(
    (taint) => isTolerated(taint, daemonSet.tolerations) && !isTolerated(taint, tolerations),
  );
}

function holdsOn(entries: string[], daemonSet: DaemonSet, cluster: Cluster): Hold[] {
  const { stored, valid, enforced, suspended } = cluster.policies;
  // A policy that cannot be read may want any toleration.
  if (valid.length < stored.length || suspended.some((policy) => cluster.protects(policy, daemonSet)))
    return entries.map((entry) => ({ entry }));
  const deleted = textsOf(valid.filter(({ deleting }) => deleting));
  const ours = ourTolerations(daemonSet);
  const released = withoutEntries(cluster.inItsNamespace(daemonSet), { release: entries, orphan: [] });
  const after = withTolerationsFor(replacementsFor(entries, daemonSet, cluster), released);
  return entries.flatMap((entry): Hold | [] => {
    const toleration = ours.get(entry);
    // A wide toleration may be one that the policy has narrowed in the same edit that lost it the DaemonSet.
    const isAbout = (policy: Policy): boolean =>
      policy.taintsToPass.some(
        (taint) =>
          textOf(taint) === entry ||
          (!deleted.has(entry) && toleration && tolerates(toleration, taint) && !cluster.protects(policy, daemonSet)),
      );
    const policies = enforced.filter(isAbout);
    const hold =
      policies.map((policy) => heldByPolicy(policy, cluster)).find(Boolean) ??
      (toleration && heldByNodes(toleration, after, deleted.has(entry), cluster));
    return hold ? { entry, ...hold } : [];
  });
}

export type Wait = Omit<Hold, 'entry'> | undefined;

/** An entry that matches nothing may be a misspelling of the very DaemonSet whose toleration or exclusion now looks unwanted. */
export function heldByPolicy(policy: Policy, cluster: Cluster): Wait {
  if (policy.suspend || !cluster.knowsPodsOf(policy)) return {};
  const entry = entriesWithNothing(policy, cluster).find((one) => !isExcused(one, cluster));
  if (!entry) return undefined;
  const message = `workloads[${policy.workloads.indexOf(entry)}] of policy ${policy.name} matches nothing; correct it, remove it, or make it optional`;
  return { cause: { message, policies: [policy] } };
}

/** `after` is the DaemonSet as the release would leave it. */
function heldByNodes(toleration: Toleration, after: DaemonSet, isDeleted: boolean, cluster: Cluster): Wait {
  // A wildcard would be held by any taint at all. What it let the workload pass is in `taintsToPass` by name.
  const protecting = isDeleted || !toleration.key ? [] : cluster.protections(after).map(({ policy }) => policy);
  for (const node of cluster.state.nodes.values()) {
    const plan = planOf(node, cluster);
    const wanting = plan.selected.filter((policy) => protecting.includes(policy) && policy.taints.length > 0);
    for (const planned of plan.taints.filter(({ taint }) => tolerates(toleration, taint))) {
      const { state, isHeld } = planned;
      const hold = state === 'coming' && isHeld ? undefined : heldByGuardians(planned, plan, after, cluster);
      if (hold) return hold;
      // With a damaged record, any taint may be ours and on its way off.
      const isLeaving = state === 'leaving' || selectionOf(node, cluster).ownership.damaged;
      const wait = state !== 'coming' && (isLeaving ? {} : heldAsUnlisted(planned, plan, wanting, after));
      if (wait) return wait;
    }
  }
  return undefined;
}

/** For a taint that none of the policies lists which want the DaemonSet on the node. */
function heldAsUnlisted({ taint, keptBy }: PlannedTaint, node: PlannedNode, wanting: Policy[], after: DaemonSet): Wait {
  const [policy] = wanting;
  if (!policy || wanting.some((one) => matchesCurrentTaint(one, taint))) return undefined;
  // The policy's taint may have changed, while the old one is someone else's and has stayed.
  if (keptBy.every((one) => wanting.includes(one))) return {};
  // Another policy keeps the taint, and has dropped the DaemonSet.
  if (!isBlockedBy(taint, after) || mismatchedField(after, node)) return undefined;
  const message = `policy ${policy.name} wants it on ${node.name}, which has ${textOf(taint)}; list it in a policy for that taint, or keep it off that node`;
  return { cause: { message, policies: [policy] } };
}

function heldByGuardians(planned: PlannedTaint, node: PlannedNode, after: DaemonSet, cluster: Cluster): Wait {
  const { taint, state, lifetime } = planned;
  const policies = guardiansOf(taint, node).filter((policy) => cluster.protects(policy, after));
  if (policies.length === 0 || !isBlockedBy(taint, after) || mismatchedField(after, node)) return undefined;
  const isListed = policies.some((policy) => matchesCurrentOrFormerTaint(policy, taint));
  const obstacle = obstacleTo(taint, after, cluster);
  // The taint is about to go, or another toleration is about to come.
  if (state === 'leaving' || lifetime === 'passing' || (isListed && !obstacle)) return {};
  if (!whyUnliftable(planned, after, cluster)) return undefined;
  const message = `it needs that to pass ${textOf(taint)} on ${node.name}, and ${obstacle ? obstacle.message : describeUnlisted(policies)}`;
  return { cause: { message, policies } };
}
