// Finishes every batch that has a marker and that this leader is not working on: one that an earlier leader left, or
// one with a window whose closing failed.
import { recordsClosingOf } from '../../shared/decide/kubernetes/lift.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { type Context, follow, makeQueue } from '../context.ts';
import { CLOSE_RETRY_MS, disarmWhenSafe, finishBatch, possiblyOpened } from './finish.ts';
import { type WindowContext, WindowReports } from './reports.ts';

export class Recovery {
  readonly #context: WindowContext;
  readonly #queue: WorkQueue;

  constructor(context: WindowContext) {
    const { caches, observed, reports } = context;
    this.#context = context;
    this.#queue = makeQueue(context, 'recovery', {
      // A marker keeps its place here while it waits to be disarmed, and no open window may wait behind that.
      concurrency: 128,
      maxRetryMs: CLOSE_RETRY_MS,
      handle: async (name) => {
        reports.guarded(caches.markers.store.values());
        const marker = caches.marker(name);
        const isRunning = observed.runningBatches.entries().some(([, batch]) => batch.name === name);
        if (marker && !isRunning) await finishBatch(context, marker, possiblyOpened(context, marker));
      },
    });
    for (const { name } of caches.markers.store.values()) this.#queue.add(name, 'urgent');
    follow(context, (change) => {
      if (change.of === 'marker') this.#queue.add(change.name, 'urgent');
    });
  }

  /** For the end of the term: one last attempt at whatever is still open. */
  async finish(): Promise<void> {
    await this.#queue.settled();
    const markers = this.#context.caches.markers.store.values();
    await Promise.allSettled(markers.map((marker) => finishBatch(this.#context, marker, [])));
  }
}

/**
 * For a leader that has handed over, in case it has no successor. A closed window can never be opened again, so
 * disarming it needs no Lease.
 */
export async function disarmClosedWindows(base: Context): Promise<void> {
  const context = { ...base, reports: new WindowReports(base) };
  const { markers, nodes } = context.caches;
  const closed = markers.store
    .values()
    .filter((marker) => marker.nodes.every((name) => recordsClosingOf(nodes.store.get(name), marker)));
  await Promise.allSettled(
    closed.map((marker) => disarmWhenSafe(context, marker, marker.nodes, possiblyOpened(context, marker))),
  );
}
