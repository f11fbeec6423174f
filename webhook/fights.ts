// Counts the requests that try to undo our work, and reports a fight to the reconciler by an Event.
import { FIGHT_POLICIES, FIGHT_UNTIL } from '../shared/api/names.ts';
import {
  AFFINITY_FIGHT,
  REPEATED_REMOVALS,
  Runs,
  TEMPLATE_REVERTS,
  WINDOWS_COST,
  nodeFightMessage,
  suspectOf,
} from '../shared/decide/status/fights.ts';
import { Recorder, type Regarding } from '../shared/kube/events.ts';
import type { WatchContext } from '../shared/kube/watch.ts';
import { timestamp } from '../shared/time.ts';
import type { WebhookMetrics } from './metrics.ts';
import type { Undoing } from './mutate.ts';

/**
 * A fight is reported again after half of its age, within these bounds. So a short one lapses soon, and a long one is
 * quiet.
 */
const [LEAST_INTERVAL_MS, MOST_INTERVAL_MS] = [3000, 120_000];
const RECENT_MS = 60_000;

interface FightContext extends WatchContext {
  metrics: WebhookMetrics;
  /** taintkeeper's own, where the webhook may create Events. */
  namespace: string;
}

export class FightReporter {
  readonly #context: FightContext;
  readonly #recorder: Recorder;
  readonly #runs = { DaemonSet: new Runs(TEMPLATE_REVERTS), Node: new Runs(REPEATED_REMOVALS) };
  /** By the object's uid: when the next report is due. */
  readonly #due = new Map<string, number>();

  constructor(context: FightContext) {
    this.#context = context;
    this.#recorder = new Recorder(context);
  }

  count(undoing: Undoing): void {
    const { clock, metrics } = this.#context;
    if (undoing.kind === 'DaemonSet') {
      const { uid, namespace, owner } = undoing.daemonSet;
      metrics.reverts.inc();
      const note =
        undoing.daemonSet.injected.length > 0
          ? `the operator of ${namespace}/${owner.name} keeps removing the toleration; consider templateInjection: Disabled. ${WINDOWS_COST}`
          : `for ${namespace}/${owner.name}, ${AFFINITY_FIGHT}`;
      return this.#report({ apiVersion: 'apps/v1', kind: 'DaemonSet', namespace, name: owner.name, uid }, note, []);
    }
    const { node, removed, fieldManager, username } = undoing;
    if (removed.some(({ field }) => field === 'taints')) metrics.taintsKept.inc();
    const suspect = suspectOf(node, timestamp(new Date(clock.date().getTime() - RECENT_MS)));
    const who = `${fieldManager ? `field manager ${fieldManager}` : (suspect ?? 'a controller')}, as user ${username},`;
    // An Event about an object with no namespace would have to be in `default`, so this one claims ours.
    const regarding = {
      apiVersion: 'v1',
      kind: 'Node' as const,
      namespace: this.#context.namespace,
      name: node.name,
      uid: node.uid,
    };
    this.#report(
      regarding,
      nodeFightMessage(who, removed),
      removed.map(({ policy }) => policy),
    );
  }

  #report(regarding: Regarding & { kind: Undoing['kind'] }, note: string, policies: string[]): void {
    const { clock, log, namespace } = this.#context;
    const now = clock.now();
    const { startedAt, fightUntil } = this.#runs[regarding.kind].count(regarding.uid, now);
    if (fightUntil === undefined || now < (this.#due.get(regarding.uid) ?? 0)) return;
    for (const [uid, due] of this.#due) if (due <= now) this.#due.delete(uid);
    const intervalMs = Math.min(Math.max((now - startedAt) / 2, LEAST_INTERVAL_MS), MOST_INTERVAL_MS);
    this.#due.set(regarding.uid, now + intervalMs);
    const until = new Date(clock.date().getTime() + intervalMs + fightUntil - now).toISOString();
    log.warn({ kind: regarding.kind, name: regarding.name, detail: note }, 'another controller keeps undoing our work');
    const annotations = { [FIGHT_UNTIL]: until, [FIGHT_POLICIES]: [...new Set(policies)].join() };
    this.#recorder.record(regarding, 'OperatorFight', note, { namespace, annotations });
  }
}
