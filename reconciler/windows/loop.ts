// Decides which windows open next.
import { groupBy } from '../../shared/api/group-by.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import { type Candidate, windowCandidates } from '../../shared/decide/windows/candidates.ts';
import { hasTaintsInPlace } from '../../shared/decide/windows/lift.ts';
import { messageOf } from '../../shared/errors.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { type Context, follow, gatherMs, makeQueue } from '../context.ts';
import { guardedNodes } from './guarded-nodes.ts';
import { type WindowContext, runWindow } from './lifecycle.ts';
import { Recovery } from './recovery.ts';
import { WindowReports } from './reports.ts';
import { awaitsVolume } from './volumes.ts';

const SCAN = 'scan';
const CLAIM_RECHECK_MS = 2000;

export class WindowLoop {
  readonly #context: WindowContext;
  /** The windows that this term opened, by node. */
  readonly #running = new Map<string, { candidates: Candidate[]; done: Promise<void> }>();
  /** When each workload last had a window, so that workloads take turns. */
  #served = new Map<string, number>();
  readonly #recovery: Recovery;
  readonly #scans: WorkQueue;

  /** Starts to close the windows that an earlier leader left. It opens none until `start` is called. */
  constructor(context: Context) {
    this.#context = { ...context, reports: new WindowReports(context) };
    this.#scans = makeQueue(context, 'windows', { concurrency: 1, handle: () => this.#scan() });
    this.#recovery = new Recovery(this.#context);
  }

  start(): void {
    follow(this.#context, () => this.#scans.addAfter(SCAN, gatherMs(this.#context, 20)));
  }

  /** For the end of the term: resolves once every window has had its chance to close. */
  async settled(): Promise<void> {
    await Promise.all([...this.#running.values()].map(({ done }) => done));
    await this.#recovery.finish();
  }

  #hasRoom({ name, fallback }: Policy): boolean {
    // A node that has its taints but refuses the closing write must not hold up all the others.
    const { observed, caches } = this.#context;
    const isStuck = (node: string): boolean =>
      observed.nodeFailure(node) !== undefined && hasTaintsInPlace(caches.nodes.store.get(node));
    const open = [...guardedNodes(this.#context)].filter(
      ([node, policies]) => policies.includes(name) && !isStuck(node),
    );
    return open.length < fallback.maxOpenNodes;
  }

  async #scan(): Promise<void> {
    const { caches, signal } = this.#context;
    if (!caches.cluster.policies.active.some((policy) => policy.fallback.mode === 'Untaint' && this.#hasRoom(policy)))
      return;
    const choices = windowCandidates(caches.cluster);
    const keys = new Set(choices.flat().map(({ key }) => key));
    this.#served = new Map([...this.#served].filter(([key]) => keys.has(key)));

    const due: Candidate[] = [];
    for (const options of choices) {
      const candidate = this.#choose(options);
      if (candidate && !(await this.#awaitsVolumes(candidate))) due.push(candidate);
    }
    due.sort((a, b) => (this.#served.get(a.key) ?? 0) - (this.#served.get(b.key) ?? 0));
    for (const sharing of groupBy(due, ({ node }) => [node.name]).values()) {
      const [first, ...others] = sharing.filter(({ policies }) => policies.every((policy) => this.#hasRoom(policy)));
      if (first && !signal.aborted) this.#open([first, ...others]);
    }
  }

  /** Picks a candidate whose node has no window and is not backing off. Nodes where windows have failed come last. */
  #choose(options: Candidate[]): Candidate | undefined {
    const {
      caches,
      observed: { backoff },
    } = this.#context;
    const entering = [...this.#running.values()]
      .flatMap((running) => running.candidates)
      .flatMap(({ entrants }) => entrants);
    const free = options.filter(
      ({ node: { name }, entrants }) =>
        !this.#running.has(name) &&
        !caches.markerOf(name) &&
        !entrants.some(({ kind, uid }) => kind === 'Pod' && entering.some((other) => other.uid === uid)),
    );
    const now = this.#context.clock.now();
    const ready = free.filter((candidate) => backoff.notBefore(candidate) <= now);
    if (ready.length === 0)
      for (const candidate of free) this.#scans.addAfter(SCAN, backoff.notBefore(candidate) - now);
    return ready.toSorted((a, b) => backoff.strikes(a) - backoff.strikes(b))[0];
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

  #open(sharing: [Candidate, ...Candidate[]]): void {
    const { name } = sharing[0].node;
    const { runningWindows } = this.#context.observed;
    for (const { key } of sharing) this.#served.set(key, this.#context.clock.now());
    const done = runWindow(this.#context, sharing)
      .catch((error: unknown) =>
        this.#context.log.warn({ node: name, error: messageOf(error) }, 'cannot finish a window yet'),
      )
      .finally(() => {
        this.#running.delete(name);
        runningWindows.set(name, undefined);
      });
    this.#running.set(name, { candidates: sharing, done });
    runningWindows.set(
      name,
      sharing.flatMap(({ policies }) => policies.map((policy) => policy.name)),
    );
  }
}
