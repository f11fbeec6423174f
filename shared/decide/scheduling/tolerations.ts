// Kubernetes' own rules for what tolerates what.
import type { Taint, Toleration } from '../../api/taints.ts';

/** A policy's taint with `operator: Exists` stands for any value, so only a toleration with `Exists` tolerates it. */
export function tolerates(toleration: Toleration, taint: Taint): boolean {
  if (toleration.effect && toleration.effect !== taint.effect) return false;
  if (toleration.key && toleration.key !== taint.key) return false;
  if (toleration.operator === 'Exists') return true;
  // An operator that we do not know (Gt, Lt) is not relied on. At worst we add a toleration that was not needed.
  if (toleration.operator && toleration.operator !== 'Equal') return false;
  return taint.operator !== 'Exists' && (toleration.value ?? '') === (taint.value ?? '');
}

export function isTolerated(taint: Taint, tolerations: readonly Toleration[]): boolean {
  return tolerations.some((toleration) => tolerates(toleration, taint));
}

/** Eviction goes by the first toleration that matches, so a later one cannot lift an earlier one's time limit. */
export function staysUnder(taint: Taint, tolerations: readonly Toleration[]): boolean {
  const first = tolerations.find((toleration) => tolerates(toleration, taint));
  return first !== undefined && typeof first.tolerationSeconds !== 'number';
}

export function narrowestToleration({ key, operator, value, effect }: Taint): Toleration {
  if (operator === 'Exists') return { key, operator, effect };
  return { key, operator: 'Equal', ...(value && { value }), effect };
}

/** Whether a policy's taint stands for this taint of a node. */
export function covers(policyTaint: Taint, taint: Taint): boolean {
  return tolerates(narrowestToleration(policyTaint), taint);
}

export function lists(policy: { taints: readonly Taint[] }, taint: Taint): boolean {
  return policy.taints.some((policyTaint) => covers(policyTaint, taint));
}

/**
 * Whether the policy lets its workloads past the taint: it lists the taint, or it did and the taint has not left yet.
 */
export function letsPass({ taintsToPass }: { taintsToPass: readonly Taint[] }, taint: Taint): boolean {
  return lists({ taints: taintsToPass }, taint);
}

/** Whether PodTolerationRestriction lets a pod tolerate the taint with no time limit. */
export function isWhitelisted(taint: Taint, whitelist: readonly Toleration[]): boolean {
  const isLimited = (entry: Toleration): boolean =>
    entry.effect === 'NoExecute' && typeof entry.tolerationSeconds === 'number';
  return whitelist.length === 0 || whitelist.some((entry) => tolerates(entry, taint) && !isLimited(entry));
}
