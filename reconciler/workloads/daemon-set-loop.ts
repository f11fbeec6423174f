// The loop that has admission add what it missed to a DaemonSet's template, and releases what is no longer wanted.
import { keyOf } from '../../shared/api/meta.ts';
import { NAME, RELEASE } from '../../shared/api/names.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/reasons.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import {
  type Action,
  type AddExclusions,
  type AddTolerations,
  type Release,
  heldOn,
  nextAction,
} from '../../shared/decide/actions/actions.ts';
import { mayBeSteeredAway } from '../../shared/decide/actions/exclusions.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { lacking } from '../../shared/decide/injection/exclusions.ts';
import { ourTolerations } from '../../shared/decide/injection/injection.ts';
import { whyUndone } from '../../shared/decide/injection/interference.ts';
import { hiddenFromWebhook } from '../../shared/decide/injection/obstacles.ts';
import { describeEntries, entryOf } from '../../shared/decide/injection/template-exclusions.ts';
import { isTolerated } from '../../shared/decide/kubernetes/tolerations.ts';
import { messageOf } from '../../shared/errors.ts';
import { hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { DRY_RUN, mergePatch } from '../../shared/kube/requests.ts';
import { DAEMON_SETS, WEBHOOK_CONFIGURATIONS, read } from '../../shared/kube/resources.ts';
import { type Context, NotYet, follow, gatherMs, makeQueue, policyEvent } from '../context.ts';
import type { Change } from '../state/changes.ts';
import { Interference, isSeenByWebhook, release, stillRecorded } from './release.ts';
import { Grace, RECHECK_MS, describeFailure, refusal, reportAdded, reportRolled } from './repairs.ts';

type Repair = AddTolerations | AddExclusions;

const isRepair = (action: Action | undefined): action is Repair =>
  action?.type === 'AddTolerations' || action?.type === 'AddExclusions';

export class DaemonSetLoop {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #grace: Record<'repair' | 'release', Grace>;

  /** DaemonSets with a release that is held back, or an exclusion that is not due yet. Nearly any change may end that. */
  readonly #held = new Set<string>();

  constructor(context: Context) {
    this.#context = context;
    this.#grace = { repair: new Grace(context), release: new Grace(context) };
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
    } else {
      if (change.of === 'daemonSet') this.#queue.add(change.key);
      for (const key of this.#held) this.#queue.addAfter(key, gatherMs(this.#context, 20));
    }
  }

  async #reconcile(key: string): Promise<void> {
    const { caches, observed } = this.#context;
    const daemonSet = caches.daemonSets.store.get(key);
    if (!daemonSet) {
      this.#held.delete(key);
      for (const grace of Object.values(this.#grace)) grace.reset(key);
      return observed.releaseFailures.set(key, undefined);
    }
    const first = nextAction(daemonSet, caches.cluster, { retriesRepair: true });
    const obstacle = isRepair(first) ? await this.#repair(daemonSet, first) : undefined;
    if (obstacle) this.#queue.addAfter(key, RECHECK_MS);
    else this.#grace.repair.reset(key);
    observed.setObstacle(daemonSet, obstacle);
    const action = nextAction(daemonSet, caches.cluster);
    // A repair that has succeeded changes the DaemonSet, which brings its key back here.
    if (!isRepair(action)) await this.#release(daemonSet, action?.type === 'Release' ? action : undefined);
  }

  /**
   * Sends an empty patch, so that the webhook adds what is missing. Patching the list would take it over from its
   * owner.
   */
  async #repair(daemonSet: DaemonSet, repair: Repair): Promise<Why<ObstacleReason> | undefined> {
    const { client, caches } = this.#context;
    const path = DAEMON_SETS.path(daemonSet);
    const isRepaired = (after: DaemonSet): boolean =>
      repair.type === 'AddTolerations'
        ? repair.taints.every((taint) => isTolerated(taint, after.tolerations))
        : lacking(after, repair.exclusions).length === 0;
    const entries = repair.type === 'AddTolerations' ? repair.taints.map(textOf) : repair.exclusions.map(entryOf);
    // The webhook leaves an exclusive pool open to a DaemonSet that exists, unless it is asked. Its pods may have changed.
    const ask = { resourceVersion: daemonSet.resourceVersion, annotations: { [RELEASE]: entries.join() } };
    const patch = repair.type === 'AddTolerations' ? {} : { metadata: ask };
    let cause = `admission does not add the ${repair.type === 'AddTolerations' ? 'toleration' : 'node affinity'}`;
    try {
      // A dry run goes first, since another webhook may change something at every patch, and each change rolls the
      // DaemonSet.
      const trial = DAEMON_SETS.parse(await mergePatch(client, path, patch, DRY_RUN));
      if (isRepaired(trial)) {
        const after = DAEMON_SETS.parse(await mergePatch(client, path, patch));
        caches.daemonSets.store.observe(after);
        if (isRepaired(after)) return void reportAdded(this.#context, daemonSet, entries);
      } else {
        const undoing = whyUndone(trial);
        if (undoing && (await isSeenByWebhook(client, daemonSet))) return undoing;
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
    if (this.#grace.repair.excuses(keyOf(daemonSet))) throw new NotYet(cause);
    return { reason: 'WebhookUnreachable', message: `the webhook is unreachable: ${cause}` };
  }

  async #release(daemonSet: DaemonSet, action: Release | undefined): Promise<void> {
    const { client, caches, observed, log, metrics } = this.#context;
    const key = keyOf(daemonSet);
    if (heldOn(daemonSet, caches.cluster).length > 0 || mayBeSteeredAway(daemonSet, caches.cluster))
      this.#held.add(key);
    else this.#held.delete(key);
    if (!action) {
      this.#grace.release.reset(key);
      return observed.releaseFailures.set(key, undefined);
    }
    const entries = { release: action.release, orphan: action.orphan };
    const inFlight = [...observed.updatesInFlight].flatMap(({ desired }) => desired.taints);
    const ours = ourTolerations(daemonSet);
    const released = action.release.map((entry) => ours.get(entry)).filter((one) => one !== undefined);
    if (inFlight.some((taint) => taint.effect === 'NoExecute' && isTolerated(taint, released))) {
      throw new NotYet('a node is being written with a taint that it tolerates');
    }

    observed.releasesInFlight.add(daemonSet);
    try {
      const after = await release(client, action);
      metrics.workloadWrites.inc({ kind: 'DaemonSet', action: 'release' });
      log.info({ name: key, ...entries }, 'released tolerations');
      const note = `released ${[...entries.release, ...entries.orphan].join(', ')} from ${workloadKey(daemonSet)}`;
      for (const policy of caches.cluster.policies.valid) {
        if (caches.cluster.protects(policy, daemonSet) || action.release.includes(entryOf({ policy: policy.name })))
          policyEvent(this.#context, policy.name, 'TolerationsReleased', note);
      }
      const removed = action.release.filter((entry) => !stillRecorded(action, after).includes(entry));
      const verb = action.exclusions.length > 0 ? 'replaced' : 'removed';
      if (removed.length > 0)
        reportRolled(
          this.#context,
          daemonSet,
          `${verb} ${describeEntries(removed)} ${verb === 'removed' ? 'from' : 'in'} the template`,
        );
      caches.daemonSets.store.observe(after);
      this.#queue.add(key);
    } catch (error) {
      const isLasting = isRefusal(error) || error instanceof Interference;
      if (hasStatus(error, 404, 409) || (!isLasting && this.#grace.release.excuses(key))) throw error;
      if (!observed.releaseFailures.get(key))
        log.warn({ name: key, ...entries, error: messageOf(error) }, 'cannot release tolerations');
      observed.releaseFailures.set(key, describeFailure(error));
      this.#queue.addAfter(key, RECHECK_MS);
    } finally {
      observed.releasesInFlight.delete(daemonSet);
    }
  }
}
