// What taints are doing to the workloads of a cluster.
import { groupBy } from '../../api/group-by.ts';
import { compareText, inNameOrder, own } from '../../api/meta.ts';
import { NAME } from '../../api/names.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Taint } from '../../api/taints.ts';
import { type DaemonSet, type Pod, type Workload, isLive, isRunning } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { byWorkload, workloadKey } from '../cluster/matching.ts';
import { knownPods, orNone } from '../cluster/state.ts';
import { isBlockedBy } from '../kubernetes/filters/taints.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import { bare, isStanding, presentOn } from '../nodes/planned-taints.ts';
import { shapeOf } from '../windows/candidates.ts';
import { type Block, type Wait, blocksOfDaemonSet, failsOnEveryNode, waitOf } from './blocks.ts';
import { boughtInVain } from './node-findings.ts';
import { isControlPlaneTaint } from './pools.ts';

/** Worst first. */
export const FINDING_KINDS = [
  'NodesBoughtInVain',
  'KeptOff',
  'WillNotReturn',
  'PendingOnTaints',
  'NotTolerated',
  'ToleratesEverything',
  'NotInPolicy',
] as const;

export interface Finding {
  kind: (typeof FINDING_KINDS)[number];
  /** The DaemonSet, or the first of the workload's pods that this is about. */
  workload: Workload;
  /** The nodes concerned, each with the taints that matter there. */
  blocks: Block[];
  pods: Pod[];
  /** For a pod on a policy's nodes: that policy. */
  policy?: Policy | undefined;
}

/** Pods that lack room on the nodes that are open to them, and would fit on others. That is what a taint is for, so it is no finding. */
export type CrowdedOut = Pick<Finding, 'workload' | 'blocks' | 'pods'>;

export const crowdedOutIn = (cluster: Cluster, now = ''): CrowdedOut[] =>
  cluster.memo
    .derive(waitingIn, cluster)
    .filter(
      ({ lacksRoom, workload, blocks }) => lacksRoom && boughtInVain(workload, blocks, cluster, now).length === 0,
    );

function workloadsIn(cluster: Cluster): Pod[][] {
  return byWorkload(knownPods(cluster.state).filter((pod) => isLive(pod) && !cluster.isPerNode(pod)));
}

function waitingIn(cluster: Cluster): (CrowdedOut & Wait)[] {
  const byShape = new Map<string, Wait>();
  return cluster.memo.derive(workloadsIn, cluster).flatMap((group) => ofWaitingPods(group, cluster, byShape));
}

/** `now` is a timestamp. Without one, no node counts as young. */
export function findingsIn(cluster: Cluster, now = ''): Finding[] {
  const [workloads, waiting] = [cluster.memo.derive(workloadsIn, cluster), cluster.memo.derive(waitingIn, cluster)];
  const findings: Finding[] = [
    ...cluster.state.daemonSets.values().flatMap((daemonSet) => ofDaemonSet(daemonSet, cluster)),
    ...waiting.flatMap(({ lacksRoom, ...found }): Finding | [] => {
      const blocks = boughtInVain(found.workload, found.blocks, cluster, now);
      if (blocks.length > 0) return { kind: 'NodesBoughtInVain', ...found, blocks };
      return lacksRoom ? [] : { kind: 'PendingOnTaints', ...found };
    }),
    ...workloads.flatMap((group) => ofRunningPods(group, cluster)),
  ];
  for (const { blocks } of [...findings, ...waiting])
    if (blocks.length > 1) blocks.sort((a, b) => compareText(a.node.name, b.node.name));
  const rank = ({ kind }: Finding): number => FINDING_KINDS.indexOf(kind);
  // Few DaemonSets are meant to run on the control plane, so those that miss only that come last of their kind.
  const weight = ({ blocks, pods }: Finding): number =>
    Math.max(pods.length, blocks.filter(({ taints }) => !taints.some(isControlPlaneTaint)).length);
  return findings
    .map((finding) => ({ finding, weight: weight(finding), key: workloadKey(finding.workload) }))
    .sort((a, b) => rank(a.finding) - rank(b.finding) || b.weight - a.weight || compareText(a.key, b.key))
    .map(({ finding }) => finding);
}

function ofDaemonSet(workload: DaemonSet, cluster: Cluster): Finding[] {
  const running = ({ node }: Block): Pod[] => orNone(cluster.daemonPods(workload, node.name)).filter(isRunning);
  const groups = groupBy(blocksOfDaemonSet(workload, cluster), (block) => [
    running(block).length > 0 ? 'WillNotReturn' : 'KeptOff',
  ]);
  return (['KeptOff', 'WillNotReturn'] as const).flatMap((kind) => {
    const blocks = groups.get(kind);
    return blocks ? { kind, workload, blocks, pods: blocks.flatMap(running).sort(inNameOrder) } : [];
  });
}

/** Many workloads may wait with the same spec, and finding what blocks one visits every node. */
function ofWaitingPods(group: Pod[], cluster: Cluster, byShape: Map<string, Wait>): (CrowdedOut & Wait)[] {
  const blocked = group
    .filter((pod) => !pod.nodeName && !pod.isGated && !failsOnEveryNode(pod))
    .flatMap((pod) => {
      // Labels decide which other pods count, and whose anti-affinity keeps the pod away.
      const shape = JSON.stringify([
        shapeOf(pod, cluster),
        cluster.memo.derive(isAnyRepelling, cluster) || hasTopology(pod) ? pod.labels : 0,
      ]);
      const wait = byShape.get(shape) ?? waitOf(pod, cluster);
      byShape.set(shape, wait);
      return wait.blocks.length > 0 ? { pod, wait } : [];
    });
  const first = blocked.find(({ wait }) => !wait.lacksRoom) ?? blocked[0];
  return first ? [{ workload: first.pod, ...first.wait, pods: blocked.map(({ pod }) => pod) }] : [];
}

const hasTopology = ({ constraints }: Pod): boolean => Boolean(constraints.spread ?? constraints.affinity);
const isAnyRepelling = ({ state }: Cluster): boolean =>
  knownPods(state).some(({ constraints }) => constraints.antiAffinity);

function ofRunningPods(group: Pod[], cluster: Cluster): Finding[] {
  const found = group.flatMap((pod) => faultsOf(pod, cluster).map((fault) => ({ ...fault, pod })));
  const groups = groupBy(found, ({ kind, policy }) => [`${kind} ${policy && isStanding(policy) ? policy.name : ''}`]);
  return [...groups.values()].map((alike) => {
    const [{ kind, policy, pod: workload }] = alike;
    const blocks = new Map(alike.flatMap(({ block }) => (block ? [[block.node, block] as const] : [])));
    return { kind, policy, workload, blocks: [...blocks.values()], pods: alike.map(({ pod }) => pod) };
  });
}

type Fault = Pick<Finding, 'kind' | 'policy'> & { block?: Block };

function faultsOf(pod: Pod, cluster: Cluster): Fault[] {
  // taintkeeper's own pods must start when every node is tainted.
  if (own(pod.labels, 'app.kubernetes.io/name') === NAME) return [];
  const wide: Fault[] = isTolerated(ANY_NO_SCHEDULE, pod.tolerations) ? [{ kind: 'ToleratesEverything' }] : [];
  const node = cluster.state.nodes.get(pod.nodeName);
  const foreign = (node ? presentOn(planOf(node, cluster)) : []).filter(
    ({ taint, lifetime }) =>
      lifetime === 'standing' && taint.effect !== 'PreferNoSchedule' && !cluster.letsPass(pod, taint),
  );
  const untolerated = foreign.filter(({ taint }) => isBlockedBy(taint, pod));
  const [kind, taints] =
    untolerated.length > 0 ? (['NotTolerated', untolerated] as const) : (['NotInPolicy', foreign] as const);
  const strangers = taints.flatMap(({ keptBy }) => keptBy).filter((one) => !cluster.protects(one, pod));
  // An External policy that steers nothing only lets some workloads past a taint, and keeps the nodes for nobody.
  const reserves = (one: Policy): boolean => isStanding(one) || one.workloads.some(({ placement }) => placement);
  const policy = kind === 'NotInPolicy' ? strangers.find(reserves) : strangers[0];
  if (!node || (kind === 'NotInPolicy' && !policy)) return wide;
  return [...wide, { kind, policy, block: { node, taints: bare(taints), remedies: [] } }];
}

const ANY_NO_SCHEDULE: Taint = { key: '', operator: 'Exists', effect: 'NoSchedule' };
