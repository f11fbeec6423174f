// Keeps what Karpenter and Kueue have in the cluster. A watch needs its kind to be served, and these kinds may come and go, so they
// are listed again and again.
import { isDeepStrictEqual } from 'node:util';
import { NO_NEIGHBOURS, type Neighbours } from '../../shared/api/neighbours.ts';
import { readNeighbours } from '../../shared/kube/neighbours.ts';
import type { WatchContext } from '../../shared/kube/watch.ts';
import { isAborted } from '../../shared/time.ts';
import type { ChangeFeed } from './changes.ts';

const [PRESENT_MS, ABSENT_MS, RETRY_MS, PATIENCE_MS] = [3000, 15_000, 1000, 15_000];
/** A long queue takes a while to list. That gets at most a thirtieth of the time. */
const REST_FACTOR = 30;

const failedIn = ({ unread }: Neighbours) => unread.flatMap(({ kinds, isDenied }) => (isDenied ? [] : kinds));

export class NeighbourCache {
  /** Resolves once the NodePools are known, since they say which taints stay. A list that keeps failing does not hold it up. */
  readonly ready: Promise<void>;
  #known = NO_NEIGHBOURS;
  #revision = 0;
  #resting = new AbortController();
  readonly #context: WatchContext & { changes: ChangeFeed };

  constructor(context: WatchContext & { changes: ChangeFeed }, signal: AbortSignal) {
    this.#context = context;
    signal.addEventListener('abort', () => this.hurry(), { once: true });
    this.ready = new Promise((resolve) => void this.#run(resolve, signal));
  }

  get revision(): number {
    return this.#revision;
  }

  readonly get = <K extends keyof Neighbours>(kind: K): Neighbours[K] => this.#known[kind];

  hurry(): void {
    this.#resting.abort();
  }

  async #run(onRead: () => void, signal: AbortSignal): Promise<void> {
    const { client, clock, log } = this.#context;
    const cancel = clock.after(PATIENCE_MS, onRead);
    while (!signal.aborted) {
      this.#resting = new AbortController();
      const started = clock.now();
      const found = await readNeighbours(client, this.#known);
      const failed = failedIn(found);
      if (failed.length > failedIn(this.#known).length) log.warn({ kinds: failed }, 'cannot list, and will try again');
      this.#take(found);
      if (!failed.includes('NodePools')) onRead();
      const isPresent = found.nodePools.length + found.flavors.length > 0;
      const leastMs = failed.length > 0 ? RETRY_MS : isPresent ? PRESENT_MS : ABSENT_MS;
      const busyMs = failed.length > 0 ? 0 : clock.now() - started;
      if (!isAborted(signal))
        await clock.pause(Math.max(leastMs, Math.min(REST_FACTOR * busyMs, 300_000)), this.#resting.signal);
    }
    cancel();
  }

  #take(found: Neighbours): void {
    const known = this.#known;
    if (isDeepStrictEqual(found, known)) return;
    [this.#known, this.#revision] = [found, this.#revision + 1];
    // Only the taints of a NodePool can alter a write.
    const taintsIn = ({ nodePools }: Neighbours) => nodePools.map(({ name, taints }) => [name, taints]);
    this.#context.changes.announce({
      of: isDeepStrictEqual(taintsIn(found), taintsIn(known)) ? 'status' : 'everything',
    });
  }
}
