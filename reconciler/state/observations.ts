// What the loops have observed, and no object in the cluster shows. The loops never call each other: one records here,
// and status or another loop reads it. Each term as the leader starts with none.
import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { WorkloadEntry } from '../../shared/api/policy/spec.ts';
import type { LastWindow, ObstacleReason, Why } from '../../shared/api/policy/status.ts';
import type { DaemonSet, Workload } from '../../shared/api/workload.ts';
import type { UpdateNode } from '../../shared/decide/actions.ts';
import type { Observations } from '../../shared/decide/state/observations.ts';
import { WindowBackoff } from '../../shared/decide/windows/backoff.ts';
import { FIGHT_REPORT_MS, type Fight } from '../../shared/kube/events.ts';
import { Store } from '../../shared/kube/store.ts';
import type { Clock } from '../../shared/time.ts';
import { type Changes, changeOf } from './changes.ts';
import { IdleEntries } from './idle-entries.ts';

/** A fight is over once two of the webhook's reports have failed to come. */
const FIGHT_MS = 2.5 * FIGHT_REPORT_MS;

/** A map that announces each change of its content. */
class Facts<V> {
  readonly #values = new Map<string, V>();
  readonly #onChange: (key: string) => void;

  constructor(onChange: (key: string) => void) {
    this.#onChange = onChange;
  }

  get(key: string): V | undefined {
    return this.#values.get(key);
  }

  entries(): [string, V][] {
    return [...this.#values];
  }

  /** Undefined removes the fact. */
  set(key: string, value: V | undefined): void {
    if (isDeepStrictEqual(this.#values.get(key), value)) return;
    if (value === undefined) this.#values.delete(key);
    else this.#values.set(key, value);
    this.#onChange(key);
  }

  clear(): void {
    this.#values.clear();
  }
}

export class ObservationStore implements Observations {
  /** By node: why the last write to it failed. */
  readonly nodeFailures: Facts<string>;
  /** By DaemonSet: why its release keeps failing. It is still retried, but no finalizer waits for it. */
  readonly releaseFailures: Facts<string>;
  /** By the policy's uid. */
  readonly lastWindows: Facts<LastWindow>;
  /** By node: the policies of the window that this leader is working on there. */
  readonly runningWindows: Facts<string[]>;
  /** By node: when a pod on it was last given a toleration. */
  readonly podRepairedAt = new Map<string, number>();
  /** The node updates that have been sent and not answered, and so are in no cache yet. */
  readonly updatesInFlight = new Set<UpdateNode>();
  readonly idleEntries = new IdleEntries();
  /** The Events by which the webhook reports fights. A watch fills this. */
  readonly fightReports: Store<Fight>;
  backoff = new WindowBackoff();
  readonly #obstacles = new Map<string, Why<ObstacleReason>>();
  readonly #changes: Changes;
  readonly #clock: Clock;
  #revision = 0;

  constructor(changes: Changes, clock: Clock) {
    const updateStatus = (): void => changes.announce({ of: 'status' });
    this.nodeFailures = new Facts(updateStatus);
    this.releaseFailures = new Facts(updateStatus);
    this.lastWindows = new Facts(updateStatus);
    this.runningWindows = new Facts((name) => changes.announce({ of: 'window', name }));
    this.fightReports = new Store(updateStatus);
    this.#changes = changes;
    this.#clock = clock;
  }

  /** Grows with every change to what `State` exposes of this store. */
  get revision(): number {
    return this.#revision;
  }

  clear(): void {
    const facts = [this.nodeFailures, this.releaseFailures, this.lastWindows, this.runningWindows];
    for (const memory of [...facts, this.podRepairedAt, this.#obstacles]) memory.clear();
    this.backoff = new WindowBackoff();
    this.#revision += 1;
  }

  obstacle({ uid }: Workload): Why<ObstacleReason> | undefined {
    return this.#obstacles.get(uid);
  }

  /** Records what went wrong at an attempt to give the workload a toleration, or that nothing is wrong any more. */
  setObstacle(workload: Workload, obstacle: Why<ObstacleReason> | undefined): void {
    // Only the reason is compared. A message can differ every time, and each change makes the loop try again at once.
    if (this.#obstacles.get(workload.uid)?.reason === obstacle?.reason) return;
    if (obstacle) this.#obstacles.set(workload.uid, obstacle);
    else this.#obstacles.delete(workload.uid);
    this.#revision += 1;
    this.#changes.announce(changeOf(workload));
  }

  nodeFailure(node: string): string | undefined {
    return this.nodeFailures.get(node);
  }

  windowFailure(key: string, node: string): Why | undefined {
    return this.backoff.cause(key, node);
  }

  lastWindow({ uid }: Policy): LastWindow | undefined {
    return this.lastWindows.get(uid);
  }

  isFighting({ uid, injected }: DaemonSet): boolean {
    const since = this.#clock.date().getTime() - FIGHT_MS;
    return injected.length > 0 && this.fightReports.values().some((one) => one.daemonSetUid === uid && one.at > since);
  }

  isIdle(entry: WorkloadEntry): boolean {
    return this.idleEntries.has(entry);
  }
}
