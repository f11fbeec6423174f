// The scheduler does not read `spec.os`. The kubelet does, and refuses a pod for another operating system.
import { own } from '../../../api/meta.ts';
import type { Node } from '../../../api/node.ts';
import type { Workload } from '../../../api/workload.ts';
import type { Misfit } from './filter.ts';

export const OS_LABEL = 'kubernetes.io/os';

export function otherOs({ constraints: { os } }: Workload, { labels }: Pick<Node, 'labels'>): Misfit | undefined {
  return os && (own(labels, OS_LABEL) ?? os) !== os ? { filter: 'OS', reason: `its spec.os (${os})` } : undefined;
}
