// Whether a pod gets onto a node by itself, by a window, or not at all, whatever other pods are there.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Misfit } from '../kubernetes/filters/filter.ts';
import { unselected } from '../kubernetes/filters/node-affinity.ts';
import { isBlockedBy, keptOffBy } from '../kubernetes/filters/taints.ts';
import { closedTo, ruledOut } from '../kubernetes/scheduler.ts';
import { refuserOn } from '../nodes/exclusive-pools.ts';
import { planOf } from '../nodes/plan.ts';
import { nextOn } from '../nodes/planned-taints.ts';
import { isStuck } from './candidates.ts';
import { mayOpen, whyUnliftable } from './permit.ts';

/** How the workload gets onto the node, or why it does not. For a DaemonSet: whether its controller makes a pod there. */
export function entryTo(workload: Workload, node: Node, cluster: Cluster): 'Open' | 'Window' | Misfit {
  const misfit = workload.kind === 'Pod' ? ruledOut(workload, node, cluster.site) : unselected(workload, node);
  if (misfit) return misfit;
  const closed = closedTo(workload, node);
  if (!closed) return (workload.kind === 'DaemonSet' && refusalBy(refuserOn(node, workload, cluster))) || 'Open';
  if (closed.filter !== 'Taints' || !needsWindows(workload, cluster)) return closed;
  if ('taints' in mayOpen(workload, node, cluster)) return 'Window';
  // A taint that a window would lift is not to blame, if there is another that it would not.
  const unliftable = nextOn(planOf(node, cluster)).find(
    (one) => isBlockedBy(one.taint, workload) && whyUnliftable(one, workload, cluster),
  );
  return unliftable ? keptOffBy(unliftable.taint) : closed;
}

export const refusalBy = (policy: Policy | undefined): Misfit | undefined =>
  policy && { filter: 'Admission', reason: `its refusal by the exclusive policy ${policy.name}` };

export const needsWindows = (workload: Workload, cluster: Cluster): boolean => cluster.memo.derive(isStuck, workload);

export const isEntered = (entry: ReturnType<typeof entryTo>): entry is 'Open' | 'Window' => typeof entry === 'string';
