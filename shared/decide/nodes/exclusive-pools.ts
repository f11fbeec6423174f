// A pod on a node of an exclusive pool is an intruder, unless some policy that selects that node protects it. This says which
// pods are intruders, and which new ones could become so.
import { type Requirement, requirementsOf } from '../../api/affinity.ts';
import { groupBy } from '../../api/group-by.ts';
import type { Labels } from '../../api/meta.ts';
import { KUBERNETES_PREFIXES } from '../../api/names.ts';
import type { Namespace, Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Taint, keepsPodsOff, textOf } from '../../api/taints.ts';
import type { Subject, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { OpenPools } from '../injection/exclusions.ts';
import { steeringTo } from '../injection/steering.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { labelsMeeting, selects } from '../kubernetes/selectors.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { planOf } from './plan.ts';
import { bare } from './planned-taints.ts';
import { poolOf, selectionOf } from './selection.ts';

/** A way into an exclusive pool for a pod or DaemonSet that is not listed. */
export interface Intrusion {
  policy: Policy;
  /** The taints that it tolerates on its way. There are none if it names its node. */
  taints: Taint[];
}

/** Nodes of a pool that the same policies select, and that have the same standing taints. */
interface Part {
  selected: readonly Policy[];
  /** Those that a policy keeps. */
  taints: Taint[];
  foreign?: Taint[];
  nodes: Pick<Node, 'name' | 'labels'>[];
}

const isExempt = ({ isMirror, namespace }: Subject, { state }: Cluster): boolean =>
  isMirror === true || namespace === 'kube-system' || namespace === state.ownNamespace;

/** Whether the workload has no right to the node. The caller has checked that an exclusive policy selects it. */
export function isIntruderOn(node: Node, workload: Workload, cluster: Cluster): boolean {
  const { selected } = selectionOf(node, cluster);
  return !isExempt(workload, cluster) && !selected.some((policy) => cluster.protects(policy, workload));
}

/** The chart's `matchConditions` make the same test, so that the validating webhook is not called for ordinary pods. */
export function mayPassATaint({ nodeName, tolerations }: Subject): boolean {
  return Boolean(nodeName) || tolerations.some(({ key }) => !KUBERNETES_PREFIXES.some((one) => key?.startsWith(one)));
}

export function intrusionsBy(subject: Subject, namespace: Namespace, cluster: Cluster): Intrusion[] {
  const { policies, state } = cluster;
  if (policies.exclusive.length === 0 || !mayPassATaint(subject) || isExempt(subject, cluster)) return [];
  const protecting = policies.protections(subject, namespace).map(({ policy }) => policy);
  const isListed = (selected: readonly Policy[]): boolean => selected.some((policy) => protecting.includes(policy));
  if (subject.kind === 'Pod' && subject.nodeName) {
    const node = state.nodes.get(subject.nodeName);
    const selected = node ? selectionOf(node, cluster).selected : [];
    return isListed(selected) ? [] : selected.flatMap((policy) => (policy.exclusive ? { policy, taints: [] } : []));
  }
  const passes = (taints: readonly Taint[]): boolean =>
    taints.every((taint) => !keepsPodsOff(taint) || isTolerated(taint, subject.tolerations));
  // Someone else's taint may go at any time, which matters to a pod that has no other node and so will be waiting.
  const willWait = (): boolean =>
    subject.kind === 'Pod' &&
    !state.nodes.values().some((node) => passes(node.taints) && !mismatchedField(subject, node));
  const isOpen = ({ selected, taints, foreign = [], nodes }: Part): boolean =>
    !isListed(selected) &&
    passes(taints) &&
    nodes.some((node) => !mismatchedField(subject, node)) &&
    (passes(foreign) || willWait());
  return policies.exclusive.flatMap((policy) => {
    if (protecting.includes(policy)) return [];
    const parts = cluster.memo.derive(partsOf, policy);
    const open = (parts.length > 0 ? parts : partsToCome(subject, policy, cluster)).find(isOpen);
    return open ? { policy, taints: open.taints } : [];
  });
}

export const openPoolsIn =
  (namespace: Namespace, cluster: Cluster): OpenPools =>
  (subject) =>
    intrusionsBy(subject, namespace, cluster).flatMap(({ policy }) => (policy.exclusive === 'Enforce' ? policy : []));

export const refuses = ({ exclusive, suspend }: Policy): boolean => exclusive === 'Enforce' && !suspend;

/** The policy that would refuse the workload if it were created as it is. */
export function refuserOf(workload: Workload, cluster: Cluster): Policy | undefined {
  const namespace = cluster.policies.exclusive.length > 0 && cluster.state.namespaces.get(workload.namespace);
  return namespace
    ? intrusionsBy(workload, namespace, cluster).find(({ policy }) => refuses(policy))?.policy
    : undefined;
}

/** The policy that refuses a pod of the workload which is made for this node. */
export function refuserOn(node: Node, workload: Workload, cluster: Cluster): Policy | undefined {
  const policy = cluster.policies.exclusive.length > 0 ? selectionOf(node, cluster).selected.find(refuses) : undefined;
  return policy && mayPassATaint(workload) && isIntruderOn(node, workload, cluster) ? policy : undefined;
}

/** A cordon, a gate or a bad spell keeps no pod out for good, since the pod can wait. */
function partsOf(policy: Policy, cluster: Cluster): Part[] {
  const groups = groupBy(poolOf(policy, cluster), (node) => [cluster.memo.derive(traitsOf, node).key]);
  return [...groups.values()].map((nodes) => ({ ...cluster.memo.derive(traitsOf, nodes[0]), nodes }));
}

function traitsOf(node: Node, cluster: Cluster): Omit<Part, 'nodes'> & { key: string } {
  const { selected, taints: planned } = planOf(node, cluster);
  const standing = planned.filter(({ state, lifetime }) => state !== 'leaving' && lifetime === 'standing');
  const keptOrNot = (isKept: boolean): Taint[] =>
    bare(standing.filter(({ keptBy }) => keptBy.length > 0 === isKept)).filter(keepsPodsOff);
  const key = [...selected.map(({ name }) => name), ...bare(standing).map(textOf)].join();
  return { selected, taints: keptOrNot(true), foreign: keptOrNot(false), key };
}

const USUAL_LABELS: Labels = {
  'kubernetes.io/os': 'linux',
  'kubernetes.io/arch': 'amd64',
  'kubernetes.io/hostname': '*',
};

/**
 * A pool may be scaled to zero, and a pod that waits makes an autoscaler grow it. Of its nodes we know only what the policy
 * says. They are taken to have other labels only for a pod that tolerates the pool's taint by its key, and has no other node.
 */
function partsToCome(subject: Subject, policy: Policy, { state, policies }: Cluster): Part[] {
  const taints = policy.taints.filter(({ key, effect }) => key && effect !== 'PreferNoSchedule');
  const tests = steeringTo(policy);
  const isAimed =
    taints.some((taint) => subject.tolerations.some(({ key }) => key === taint.key)) &&
    state.nodes.values().every((node) => mismatchedField(subject, node));
  const isKnown = ({ key }: Requirement): boolean =>
    isAimed ? key !== 'kubernetes.io/hostname' : tests.some((one) => one.key === key);
  // Whoever sets an External policy's taints may set any one of them.
  const passed = policy.taintManagement === 'External' && taints.find((one) => isTolerated(one, subject.tolerations));
  return (subject.nodeAffinity ?? [{}]).flatMap(({ matchExpressions }) => {
    const asked = [...requirementsOf(subject.nodeSelector), ...(matchExpressions ?? [])].filter(isKnown);
    const labels = labelsMeeting([...tests, ...asked], USUAL_LABELS);
    if (!labels) return [];
    const selected = policies.enforced.filter(({ nodeSelector }) => selects(nodeSelector, labels));
    return { selected, taints: passed ? [passed] : taints, nodes: [{ name: '', labels }] };
  });
}
