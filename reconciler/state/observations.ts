// What the loops have observed, and no object in the cluster shows. The loops never call each other: one records here,
// and status or another loop reads it. Each term as the leader starts with none.
import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../shared/api/meta.ts';
import type { Node } from '../../shared/api/node.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/reasons.ts';
import type { LastIntrusion, LastWindow } from '../../shared/api/policy/status.ts';
import type { DaemonSet, Workload } from '../../shared/api/workload.ts';
import type { UpdateNode } from '../../shared/decide/actions/actions.ts';
import type { Observations } from '../../shared/decide/cluster/observations.ts';
import type { WatchHealth } from '../../shared/kube/watch-health.ts';
import type { WatchContext } from '../../shared/kube/watch.ts';
import { WindowBackoff } from '../windows/backoff.ts';
import { type ChangeFeed, changeOf } from './changes.ts';
import { Fights } from './fights.ts';
import { GateHistory } from './gate-history.ts';
import { IdleEntries } from './idle-entries.ts';

export interface RunningBatch {
  /** The name of its marker, once that has been chosen. */
  name: string;
  nodes: readonly string[];
  policies: readonly string[];
}

/** A map that announces each change of its content. */
class Facts<V> {
  readonly #values = new Map<string, V>();
  readonly #onChange: (latest: V) => void;

  constructor(onChange: (latest: V) => void) {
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
    const latest = value ?? this.#values.get(key);
    if (latest === undefined || isDeepStrictEqual(this.#values.get(key), value)) return;
    if (value === undefined) this.#values.delete(key);
    else this.#values.set(key, value);
    this.#onChange(latest);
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
  readonly lastWindows = new Map<string, LastWindow>();
  readonly lastIntrusions: Facts<LastIntrusion>;
  /** The batches of windows that this leader is working on, by a number of their own. */
  readonly runningBatches: Facts<RunningBatch>;
  /** By node: when a pod on it was last given a toleration. */
  readonly podRepairedAt = new Map<string, number>();
  /** The node updates that have been sent and not answered, and so are in no cache yet. */
  readonly updatesInFlight = new Set<UpdateNode>();
  /** The DaemonSets whose release has been sent and not answered. */
  readonly releasesInFlight = new Set<DaemonSet>();
  readonly idleEntries: IdleEntries;
  readonly fights: Fights;
  readonly gates = new GateHistory();
  backoff = new WindowBackoff();
  readonly #obstacles = new Map<string, Why<ObstacleReason>>();
  readonly #changes: ChangeFeed;
  readonly #health: WatchHealth;
  #revision = 0;
  #mergesTolerations = false;

  constructor(changes: ChangeFeed, { clock, health }: WatchContext) {
    const updateStatus = (): void => changes.announce({ of: 'status' });
    this.nodeFailures = new Facts(updateStatus);
    this.releaseFailures = new Facts(updateStatus);
    this.runningBatches = new Facts((batch) => changes.announce({ of: 'marker', ...batch }));
    this.lastIntrusions = new Facts(updateStatus);
    this.fights = new Fights(clock, updateStatus);
    this.idleEntries = new IdleEntries(() => {
      this.#revision += 1;
      updateStatus();
    });
    this.#changes = changes;
    this.#health = health;
  }

  /** Grows with every change to what `State` exposes of this store. */
  get revision(): number {
    return this.#revision;
  }

  clear(): void {
    const facts = [this.nodeFailures, this.releaseFailures, this.lastWindows, this.lastIntrusions, this.runningBatches];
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

  mergesTolerations(): boolean {
    return this.#mergesTolerations;
  }

  setMergesTolerations(merges: boolean): void {
    if (merges === this.#mergesTolerations) return;
    this.#mergesTolerations = merges;
    this.#changes.announce({ of: 'status' });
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

  lastIntrusion({ uid }: Policy): LastIntrusion | undefined {
    return this.lastIntrusions.get(uid);
  }

  isFighting(daemonSet: DaemonSet, policy?: Policy): boolean {
    return this.fights.overTemplate(daemonSet, policy);
  }

  releaseFailure(daemonSet: DaemonSet): string | undefined {
    const cause = this.releaseFailures.get(keyOf(daemonSet));
    return cause && `it keeps ${daemonSet.steered ? 'what' : 'a toleration that'} no policy wants: ${cause}`;
  }

  replacedWorkloads({ uid }: Policy): ReturnType<Observations['replacedWorkloads']> {
    return this.fights.overPods().flatMap(({ policies, workload }) => (policies.includes(uid) ? workload : []));
  }

  nodeFight(node: Node, policy: Policy): string | undefined {
    return this.fights.onNode(node, policy);
  }

  watchFailure(): string | undefined {
    return this.#health.failure();
  }
}
