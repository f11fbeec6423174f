// Everything that admission gives a new pod.
import { REQUIRED, readSteering } from '../../api/affinity.ts';
import type { Namespace } from '../../api/node.ts';
import { type Pod, type Subject, isDaemon } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { type Injection, injectableTaints, withOwnTolerations } from './injection.ts';
import { newPodTolerations } from './pod-tolerations.ts';
import { type Steerable, steer, withoutAdditions } from './steering.ts';
import { leadingTaints } from './time-limits.ts';

export interface AdmittedPod extends Injection {
  steering: Steerable;
}

export function admitPod(
  subject: Subject & Pick<Pod, 'isBestEffort'>,
  steering: Steerable,
  namespace: Namespace,
  policies: PolicySet,
): AdmittedPod {
  const protections = policies.protections(subject, namespace);
  const { kind, tolerations, injected, timeLimits } = subject;
  const injection = newPodTolerations(
    leadingTaints(subject, namespace, protections),
    injectableTaints(subject, namespace, protections),
    { kind, tolerations, injected, timeLimits, mayBeMerged: !subject.isBestEffort && !isDaemon(subject) },
  );
  // A kubelet refuses a pod that names its node, if the affinity does not fit.
  const maySteer = namespace.optedIn && !subject.nodeName;
  return { ...injection, steering: maySteer ? steer(steering, protections) : steering };
}

/** The pod as its controller would make it again, before admission. */
export function asRequested(pod: Pod): Pod {
  return {
    ...withOwnTolerations(pod),
    nodeName: '',
    nodeAffinity: withoutAdditions(pod.nodeAffinity, readSteering(pod.steered).required),
    steered: undefined,
  };
}

/** The pod as the webhook would admit it now. */
export function asAdmitted(pod: Pod, { state, policies }: Cluster): Pod {
  const namespace = state.namespaces.get(pod.namespace);
  if (!namespace) return pod;
  const affinity = { [REQUIRED]: pod.nodeAffinity && { nodeSelectorTerms: pod.nodeAffinity } };
  const { steering, ...injection } = admitPod(pod, { affinity, steered: pod.steered }, namespace, policies);
  const nodeAffinity = steering.affinity[REQUIRED]?.nodeSelectorTerms ?? undefined;
  return { ...pod, ...injection, kind: 'Pod', nodeAffinity, steered: steering.steered };
}
