// Which workloads need a window, and on which nodes. A window lifts a node's taints until its entrants have been bound.
import { type Group, groupBy } from '../../api/group-by.ts';
import { inNameOrder } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { type DaemonSet, type Pod, type Workload, isLive, revisionOf } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { UNSCHEDULED, orNone } from '../cluster/state.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { volumeOf } from '../kubernetes/filters/volumes.ts';
import { Scheduler } from '../kubernetes/scheduler.ts';
import { type Steps, filterInSteps, flatMapInSteps, forEachInSteps } from '../kubernetes/steps.ts';
import { planOf } from '../nodes/plan.ts';
import { lacksPod, stalledRolloutOn } from './daemon-pods.ts';
import { type Permit, mayOpen } from './permit.ts';

/** One workload that a window on one node would let in. */
export interface Candidate extends Permit {
  key: string;
  node: Node;
  /** Who is to enter: a DaemonSet whose pod is missing from the node, or pods that wait to be scheduled. */
  entrants: Workload[];
}

/** The candidates for one node share a window. */
export interface Window {
  node: Node;
  candidates: Candidate[];
}

/** What the reconciler knows beyond the cluster. A preview goes without. */
export interface Circumstances {
  isNodeFree(node: Node): boolean;
  /** Whether a window is serving these waiting pods already, or their workload has to pause. */
  mustWait(pods: readonly Pod[]): boolean;
  /** How often windows have failed for the candidate lately, or Infinity while it has to back off. */
  strikes(candidate: Candidate): number;
  /** Workloads take turns: the one with the lowest number comes first. */
  lastServed(key: string): number;
  /** Waiting pods are given at most this many nodes at a time. */
  maxPodWindows: number;
}

const UNHINDERED: Circumstances = {
  isNodeFree: () => true,
  mustWait: () => false,
  strikes: () => 0,
  lastServed: () => 0,
  maxPodWindows: Infinity,
};

/** Keeps a marker small, and the guard's work on each request with it. */
const MAX_PODS = 50;

/** Whether the workload is protected from a taint, and cannot be given the toleration. */
export function isStuck(workload: Workload, cluster: Cluster): boolean {
  return cluster
    .protections(workload)
    .some(({ policy }) => policy.taintsToPass.some((taint) => obstacleTo(taint, workload, cluster)));
}

/** A DaemonSet needs a window on each node that lacks its pod. Waiting pods need one on any node. */
export function* chooseWindows(cluster: Cluster, circumstances = UNHINDERED): Steps<Window[]> {
  const daemonSets = [
    ...new Set(cluster.policies.unsuspended.flatMap((policy) => cluster.daemonSetsOf(policy))),
  ].filter((one) => isStuck(one, cluster));
  const pods = yield* filterInSteps(
    cluster.state.knownPodsOn(UNSCHEDULED),
    (pod) => waitsForTaint(pod) && isStuck(pod, cluster),
  );
  if (daemonSets.length + pods.length === 0) return [];

  const nodes = yield* filterInSteps(
    cluster.state.nodes.values(),
    (node) => circumstances.isNodeFree(node) && planOf(node, cluster).taints.some(({ keptBy }) => keptBy.length > 0),
  );
  nodes.sort(inNameOrder);
  const candidates = yield* forWaitingPods(pods, nodes, cluster, circumstances);
  for (const daemonSet of daemonSets)
    candidates.push(...(yield* forDaemonSet(daemonSet, nodes, cluster, circumstances)));
  candidates.sort((a, b) => circumstances.lastServed(a.key) - circumstances.lastServed(b.key));
  return [...groupBy(candidates, ({ node }) => [node.name]).values()].map((sharing) => ({
    node: sharing[0].node,
    candidates: sharing,
  }));
}

/** After a rollback the pods look outdated to us and not to their controller, so a window for a rollout is tried only so often. */
const MAX_ROLLOUT_STRIKES = 3;

function* forDaemonSet(
  daemonSet: DaemonSet,
  nodes: Node[],
  cluster: Cluster,
  circumstances: Circumstances,
): Steps<Candidate[]> {
  const on = (node: Node, maxStrikes: number): Candidate[] => {
    const permit = mayOpen(daemonSet, node, cluster);
    const candidate = 'taints' in permit && { ...permit, key: workloadKey(daemonSet), node, entrants: [daemonSet] };
    return candidate && circumstances.strikes(candidate) < maxStrikes ? [candidate] : [];
  };
  const missing = yield* flatMapInSteps(nodes, (node) =>
    lacksPod(daemonSet, node, cluster) ? on(node, Infinity) : [],
  );
  const stalled = missing.length === 0 ? stalledRolloutOn(daemonSet, cluster) : undefined;
  return stalled && nodes.includes(stalled) ? on(stalled, MAX_ROLLOUT_STRIKES) : missing;
}

/** Gives each group of pods the node with the fewest failures, and then with the fewest pods of its workload. */
function* forWaitingPods(
  pods: Pod[],
  nodes: Node[],
  cluster: Cluster,
  circumstances: Circumstances,
): Steps<Candidate[]> {
  const shaped = yield* flatMapInSteps(pods, (pod) => ({ pod, key: workloadKey(pod), shape: shapeOf(pod, cluster) }));
  const groups = [...groupBy(shaped, ({ pod, key, shape }) => [`${key} ${revisionOf(pod)} ${shape}`]).values()];
  const turn = ([first]: Group<{ key: string }>): number => circumstances.lastServed(first.key);
  const siblings = yield* boundPods(new Set(pods.map(({ namespace }) => namespace)), cluster);
  const optionsByShape = new Map<string, (Permit & { node: Node })[]>();
  /** By node: how many pods have been given it. */
  const given = new Map<Node, number>();
  const chosen: Candidate[] = [];
  const schedulers = new Map<string, Scheduler>();

  for (const group of groups.sort((a, b) => turn(a) - turn(b))) {
    const entrants = group.slice(0, MAX_PODS).map(({ pod }) => pod);
    const [first] = group;
    if (circumstances.mustWait(entrants)) continue;
    const options =
      optionsByShape.get(first.shape) ??
      (yield* flatMapInSteps(nodes, (node) => {
        const permit = mayOpen(first.pod, node, cluster);
        return 'taints' in permit ? { ...permit, node } : [];
      }));
    // Every shape may be another, and their options must not all be in memory at once.
    if (optionsByShape.size < MAX_SHAPES) optionsByShape.set(first.shape, options);

    const hasSpace = ({ node }: { node: Node }): boolean => (given.get(node) ?? 0) + entrants.length <= MAX_PODS;
    const load = (node: Node): number => siblings.get(`${first.key} ${node.name}`) ?? 0;
    const bestFor = (pod: Pod): Candidate | undefined => {
      const isInPlace = topologyTest(pod, cluster, schedulers);
      return bestOf(
        options.values(),
        (option) => hasSpace(option) && isInPlace(option.node) && { ...option, key: first.key, entrants },
        load,
        circumstances,
      );
    };
    // Not all pods are known, so where none is seen to meet its pod affinity, the scheduler decides and gives its reason.
    const { affinity, ...others } = first.pod.constraints;
    const best = bestFor(first.pod) ?? (affinity && bestFor({ ...first.pod, constraints: others }));
    if (best && !given.has(best.node) && given.size >= circumstances.maxPodWindows) break;
    if (best) {
      given.set(best.node, (given.get(best.node) ?? 0) + entrants.length);
      chosen.push(best);
    }
    yield;
  }
  return chosen;
}

const MAX_SHAPES = 20;

/** Whether a node meets the pod's spread constraints and pod affinity, among the pods of its own namespace. */
function topologyTest(pod: Pod, cluster: Cluster, schedulers: Map<string, Scheduler>): (node: Node) => boolean {
  const { spread, affinity, antiAffinity } = pod.constraints;
  if (!spread && !affinity && !antiAffinity) return () => true;
  const scheduler = schedulers.get(pod.namespace) ?? cluster.scheduler(orNone(cluster.state.podsIn(pod.namespace)));
  schedulers.set(pod.namespace, scheduler);
  return (node) => !['TopologySpread', 'PodAffinity'].includes(scheduler.crowdedOut(pod, node)?.filter ?? '');
}

/** Stops at the first node that cannot be bettered, so most groups look at one node only. */
function bestOf<O>(
  options: Iterable<O>,
  candidateFor: (option: O) => Candidate | false,
  loadOn: (node: Node) => number,
  circumstances: Circumstances,
): Candidate | undefined {
  let best: { candidate?: Candidate; strikes: number; load: number } = { strikes: Infinity, load: 0 };
  for (const option of options) {
    const candidate = candidateFor(option);
    if (!candidate) continue;
    const [strikes, load] = [circumstances.strikes(candidate), loadOn(candidate.node)];
    if (strikes < best.strikes || (strikes === best.strikes && load < best.load)) best = { candidate, strikes, load };
    if (strikes + load === 0) break;
  }
  return best.candidate;
}

/** How many pods each workload has on each node, by its key and the node's name. */
function* boundPods(namespaces: ReadonlySet<string>, { state }: Cluster): Steps<Map<string, number>> {
  const counts = new Map<string, number>();
  for (const pods of [...namespaces].map((namespace) => state.podsIn(namespace))) {
    yield* forEachInSteps(orNone(pods), (pod) => {
      const key = pod.nodeName && `${workloadKey(pod)} ${pod.nodeName}`;
      if (key) counts.set(key, (counts.get(key) ?? 0) + 1);
    });
  }
  return counts;
}

/**
 * Pods of the same shape may have windows on the same nodes, so only one of them is checked. Having one owner is not
 * enough, as its pods may differ in where they fit and in which policies protect them.
 */
export function shapeOf(pod: Pod, cluster: Cluster): string {
  const policies = cluster.protections(pod).map(({ policy, podInjection }) => [policy.name, podInjection]);
  const { namespace, nodeSelector, nodeAffinity, tolerations, requests, constraints, claims } = pod;
  return JSON.stringify([
    namespace,
    policies,
    cluster.policies.enforced.flatMap((policy) => (cluster.bans(policy, pod) ? policy.name : [])),
    cluster.state.obstacle(pod)?.reason,
    nodeSelector,
    nodeAffinity,
    tolerations,
    requests,
    constraints,
    pod.unschedulable?.scarce,
    claims.map((claim) => volumeOf(pod, claim, cluster.state.catalog)?.nodeAffinity).filter(Boolean),
  ]);
}

/** The default scheduler lists what ruled nodes out. If taints are not on that list, lifting one will not help. */
const waitsForTaint = (pod: Pod): boolean =>
  pod.unschedulable !== undefined && pod.unschedulable.taintedNodes !== 0 && isLive(pod);
