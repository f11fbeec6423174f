// Which tolerations a pod or a DaemonSet's template is given.
import { INJECT_ENABLED, INJECT_LABEL } from '../../api/names.ts';
import { type Namespace, WHITELIST } from '../../api/node.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { type Taint, type Toleration, isWildcard, textOf } from '../../api/taints.ts';
import { type Subject, isDaemon } from '../../api/workload.ts';
import { DAEMON_TOLERATIONS } from '../scheduling/fit.ts';
import { isTolerated, isWhitelisted, narrowestToleration } from '../scheduling/tolerations.ts';
import type { PolicySet, Protection } from '../state/policy-set.ts';

/** A toleration list, and our record of which entries are ours. */
export type Injection = Pick<Subject, 'tolerations' | 'injected'>;

/** The rule that forbids adding anything at all to a pod, if there is one. */
export function injectionBan(namespace: Namespace, podInjection: boolean): Why<ObstacleReason> | undefined {
  if (!podInjection) return { reason: 'PodInjectionDisabled', message: 'podInjection is Disabled' };
  if (namespace.optedIn) return undefined;
  const fix = `kubectl label namespace ${namespace.name} ${INJECT_LABEL}=${INJECT_ENABLED}`;
  return { reason: 'NamespaceNotOptedIn', message: `namespace ${namespace.name} has not opted in (${fix})` };
}

/**
 * Whether the taint is listed for its time limit alone, as far as the subject goes. Daemon pods take no time limit and
 * tolerate a lost node already, so a policy for fast failover must not roll their DaemonSet.
 */
export function isOnlyATimeLimit(taint: PolicyTaint, subject: Subject): boolean {
  return taint.effect === 'NoExecute' && isDaemon(subject) && isTolerated(taint, DAEMON_TOLERATIONS);
}

/** The rule that forbids giving the subject a toleration for the taint under this policy, if there is one. */
export function prohibition(
  taint: Taint,
  subject: Subject,
  namespace: Namespace,
  { templateInjection, podInjection }: Protection,
  seconds?: number,
): Why<ObstacleReason> | undefined {
  const forAll = injectionBan(namespace, podInjection);
  if (forAll) return forAll;
  if (subject.kind === 'DaemonSet' && !templateInjection) {
    return { reason: 'TemplateInjectionDisabled', message: 'templateInjection is Disabled' };
  }
  if (!isWhitelisted(taint, namespace.whitelist, seconds)) {
    const message = `${WHITELIST} on namespace ${namespace.name} does not allow ${textOf(taint)}`;
    return { reason: 'TolerationNotAllowed', message };
  }
  return undefined;
}

/** The taints for which the subject is to have a toleration, in a stable order. */
export function injectableTaints(subject: Subject, namespace: Namespace, protections: Protection[]): Taint[] {
  const taints: Taint[] = [];
  for (const protection of protections) {
    for (const taint of protection.policy.taintsToPass)
      if (!isOnlyATimeLimit(taint, subject) && !prohibition(taint, subject, namespace, protection)) taints.push(taint);
  }
  // A wildcard goes first, which makes the others needless, so that no later change of theirs rolls a DaemonSet.
  return taints.some(isWildcard) ? taints.sort((a, b) => Number(isWildcard(b)) - Number(isWildcard(a))) : taints;
}

export function withTolerationsFor(taints: readonly Taint[], before: Injection): Injection {
  const tolerations = [...before.tolerations];
  const injected = new Set(before.injected);
  for (const taint of taints) {
    if (isTolerated(taint, tolerations)) continue;
    tolerations.push(narrowestToleration(taint));
    injected.add(textOf(taint));
  }
  return { tolerations, injected: [...injected] };
}

/**
 * The toleration that an entry of our record stands for. We append ours, so of two equal tolerations the later is
 * ours. We never set tolerationSeconds in a template.
 */
export function findOurs({ tolerations }: Injection, entry: string): Toleration | undefined {
  return tolerations.findLast((one) => textOf(one) === entry && typeof one.tolerationSeconds !== 'number');
}

export function withoutEntries(
  before: Injection,
  { release, orphan }: { release: readonly string[]; orphan: readonly string[] },
): Injection {
  const released = before.injected.filter((entry) => release.includes(entry)).map((entry) => findOurs(before, entry));
  return {
    tolerations: before.tolerations.filter((toleration) => !released.includes(toleration)),
    injected: before.injected.filter((entry) => !release.includes(entry) && !orphan.includes(entry)),
  };
}

/** What we added to the stored object and the request would drop. */
export function droppedTolerations(subject: Injection, old: Injection): Toleration[] {
  return [...new Set(old.injected)]
    .filter((entry) => !findOurs(subject, entry))
    .map((entry) => findOurs(old, entry))
    .filter((toleration) => toleration !== undefined);
}

interface AdmissionRequest {
  /** A DaemonSet. */
  subject: Subject;
  /** The stored DaemonSet, on an update. */
  old?: Injection;
  /**
   * The reconciler asks us to remove the tolerations in `release`, and to keep those in `orphan` but stop recording
   * them.
   */
  release?: readonly string[];
  orphan?: readonly string[];
  /** A person says that the operator sets these itself now. If it does not, its next revert has them injected again. */
  handOver?: readonly string[];
}

/**
 * What a DaemonSet is to carry after admission. The old record is carried forward whatever the policies say, so that a
 * replica with a stale cache takes nothing away. With no namespace, nothing new is added.
 */
export function admitDaemonSet(
  request: AdmissionRequest,
  namespace: Namespace | undefined,
  policies: PolicySet,
): Injection {
  const { subject, old = { tolerations: [], injected: [] }, release = [], orphan = [], handOver = [] } = request;
  const wanted = namespace ? injectableTaints(subject, namespace, policies.protections(subject, namespace)) : [];
  const recorded = ({ injected, tolerations }: Injection): string[] =>
    injected.filter((entry) => findOurs({ injected, tolerations }, entry));
  const carried = {
    tolerations: [...subject.tolerations, ...droppedTolerations(subject, old)],
    injected: [...new Set([...recorded(old), ...recorded(subject)])],
  };
  const isUnwanted = (entry: string): boolean => !wanted.some((taint) => textOf(taint) === entry);
  const kept = withoutEntries(carried, {
    release: release.filter(isUnwanted),
    orphan: [...orphan.filter(isUnwanted), ...handOver],
  });
  return withTolerationsFor(wanted, kept);
}
