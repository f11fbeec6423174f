// Where lasting taints, and nothing else, keep a workload off. `audit`, `plan` and `explain` all ask here.
import { groupBy } from '../../api/group-by.ts';
import { own } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { NOTHING_OBSERVED } from '../cluster/observations.ts';
import { recovered } from '../forecast/reach.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { OS_LABEL, otherOs } from '../kubernetes/filters/os.ts';
import { scarceResource } from '../kubernetes/filters/resources.ts';
import { withRuntimeClass } from '../kubernetes/filters/runtime-class.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { Scheduler, couldRunOn, ruledOut } from '../kubernetes/scheduler.ts';
import { narrowestToleration } from '../kubernetes/tolerations.ts';
import { type Remedy, explainOn } from './explain.ts';
import { isControlPlaneTaint, standingTaints } from './pools.ts';

export interface Block {
  node: Node;
  taints: Taint[];
  remedies: Remedy[];
}

/** Undefined if the workload's next pod may go on the node, will be let in, or could not run there anyway. */
function blockOn(workload: Workload, node: Node, cluster: Cluster): Block | undefined {
  const taints = blockingTaints(workload, cluster.memo.derive(standingTaints, node));
  if (taints.length === 0 || node.deleting || !couldRunOn(workload, node, cluster.site)) return undefined;
  // A cordon or a bad spell of the node must not change the answer.
  const { verdict, remedies } = explainOn(workload, cluster.memo.derive(atItsBest, node), cluster, NOTHING_OBSERVED);
  return verdict === 'KeptOff' ? { node, taints, remedies } : undefined;
}

function atItsBest(node: Node, cluster: Cluster): Node {
  return { ...recovered(node, cluster), taints: standingTaints(node, cluster) };
}

/** A Fargate node or a virtual kubelet stands for a service, and has no machine for an agent to run on. */
const runsDaemons = ({ labels }: Node): boolean =>
  labels['eks.amazonaws.com/compute-type'] !== 'fargate' && labels.type !== 'virtual-kubelet';

/** Few templates say which operating system they are for. One that would run on Linux nodes is taken to be for Linux. */
function otherOsTest(workload: Workload, { state }: Cluster): (node: Node) => boolean {
  const isLinux = ({ labels }: Node): boolean => (own(labels, OS_LABEL) ?? 'linux') === 'linux';
  const namesOs = workload.nodeAffinity?.some(({ matchExpressions }) =>
    matchExpressions?.some(({ key }) => key === OS_LABEL),
  );
  const nodes = state.nodes.values();
  const isAssumed =
    !workload.constraints.os &&
    !namesOs &&
    !nodes.every(isLinux) &&
    nodes.some((node) => isLinux(node) && !mismatchedField(workload, node));
  return (node) => (isAssumed ? !isLinux(node) : otherOs(workload, node) !== undefined);
}

export const failsOnEveryNode = ({ unschedulable }: Pod): boolean => unschedulable?.triedNodes === false;

const isOnControlPlane = ({ taints }: Pick<Block, 'taints'>): boolean => taints.some(isControlPlaneTaint);

/** The nodes that a DaemonSet would run on but for their taints. An entry with `optional` says that this is as meant. */
export function blocksOfDaemonSet(stored: DaemonSet, cluster: Cluster): Block[] {
  const entries = cluster.policies.enforced.flatMap((policy) => cluster.entriesFor(policy, stored));
  if (stored.deleting) return [];
  const daemonSet = cluster.inItsNamespace(stored);
  const isExcused = ({ taints }: Block): boolean =>
    entries.some(({ optional }) => optional) && taints.some((taint) => !cluster.letsPass(stored, taint));
  const [isForOtherOs, classed] = [otherOsTest(daemonSet, cluster), withRuntimeClass(daemonSet, cluster.state.catalog)];
  return cluster.state.nodes
    .values()
    .filter((node) => runsDaemons(node) && !isForOtherOs(node) && !mismatchedField(classed, node))
    .flatMap((node) => blockOn(daemonSet, node, cluster) ?? [])
    .filter((block) => !isExcused(block));
}

export interface Wait {
  /** The nodes that the pod would go on, but for their taints. */
  blocks: Block[];
  /** Whether a node that is open to the pod would take it, but for the other pods' requests. The taints are then not its only trouble. */
  lacksRoom: boolean;
}

const schedulerOf = (cluster: Cluster): Scheduler => cluster.scheduler();

/** No blocks if the pod has a node to go on, or if removing taints would not give it one. */
export function waitOf(pod: Pod, cluster: Cluster): Wait {
  const none: Wait = { blocks: [], lacksRoom: false };
  if (pod.isGated || failsOnEveryNode(pod)) return none;
  const scheduler = cluster.memo.derive(schedulerOf, cluster);
  const isForOtherOs = otherOsTest(pod, cluster);
  const asked = cluster.state.nodes.values().filter((node) => !node.deleting && !ruledOut(pod, node, cluster.site));
  const isClosed = (node: Node): boolean =>
    scarceResource(pod, node, cluster.site)
      ? blockingTaints(pod, cluster.memo.derive(standingTaints, node)).length > 0
      : blockOn(pod, node, cluster) !== undefined;
  const misfits = asked.filter((node) => !isClosed(node)).map((node) => scheduler.crowdedOut(pod, node)?.filter);
  if (misfits.includes(undefined)) return none;

  const blocks = asked.flatMap((node) => (isForOtherOs(node) ? [] : (blockOn(pod, node, cluster) ?? [])));
  // With `nodeTaintsPolicy: Honor`, passing a taint also changes the domains of a spread constraint.
  const wouldFit = [...groupBy(blocks, ({ taints }) => [taints.map(textOf).join()]).values()].flatMap((alike) => {
    const tolerant = { ...pod, tolerations: [...pod.tolerations, ...alike[0].taints.map(narrowestToleration)] };
    return alike.some(({ node }) => !scheduler.crowdedOut(tolerant, node)) ? alike : [];
  });
  // Room on the control plane counts only if the pod has no other nodes.
  const isMended = wouldFit.some((block) => !isOnControlPlane(block)) || asked.every(isOnControlPlane);
  return isMended ? { blocks: wouldFit, lacksRoom: misfits.includes('Resources') } : none;
}

/**
 * The blocks that we offer a way past. The control plane's taint is meant to keep workloads off, so it is among them only
 * if the workload asks for those nodes alone. A pod that would take any of several pools must choose one first.
 */
export function worthOpening(workload: Workload, blocks: readonly Block[], cluster: Cluster): Block[] {
  const asked = cluster.state.nodes.values().filter((node) => !mismatchedField(workload, node));
  if (asked.length < cluster.state.nodes.values().length && asked.every(isOnControlPlane)) return [...blocks];
  // A toleration holds on every node, so none is offered that would also open a node where the pod cannot run.
  const isForOtherOs = otherOsTest(workload, cluster);
  const isUnfit = (node: Node): boolean =>
    isForOtherOs(node) ||
    (workload.kind === 'DaemonSet' && (!runsDaemons(node) || !couldRunOn(workload, node, cluster.site)));
  const foreign = asked
    .filter(isUnfit)
    .map((node) => blockingTaints(workload, standingTaints(node, cluster)).map(textOf));
  const offered = new Set(blocks.flatMap(({ taints }) => taints.map(textOf)));
  const unsafe = new Set(foreign.filter((taints) => taints.every((text) => offered.has(text))).flat());
  const others = blocks.filter(
    (block) => !isOnControlPlane(block) && !block.taints.some((taint) => unsafe.has(textOf(taint))),
  );
  const isOnAll = (taint: Taint): boolean =>
    others.every(({ taints }) => taints.some(({ key, value }) => key === taint.key && value === taint.value));
  return workload.kind === 'DaemonSet' || others[0]?.taints.some(isOnAll) ? others : [];
}

export function asksForNoPool(workload: Workload, blocks: readonly Block[], cluster: Cluster): boolean {
  return (
    workload.kind === 'Pod' && !blocks.every(isOnControlPlane) && worthOpening(workload, blocks, cluster).length === 0
  );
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
