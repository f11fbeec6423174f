// The scheduler avoids a cordoned node even before Kubernetes has given it the taint that says so.
import type { Node } from '../../../api/node.ts';
import type { Taint } from '../../../api/taints.ts';
import type { Workload } from '../../../api/workload.ts';
import type { Misfit } from './filter.ts';
import { isBlockedBy, stops } from './taints.ts';

export const CORDON_TAINT: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

export function cordon(workload: Workload, { cordoned }: Node): Misfit | undefined {
  const isStopped = cordoned && isBlockedBy(CORDON_TAINT, workload) && stops(CORDON_TAINT, workload);
  return isStopped ? { filter: 'Cordon', reason: 'a cordon' } : undefined;
}
