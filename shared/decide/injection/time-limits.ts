// How long a new pod stays on a node that gets a NoExecute taint. Eviction goes by the first toleration that matches,
// and Kubernetes has added its own 300 s before any webhook sees the pod, so these tolerations go in front.
import { isReserved } from '../../api/names.ts';
import type { Namespace } from '../../api/node.ts';
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { type Toleration, isWildcard } from '../../api/taints.ts';
import type { Subject } from '../../api/workload.ts';
import { perNodeReason } from '../cluster/matching.ts';
import type { Protection } from '../cluster/policy-set.ts';
import { secondsOf } from '../kubernetes/toleration-merge.ts';
import { covers, secondsUnder } from '../kubernetes/tolerations.ts';
import { injectableTaints } from './injection.ts';

/** Listing one of Kubernetes' own taints with no `tolerationSeconds` sets a time too: for ever, in place of 300 s. */
export function setsTimeLimit({ key, effect, tolerationSeconds }: PolicyTaint): boolean {
  return effect === 'NoExecute' && (tolerationSeconds !== undefined || isReserved(key));
}

/** The taints whose tolerations are to lead the pod's list, in that order. */
export function leadingTaints(subject: Subject, namespace: Namespace, protections: Protection[]): PolicyTaint[] {
  // A DaemonSet would only replace its pod. The controller of a `perNode` workload may be waiting for the pod to go.
  if (perNodeReason(subject, []) || !protections.some(({ policy }) => policy.taints.some(setsTimeLimit))) return [];
  const evicting = injectableTaints(subject, namespace, protections, {
    isTimed: true,
    only: ({ effect }) => effect === 'NoExecute',
  });
  // A wide time limit must not cut short the pod's stay under a taint that a policy lists with none.
  const leading = evicting
    .filter((taint) => evicting.some((other) => setsTimeLimit(other) && covers(other, taint)))
    .sort((a, b) => breadth(a) - breadth(b) || stay(b) - stay(a));
  return leading.filter((taint, i) => !leading.slice(0, i).some((earlier) => covers(earlier, taint)));
}

const breadth = (taint: PolicyTaint): number => Number(taint.operator === 'Exists') + Number(isWildcard(taint));
const stay = ({ tolerationSeconds }: PolicyTaint): number => tolerationSeconds ?? Number.MAX_SAFE_INTEGER;

/** Whether a pod with these tolerations stays under the taint for exactly as long as the policy says. */
export function hasTimeLimit(taint: PolicyTaint, tolerations: readonly Toleration[]): boolean {
  return secondsUnder(taint, tolerations) === secondsOf(taint);
}
