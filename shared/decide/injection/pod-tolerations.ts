// The toleration list of a new pod, built so that the API server goes on accepting the pod's updates.
import { isReserved } from '../../api/names.ts';
import type { PolicyTaint } from '../../api/policy/taints.ts';
import { type Taint, type Toleration, textOf } from '../../api/taints.ts';
import type { TimeLimitRecord } from '../../api/time-limits.ts';
import {
  MEMORY_PRESSURE,
  differsOnlyInTime,
  includes,
  isSameToleration,
  merged,
  secondsOf,
} from '../kubernetes/toleration-merge.ts';
import { covers, isTolerated, narrowestToleration } from '../kubernetes/tolerations.ts';
import { type Injection, ourTolerations, withOwnTolerations, withTolerationsFor, withoutEntries } from './injection.ts';
import { hasTimeLimit } from './time-limits.ts';

/** The plugin leaves a BestEffort pod alone. A daemon pod has the plugin's toleration from its controller in any cluster. */
type NewPod = Injection & { mayBeMerged: boolean };

/** A new pod's tolerations: time limits for the `leading` taints in front, and what else `taints` need at the end. */
export function newPodTolerations(leading: readonly PolicyTaint[], taints: readonly Taint[], pod: NewPod): Injection {
  if (leading.length > 0 && isMerged(leading, pod)) return fittedToMerge(leading, taints, pod);
  // A pod that was copied from another may have a record of tolerations that it lacks.
  const before = pod.injected.length > 0 ? { ...pod, injected: [...ourTolerations(pod).keys()] } : pod;
  // All go in front if one must, because a wide toleration would otherwise hide a narrow one that is already there.
  const missing = leading.every((taint) => hasTimeLimit(taint, pod.tolerations)) ? [] : leading.map(timeLimitFor);
  const after = withTolerationsFor(taints, withInFront(missing, before));
  return pod.mayBeMerged && after.injected.length > 0 && showsPlugin(pod) ? asMerged(after) : after;
}

function timeLimitFor(taint: PolicyTaint): Toleration {
  const { tolerationSeconds } = taint;
  return { ...narrowestToleration(taint), ...(tolerationSeconds !== undefined && { tolerationSeconds }) };
}

function withInFront(ours: readonly Toleration[], before: Injection): Injection {
  if (ours.length === 0) return before;
  const injected = [...new Set([...before.injected, ...ours.map(textOf)])];
  return { ...before, tolerations: [...ours, ...before.tolerations], injected };
}

const showsPlugin = ({ tolerations }: Injection): boolean =>
  tolerations.some((one) => isSameToleration(one, MEMORY_PRESSURE));

/**
 * Whether PodTolerationRestriction merges this pod's tolerations. A wide toleration of the pod's own hides the one that the
 * plugin adds. But the API server runs the plugin again after our first answer, and calls us again if it has dropped a time
 * limit. Our record then shows that.
 */
function isMerged(leading: readonly PolicyTaint[], pod: NewPod): boolean {
  if (!pod.mayBeMerged) return false;
  if (pod.timeLimits !== undefined || showsPlugin(pod)) return true;
  // A longer time of ours makes the plugin drop the other toleration, and nothing would show that afterwards.
  const outlasts = (ours: Toleration): boolean =>
    pod.tolerations.some((one) => differsOnlyInTime(one, ours) && secondsOf(one) < secondsOf(ours));
  return (
    isTolerated(MEMORY_PRESSURE, pod.tolerations) &&
    leading.some((one) => wasDropped(one, pod) || outlasts(timeLimitFor(one)))
  );
}

function wasDropped(taint: PolicyTaint, { tolerations, injected }: Injection): boolean {
  return injected.includes(textOf(taint)) && !tolerations.some((one) => isSameToleration(one, timeLimitFor(taint)));
}

/** Kubernetes' own taints have no values, so for those a toleration of any value is no wider than the taint. */
function isForSameTaint(toleration: Toleration, taint: PolicyTaint): boolean {
  const isWider = toleration.operator === 'Exists' && taint.operator !== 'Exists' && !isReserved(taint.key);
  return (toleration.key ?? '') === taint.key && toleration.effect === 'NoExecute' && !isWider;
}

/**
 * Under the plugin, no toleration may include one of our time limits. One for the same taint gives way to ours. A wider
 * one must stay, so the pod goes without that time limit, and without a wider one that would then apply in its place.
 */
function fittedToMerge(leading: readonly PolicyTaint[], taints: readonly Taint[], pod: Injection): Injection {
  // Each call starts from the pod's own tolerations, so that a second call gives the same answer as the first.
  const forgotten = pod.timeLimits === undefined ? leading.filter((taint) => wasDropped(taint, pod)).map(textOf) : [];
  const own = withOwnTolerations(withoutEntries(pod, { release: [], orphan: forgotten }));
  const rivalsOf = (taint: PolicyTaint): Toleration[] =>
    own.tolerations.filter((one) => includes(one, timeLimitFor(taint)) || differsOnlyInTime(one, timeLimitFor(taint)));
  const impossible = leading.filter((taint) => !rivalsOf(taint).every((one) => isForSameTaint(one, taint)));
  const possible = leading.filter((taint) => !impossible.some((other) => covers(taint, other)));
  const needed = possible.every((taint) => hasTimeLimit(taint, own.tolerations)) ? [] : possible;

  const rivals = needed.flatMap(rivalsOf);
  // Ours differs from the widest that it displaces only in its time, so an update that brings that one back is valid.
  const ours = needed.map((taint) => {
    const model = rivalsOf(taint).find(({ operator }) => operator === 'Exists') ?? rivalsOf(taint)[0];
    return model ? { ...model, tolerationSeconds: taint.tolerationSeconds } : timeLimitFor(taint);
  });
  const rest = { ...own, tolerations: own.tolerations.filter((one) => !rivals.includes(one)) };
  const after = asMerged(withTolerationsFor(taints, withInFront(ours, rest)));
  // The merge may have dropped others, in favour of a wider toleration of ours.
  const displaced = own.tolerations.filter((one) => !after.tolerations.includes(one));
  const omitted = leading.filter((taint) => !hasTimeLimit(taint, after.tolerations)).map(textOf);
  const record: TimeLimitRecord = {
    v: 1,
    ...(displaced.length > 0 && { displaced }),
    ...(omitted.length > 0 && { omitted }),
  };
  return { ...after, timeLimits: ours.length + omitted.length > 0 ? JSON.stringify(record) : undefined };
}

/** The plugin does not run again after a webhook's second answer, so we leave the list as it would. */
function asMerged(pod: Injection): Injection {
  const tolerations = merged(pod.tolerations);
  if (tolerations.length === pod.tolerations.length) return pod;
  const injected = [...ourTolerations(pod)].flatMap(([entry, one]) => (tolerations.includes(one) ? entry : []));
  return { ...pod, tolerations, injected };
}
