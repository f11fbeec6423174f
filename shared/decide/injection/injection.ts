// Which tolerations a pod or a DaemonSet's template is given.
import { INJECT_ENABLED, INJECT_LABEL } from '../../api/names.ts';
import { type Namespace, WHITELIST } from '../../api/node.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { type Taint, type Toleration, isWildcard, textOf } from '../../api/taints.ts';
import { readTimeLimits } from '../../api/time-limits.ts';
import { type Subject, isDaemon } from '../../api/workload.ts';
import type { PolicySet, Protection } from '../cluster/policy-set.ts';
import { DAEMON_TOLERATIONS } from '../kubernetes/filters/taints.ts';
import { isTolerated, isWhitelisted, narrowestToleration } from '../kubernetes/tolerations.ts';

/** A toleration list, and our record of which entries are ours. */
export type Injection = Pick<Subject, 'kind' | 'tolerations' | 'injected' | 'timeLimits'>;

/** The most tolerations that one pod or DaemonSet is given. The API server limits what the chart's CEL may cost. */
export const MAX_INJECTED = 500;

export const TOO_MANY: Why<ObstacleReason> = {
  reason: 'TooManyTolerations',
  message: `it has been given ${MAX_INJECTED} tolerations, which is the most; list a key with operator Exists in place of its values`,
};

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

/** A toleration that a policy wants a subject to have, and every rule that forbids giving it. */
export interface Want {
  taint: PolicyTaint;
  bans: Why<ObstacleReason>[];
}

export const TEMPLATE_DISABLED: Why<ObstacleReason> = {
  reason: 'TemplateInjectionDisabled',
  message: 'templateInjection is Disabled',
};

/** With `isTimed`, each toleration is to have its taint's `tolerationSeconds`, which a whitelist may ask for. */
export function wantedTolerations(
  subject: Subject,
  namespace: Namespace,
  protections: readonly Protection[],
  { isTimed = false, only }: { isTimed?: boolean; only?: (taint: PolicyTaint) => boolean } = {},
): Want[] {
  const wants: Want[] = [];
  for (const { policy, templateInjection, podInjection } of protections) {
    for (const taint of policy.taintsToPass) {
      if (only?.(taint) === false || isOnlyATimeLimit(taint, subject)) continue;
      const bans = [
        injectionBan(namespace, podInjection),
        subject.kind === 'DaemonSet' && !templateInjection && TEMPLATE_DISABLED,
        !isWhitelisted(taint, namespace.whitelist, isTimed ? taint.tolerationSeconds : undefined) &&
          notAllowed(taint, namespace),
        subject.injected.length >= MAX_INJECTED && !isTolerated(taint, subject.tolerations) && TOO_MANY,
      ];
      wants.push({ taint, bans: bans.filter((ban) => typeof ban === 'object') });
    }
  }
  return wants;
}

const notAllowed = (taint: Taint, { name }: Namespace): Why<ObstacleReason> => ({
  reason: 'TolerationNotAllowed',
  message: `${WHITELIST} on namespace ${name} does not allow ${textOf(taint)}`,
});

/** The taints whose tolerations may be given, in a stable order. */
export function injectableTaints(...question: Parameters<typeof wantedTolerations>): PolicyTaint[] {
  const taints = wantedTolerations(...question)
    .filter(({ bans }) => bans.length === 0)
    .map(({ taint }) => taint);
  // A wildcard goes first, which makes the others needless, so that no later change of theirs rolls a DaemonSet.
  return taints.some(isWildcard) ? taints.sort((a, b) => Number(isWildcard(b)) - Number(isWildcard(a))) : taints;
}

export function withTolerationsFor<I extends Injection>(taints: readonly Taint[], before: I): I {
  const tolerations = [...before.tolerations];
  const injected = new Set(before.injected);
  for (const taint of taints) {
    if (injected.size >= MAX_INJECTED || isTolerated(taint, tolerations)) continue;
    tolerations.push(narrowestToleration(taint));
    injected.add(textOf(taint));
  }
  return { ...before, tolerations, injected: [...injected] };
}

/**
 * The toleration that each entry of our record stands for, if it is there. Several may have the entry's text. In a pod the
 * first is ours, because we add a second only to put a time limit in front. In a template the last one without a time is
 * ours, because there we only append, and never set a time.
 */
export function ourTolerations({ kind, tolerations, injected }: Injection): Map<string, Toleration> {
  const candidates =
    kind === 'Pod' ? tolerations.toReversed() : tolerations.filter((one) => typeof one.tolerationSeconds !== 'number');
  const byText = new Map(injected.length > 0 ? candidates.map((one) => [textOf(one), one]) : []);
  return new Map(injected.flatMap((entry) => [byText.get(entry) ?? []].flat().map((one) => [entry, one] as const)));
}

export const isInjected = (toleration: Toleration, subject: Injection): boolean =>
  ourTolerations(subject).get(textOf(toleration)) === toleration;

export function withoutEntries<I extends Injection>(
  before: I,
  { release, orphan }: { release: readonly string[]; orphan: readonly string[] },
): I {
  const ours = ourTolerations(before);
  const released = new Set(release.map((entry) => ours.get(entry)));
  return {
    ...before,
    tolerations: before.tolerations.filter((toleration) => !released.has(toleration)),
    injected: before.injected.filter((entry) => !release.includes(entry) && !orphan.includes(entry)),
  };
}

/** The subject with the tolerations that it had before we changed any. */
export function withOwnTolerations<I extends Injection>(subject: I): I {
  const own = withoutEntries(subject, { release: subject.injected, orphan: [] });
  const { displaced = [] } = readTimeLimits(subject.timeLimits);
  return { ...own, tolerations: [...own.tolerations, ...displaced], timeLimits: undefined };
}

/** What we added to the stored DaemonSet and the request would drop, in the stored order. */
export function droppedTolerations(subject: Injection, old: Injection): Toleration[] {
  const kept = ourTolerations({ ...subject, injected: old.injected });
  const dropped = new Set([...ourTolerations(old)].flatMap(([entry, one]) => (kept.has(entry) ? [] : one)));
  return old.tolerations.filter((one) => dropped.has(one));
}

export interface AdmissionRequest {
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
  const { subject, old = { ...subject, injected: [] }, release = [], orphan = [], handOver = [] } = request;
  const wanted = namespace ? injectableTaints(subject, namespace, policies.protections(subject, namespace)) : [];
  const carried = {
    kind: subject.kind,
    tolerations: [...subject.tolerations, ...droppedTolerations(subject, old)],
    injected: [...new Set([...ourTolerations(old).keys(), ...ourTolerations(subject).keys()])],
  };
  const isUnwanted = (entry: string): boolean => !wanted.some((taint) => textOf(taint) === entry);
  const kept = withoutEntries(carried, {
    release: release.filter(isUnwanted),
    orphan: [...orphan.filter(isUnwanted), ...handOver],
  });
  return withTolerationsFor(wanted, kept);
}
