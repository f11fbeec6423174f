// An agent is a protected workload that is to have one pod on each node: a DaemonSet, a kind named DaemonSet in another
// API group, or whatever an entry with `perNode` matches.
import { isDeepStrictEqual } from 'node:util';
import type { NodeSelectorTerm } from '../../api/affinity.ts';
import { type Group, groupBy } from '../../api/group-by.ts';
import { own } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type WorkloadStatus, entryKey } from '../../api/policy/status.ts';
import { type WorkloadEntry, describeEntry, isNever } from '../../api/policy/workloads.ts';
import { type Pod, type Workload, isDaemon, isLive } from '../../api/workload.ts';
import { type Cluster, protectedBy } from '../cluster/cluster.ts';
import { identify, perNodeReason } from '../cluster/matching.ts';
import { orNone } from '../cluster/state.ts';

export interface Agent extends Pick<WorkloadStatus, 'namespace' | 'kind' | 'name'> {
  /** Its name in messages. */
  key: string;
  /** The DaemonSet. We cannot read another controller's template, so one of its pods stands in, freed from its node. */
  template: Workload;
  isOptional: boolean;
}

type Identity = Omit<Agent, 'template' | 'isOptional'>;

export const promisesAgent = (entry: WorkloadEntry): boolean =>
  !isNever(entry) && (entry.perNode === true || entry.kind === 'DaemonSet');

/** Whether the policy could have an agent that only its pods show. */
export function mayHavePodAgents({ workloads }: Policy): boolean {
  return workloads.some(
    ({ perNode, kind, apiGroup = 'apps' }) =>
      perNode === true || !kind || (kind === 'DaemonSet' && apiGroup !== 'apps'),
  );
}

/**
 * The same array for as long as the agents are the same. An agent that only pods show is left out until they are
 * known.
 */
export function agentsOf(policy: Policy, cluster: Cluster): Agent[] {
  return cluster.memo.derive(findAgents, policy, isDeepStrictEqual);
}

function findAgents(policy: Policy, cluster: Cluster): Agent[] {
  const agent = (identity: Identity, template: Workload): Agent => ({
    ...identity,
    template,
    isOptional: isOptional(cluster.entriesFor(policy, template)),
  });
  const pods = mayHavePodAgents(policy) ? orNone(cluster.protectedPods(policy)) : [];
  const groups = byAgent(pods, policy, cluster);
  return [
    ...cluster.daemonSetsOf(policy).map((daemonSet) => agent(identify(daemonSet), daemonSet)),
    ...[...groups.values()].flatMap(([first, ...others]) => {
      const identity = agentOfPod(first, policy, cluster);
      return identity ? agent(identity, asTemplate(first, others)) : [];
    }),
  ];
}

/** The live pods of each agent that only pods show, by its key. */
export const byAgent = (pods: readonly Pod[], policy: Policy, cluster: Cluster): Map<string, Group<Pod>> =>
  groupBy(pods.filter(isLive), (pod) => [agentOfPod(pod, policy, cluster)?.key ?? []].flat());

/** The agent that a pod belongs to, unless that is a built-in DaemonSet. */
export function agentOfPod(pod: Pod, policy: Policy, cluster: Cluster): Identity | undefined {
  const entries = isDaemon(pod) ? [] : cluster.entriesFor(policy, pod);
  const reason = entries.length > 0 && !entries.some(isNever) ? perNodeReason(pod, entries) : undefined;
  // Each pod of a `perNode` entry may have an owner of its own, or none, so the entry is what makes them one workload.
  if (typeof reason === 'object') return { key: entryKey(reason), ...describeEntry(reason) };
  return reason === 'DaemonSet' ? identify(pod) : undefined;
}

/**
 * A DaemonSet's pods share the selector and affinity of its template, apart from what ties each to its node. Any other
 * controller may give each pod its own, so a `perNode` workload is expected on every selected node.
 */
function asTemplate(pod: Pod, others: Pod[]): Pod {
  const unplaced = {
    ...pod,
    nodeName: '',
    nodeSelector: {},
    nodeAffinity: undefined,
    target: undefined,
    readySince: undefined,
  };
  if (pod.owner.kind !== 'DaemonSet') return unplaced;
  const shared = Object.entries(pod.nodeSelector).filter(
    ([key, value]) => key !== HOSTNAME && others.every((other) => own(other.nodeSelector, key) === value),
  );
  const terms = unpinnedAffinity(pod);
  const nodeAffinity = others.every((other) => isDeepStrictEqual(unpinnedAffinity(other), terms)) ? terms : undefined;
  return { ...unplaced, nodeSelector: Object.fromEntries(shared), nodeAffinity };
}

const HOSTNAME = 'kubernetes.io/hostname';

/** Terms are alternatives, so if one of them only names a node, the rest rule nothing out. */
function unpinnedAffinity({ nodeAffinity }: Pod): NodeSelectorTerm[] | undefined {
  const terms = nodeAffinity?.map(({ matchExpressions }) => ({
    matchExpressions: matchExpressions?.filter(({ key }) => key !== HOSTNAME),
  }));
  return terms?.every(({ matchExpressions }) => matchExpressions?.length) ? terms : undefined;
}

/** An entry that names the workload overrides broader ones. Otherwise all of its entries must be optional. */
function isOptional(entries: WorkloadEntry[]): boolean {
  const naming = entries.filter(({ name }) => name !== undefined);
  return (naming.length > 0 ? naming : entries).every(({ optional }) => optional);
}

/** The agent's known pods that are on the node or were made for it, in any phase. */
export function podsOfAgent({ key, template }: Agent, policy: Policy, node: string, cluster: Cluster): readonly Pod[] {
  if (template.kind === 'DaemonSet') return orNone(cluster.daemonPods(template, node));
  const pods = cluster.state.knownPodsOn(node, cluster.memo.derive(protectedBy, policy));
  return pods.filter((pod) => agentOfPod(pod, policy, cluster)?.key === key);
}

/** The entries that promise an agent and match none. */
export function absentAgents(policy: Policy, cluster: Cluster): WorkloadEntry[] {
  const found = agentsOf(policy, cluster).flatMap(({ template }) => cluster.entriesFor(policy, template));
  return policy.workloads.filter((entry) => promisesAgent(entry) && !entry.optional && !found.includes(entry));
}

/** Whether the policy's gate waits for agents although it has none, and is not told that it can do without. */
export function lacksAgents(policy: Policy, cluster: Cluster): boolean {
  if (!policy.until?.workloads || policy.workloads.every((one) => one.optional ?? isNever(one))) return false;
  return agentsOf(policy, cluster).length === 0;
}
