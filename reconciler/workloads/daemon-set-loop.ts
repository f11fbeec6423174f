// The loop that has admission add what it missed to a DaemonSet's template, and releases what is no longer wanted.
import { keyOf } from '../../shared/api/meta.ts';
import { NAME } from '../../shared/api/names.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/status.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import { type AddTolerations, tolerationRelease, tolerationRepair } from '../../shared/decide/actions.ts';
import { workloadKey } from '../../shared/decide/admission/matching.ts';
import { hiddenFromWebhook } from '../../shared/decide/admission/obstacles.ts';
import { unwantedTolerations } from '../../shared/decide/admission/release.ts';
import { isTolerated } from '../../shared/decide/scheduling/tolerations.ts';
import { messageOf } from '../../shared/errors.ts';
import { hasStatus, isRefusal } from '../../shared/kube/client.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { DRY_RUN, mergePatch } from '../../shared/kube/requests.ts';
import { DAEMON_SETS, WEBHOOK_CONFIGURATIONS, read } from '../../shared/kube/resources.ts';
import { type Context, NotYet, follow, gatherMs, makeQueue, policyEvent } from '../context.ts';
import type { Change } from '../state/changes.ts';
import { releaseTolerations } from './release.ts';
import { RECHECK_MS, refusal, reportAdded } from './repairs.ts';

export class DaemonSetLoop {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  /** Since when each DaemonSet's repair, or its release, has been failing. */
  readonly #failingSince = { repair: new Map<string, number>(), release: new Map<string, number>() };

  /** DaemonSets with a toleration that waits for a taint to go. */
  readonly #held = new Set<string>();

  constructor(context: Context) {
    this.#context = context;
    this.#queue = makeQueue(context, 'daemonsets', {
      concurrency: 4,
      maxRetryMs: 2000,
      handle: (key) => this.#reconcile(key),
    });
    follow(context, (change) => this.#enqueue(change));
  }

  #enqueue(change: Change): void {
    if (change.of === 'everything') {
      for (const daemonSet of this.#context.caches.daemonSets.store.values()) this.#queue.add(keyOf(daemonSet));
    } else if (change.of === 'daemonSet') {
      this.#queue.add(change.key);
    } else if (change.of === 'node') {
      for (const key of this.#held) this.#queue.addAfter(key, gatherMs(this.#context, 20));
    }
  }

  async #reconcile(key: string): Promise<void> {
    const { caches, observed } = this.#context;
    const daemonSet = caches.daemonSets.store.get(key);
    if (!daemonSet) {
      for (const memory of [this.#held, ...Object.values(this.#failingSince)]) memory.delete(key);
      return observed.releaseFailures.set(key, undefined);
    }
    const repair = tolerationRepair(daemonSet, caches.cluster);
    const obstacle = repair && (await this.#repair(repair));
    if (obstacle) this.#queue.addAfter(key, RECHECK_MS);
    else this.#failingSince.repair.delete(key);
    observed.setObstacle(daemonSet, obstacle);
    if (obstacle || !repair) await this.#release(daemonSet);
  }

  /** Sends an empty patch, so that the webhook adds the toleration. Patching the list would take it over from its owner. */
  async #repair({
    target: daemonSet,
    taints: missed,
  }: AddTolerations<DaemonSet>): Promise<Why<ObstacleReason> | undefined> {
    const { client, caches } = this.#context;
    const path = DAEMON_SETS.path(daemonSet);
    const isRepaired = ({ tolerations }: DaemonSet): boolean =>
      missed.every((taint) => isTolerated(taint, tolerations));
    let cause = 'admission does not add the toleration';
    try {
      // A dry run goes first, since another webhook may change something at every patch, and each change rolls the DaemonSet.
      if (isRepaired(DAEMON_SETS.parse(await mergePatch(client, path, {}, DRY_RUN)))) {
        const after = DAEMON_SETS.parse(await mergePatch(client, path, {}));
        caches.daemonSets.store.observe(after);
        if (isRepaired(after)) return void reportAdded(this.#context, daemonSet, missed.map(textOf));
      }
    } catch (error) {
      if (isRefusal(error)) return refusal(error);
      if (!hasStatus(error, 500)) throw error;
      cause = error.message;
    }
    const namespace = caches.namespaces.store.get(daemonSet.namespace);
    const hidden =
      namespace && hiddenFromWebhook(await read(client, WEBHOOK_CONFIGURATIONS, { name: NAME }), namespace);
    if (hidden) return hidden;
    if (this.#isWithinGrace('repair', daemonSet)) throw new NotYet(cause);
    return { reason: 'WebhookUnreachable', message: `the webhook is unreachable: ${cause}` };
  }

  async #release(daemonSet: DaemonSet): Promise<void> {
    const { client, caches, observed, log, metrics } = this.#context;
    const key = keyOf(daemonSet);
    if (unwantedTolerations(daemonSet, caches.cluster).held.length > 0) this.#held.add(key);
    else this.#held.delete(key);
    const action = tolerationRelease(daemonSet, caches.cluster);
    if (!action) {
      this.#failingSince.release.delete(key);
      return observed.releaseFailures.set(key, undefined);
    }
    const entries = { release: action.release, orphan: action.orphan };
    const inFlight = [...observed.updatesInFlight].flatMap(({ desired }) => desired.taints);
    if (inFlight.some((taint) => taint.effect === 'NoExecute' && action.release.includes(textOf(taint)))) {
      throw new NotYet('a node is being written with a taint that it tolerates');
    }

    try {
      const after = await releaseTolerations(client, action);
      metrics.workloadWrites.inc({ kind: 'DaemonSet', action: 'release' });
      log.info({ name: key, ...entries }, 'released tolerations');
      const note = `released ${[...entries.release, ...entries.orphan].join(', ')} from ${workloadKey(daemonSet)}`;
      for (const policy of caches.cluster.policies.valid.filter((one) => caches.cluster.protects(one, daemonSet))) {
        policyEvent(this.#context, policy.name, 'TolerationsReleased', note);
      }
      caches.daemonSets.store.observe(after);
      this.#queue.add(key);
    } catch (error) {
      if (hasStatus(error, 404, 409) || (!isRefusal(error) && this.#isWithinGrace('release', daemonSet))) throw error;
      if (!observed.releaseFailures.get(key))
        log.warn({ name: key, ...entries, error: messageOf(error) }, 'cannot release tolerations');
      observed.releaseFailures.set(key, messageOf(error));
      this.#queue.addAfter(key, RECHECK_MS);
    }
  }

  /** A failure counts only once it has lasted for --webhook-grace, since the webhook may merely be starting. */
  #isWithinGrace(work: 'repair' | 'release', daemonSet: DaemonSet): boolean {
    const since = this.#failingSince[work].get(keyOf(daemonSet)) ?? this.#context.clock.now();
    this.#failingSince[work].set(keyOf(daemonSet), since);
    return this.#context.clock.now() - since < this.#context.webhookGraceSeconds * 1000;
  }
}
