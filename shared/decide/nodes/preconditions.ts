// What must be true before a taint goes on a node. A taint's guardians are the policies that select the node and list the
// taint's key. No write may cost a workload that a guardian protects its place: not this one, and not the release of a
// toleration (actions/release.ts).
import { keyOf } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { NodeReason, Why } from '../../api/policy/reasons.ts';
import { type Taint, isWildcard, keepsPodsOff, textOf } from '../../api/taints.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentOrFormerTaint } from '../cluster/matching.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { isBlockedBy } from '../kubernetes/filters/taints.ts';
import { covers, isTolerated, staysUnder } from '../kubernetes/tolerations.ts';
import type { Problem } from './ownership.ts';
import type { PlannedNode } from './planned-taints.ts';

/** A wildcard lists every key. A suspended policy is a guardian too. */
export function guardiansOf({ key }: Taint, { selected }: PlannedNode): Policy[] {
  return selected.filter(({ taints }) => taints.some((one) => isWildcard(one) || one.key === key));
}

interface Scene {
  taint: Taint;
  node: PlannedNode;
  /** The node's taints now, with those that are to be replaced. */
  present: readonly Taint[];
  guardians: Policy[];
  cluster: Cluster;
}

/** `workload` is what the taint would evict, if waiting will not help. */
type Hold = Why<NodeReason> & { workload?: Workload };

/** Why the taint must not go on the node yet, as told to each policy that is concerned. `wanting` are those that want it. */
export function unmetPreconditions(
  taint: Taint,
  wanting: readonly Policy[],
  { outlook: node, present }: { outlook: PlannedNode; present: readonly Taint[] },
  cluster: Cluster,
): Problem[] {
  const guardians = guardiansOf(taint, node);
  const scene = { taint, node, present, guardians, cluster };
  const holds = guardians.flatMap((policy) => {
    const forDaemonSets = cluster.daemonSetsOf(policy).flatMap((daemonSet) => forDaemonSet(daemonSet, scene) ?? []);
    const residents = taint.effect === 'NoExecute' ? cluster.protectedPodsOn(policy, node.name) : [];
    if (residents === 'unknown') return waitsFor(taint, 'the protected pods to be listed');
    return [...forDaemonSets, ...residents.flatMap((pod) => forPod(pod, scene) ?? [])];
  });
  const lasting = holds.filter(({ workload }) => workload);
  return [...new Set([...wanting, ...guardians])].flatMap((policy) => {
    const own = lasting.find(({ workload }) => workload && cluster.protects(policy, workload));
    const hold = own ?? (wanting.includes(policy) ? (lasting[0] ?? holds[0]) : undefined);
    return hold ? { policy: policy.name, reason: hold.reason, message: hold.message } : [];
  });
}

function forDaemonSet(daemonSet: DaemonSet, scene: Scene): Hold | undefined {
  const { taint, node, present, guardians, cluster } = scene;
  const evicts = taint.effect === 'NoExecute';
  const tolerated = isTolerated(taint, daemonSet.tolerations);
  // The DaemonSet controller deletes a pod whose template, as it last saw it, does not tolerate a NoExecute taint.
  if ((tolerated && (daemonSet.observed || !evicts)) || mismatchedField(daemonSet, node)) return undefined;
  if (tolerated) return waitsFor(taint, `its controller to see ${nameOf(daemonSet)}`);
  const hold = untilTolerated(daemonSet, scene);
  if (!hold.workload) return hold;
  const pods = cluster.daemonPods(daemonSet, node.name);
  const runsHere = pods === 'unknown' || pods.length > 0;
  if (evicts) {
    const isKeptOff = present.some((one) => isBlockedBy(one, daemonSet) && !cluster.letsPass(daemonSet, one));
    return runsHere || !isKeptOff ? hold : undefined;
  }
  // Under NoSchedule the pod stays until its next rollout. Windows can bring it back, but only past a taint that is listed.
  const isListed = guardians.some(
    (policy) => matchesCurrentOrFormerTaint(policy, taint) && cluster.protects(policy, daemonSet),
  );
  return runsHere && keepsPodsOff(taint) && !isListed ? hold : undefined;
}

function forPod(pod: Pod, scene: Scene): Hold | undefined {
  const { taint, guardians, cluster } = scene;
  if (staysUnder(taint, pod.tolerations)) return undefined;
  if (!isTolerated(taint, pod.tolerations)) return untilTolerated(pod, scene);
  // A policy that sets a time for the taint means its pods to leave, unless another lists the taint without one.
  const listed = guardians.flatMap((policy) =>
    cluster.protects(policy, pod) ? policy.taints.filter((one) => covers(one, taint)) : [],
  );
  const [timed, lasting] = [
    listed.some((one) => one.tolerationSeconds !== undefined),
    listed.some((one) => one.tolerationSeconds === undefined && !isWildcard(one)),
  ];
  return timed && !lasting
    ? undefined
    : heldBack(taint, pod, 'its own toleration has tolerationSeconds; replace the pod with one that has none');
}

function untilTolerated(workload: Workload, { taint, guardians, cluster }: Scene): Hold {
  const protecting = guardians.filter((policy) => cluster.protects(policy, workload));
  if (!protecting.some((policy) => matchesCurrentOrFormerTaint(policy, taint)))
    return heldBack(taint, workload, describeUnlisted(protecting));
  const obstacle = obstacleTo(taint, workload, cluster);
  return obstacle
    ? heldBack(taint, workload, obstacle.message)
    : waitsFor(taint, `${nameOf(workload)} to be given its toleration`);
}

/** Says how to end a wait for guardians that protect a workload, and do not let it past the taint. */
export function describeUnlisted(protecting: readonly Policy[]): string {
  const names = protecting.map(({ name }) => name).join(' and ');
  return `policy ${names} protects it and lists that key, but not this taint; list the taint there too, or take the workload off that policy`;
}

const nameOf = (workload: Workload): string => `${workload.kind === 'Pod' ? 'pod' : workload.kind} ${keyOf(workload)}`;

const waitsFor = (taint: Taint, what: string): Hold => ({
  reason: 'Progressing',
  message: `${textOf(taint)} waits for ${what}`,
});

function heldBack(taint: Taint, workload: Workload, cause: string): Hold {
  return {
    reason: 'TaintHeldBack',
    message: `${textOf(taint)} is held back, as it would ${taint.effect === 'NoExecute' ? 'evict' : 'shut out'} ${nameOf(workload)}: ${cause}`,
    workload,
  };
}
