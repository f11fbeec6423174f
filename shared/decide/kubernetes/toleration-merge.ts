// The admission plugin PodTolerationRestriction, which OpenShift and AKS run, merges the tolerations of every pod that
// has requests, at creation and at each update. The merge drops a toleration if another one includes it. The API server
// refuses an update that loses a toleration, so a pod that is stored with such a pair can never be updated.
import type { Toleration } from '../../api/taints.ts';

/** The plugin adds this toleration to each pod whose tolerations it merges. */
export const MEMORY_PRESSURE = { key: 'node.kubernetes.io/memory-pressure', operator: 'Exists', effect: 'NoSchedule' };

const FIELDS = ['key', 'operator', 'value', 'effect'] as const;

/** An update may change a toleration's time, and nothing else about it. */
export function differsOnlyInTime(a: Toleration, b: Toleration): boolean {
  return FIELDS.every((field) => (a[field] ?? '') === (b[field] ?? ''));
}

export const secondsOf = ({ tolerationSeconds }: Toleration): number => tolerationSeconds ?? Infinity;

export function isSameToleration(a: Toleration, b: Toleration): boolean {
  return differsOnlyInTime(a, b) && secondsOf(a) === secondsOf(b);
}

/** Whether the plugin takes `wide` to tolerate all that `narrow` does, for at least as long. */
export function includes(wide: Toleration, narrow: Toleration): boolean {
  if (wide.key && wide.key !== narrow.key) return false;
  if (wide.effect && wide.effect !== narrow.effect) return false;
  if (secondsOf(wide) < secondsOf(narrow)) return false;
  if (wide.operator === 'Exists' || isSameToleration(wide, narrow)) return true;
  // The plugin reads a missing operator as Equal only on the wider side.
  return (
    (wide.operator || 'Equal') === 'Equal' && narrow.operator === 'Equal' && (wide.value ?? '') === (narrow.value ?? '')
  );
}

export function merged(tolerations: readonly Toleration[]): Toleration[] {
  return tolerations.filter((one, i) =>
    tolerations.every((other, j) => i === j || !includes(other, one) || (j > i && isSameToleration(other, one))),
  );
}

/** The tolerations whose loss in the merge would make the API server refuse every update of the pod. */
export function lostInMerge(tolerations: readonly Toleration[]): Toleration[] {
  const left = merged(tolerations);
  return tolerations.filter((one) => !left.some((other) => differsOnlyInTime(one, other)));
}
