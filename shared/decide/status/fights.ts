// A fight is another controller undoing our work again and again. This tells a fight from ordinary activity by its
// rhythm.
import type { Node } from '../../api/node.ts';
import type { NodeChange } from '../nodes/ownership.ts';

export interface FightRule {
  /** A run of this many incidents is a fight, once it has lasted for `spanMs`. */
  incidents: number;
  spanMs: number;
  /** A longer pause ends the run. */
  maxGapMs: number;
}

/**
 * An operator reverts some 15 times during the first rollout and then stops, or once at each resync. Neither is a
 * fight.
 */
export const TEMPLATE_REVERTS: FightRule = { incidents: 20, spanMs: 5000, maxGapMs: 10_000 };
/** Nobody has a good reason to do these ten times in a row. The gap allows for a controller that acts once a minute. */
export const REPEATED_REMOVALS: FightRule = { incidents: 10, spanMs: 0, maxGapMs: 70_000 };

export const WINDOWS_COST =
  "A DaemonSet then gets in by windows, and its update strategy is not honoured on the policy's nodes";
export const TEMPLATE_FIGHT =
  "its operator keeps trying to remove the toleration; use the operator's own setting for tolerations, " +
  `or set templateInjection: Disabled on its entry. ${WINDOWS_COST}`;
export const AFFINITY_FIGHT =
  "its operator keeps trying to remove the node affinity; use the operator's own setting for affinity, if it has one";
export const POD_FIGHT =
  'its pods keep being replaced soon after they are created, as by an operator that objects to the injected ' +
  "toleration; use the operator's own setting for tolerations, or set podInjection: Disabled on its entry. " +
  WINDOWS_COST;

/** `who` is as much as is known of the other side, and `undone` are the changes of ours that it undoes. */
export function nodeFightMessage(who: string, undone: readonly NodeChange[]): string {
  const what = new Set(undone.map(({ field, text }) => `${field === 'taints' ? 'taint' : 'label'} ${text}`));
  const verb = undone[0]?.action === 'remove' ? 'adding' : 'removing';
  return `${who} keeps ${verb} ${[...what].join(', ')}; configure that controller to leave it to taintkeeper, or change the policy`;
}

/**
 * Removing a field leaves no entry in `managedFields`, so a node's last writer is only a suspect, and only if it is
 * recent.
 */
export function suspectOf({ lastWriter }: Node, recentSince: string): string | undefined {
  if (!lastWriter || lastWriter.time < recentSince) return undefined;
  return `a controller (the node's last writer is field manager ${lastWriter.manager})`;
}

/** A fight counts as over after this much calm, or after several of its own pauses if it is slow. */
const CALM_MS = 12_000;

export interface Run {
  startedAt: number;
  lastAt: number;
  count: number;
  /** Whatever the caller said of the last incident. */
  label: string | undefined;
  /** If the run is a fight: when it is over, unless there is another incident by then. */
  fightUntil: number | undefined;
}

/** The runs of incidents, by whatever the caller counts them for. */
export class Runs {
  readonly #rule: FightRule;
  /** The run with the oldest last incident comes first. */
  readonly #runs = new Map<string, Run>();

  constructor(rule: FightRule) {
    this.#rule = rule;
  }

  get(key: string): Run | undefined {
    return this.#runs.get(key);
  }

  forget(key: string): void {
    this.#runs.delete(key);
  }

  count(key: string, now: number, label?: string): Run {
    const { incidents, spanMs, maxGapMs } = this.#rule;
    for (const [other, { lastAt }] of this.#runs) {
      if (now - lastAt <= maxGapMs) break;
      this.#runs.delete(other);
    }
    const { startedAt = now, count = 0 } = this.#runs.get(key) ?? {};
    const isFight = count + 1 >= incidents && now - startedAt >= spanMs;
    const calmMs = Math.max(CALM_MS, Math.min((3 * (now - startedAt)) / Math.max(1, count), maxGapMs));
    const run = { startedAt, lastAt: now, count: count + 1, label, fightUntil: isFight ? now + calmMs : undefined };
    this.#runs.delete(key);
    this.#runs.set(key, run);
    return run;
  }
}
