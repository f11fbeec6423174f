// Where lasting taints, and nothing else, keep a workload off. `audit`, `plan` and `explain` all ask here.
import type { Node } from '../../api/node.ts';
import type { Taint } from '../../api/taints.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { NOTHING_OBSERVED } from '../cluster/observations.ts';
import { blockingTaints, mismatchedField, scarceBeside, scarceResource } from '../kubernetes/fit.ts';
import { type Remedy, explainOn } from './explain.ts';
import { isControlPlaneTaint, standingTaints } from './pools.ts';

export interface Block {
  node: Node;
  taints: Taint[];
  remedies: Remedy[];
}

/** Undefined if the workload's next pod may go on the node, will be let in, or would not go there anyway. */
export function blockOn(workload: Workload, node: Node, cluster: Cluster): Block | undefined {
  const lasting = cluster.memo.derive(standingTaints, node);
  const taints = blockingTaints(workload, lasting);
  if (taints.length === 0 || node.deleting || mismatchedField(workload, node)) return undefined;
  // A cordon or a bad spell of the node must not change the answer.
  const { verdict, remedies } = explainOn(workload, cluster.memo.derive(atItsBest, node), cluster, NOTHING_OBSERVED);
  return verdict === 'KeptOff' ? { node, taints, remedies } : undefined;
}

function atItsBest(node: Node, cluster: Cluster): Node {
  const conditions = { ...node.conditions, Ready: 'True' };
  return { ...node, taints: standingTaints(node, cluster), window: undefined, cordoned: false, conditions };
}

/** A Fargate node or a virtual kubelet stands for a service, and has no machine for an agent to run on. */
const runsDaemons = ({ labels }: Node): boolean =>
  labels['eks.amazonaws.com/compute-type'] !== 'fargate' && labels.type !== 'virtual-kubelet';

export const failsOnEveryNode = ({ unschedulable }: Pod): boolean => unschedulable?.triedNodes === false;

const isOnControlPlane = ({ taints }: Pick<Block, 'taints'>): boolean => taints.some(isControlPlaneTaint);

/** The nodes that a DaemonSet would run on but for their taints. An entry with `optional` says that this is as meant. */
export function blocksOfDaemonSet(stored: DaemonSet, cluster: Cluster): Block[] {
  const entries = cluster.policies.enforced.flatMap((policy) => cluster.entriesFor(policy, stored));
  if (stored.deleting) return [];
  const daemonSet = cluster.inItsNamespace(stored);
  const isExcused = ({ taints }: Block): boolean =>
    entries.some(({ optional }) => optional) && taints.some((taint) => !cluster.letsPass(stored, taint));
  return cluster.state.nodes
    .values()
    .filter(runsDaemons)
    .flatMap((node) => blockOn(daemonSet, node, cluster) ?? [])
    .filter((block) => !isExcused(block));
}

/**
 * The nodes that taints keep a pod from, if taints are its whole trouble. They are not if a node that it asks for is open
 * to it, however full, since then it lacks room. A node that has none of a resource, such as GPUs, is not one it asks for.
 */
export function blocksOfPod(pod: Pod, cluster: Cluster): Block[] {
  const hasEveryKind = ({ allocatable }: Node): boolean =>
    Object.keys(allocatable).length === 0 ||
    Object.entries(pod.requests).every(([name, amount]) => !amount || allocatable[name]);
  const asked = cluster.state.nodes
    .values()
    .filter((node) => !node.deleting && !mismatchedField(pod, node) && hasEveryKind(node));
  const blocks = asked.flatMap((node) => blockOn(pod, node, cluster) ?? []);
  if (pod.isGated || failsOnEveryNode(pod) || blocks.length < asked.length) return [];
  const residents = ({ name }: Node): Pod[] =>
    cluster.state.knownPodsOn(name).filter(({ nodeName, finished }) => nodeName && !finished);
  const hasRoom = ({ node }: Block): boolean => !scarceBeside(pod, residents(node), node);
  // Room on the control plane counts only if the pod has no other nodes.
  const usable = blocks.every(isOnControlPlane) ? blocks : blocks.filter((block) => !isOnControlPlane(block));
  return usable.some(hasRoom) ? blocks.filter(({ node }) => !scarceResource(pod.requests, node)) : [];
}

/**
 * The blocks that we offer a way past. The control plane's taint is meant to keep workloads off, so it is among them only
 * if the workload asks for those nodes alone. A pod that would take any of several pools must choose one first.
 */
export function worthOpening(workload: Workload, blocks: readonly Block[], cluster: Cluster): Block[] {
  const asked = cluster.state.nodes.values().filter((node) => !mismatchedField(workload, node));
  if (asked.length < cluster.state.nodes.values().length && asked.every(isOnControlPlane)) return [...blocks];
  const others = blocks.filter((block) => !isOnControlPlane(block));
  const isOnAll = (taint: Taint): boolean =>
    others.every(({ taints }) => taints.some(({ key, value }) => key === taint.key && value === taint.value));
  return workload.kind === 'DaemonSet' || others[0]?.taints.some(isOnAll) ? others : [];
}

export function asksForNoPool(workload: Workload, blocks: readonly Block[], cluster: Cluster): boolean {
  return !blocks.every(isOnControlPlane) && worthOpening(workload, blocks, cluster).length === 0;
}

/** The remedies for the blocks that are worth opening. Joining a policy that would open the control plane as well gives way to a new and narrower policy. */
export function offersFor(workload: Workload, blocks: readonly Block[], cluster: Cluster): Remedy[] {
  const opensControlPlane = (name: string): boolean =>
    cluster.policies.valid.some((policy) => policy.name === name && isOnControlPlane(policy));
  return worthOpening(workload, blocks, cluster).flatMap((block) =>
    !isOnControlPlane(block) && block.remedies.some((one) => one.to === 'protect' && opensControlPlane(one.policy))
      ? block.taints.map((taint): Remedy => ({ to: 'writePolicy', taint, node: block.node }))
      : block.remedies,
  );
}
