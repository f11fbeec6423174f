import type { Meta } from '../api/meta.ts';
import type { Store } from './store.ts';
import { Watch, type WatchContext, type Watched } from './watch.ts';

/** A watch that runs only while some policy needs it, so that a cluster without such a policy does not pay for it. */
export class OptionalWatch<T extends Meta> {
  readonly #start: (stop: AbortSignal) => Watch<T>;
  #running: { watch: Watch<T>; stop: AbortController } | undefined;

  constructor(context: WatchContext, resource: Watched<T>, makeStore: () => Store<T>, signal: AbortSignal) {
    this.#start = (stop) => new Watch(context, resource, makeStore(), AbortSignal.any([signal, stop]));
  }

  /** Returns the watch, if this call has started it. */
  keep(isWanted: boolean): Watch<T> | undefined {
    if (isWanted === (this.#running !== undefined)) return undefined;
    this.#running?.stop.abort();
    const stop = new AbortController();
    this.#running = isWanted ? { watch: this.#start(stop.signal), stop } : undefined;
    return this.#running?.watch;
  }

  /** The store, once it holds a complete list. */
  get synced(): Store<T> | undefined {
    return this.#running?.watch.synced ? this.#running.watch.store : undefined;
  }

  resync(): Promise<void> | undefined {
    return this.#running?.watch.resync();
  }
}
