// When a workload may have another window. Each window that does not help is a strike, and doubles the wait.
import { revisionOf } from '../../shared/api/workload.ts';
import type { Candidate } from '../../shared/decide/windows/candidates.ts';
import type { Outcome } from '../../shared/decide/windows/outcome.ts';

const FIRST_DELAY_MS = 4000;
const MAX_DELAY_MS = 300_000;
/** Twice the longest delay, so that a lasting fault never starts again from the shortest. */
const FORGET_AFTER_MS = 2 * MAX_DELAY_MS;
/**
 * After a failed window, waiting pods try the next node. This slows them, so they do not open a large pool's nodes in
 * a rush.
 */
const FIRST_PAUSE_MS = 125;
const MAX_PAUSE_MS = 60_000;

interface Attempts {
  key: string;
  node: string;
  revision: string;
  strikes: number;
  at: number;
  outcome: Outcome;
  /** The uid of the pod that got in. */
  pod: string | undefined;
}

const delay = (strikes: number, first: number, max: number): number =>
  strikes > 0 ? Math.min(first * 2 ** (strikes - 1), max) : 0;

const revisionFor = ({ entrants: [first], policies }: Candidate): string =>
  [first && revisionOf(first), ...policies.map(({ uid, generation }) => `${uid}/${generation}`)].join();
const hasChoiceOfNodes = ({ entrants: [first] }: Candidate): boolean => first?.kind === 'Pod' && !first.target;

export class WindowBackoff {
  readonly #byNode = new Map<string, Attempts>();
  readonly #byWorkload = new Map<string, { strikes: number; at: number }>();

  /**
   * A failure is a strike. So is a success, when the pod of the window before is gone although its template is the
   * same: someone is deleting it. `residents` are the uids of the pods that were on the node.
   */
  record(
    candidate: Candidate,
    outcome: Outcome,
    pod: string | undefined,
    residents: ReadonlySet<string>,
    now: number,
  ): void {
    for (const map of [this.#byNode, this.#byWorkload]) {
      // The oldest entry comes first.
      for (const [key, { at }] of map) {
        if (now - at <= FORGET_AFTER_MS) break;
        map.delete(key);
      }
    }
    const last = this.#attempts(candidate);
    const failed = outcome.reason !== 'PodBound';
    const isRepeat = last?.pod !== undefined && !residents.has(last.pod);
    const strikes = failed || isRepeat ? (last?.strikes ?? 0) + 1 : 0;
    this.#byNode.delete(`${candidate.key} ${candidate.node.name}`);
    this.#byNode.set(`${candidate.key} ${candidate.node.name}`, {
      key: candidate.key,
      node: candidate.node.name,
      revision: revisionFor(candidate),
      strikes,
      at: now,
      outcome,
      pod,
    });
    if (!hasChoiceOfNodes(candidate)) return;
    const inARow = failed || isRepeat ? (this.#byWorkload.get(candidate.key)?.strikes ?? 0) + 1 : 0;
    this.#byWorkload.delete(candidate.key);
    this.#byWorkload.set(candidate.key, { strikes: inARow, at: now });
  }

  /** A pod has left the node, so each workload that lacked room there gets one more attempt at once. */
  roomFreed(node: string, now: number): void {
    for (const [id, attempts] of this.#byNode) {
      if (attempts.node !== node || attempts.outcome.reason !== 'NodeDoesNotFit') continue;
      this.#byNode.delete(id);
      const anywhere = this.#byWorkload.get(attempts.key);
      if (anywhere) anywhere.at = now - MAX_PAUSE_MS;
    }
  }

  notBefore(candidate: Candidate): number {
    const here = this.#attempts(candidate);
    return Math.max(
      here ? here.at + delay(here.strikes, FIRST_DELAY_MS, MAX_DELAY_MS) : 0,
      this.pausedUntil(candidate.key),
    );
  }

  /** Before this time, the workload's waiting pods get no window on any node. */
  pausedUntil(key: string): number {
    const anywhere = this.#byWorkload.get(key);
    return anywhere ? anywhere.at + delay(anywhere.strikes, FIRST_PAUSE_MS, MAX_PAUSE_MS) : 0;
  }

  strikes(candidate: Candidate): number {
    return this.#attempts(candidate)?.strikes ?? 0;
  }

  /** Why windows for the workload are backing off on the node, if they are. */
  cause(key: string, node: string): Outcome | undefined {
    const attempts = this.#byNode.get(`${key} ${node}`);
    if (!attempts?.strikes) return undefined;
    const { reason, message } = attempts.outcome;
    // Waiting for a volume makes windows back off, since provisioning may fail repeatedly, but is not reported as a
    // failure.
    if (reason === 'VolumeProvisioning' || reason === 'NodeDoesNotFit') return attempts.outcome;
    if (reason !== 'PodBound') return { reason, message: `the last window failed, and the next backs off: ${message}` };
    return {
      reason: 'WorkloadDeleted',
      message: 'pods that came through windows keep being deleted, so windows back off',
    };
  }

  /** A new template or an edited policy may have fixed the fault, so the attempts before either do not count. */
  #attempts(candidate: Candidate): Attempts | undefined {
    const attempts = this.#byNode.get(`${candidate.key} ${candidate.node.name}`);
    return attempts && attempts.revision === revisionFor(candidate) ? attempts : undefined;
  }
}
