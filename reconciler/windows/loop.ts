// Decides which batches of windows start next.
import type { Policy } from '../../shared/api/policy/policy.ts';
import { MAX_SAMPLES } from '../../shared/api/policy/status.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { type Batch, FIRST_BATCH_SIZE, batchesOf, nextBatchSize } from '../../shared/decide/windows/batches.ts';
import {
  type Candidate,
  type Circumstances,
  type Window,
  chooseWindows,
} from '../../shared/decide/windows/candidates.ts';
import { messageOf } from '../../shared/errors.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { type Context, follow, gatherMs, makeQueue, runInSlices } from '../context.ts';
import { type BatchHooks, runBatch } from './batch.ts';
import { Recovery } from './recovery.ts';
import { type WindowContext, WindowReports } from './reports.ts';
import { NodeRest } from './rest.ts';
import { MOST_OPEN, Slots } from './slots.ts';
import { awaitsVolume } from './volumes.ts';

const SCAN = 'scan';
const CLAIM_RECHECK_MS = 2000;
/** The API server evaluates the guard once for each marker, on every binding and every update of a pod's status. */
const MAX_MARKERS = 16;

export class WindowLoop {
  readonly #context: WindowContext;
  readonly #slots: Slots;
  readonly #rest = new NodeRest();
  readonly #recovery: Recovery;
  readonly #scans: WorkQueue;
  readonly #running = new Set<Promise<void>>();
  /** The uids of the waiting pods that a batch is serving. */
  readonly #entering = new Set<string>();
  /** By workload: when it last had a batch, so that workloads take turns, and how many nodes its next may have. */
  readonly #served = new Map<string, { at: number; size: number }>();
  #batchCount = 0;

  /** Starts to close the windows that an earlier leader left. It opens none until `start` is called. */
  constructor(context: Context) {
    this.#context = { ...context, reports: new WindowReports(context) };
    this.#slots = new Slots(context.caches);
    this.#scans = makeQueue(context, 'windows', { concurrency: 1, handle: () => this.#scan() });
    this.#recovery = new Recovery(this.#context);
  }

  start(): void {
    follow(this.#context, (change) => {
      if (change.of === 'pod') this.#noteDeparture(change.pod);
      if (change.of !== 'status' && change.of !== 'unlisted') this.#scans.addAfter(SCAN, gatherMs(this.#context, 20));
    });
  }

  /** A pod that is terminating still takes its room. */
  #noteDeparture({ uid, nodeName }: Pod): void {
    const { caches, clock, observed } = this.#context;
    if (nodeName && !caches.pods.onNode(nodeName).some((pod) => pod.uid === uid && !pod.finished))
      observed.backoff.roomFreed(nodeName, clock.now());
  }

  /** For the end of the term: resolves once every window has had its chance to close. */
  async settled(): Promise<void> {
    await Promise.all(this.#running);
    await this.#recovery.finish();
  }

  #hasRoom(policies: readonly Policy[]): boolean {
    const { caches, observed } = this.#context;
    // A marker that is left only for a node which refuses the closing write must not hold up all the others.
    const working = caches.markers.store
      .values()
      .filter(({ nodes }) => !nodes.every((name) => observed.nodeFailure(name)));
    return Math.max(working.length, this.#running.size) < MAX_MARKERS && this.#slots.spare(policies) > 0;
  }

  async #scan(): Promise<void> {
    const { caches, signal } = this.#context;
    if (
      !caches.cluster.policies.unsuspended.some(
        (policy) => policy.fallback.mode === 'Untaint' && this.#hasRoom([policy]),
      )
    )
      return;
    const { result: chosen } = await runInSlices(this.#context, chooseWindows(caches.cluster, this.#circumstances()));
    if (chosen.length + this.#running.size === 0) this.#served.clear();

    const windows: Window[] = [];
    for (const { node, candidates } of chosen) {
      const due: Candidate[] = [];
      for (const candidate of candidates) if (!(await this.#awaitsVolumes(candidate))) due.push(candidate);
      if (due.length > 0) windows.push({ node, candidates: due });
    }
    for (const batch of batchesOf(windows)) if (!signal.aborted && this.#hasRoom(batch.policies)) this.#start(batch);
  }

  #circumstances(): Circumstances {
    const { caches, clock, observed } = this.#context;
    const busy = new Set(observed.runningBatches.entries().flatMap(([, { nodes }]) => nodes));
    const isBefore = (time: number): boolean => {
      const isEarly = clock.now() < time;
      if (isEarly) this.#scans.addAfter(SCAN, time - clock.now());
      return isEarly;
    };
    const hasRoom = new Map(
      caches.cluster.policies.unsuspended.map((policy) => [policy.name, this.#hasRoom([policy])]),
    );
    return {
      isNodeFree: ({ name, uid }) =>
        !busy.has(name) && caches.markersOf(name).length === 0 && !isBefore(this.#rest.notBefore(uid)),
      mustWait: (pods) =>
        pods.some(({ uid }) => this.#entering.has(uid)) ||
        pods.slice(0, 1).some((pod) => isBefore(observed.backoff.pausedUntil(workloadKey(pod)))),
      strikes: (candidate) =>
        !candidate.policies.every(({ name }) => hasRoom.get(name)) || isBefore(observed.backoff.notBefore(candidate))
          ? Infinity
          : observed.backoff.strikes(candidate),
      lastServed: (key) => this.#served.get(key)?.at ?? 0,
      maxPodWindows: MOST_OPEN,
    };
  }

  async #awaitsVolumes({ entrants }: Candidate): Promise<boolean> {
    for (const entrant of entrants) {
      const waits =
        entrant.kind === 'Pod' && (await awaitsVolume(this.#context.client, entrant).catch(() => undefined));
      if (!waits) return false;
    }
    this.#scans.addAfter(SCAN, CLAIM_RECHECK_MS);
    return true;
  }

  #start(whole: Batch): void {
    const { clock, log, observed } = this.#context;
    const keys = whole.entrants.map(workloadKey);
    const size = Math.min(...keys.map((key) => this.#served.get(key)?.size ?? FIRST_BATCH_SIZE));
    const batch = { ...whole, windows: whole.windows.slice(0, Math.max(size, this.#slots.spare(whole.policies))) };
    const [id, nodes] = [String(++this.#batchCount), batch.windows.map(({ node }) => node.name)];
    const policies = batch.policies.map(({ name }) => name);
    const serve = (next: number): void => keys.forEach((key) => this.#served.set(key, { at: clock.now(), size: next }));
    let armed: { at: number; nodes: readonly string[] } | undefined;

    let isOpening = true;
    const endOpening = (): void => {
      if (!isOpening) return;
      isOpening = false;
      for (const name of nodes) this.#slots.release(name);
      for (const { uid } of batch.entrants) this.#entering.delete(uid);
      this.#scans.add(SCAN);
    };
    const hooks: BatchHooks = {
      slots: this.#slots,
      onArming: (marker) => {
        armed = { at: clock.now(), nodes: marker.nodes };
        observed.runningBatches.set(id, { name: marker.name, nodes, policies });
        for (const name of nodes) if (!marker.nodes.includes(name)) this.#slots.release(name);
      },
      onOpened: (counts) => {
        serve(nextBatchSize(size, counts));
        endOpening();
      },
    };

    serve(size);
    for (const name of nodes) this.#slots.enqueue(name, batch.policies);
    for (const { kind, uid } of batch.entrants) if (kind === 'Pod') this.#entering.add(uid);
    observed.runningBatches.set(id, { name: '', nodes, policies });
    const done: Promise<void> = runBatch(this.#context, batch, hooks)
      .catch((error: unknown) =>
        log.warn(
          { nodes: nodes.slice(0, MAX_SAMPLES), error: messageOf(error) },
          'cannot finish a batch of windows yet',
        ),
      )
      .finally(() => {
        endOpening();
        for (const { node } of batch.windows)
          if (armed?.nodes.includes(node.name)) this.#rest.guarded(node.uid, armed.at, clock.now());
        this.#running.delete(done);
        observed.runningBatches.set(id, undefined);
      });
    this.#running.add(done);
  }
}
