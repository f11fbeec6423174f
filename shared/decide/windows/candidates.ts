// Which workloads need a window, and on which nodes. A window lifts a node's taints until one pod has been bound.
import { groupBy } from '../../api/group-by.ts';
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { type DaemonSet, type Pod, type Workload, isLive, revisionOf } from '../../api/workload.ts';
import { workloadKey } from '../admission/matching.ts';
import { obstacleTo } from '../admission/obstacles.ts';
import { planOf } from '../nodes/plan.ts';
import type { Cluster } from '../state/cluster.ts';
import { UNSCHEDULED } from '../state/state.ts';
import { type Permit, mayOpen } from './permit.ts';

/** One workload that a window on one node would let in. */
export interface Candidate extends Permit {
  key: string;
  node: Node;
  /** Who is to enter: a DaemonSet whose pod is missing from the node, or pods that wait to be scheduled. */
  entrants: Workload[];
}

/** Keeps a marker small, and the guard's work on each request with it. */
const MAX_PODS = 50;

/**
 * For each workload that cannot be given a toleration, the windows that would help. A DaemonSet needs each of them;
 * waiting pods need any one, and the emptiest node comes first.
 */
export function windowCandidates(cluster: Cluster): Candidate[][] {
  const isStuck = (workload: Workload): boolean =>
    cluster
      .protections(workload)
      .some(({ policy }) => policy.taintsToPass.some((taint) => obstacleTo(taint, workload, cluster)));
  const daemonSets = [...new Set(cluster.policies.active.flatMap((policy) => cluster.daemonSetsOf(policy)))].filter(
    (daemonSet) => isStuck(daemonSet),
  );
  const pods = cluster.state.knownPodsOn(UNSCHEDULED).filter((pod) => waitsForTaint(pod) && isStuck(pod));
  if (daemonSets.length + pods.length === 0) return [];

  const nodes = cluster.state.nodes
    .values()
    .filter((node) => planOf(node, cluster).wanting.length > 0)
    .sort((a, b) => compareText(a.name, b.name));
  const alike = groupBy(pods, (pod) => [likeness(pod, cluster)]);
  return [
    ...daemonSets.flatMap((daemonSet) =>
      nodes
        .filter((node) => lacksPod(daemonSet, node, cluster))
        .map((node) => candidateFor([daemonSet], node, cluster)),
    ),
    ...[...alike.values()].map((group) =>
      emptiestFirst(nodes, group, cluster).flatMap((node) => candidateFor(group.slice(0, MAX_PODS), node, cluster)),
    ),
  ].filter((options) => options.length > 0);
}

/**
 * Pods with the same likeness share a window, and only the first of them is checked. Having one owner is not enough,
 * as its pods may differ in where they fit and in which policies protect them.
 */
function likeness(pod: Pod, cluster: Cluster): string {
  const policies = cluster.protections(pod).map(({ policy }) => policy.name);
  return JSON.stringify([
    workloadKey(pod),
    revisionOf(pod),
    policies,
    pod.nodeSelector,
    pod.nodeAffinity,
    pod.tolerations,
  ]);
}

function candidateFor(entrants: Workload[], node: Node, cluster: Cluster): Candidate[] {
  const [first] = entrants;
  const permit = first && mayOpen(first, node, cluster);
  return permit && 'taints' in permit ? [{ ...permit, key: workloadKey(first), node, entrants }] : [];
}

function emptiestFirst(nodes: Node[], [pod]: Pod[], cluster: Cluster): Node[] {
  if (!pod) return [];
  const key = workloadKey(pod);
  const neighbours = cluster.state.podsIn(pod.namespace);
  const siblings = neighbours === 'unknown' ? [] : neighbours.filter((other) => workloadKey(other) === key);
  const byNode = groupBy(siblings, ({ nodeName }) => [nodeName]);
  const load = ({ name }: Node): number => byNode.get(name)?.length ?? 0;
  return nodes.toSorted((a, b) => load(a) - load(b));
}

/** The default scheduler lists what ruled nodes out. If taints are not on that list, lifting one will not help. */
function waitsForTaint(pod: Pod): boolean {
  if (pod.unschedulable === undefined || !isLive(pod)) return false;
  return !/^0\/\d+ nodes are available/.test(pod.unschedulable) || pod.unschedulable.includes('taint');
}

/** Whether the DaemonSet controller would create a pod here if the taints were gone. */
function lacksPod(daemonSet: DaemonSet, node: Node, cluster: Cluster): boolean {
  // The controller creates a pod only once the old one is gone. The exception is a rollout with maxSurge, which keeps
  // an old pod that is not Ready until its successor exists.
  const awaitsSurge = (pod: Pod): boolean =>
    daemonSet.surges && isLive(pod) && pod.readySince === undefined && revisionOf(pod) !== revisionOf(daemonSet);
  const pods = cluster.daemonPods(daemonSet, node.name);
  return pods !== 'unknown' && pods.every(awaitsSurge);
}
