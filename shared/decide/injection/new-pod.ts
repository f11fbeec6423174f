// Everything that admission gives a new pod.
import { isDeepStrictEqual } from 'node:util';
import { PREFERRED, REQUIRED, readSteering } from '../../api/affinity.ts';
import type { Namespace } from '../../api/node.ts';
import { type Pod, type Subject, type Workload, isDaemon } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { withRuntimeClass } from '../kubernetes/filters/runtime-class.ts';
import { withDefaultTolerations, withImposedSelector } from '../kubernetes/namespace-defaults.ts';
import { type Injection, injectableTaints, withOwnTolerations } from './injection.ts';
import { newPodTolerations } from './pod-tolerations.ts';
import { type Steerable, preferenceFor, steer, withoutAdditions } from './steering.ts';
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
  const { required, preferred } = readSteering(pod.steered);
  const ours = preferred?.map(preferenceFor) ?? [];
  return {
    ...withOwnTolerations(pod),
    nodeName: '',
    nodeAffinity: withoutAdditions(pod.nodeAffinity, required),
    preferences: pod.preferences?.filter((one) => !ours.some((added) => isDeepStrictEqual(added, one))),
    steered: undefined,
  };
}

/** The pod as the webhook would admit it now. */
export function asAdmitted(pod: Pod, { state, policies }: Cluster): Pod {
  const namespace = state.namespaces.get(pod.namespace);
  if (!namespace) return pod;
  const affinity = {
    ...(pod.nodeAffinity && { [REQUIRED]: { nodeSelectorTerms: pod.nodeAffinity } }),
    ...(pod.preferences?.length && { [PREFERRED]: pod.preferences }),
  };
  const { steering, ...injection } = admitPod(pod, { affinity, steered: pod.steered }, namespace, policies);
  return {
    ...pod,
    ...injection,
    kind: 'Pod',
    nodeAffinity: steering.affinity[REQUIRED]?.nodeSelectorTerms ?? undefined,
    preferences: steering.affinity[PREFERRED] ?? undefined,
    steered: steering.steered,
  };
}

/**
 * A template with what the API server's own admission would add to it, and what a person should know of that. `pods` were
 * made from the template.
 */
export function asDefaulted<W extends Workload>(
  template: W,
  pods: readonly Pod[],
  { state }: Cluster,
): { workload: W; note?: string } {
  const namespace = state.namespaces.get(template.namespace);
  // The DaemonSet controller chooses nodes from the template alone.
  const classed = template.kind === 'Pod' ? withRuntimeClass(template, state.catalog) : template;
  return namespace
    ? withDefaultTolerations(withImposedSelector(classed, pods, namespace), pods, namespace)
    : { workload: classed };
}
