// Another mutating webhook can undo what ours did in the same request. The answer to a dry run shows that.
import { groupBy } from '../../api/group-by.ts';
import { HAND_OVER } from '../../api/names.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import { textOf } from '../../api/taints.ts';
import type { Subject } from '../../api/workload.ts';
import { exclusionsOf, lacking } from './exclusions.ts';
import { type Injection, ourTolerations } from './injection.ts';

/** The entries that admission recorded, and whose toleration is gone. Our webhook always adds the two together. */
export function injectionsUndone({ injected, tolerations }: Injection): string[] {
  return injected.filter((entry) => !tolerations.some((one) => textOf(one) === entry));
}

/** The entries that admission took out of the record, and whose toleration is still there. */
export function releasesUndone(before: Injection, after: Injection, release: readonly string[]): string[] {
  const [had, has] = [before, after].map(({ tolerations }) => groupBy(tolerations, (one) => [textOf(one)]));
  const copies = (all: typeof had, entry: string): number => all?.get(entry)?.length ?? 0;
  const ours = ourTolerations(before);
  return release.filter(
    (entry) => ours.has(entry) && !after.injected.includes(entry) && copies(has, entry) >= copies(had, entry),
  );
}

export const TOLERATION_REMOVED: Why<ObstacleReason> = {
  reason: 'TolerationRemoved',
  message:
    'another mutating webhook or admission policy removes the toleration again (have it leave the toleration, or opt the namespace out)',
};

/** What the answer to a dry run shows of another webhook that takes away what ours added. */
export function whyUndone(admitted: Subject): Why<ObstacleReason> | undefined {
  if (injectionsUndone(admitted).length > 0) return TOLERATION_REMOVED;
  const message = 'another mutating webhook or admission policy removes the node affinity again (have it leave that)';
  return lacking(admitted, exclusionsOf(admitted)).length > 0 ? { ...TOLERATION_REMOVED, message } : undefined;
}

export function describeUndoneRelease(entries: readonly string[]): string {
  return (
    `another mutating webhook or admission policy puts the toleration for ${entries.join(', ')} back; have it stop, ` +
    `or leave the toleration to it by annotating the DaemonSet with ${HAND_OVER}=all`
  );
}
