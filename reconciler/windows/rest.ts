// While a node is guarded, even a pod that tolerates its taints has to wait. So a node that has been guarded for long
// rests before its next window, and is never guarded for most of the time.

/** Time spent guarded is a debt. Time unguarded pays it off at this rate, so that guards take two fifths at most. */
const PAYING_RATE = 2 / 3;
/** Enough for a DaemonSet to be rolled just after its first windows. */
const ALLOWANCE_MS = 12_000;
/** The scheduler tries a refused pod again within 10 s, so a shorter rest might not help it. */
const LEAST_REST_MS = 11_000;

export class NodeRest {
  /** By the node's uid, the one that was guarded longest ago first. */
  readonly #debts = new Map<string, { ms: number; at: number }>();

  guarded(uid: string, from: number, to: number): void {
    for (const other of this.#debts.keys()) {
      if (this.#debtAt(other, from) > 0) break;
      this.#debts.delete(other);
    }
    const ms = this.#debtAt(uid, from) + to - from;
    this.#debts.delete(uid);
    this.#debts.set(uid, { ms, at: to });
  }

  notBefore(uid: string): number {
    const { ms = 0, at = 0 } = this.#debts.get(uid) ?? {};
    return ms > ALLOWANCE_MS ? at + LEAST_REST_MS + (ms - ALLOWANCE_MS) / PAYING_RATE : 0;
  }

  #debtAt(uid: string, now: number): number {
    const { ms = 0, at = 0 } = this.#debts.get(uid) ?? {};
    return Math.max(0, ms - (now - at) * PAYING_RATE);
  }
}
