// The taints that keep a new pod off a node.
import type { Node } from '../../../api/node.ts';
import { type Taint, type Toleration, keepsPodsOff, textOf } from '../../../api/taints.ts';
import type { Workload } from '../../../api/workload.ts';
import { closedTaints } from '../lift.ts';
import { isTolerated } from '../tolerations.ts';
import type { Misfit } from './filter.ts';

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

/** A window is for its own entrants, so a taint that is lifted counts as on. */
export function untoleratedTaint(workload: Workload, node: Node): Misfit | undefined {
  const taint = closedTaints(node).find((one) => isBlockedBy(one, workload) && stops(one, workload));
  return taint && keptOffBy(taint);
}

export const keptOffBy = (taint: Taint): Misfit => ({ filter: 'Taints', reason: `the taint ${textOf(taint)}` });

/** A pod that names its node skips the scheduler, and its kubelet minds only NoExecute. */
export const stops = ({ effect }: Taint, { kind, nodeName }: Workload): boolean =>
  effect === 'NoExecute' || kind !== 'Pod' || !nodeName;
