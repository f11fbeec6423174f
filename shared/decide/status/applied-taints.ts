// Which of a policy's taints, present and former, are on its nodes. The list goes into the status, where it outlasts an
// edit of the policy and tells the webhook which old taints new pods must still be able to pass.
import { compareText } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { BY_WILDCARD, MAX_APPLIED_TAINTS } from '../../api/policy/status.ts';
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { isWildcard, keepsPodsOff, textOf } from '../../api/taints.ts';
import type { DaemonSet } from '../../api/workload.ts';
import { entriesWithNothing, isExcused } from '../actions/unmatched-entries.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { where } from '../cluster/state.ts';
import { type Steps, forEachInSteps } from '../kubernetes/steps.ts';
import { covers } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import { presentOn } from '../nodes/planned-taints.ts';
import { isSelectedBy, nodesConcerning, recordFor } from '../nodes/selection.ts';

export function* appliedTaints(policy: Policy, cluster: Cluster): Steps<string[]> {
  // A policy that no longer lists any taint has nothing to do with those that others set.
  const former = policy.taints.length > 0 ? policy.taintsToPass.slice(policy.taints.length) : [];
  const applied = new Set(former.filter((taint) => isAwaited(taint, policy, cluster)).map(textOf));
  yield* forEachInSteps(nodesConcerning(policy, cluster), (node) => {
    const record = recordFor(policy, node, cluster);
    if (!record && !isSelectedBy(policy, node, cluster)) return;
    for (const { taint, lifetime } of presentOn(planOf(node, cluster))) {
      const covering = [...policy.taints, ...former].filter((one) => covers(one, taint));
      const named = covering.find((one) => !isWildcard(one) && !one.byWildcard);
      if (named ?? record?.taints?.includes(textOf(taint))) applied.add(textOf(named ?? taint));
      // The taint is recorded in place of a wildcard, so that a policy which drops its wildcard stops passing cordons.
      else if (covering.length > 0 && keepsPodsOff(taint) && lifetime !== 'passing')
        applied.add(textOf(taint) + BY_WILDCARD);
    }
  });
  return [...applied].sort(compareText).slice(0, MAX_APPLIED_TAINTS);
}

/**
 * One edit may change a taint and misspell an entry. The policy must then remember the old taint, or it could not tell that the
 * DaemonSet which has that toleration is its own, and keep it from being released.
 */
function isAwaited(taint: PolicyTaint, policy: Policy, cluster: Cluster): boolean {
  if (
    taint.byWildcard ||
    (cluster.knowsPodsOf(policy) && entriesWithNothing(policy, cluster).every((one) => isExcused(one, cluster)))
  )
    return false;
  const isLeft = (one: DaemonSet): boolean => one.injected.includes(textOf(taint)) && !cluster.letsPass(one, taint);
  return where(cluster.state.daemonSets, isLeft).length > 0;
}
