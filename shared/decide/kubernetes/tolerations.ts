// Kubernetes' own rules for what tolerates what.
import type { Taint, Toleration } from '../../api/taints.ts';
import { isGreater } from './selectors.ts';
import { secondsOf } from './toleration-merge.ts';

/** A policy's taint with `operator: Exists` stands for any value, so only a toleration with `Exists` tolerates it. */
export function tolerates(toleration: Toleration, taint: Taint): boolean {
  if (toleration.effect && toleration.effect !== taint.effect) return false;
  if (toleration.key && toleration.key !== taint.key) return false;
  if (toleration.operator === 'Exists') return true;
  if (taint.operator === 'Exists') return false;
  const [ours, theirs] = [toleration.value ?? '', taint.value ?? ''];
  switch (toleration.operator || 'Equal') {
    case 'Equal':
      return ours === theirs;
    case 'Gt':
      return [ours, theirs].every(isCanonical) && isGreater(theirs, ours);
    case 'Lt':
      return [ours, theirs].every(isCanonical) && isGreater(ours, theirs);
    default:
      // An operator that we do not know is not relied on. At worst we add a toleration that was not needed.
      return false;
  }
}

/** Unlike node affinity, a toleration compares no number that has a plus sign or a leading zero. */
const isCanonical = (value: string): boolean => /^(0|-?[1-9]\d*)$/.test(value);

export function isTolerated(taint: Taint, tolerations: readonly Toleration[]): boolean {
  return tolerations.some((toleration) => tolerates(toleration, taint));
}

/** Eviction goes by the first toleration that matches, so a later one cannot lift an earlier one's time limit. */
export function secondsUnder(taint: Taint, tolerations: readonly Toleration[]): number | undefined {
  const first = tolerations.find((toleration) => tolerates(toleration, taint));
  return first && secondsOf(first);
}

export const staysUnder = (taint: Taint, tolerations: readonly Toleration[]): boolean =>
  secondsUnder(taint, tolerations) === Infinity;

export function narrowestToleration({ key, operator, value, effect }: Taint): Toleration {
  if (operator === 'Exists') return { ...(key && { key }), operator, ...(effect && { effect }) };
  return { key, operator: 'Equal', ...(value && { value }), effect };
}

/** Whether a policy's taint stands for this taint of a node. */
export function covers(policyTaint: Taint, taint: Taint): boolean {
  return tolerates(narrowestToleration(policyTaint), taint);
}

/** Whether PodTolerationRestriction lets a pod tolerate the taint for that long. */
export function isWhitelisted(taint: Taint, whitelist: readonly Toleration[], seconds = Infinity): boolean {
  const allows = (entry: Toleration): boolean =>
    tolerates(entry, taint) &&
    !['Gt', 'Lt'].includes(entry.operator ?? '') &&
    (entry.effect !== 'NoExecute' || seconds <= (entry.tolerationSeconds ?? Infinity));
  return whitelist.length === 0 || whitelist.some(allows);
}
