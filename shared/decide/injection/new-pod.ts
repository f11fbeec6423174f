// Everything that admission gives a new pod.
import { isDeepStrictEqual } from 'node:util';
import { type Exclusion, readSteering, termsOf, withTerms } from '../../api/affinity.ts';
import type { Namespace } from '../../api/node.ts';
import { type Pod, type Subject, type Workload, isDaemon } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { PolicySet } from '../cluster/policy-set.ts';
import { withRuntimeClass } from '../kubernetes/filters/runtime-class.ts';
import { withDefaultTolerations, withImposedSelector } from '../kubernetes/namespace-defaults.ts';
import { type Affine, type OpenPools, wantedExclusions, withExclusions, withoutExclusions } from './exclusions.ts';
import { type Injection, injectableTaints, withOwnTolerations } from './injection.ts';
import { newPodTolerations } from './pod-tolerations.ts';
import { type Steerable, preferenceFor, steer, withoutAdditions } from './steering.ts';
import { leadingTaints } from './time-limits.ts';

export interface AdmittedPod extends Injection {
  steering: Steerable;
  /** The exclusions that it was to be given. */
  exclusions: Exclusion[];
}

export function admitPod(
  subject: Subject & Pick<Pod, 'isBestEffort'>,
  steering: Steerable,
  namespace: Namespace,
  policies: PolicySet,
  openPools?: OpenPools,
): AdmittedPod {
  const protections = policies.protections(subject, namespace);
  const { kind, tolerations, injected, timeLimits } = subject;
  const injection = newPodTolerations(
    leadingTaints(subject, namespace, protections),
    injectableTaints(subject, namespace, protections),
    { kind, tolerations, injected, timeLimits, mayBeMerged: !subject.isBestEffort && !isDaemon(subject) },
  );
  // A kubelet refuses a pod that names its node, if the affinity does not fit.
  if (!namespace.optedIn || subject.nodeName) return { ...injection, steering, exclusions: [] };
  const affine = ({ affinity, steered }: Steerable): Affine => ({
    nodeSelector: subject.nodeSelector,
    nodeAffinity: termsOf(affinity),
    steered,
  });
  // A pod may carry an earlier answer: another webhook has changed it since, or it is a copy of an older pod.
  const own = steering.steered === undefined ? steering : changedTo(steering, withoutExclusions(affine(steering)));
  const steered = steer(own, protections);
  // A pod that is made for one node would stay Pending for good, and stall its DaemonSet's rollouts.
  const isExposed = subject.owner.kind !== 'DaemonSet' && policies.exclusive.length > 0;
  const pools = isExposed ? openPools?.({ ...subject, ...injection, ...affine(steered) }) : [];
  const exclusions = isDaemon(subject) ? [] : wantedExclusions(subject, namespace, policies, pools);
  const after = exclusions.length > 0 ? changedTo(steered, withExclusions(affine(steered), exclusions)) : steered;
  const isSame = own !== steering && isDeepStrictEqual(after, steering);
  return { ...injection, steering: isSame ? steering : after, exclusions };
}

function changedTo(before: Steerable, { nodeAffinity, steered }: Affine): Steerable {
  return steered === before.steered ? before : { affinity: withTerms(before.affinity, nodeAffinity), steered };
}

/** The pod as its controller would make it again, before admission. */
export function asRequested(pod: Pod): Pod {
  const { required, preferred } = readSteering(pod.steered);
  const ours = preferred?.map(preferenceFor) ?? [];
  return {
    ...withOwnTolerations(pod),
    nodeName: '',
    nodeAffinity: withoutAdditions(withoutExclusions(pod).nodeAffinity, required),
    preferences: pod.preferences?.filter((one) => !ours.some((added) => isDeepStrictEqual(added, one))),
    steered: undefined,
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
