// What `tolerationSeconds` adds to a workload's coverage.
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import { readTimeLimits } from '../../api/time-limits.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { perNodeReason } from '../cluster/matching.ts';
import { isInjected, wantedTolerations } from '../injection/injection.ts';
import { asRequested } from '../injection/new-pod.ts';
import { hasTimeLimit, leadingTaints, setsTimeLimit } from '../injection/time-limits.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { covers, staysUnder, tolerates } from '../kubernetes/tolerations.ts';
import { planOf } from '../nodes/plan.ts';
import { isStanding, nextOn } from '../nodes/planned-taints.ts';
import { poolOf } from '../nodes/selection.ts';
import { asAdmitted } from '../placement/next-pod.ts';
import type { Coverage } from './causes.ts';

export function withTimeLimitFaults(found: Coverage, all: readonly Pod[], policy: Policy, cluster: Cluster): Coverage {
  const timed = policy.taints.filter(setsTimeLimit);
  const evicting = policy.taints.filter(({ effect }) => effect === 'NoExecute');
  const pods = evicting.length > 0 ? all.filter((pod) => !perNodeReason(pod, [])) : [];
  const namespace = pods[0] && cluster.state.namespaces.get(pods[0].namespace);
  if (!namespace) return found;
  const fault = (why: Why): Coverage =>
    found.covered ? { ...found, why, covered: why.reason === 'PodInjectionDisabled' } : found;
  const endless = timed.length > 0 && endlessEviction(timed, pods, policy, cluster);
  // This is why its pods keep going missing, so it comes before any other cause.
  if (endless) return { ...found, why: endless, covered: false };

  const lacking = pods.filter((pod) => {
    const leading = leadingTaints(pod, namespace, cluster.protections(pod));
    // Another policy's longer time for the same taint wins.
    return evicting.some((own) => {
      const rule = leading.find((one) => covers(one, own)) ?? own;
      return !hasTimeLimit(rule, pod.tolerations) && (setsTimeLimit(own) || hasOurTime(pod, own));
    });
  });
  const [pod] = lacking;
  if (!pod) return found;
  const fact = `${lacking.length} of its pods would not stay under a NoExecute taint for as long as the policy says`;
  const [omitted] = lacking.flatMap(({ timeLimits }) => readTimeLimits(timeLimits).omitted ?? []);
  if (omitted) {
    const message =
      `${fact}, because PodTolerationRestriction would merge the time limit for ${omitted} into a wider toleration; ` +
      'narrow that toleration, in the workload or in the policy that adds it';
    return fault({ reason: 'TimeLimitOmitted', message });
  }
  const only = (taint: PolicyTaint): boolean => timed.includes(taint);
  const [ban] = wantedTolerations(pod, namespace, cluster.protections(pod), { isTimed: true, only }).flatMap(
    ({ bans }) => bans,
  );
  if (ban) return fault({ reason: ban.reason, message: `${fact}, because ${ban.message}` });
  const warning = `${fact}; only a new pod gets that time, so restart the workload`;
  return { ...fault({ reason: 'TimeLimitMissing', message: warning }), warning };
}

/** The policy may have set a time when the pod was made. */
function hasOurTime(pod: Pod, taint: Taint): boolean {
  const first = pod.tolerations.find((one) => tolerates(one, taint));
  return typeof first?.tolerationSeconds === 'number' && isInjected(first, pod);
}

/**
 * A pod with a time limit may be scheduled under the taint, so under one that never goes it is evicted again and again.
 * Someone else may yet remove their taint, so that counts only while a pod is under it.
 */
function endlessEviction(timed: PolicyTaint[], pods: Pod[], policy: Policy, cluster: Cluster): Why | undefined {
  const occupied = new Set(pods.map(({ nodeName }) => nodeName));
  for (const node of poolOf(policy, cluster)) {
    for (const { taint, lifetime, keptBy } of nextOn(planOf(node, cluster))) {
      const seconds = lifetime === 'standing' ? timed.find((one) => covers(one, taint))?.tolerationSeconds : undefined;
      if (seconds === undefined) continue;
      const isExposed = (pod: Pod): boolean =>
        (keptBy.some(isStanding) ? !mismatchedField(pod, node) : pod.nodeName === node.name) &&
        isEvictedInTheEnd(pod, taint, cluster);
      if (!(keptBy.some(isStanding) || occupied.has(node.name)) || !pods.some(isExposed)) continue;
      const message = `${textOf(taint)} stays on ${node.name}, so a pod there is evicted after ${seconds} s, and so is its replacement; remove tolerationSeconds, and restart the workload`;
      return { reason: 'TimeLimitOnStandingTaint', message };
    }
  }
  return undefined;
}

/** Another policy may list the taint with no time, and that wins. */
const isEvictedInTheEnd = (pod: Pod, taint: Taint, cluster: Cluster): boolean =>
  !staysUnder(taint, asAdmitted(asRequested(pod), cluster).tolerations);
