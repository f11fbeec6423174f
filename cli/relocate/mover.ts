// Moves the misplaced pods of one workload, one at a time. Each call of `step` goes as far as it can without waiting.
import { keyOf } from '../../shared/api/meta.ts';
import { type Pod, isBare } from '../../shared/api/workload.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { type Misplaced, misplacementOf } from '../../shared/decide/placement/misplaced.ts';
import { arrivalAmong, reasonToStay, unfinishedMove } from '../../shared/decide/placement/moves.ts';
import { messageOf } from '../../shared/errors.ts';
import { type Client, hasStatus } from '../../shared/kube/client.ts';
import { create } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { withRetries } from '../cluster/retry.ts';
import type { RelocateFlags } from '../flags.ts';
import { type MisplacedPod, toMisplacedPod } from '../output/misplaced.ts';
import { objectionOfOwner } from './owner.ts';
import type { View } from './view.ts';

export interface Ledger {
  moved: (MisplacedPod & { replacement?: string; to?: string })[];
  left: (MisplacedPod & { reason: string })[];
}

interface MoverContext {
  client: Client;
  flags: RelocateFlags;
  ledger: Ledger;
  tell: (lead: string, message: string) => void;
}

/** An eviction that has been asked for. If the answer was lost, the pod itself shows whether it happened. */
interface Attempt {
  /** The uids of the workload's pods at that time. */
  known: ReadonlySet<string>;
  isAccepted: boolean;
  at: number;
}

const RETRY_MS = 2000;

export class Mover {
  readonly #context: MoverContext;
  /** The first is the pod that is being moved. */
  readonly #queue: Misplaced[];
  readonly #evicted = new Set<string>();
  #attempt: Attempt | undefined;
  /** Since when it has been waiting for a pod to be Ready. */
  #since: number | undefined;
  #waitingFor = 'its turn had not come';

  constructor(context: MoverContext, pods: readonly Misplaced[]) {
    this.#context = context;
    // A pod that is not Ready would hold up the others, and costs nothing to move.
    this.#queue = pods.toSorted(
      (a, b) => Number(a.pod.readySince !== undefined) - Number(b.pod.readySince !== undefined),
    );
  }

  /** Undefined once nothing is left to do. */
  get namespace(): string | undefined {
    return this.#queue[0]?.pod.namespace;
  }

  async step(view: View): Promise<void> {
    for (let next = this.#queue[0]; next; next = this.#queue[0]) {
      await this.#advance(next, view);
      if (this.#queue[0] === next) return;
    }
  }

  /** Records the pods that have not been moved as left. */
  stop(cause: string): void {
    const [first, ...others] = this.#queue.splice(0);
    if (!first) return;
    const reason = `${cause}: ${this.#attempt?.isAccepted ? 'it was evicted, but ' : ''}${this.#waitingFor}`;
    this.#context.ledger.left.push(
      { ...toMisplacedPod(first), reason },
      ...others.map((other) => ({ ...toMisplacedPod(other), reason: `${cause}: it was to follow ${first.pod.name}` })),
    );
  }

  async #advance(listed: Misplaced, view: View): Promise<void> {
    const { policy, cluster } = view;
    const siblings = view.podsOf.get(workloadKey(listed.pod)) ?? [];
    const pod = siblings.find(({ uid }) => uid === listed.pod.uid);
    const attempt = this.#attempt;
    if (attempt && (attempt.isAccepted || !pod || pod.deleting)) {
      attempt.isAccepted = true;
      const newcomers = siblings.filter(({ uid }) => !attempt.known.has(uid));
      // A StatefulSet makes no replacement until the pod is gone, so the pod's grace period does not count.
      if (pod && newcomers.length === 0 && !isBare(pod)) return this.#wait(listed, 'it is still terminating');
      return this.#awaitReplacement(listed, newcomers, view);
    }

    const why = pod && misplacementOf(pod, policy, cluster);
    if (!pod || !why) return this.#finish();
    const reason = reasonToStay({ pod, why }, policy, cluster, this.#context.flags);
    if (reason) return this.#leave(listed, reason);
    const others = siblings.filter(({ uid }) => !this.#evicted.has(uid));
    const unfinished = unfinishedMove(pod, others, (other) => misplacementOf(other, policy, cluster) !== undefined);
    if (unfinished) return this.#waitForReady(listed, unfinished);
    if (!attempt || performance.now() - attempt.at >= RETRY_MS) await this.#askOwner(listed, siblings);
  }

  async #askOwner(listed: Misplaced, siblings: readonly Pod[]): Promise<void> {
    const { client, flags } = this.#context;
    const { wait, leave } = await withRetries(() => objectionOfOwner(client, listed.pod, siblings));
    if (leave && !flags.force) return this.#leave(listed, leave);
    return wait ? this.#waitForReady(listed, wait) : this.#evict(listed, siblings);
  }

  #leave(listed: Misplaced, reason: string): void {
    this.#context.ledger.left.push({ ...toMisplacedPod(listed), reason });
    this.#finish();
  }

  async #evict(listed: Misplaced, siblings: readonly Pod[]): Promise<void> {
    const { pod } = listed;
    const { namespace, name, uid } = pod;
    const attempt = { known: new Set(siblings.map((one) => one.uid)), isAccepted: false, at: performance.now() };
    [this.#attempt, this.#since] = [attempt, undefined];
    const eviction = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { namespace, name },
      deleteOptions: { preconditions: { uid } },
    };
    try {
      await create(this.#context.client, `${PODS.path(pod)}/eviction`, eviction, { isRetriedByCaller: true });
      attempt.isAccepted = true;
      this.#waitingFor = 'its replacement has not been seen yet';
      this.#context.tell('evicted', `${keyOf(pod)} from ${pod.nodeName}`);
    } catch (error) {
      // With 404 and 409 the pod has gone, or another has its name, and the next round sees that. 429 is a budget's no.
      // A pod under two budgets gets 500, and can never be evicted.
      const isFinal =
        hasStatus(error, 400, 401, 403, 422) ||
        (hasStatus(error, 500) && error.message.includes('PodDisruptionBudget'));
      this.#wait(listed, `the eviction was refused: ${messageOf(error)}`);
      if (isFinal) this.stop('stopped');
    }
  }

  #awaitReplacement(listed: Misplaced, newcomers: readonly Pod[], { policy, cluster }: View): void {
    const { ledger, tell } = this.#context;
    if (isBare(listed.pod)) {
      ledger.moved.push(toMisplacedPod(listed));
      return this.#finish();
    }
    const arrival = arrivalAmong(newcomers, policy, cluster);
    if (arrival.state === 'Awaited') return this.#waitForReady(listed, arrival.message);
    if (arrival.state === 'Arrived') {
      ledger.moved.push({ ...toMisplacedPod(listed), replacement: keyOf(arrival.pod), to: arrival.pod.nodeName });
      tell('moved', `${keyOf(listed.pod)}: ${arrival.pod.name} is Ready on ${arrival.pod.nodeName}`);
      this.#evicted.add(listed.pod.uid);
      return this.#finish();
    }
    this.#wait(listed, arrival.message);
    this.stop('stopped');
  }

  #waitForReady(listed: Misplaced, message: string): void {
    const { replacementTimeout } = this.#context.flags;
    this.#since ??= performance.now();
    this.#wait(listed, message);
    if (performance.now() - this.#since >= replacementTimeout * 1000)
      this.stop(`stopped after ${replacementTimeout} s`);
  }

  #wait({ pod }: Misplaced, message: string): void {
    if (message !== this.#waitingFor) this.#context.tell('waiting', `${keyOf(pod)}: ${message}`);
    this.#waitingFor = message;
  }

  #finish(): void {
    this.#queue.shift();
    [this.#attempt, this.#since, this.#waitingFor] = [undefined, undefined, 'its turn had not come'];
  }
}
