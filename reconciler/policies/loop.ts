// The loop that keeps each policy's finalizer and status.
import { isDeepStrictEqual } from 'node:util';
import { POLICY_FINALIZER } from '../../shared/api/names.ts';
import { type Policy, type StoredPolicy, sameIntent } from '../../shared/api/policy/policy.ts';
import type { Status } from '../../shared/api/policy/status.ts';
import { finalizerChange } from '../../shared/decide/actions/actions.ts';
import { entriesWithNothing } from '../../shared/decide/actions/unmatched-entries.ts';
import { currentStatus } from '../../shared/decide/forecast/dry-run.ts';
import { waitsOf } from '../../shared/decide/status/gate-survey.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { ifFound, jsonPatch } from '../../shared/kube/requests.ts';
import { POLICIES } from '../../shared/kube/resources.ts';
import { timestamp } from '../../shared/time.ts';
import { type Context, follow, gatherMs, makeQueue, runInSlices } from '../context.ts';
import type { Change } from '../state/changes.ts';
import { IDLE_RECHECK_MS } from '../state/idle-entries.ts';
import { keepFinalizer } from './finalizer.ts';
import { measureFights, measurePolicy } from './gauges.ts';
import { Interests } from './interests.ts';
import { PolicyWarnings } from './warnings.ts';

/** A status is costly in a large cluster, above all a dry run's. Working it out gets at most a tenth of the time. */
const REST_FACTOR = 10;

/** Many fights may end one after another, and each would cost a status. */
const LEAST_RECHECK_MS = 2000;

export class PolicyLoop {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #warnings: PolicyWarnings;
  /** For each policy that has a status, and so has metrics: how long the last status took to work out. */
  readonly #costs = new Map<string, { generation: number; ms: number }>();
  /** By policy: what its last status read. A policy that has no entry is waiting for something, so any change wakes it. */
  readonly #interests = new Map<string, Interests>();

  constructor(context: Context) {
    this.#context = context;
    this.#warnings = new PolicyWarnings(context);
    this.#queue = makeQueue(context, 'policies', { concurrency: 4, handle: (name) => this.#reconcile(name) });
    follow(context, (change) => this.#enqueue(change));
  }

  #enqueue(change: Change): void {
    const { policies } = this.#context.caches.cluster;
    const delay = 2 * gatherMs(this.#context, 50);
    for (const policy of policies.stored.filter((one) => this.#isWokenBy(change, one))) {
      // Someone who has edited or deleted the policy is waiting for the answer, so that gets no rest first.
      const last = this.#costs.get(policy.name);
      const restMs = last?.generation === policy.generation ? REST_FACTOR * last.ms : 0;
      this.#queue.addAfter(policy.name, Math.max(delay, restMs));
    }
    if (change.of !== 'everything') return;
    for (const name of this.#costs.keys()) if (!policies.get(name)) this.#queue.add(name);
    for (const policy of policies.enforced) if (finalizerChange(policy, true)) this.#queue.add(policy.name);
  }

  #isWokenBy(change: Change, { name, deleting }: StoredPolicy): boolean {
    if (change.of === 'status') return change.policies?.includes(name) ?? true;
    // The finalizer of a policy that is being deleted waits for nodes, DaemonSets and markers alike.
    if (change.of === 'everything' || deleting) return true;
    if (change.of === 'marker') return change.policies.includes(name);
    return this.#interests.get(name)?.areTouchedBy(change.versions) ?? true;
  }

  async #reconcile(name: string): Promise<void> {
    const { caches, clock, observed } = this.#context;
    this.#interests.delete(name);
    const untilFightEnds = observed.fights.expire();
    measureFights(this.#context);
    const stored = caches.policies.store.get(name);
    if (!stored) {
      this.#costs.delete(name);
      this.#warnings.forget(name);
      return measurePolicy(this.#context, name, undefined);
    }
    if (untilFightEnds !== undefined) this.#queue.addAfter(name, Math.max(untilFightEnds, LEAST_RECHECK_MS));
    if (await keepFinalizer(this.#context, stored)) return;
    if (stored.deleting && !stored.finalizers.includes(POLICY_FINALIZER)) return;

    // Decisions know a policy by the object in the PolicySet, which has the same spec as `stored` but an older status.
    const policy = caches.cluster.policies.get(name);
    if (!policy || !sameIntent(policy, stored)) return;
    if (policy.invalid === undefined && !(await this.#prepare(policy, stored.status))) return;

    const basis = { observed, before: stored.status, now: timestamp(clock.date()) };
    const interests = new Interests(caches.cluster);
    this.#interests.set(name, interests);
    const steps = interests.noteDuring(currentStatus(policy, caches.cluster, basis));
    const { result: status, busyMs } = await runInSlices(this.#context, steps);
    this.#costs.set(name, { generation: policy.generation, ms: busyMs });
    await measurePolicy(this.#context, name, status);
    if (!isDeepStrictEqual(status, stored.status)) await this.#writeStatus(stored, status);
    if (status.conditions?.some(({ reason }) => reason === 'ScalingUp'))
      this.#queue.addAfter(name, LEAST_RECHECK_MS + REST_FACTOR * busyMs);
    if (policy.invalid === undefined && policy.mode === 'Enforce' && !policy.deleting)
      await this.#warn(policy, stored.status, status);
  }

  async #warn(policy: Policy, before: Status, after: Status): Promise<void> {
    this.#warnings.report(policy, before, after);
    const { cluster } = this.#context.caches;
    const { result: waits } = await runInSlices(
      this.#context,
      waitsOf(cluster.policies.versionOf(policy), cluster, after),
    );
    const nextMs = this.#warnings.reportStuck(policy, waits);
    if (nextMs < Infinity) this.#queue.addAfter(policy.name, nextMs);
  }

  /** Looks up what no watch tells, and returns whether enough is known for a status. */
  async #prepare(policy: Policy, before: Status): Promise<boolean> {
    const { client, caches, clock, observed } = this.#context;
    const { cluster } = caches;
    if (observed.watchFailure() !== undefined) return true;
    // A new leader keeps its predecessor's status until it has listed the pods, and a dry run does not guess.
    if (!cluster.knowsPods(cluster.scopeOf(policy)) || (policy.exclusive && !caches.pools.synced)) {
      return before.observedGeneration !== policy.generation && policy.mode !== 'DryRun';
    }
    if (await observed.idleEntries.refresh(client, entriesWithNothing(policy, cluster), clock.now())) {
      this.#queue.addAfter(policy.name, IDLE_RECHECK_MS);
    }

    return caches.cluster === cluster;
  }

  async #writeStatus(policy: StoredPolicy, status: Status): Promise<void> {
    const { client, caches } = this.#context;
    const patch = [
      { op: 'replace', path: '/metadata/resourceVersion', value: policy.resourceVersion },
      { op: 'add', path: '/status', value: status },
    ];
    const raw = await ifFound(jsonPatch(client, `${POLICIES.path(policy)}/status`, patch));
    if (raw) caches.policies.store.observe(POLICIES.parse(raw));
  }
}
