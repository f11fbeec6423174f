// Closes every window that has a marker and that this leader is not working on: one that an earlier leader left, or
// one whose closing failed.
import type { Marker } from '../../shared/api/marker.ts';
import { hasTaintsInPlace, recordsClosingOf } from '../../shared/decide/windows/lift.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { type Context, follow, makeQueue } from '../context.ts';
import { type WindowContext, disarmWhenSafe, recoverWindow } from './lifecycle.ts';
import { WindowReports } from './reports.ts';

/** This is short, because a node stays without its taints until the retry succeeds. */
const MAX_RETRY_MS = 1000;

export class Recovery {
  readonly #context: WindowContext;
  readonly #queue: WorkQueue;

  constructor(context: WindowContext) {
    const { caches, observed, reports } = context;
    this.#context = context;
    this.#queue = makeQueue(context, 'recovery', {
      concurrency: 16,
      maxRetryMs: MAX_RETRY_MS,
      handle: async (name) => {
        reports.guarded(this.#markers());
        const marker = caches.markerOf(name);
        if (marker && !observed.runningWindows.get(name)) await recoverWindow(context, marker);
      },
    });
    for (const { name } of this.#markers()) this.#queue.add(name, 'urgent');
    follow(context, (change) => {
      if (change.of === 'window') this.#queue.add(change.name, 'urgent');
    });
  }

  /** For the end of the term: one last attempt at whatever is still open. */
  async finish(): Promise<void> {
    await this.#queue.settled();
    const open = this.#markers().filter(({ name }) => !hasTaintsInPlace(this.#context.caches.nodes.store.get(name)));
    await Promise.allSettled(open.map((marker) => recoverWindow(this.#context, marker)));
  }

  #markers(): Marker[] {
    return [...this.#context.caches.markers.store.values()];
  }
}

/**
 * For a leader that has handed over, in case it has no successor. A closed window can never be opened again, so
 * disarming it needs no Lease.
 */
export async function disarmClosedWindows(base: Context): Promise<void> {
  const context = { ...base, reports: new WindowReports(base) };
  const { markers, nodes } = context.caches;
  const closed = markers.store.values().filter((marker) => recordsClosingOf(nodes.store.get(marker.name), marker));
  await Promise.allSettled(closed.map((marker) => disarmWhenSafe(context, marker, nodes.store.get(marker.name))));
}
