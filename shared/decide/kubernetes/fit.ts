// May this pod go on this node, as far as selectors, affinity and taints tell?
import { type Amounts, sumOf } from '../../api/amounts.ts';
import type { Node } from '../../api/node.ts';
import { type Taint, type Toleration, keepsPodsOff } from '../../api/taints.ts';
import type { Workload } from '../../api/workload.ts';
import { matchesTerm, selects } from './selectors.ts';
import { isTolerated } from './tolerations.ts';

const always = (name: string, effect: string): Toleration => ({
  key: `node.kubernetes.io/${name}`,
  operator: 'Exists',
  effect,
});

/** What the DaemonSet controller adds to every pod that it makes. */
export const DAEMON_TOLERATIONS = [
  ...['not-ready', 'unreachable'].map((name) => always(name, 'NoExecute')),
  ...['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'].map((name) => always(name, 'NoSchedule')),
];
const HOST_NETWORK_TOLERATIONS = [...DAEMON_TOLERATIONS, always('network-unavailable', 'NoSchedule')];

/** The field of the pod's spec that rules the node out, if one does. */
export function mismatchedField(
  workload: Workload,
  { name, labels }: Pick<Node, 'name' | 'labels'>,
): 'nodeName' | 'nodeSelector' | 'nodeAffinity' | "namespace's node selector" | undefined {
  if (workload.kind === 'DaemonSet' && workload.nodeName && workload.nodeName !== name) return 'nodeName';
  if (!selects({ matchLabels: workload.nodeSelector }, labels)) return 'nodeSelector';
  if (workload.nodeAffinity?.every((term) => !matchesTerm(term, name, labels))) return 'nodeAffinity';
  if (workload.imposed?.isEnforced && !selects({ matchLabels: workload.imposed.labels }, labels))
    return "namespace's node selector";
  return undefined;
}

/** Whether the taint keeps a new pod of the workload off a node. */
export function isBlockedBy(taint: Taint, workload: Workload): boolean {
  const isPassed = isTolerated(taint, workload.tolerations) || isTolerated(taint, impliedTolerations(workload));
  return keepsPodsOff(taint) && !isPassed;
}

export const blockingTaints = (workload: Workload, taints: readonly Taint[]): Taint[] =>
  taints.filter((taint) => isBlockedBy(taint, workload));

function impliedTolerations(workload: Workload): Toleration[] {
  if (workload.kind === 'Pod') return [];
  return workload.hostNetwork ? HOST_NETWORK_TOLERATIONS : DAEMON_TOLERATIONS;
}

/** The resource of which the node has too little for these requests, if there is one. */
export function scarceResource(requests: Amounts, { allocatable }: Pick<Node, 'allocatable'>): string | undefined {
  if (Object.keys(allocatable).length === 0) return undefined;
  // A sum of fractions of a CPU can come out a hair too large.
  return Object.keys(requests).find((name) => (requests[name] ?? 0) > (allocatable[name] ?? 0) + 1e-6);
}

/** The resource that a new pod of the workload would lack on the node, beside these others. */
export function scarceBeside(workload: Workload, others: readonly Workload[], node: Node): string | undefined {
  const total = sumOf([workload, ...others].map(({ requests }) => requests));
  const asked = Object.entries(total).filter(([name]) => workload.requests[name]);
  return scarceResource(
    { ...Object.fromEntries(asked), ...('pods' in node.allocatable && { pods: others.length + 1 }) },
    node,
  );
}
