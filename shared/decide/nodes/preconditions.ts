// What must be true before a taint goes on a node: the workloads that its policy protects there must tolerate it first.
import { keyOf } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { NodeReason, Why } from '../../api/policy/reasons.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { DaemonSet, Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { covers, isTolerated, staysUnder } from '../kubernetes/tolerations.ts';
import { barriersTo } from './barriers.ts';
import type { PlannedNode } from './planned-taints.ts';

type Unmet = Why<NodeReason> | undefined;

/** Why the taint must not go on the node yet, if it must not. */
export function unmetPrecondition(
  taint: Taint,
  policies: readonly Policy[],
  planned: PlannedNode,
  cluster: Cluster,
): Unmet {
  const holds = policies.flatMap((policy) => {
    const forDaemonSets = cluster
      .daemonSetsOf(policy)
      .map((daemonSet) => forDaemonSet(taint, daemonSet, planned, cluster));
    if (taint.effect !== 'NoExecute') return forDaemonSets;
    const residents = cluster.protectedPodsOn(policy, planned.name);
    if (residents === 'unknown') return [waitsFor(taint, 'the protected pods to be listed')];
    return [...forDaemonSets, ...residents.map((pod) => forPod(taint, pod, policy, cluster))];
  });
  return holds.find((hold) => hold?.reason === 'TaintHeldBack') ?? holds.find(Boolean);
}

function forDaemonSet(taint: Taint, daemonSet: DaemonSet, planned: PlannedNode, cluster: Cluster): Unmet {
  const name = `DaemonSet ${keyOf(daemonSet)}`;
  const evicts = taint.effect === 'NoExecute';
  const tolerated = isTolerated(taint, daemonSet.tolerations);
  // The DaemonSet controller deletes a pod whose template, as it last saw it, does not tolerate a NoExecute taint.
  if (tolerated && (daemonSet.observed || !evicts)) return undefined;
  const barriers = barriersTo(daemonSet, planned, cluster);
  if (barriers === 'ruledOut') return undefined;
  // Someone else's taint keeps the DaemonSet off this node already, so it has no place here to lose.
  const pods = barriers.some(({ keptBy }) => keptBy.length === 0) && cluster.daemonPods(daemonSet, planned.name);
  if (pods && pods !== 'unknown' && pods.length === 0) return undefined;
  if (tolerated) return waitsFor(taint, `its controller to see ${name}`);
  const obstacle = obstacleTo(taint, daemonSet, cluster);
  if (!obstacle) return waitsFor(taint, `${name} to be given its toleration`);
  return evicts ? heldBack(taint, name, obstacle.message) : undefined;
}

function forPod(taint: Taint, pod: Pod, policy: Policy, cluster: Cluster): Unmet {
  const name = `pod ${keyOf(pod)}`;
  if (staysUnder(taint, pod.tolerations)) return undefined;
  if (isTolerated(taint, pod.tolerations)) {
    const isMeantToLeave = policy.taints.some((one) => one.tolerationSeconds !== undefined && covers(one, taint));
    return isMeantToLeave ? undefined : heldBack(taint, name, 'its own toleration has tolerationSeconds');
  }
  const obstacle = obstacleTo(taint, pod, cluster);
  return obstacle ? heldBack(taint, name, obstacle.message) : waitsFor(taint, `${name} to be given its toleration`);
}

function waitsFor(taint: Taint, what: string): Unmet {
  return { reason: 'Progressing', message: `${textOf(taint)} waits for ${what}` };
}

function heldBack(taint: Taint, name: string, cause: string): Unmet {
  return { reason: 'TaintHeldBack', message: `${textOf(taint)} is held back, as it would evict ${name}: ${cause}` };
}
