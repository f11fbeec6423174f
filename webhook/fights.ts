import { FIGHT_REPORT_MS } from '../shared/kube/events.ts';

/**
 * An operator that reverts once at each resync stays far below this rate. An operator that retries in a loop exceeds
 * it.
 */
const REVERTS = 10;
const PERIOD_MS = 60_000;

/** Counts reverts by DaemonSet. */
export class Reverts {
  readonly #byUid = new Map<string, { count: number; since: number; reported: number }>();

  /** Whether this revert makes a fight that is due to be reported. */
  count(uid: string, now: number): boolean {
    const seen = this.#byUid.get(uid) ?? { count: 0, since: now, reported: -Infinity };
    if (now - seen.since > PERIOD_MS) Object.assign(seen, { count: 0, since: now });
    seen.count += 1;
    if (seen.count === 1) this.#forget(now);
    this.#byUid.set(uid, seen);
    if (seen.count < REVERTS || now - seen.reported < FIGHT_REPORT_MS) return false;
    seen.reported = now;
    return true;
  }

  #forget(now: number): void {
    for (const [uid, { since }] of this.#byUid) if (now - since > PERIOD_MS + FIGHT_REPORT_MS) this.#byUid.delete(uid);
  }
}
