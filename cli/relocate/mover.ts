// Moves the misplaced pods of one workload, one at a time. Each call of `step` goes as far as it can without waiting.
import { lettingGo } from '../../shared/api/let-go.ts';
import { keyOf } from '../../shared/api/meta.ts';
import { type Pod, isBare, isLive } from '../../shared/api/workload.ts';
import { orNone } from '../../shared/decide/cluster/state.ts';
import { arrivalAmong, ordinalOf, unfinishedMove } from '../../shared/decide/placement/arrival.ts';
import { type Misplaced, misplacementOf } from '../../shared/decide/placement/misplaced.ts';
import { type Go, describeStay, moveOf } from '../../shared/decide/placement/moves.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Client } from '../../shared/kube/client.ts';
import { mergePatch } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { withRetries } from '../cluster/retry.ts';
import type { RelocateFlags } from '../flags.ts';
import { toMisplacedPod } from '../output/misplaced.ts';
import { probe, readController } from './probes.ts';
import type { Ledger } from './report.ts';
import { Traffic } from './traffic.ts';
import type { View } from './view.ts';
import { evict, giveBack, isFinal } from './writes.ts';

interface MoverContext {
  client: Client;
  flags: RelocateFlags;
  ledger: Ledger;
  traffic: Traffic;
  tell: (lead: string, message: string) => void;
}

/** A move that has been asked for. If the answer was lost, the pod itself shows whether it began. */
interface Attempt {
  how: Go['how'];
  /** The uids of the workload's pods at that time, and how many of those were Ready. */
  known: ReadonlySet<string>;
  ready: number;
  hasBegun: boolean;
}

const RETRY_MS = 2000;
const TERMINATING = 'it is still terminating';
const NOT_YET = 'its turn had not come';

const countReady = (pods: readonly Pod[]): number =>
  pods.filter((pod) => isLive(pod) && pod.readySince !== undefined).length;

export class Mover {
  readonly #context: MoverContext;
  readonly #key: string;
  /** The first is the pod that is being moved. */
  readonly #queue: Misplaced[];
  readonly #evicted = new Set<string>();
  #attempt: Attempt | undefined;
  /** Since when it has been waiting for something other than a disruption budget or its turn. */
  #since: number | undefined;
  #retryAt = 0;
  #waitingFor = NOT_YET;

  constructor(context: MoverContext, key: string, pods: readonly Misplaced[]) {
    this.#context = context;
    this.#key = key;
    // A pod that is not Ready would hold up the others, and costs nothing to move.
    const rank = ({ pod }: Misplaced): number => Number(pod.nodeName !== '') + Number(pod.readySince !== undefined);
    this.#queue = pods.toSorted((a, b) => rank(a) - rank(b) || ordinalOf(a.pod.name) - ordinalOf(b.pod.name));
  }

  get isDone(): boolean {
    return this.#queue.length === 0;
  }

  async step(view: View): Promise<void> {
    const [listed] = this.#queue;
    if (!listed) return;
    const siblings = view.podsOf.get(this.#key) ?? [];
    const pod = orNone(view.cluster.state.podsIn(listed.pod.namespace)).find(({ uid }) => uid === listed.pod.uid);
    const attempt = this.#attempt;
    if (attempt && (attempt.hasBegun || !pod || pod.deleting || pod.letGo)) {
      attempt.hasBegun = true;
      return this.#follow(listed, pod, attempt, siblings, view);
    }
    this.#context.traffic.end(this.#key);
    const why = pod && !pod.letGo ? misplacementOf(pod, view.policy, view.cluster) : undefined;
    if (pod && why) return this.#begin({ pod, why }, siblings, view);
    if (pod?.letGo && !pod.deleting)
      this.#context.ledger.left.push({ ...toMisplacedPod(listed), reason: 'another run is moving it' });
    this.#finish();
    return this.step(view);
  }

  /** Records the pods that have not been moved as left. A pod that is let go is for the caller to give back. */
  stop(cause: string): void {
    const [first, ...others] = this.#queue.splice(0);
    if (!first) return;
    const { hasBegun, how } = this.#attempt ?? {};
    const fate = hasBegun ? `it was ${how === 'Surge' ? 'given back, as' : 'evicted, but'} ` : '';
    this.#context.ledger.left.push(
      { ...toMisplacedPod(first), reason: `${cause}: ${fate}${this.#waitingFor}` },
      ...others.map((other) => ({ ...toMisplacedPod(other), reason: `${cause}: it was to follow ${first.pod.name}` })),
    );
  }

  async #begin(misplaced: Misplaced, siblings: readonly Pod[], view: View): Promise<void> {
    const { client, flags, traffic, ledger } = this.#context;
    const [{ pod }, { policy, cluster }] = [misplaced, view];
    if (traffic.isFull || performance.now() < this.#retryAt) return;
    const others = siblings.filter(({ uid }) => !this.#evicted.has(uid));
    const unfinished =
      pod.nodeName && unfinishedMove(pod, others, (other) => misplacementOf(other, policy, cluster) !== undefined);
    if (unfinished) return this.#waitForLong(pod, unfinished);

    const move = moveOf(
      misplaced,
      policy,
      traffic.roomIn(cluster),
      flags,
      await withRetries(() => probe(client, pod, view)),
    );
    if (move.how === 'Stay') {
      ledger.left.push({ ...toMisplacedPod(misplaced), reason: describeStay(move) });
      return this.#finish();
    }
    // A controller that lacks a pod may be unable to make one, and one that has too many is about to delete one.
    const wanted = (await withRetries(() => readController(client, pod.owner, pod.namespace)))?.replicas;
    const live = siblings.filter((other) => isLive(other) && other.owner.name === pod.owner.name).length;
    if (pod.nodeName && live !== (wanted ?? live))
      return this.#waitForLong(
        pod,
        `its ${pod.owner.kind} has ${live < (wanted ?? 0) ? 'only ' : ''}${live} of ${wanted} pods`,
      );
    if (!isBare(pod) && !traffic.allows(pod, move, cluster))
      return this.#waitForLong(pod, 'other pods that have no node yet may need the same room');
    await this.#start(pod, move, siblings, policy.name);
  }

  async #start(pod: Pod, { how, next }: Go, siblings: readonly Pod[], policy: string): Promise<void> {
    const { client, traffic, tell } = this.#context;
    // A budget no longer counts a pod that has been let go, so it is asked first.
    if (how === 'Surge' && !(await this.#succeeds(pod, 'the eviction', evict(client, pod, { isDryRun: true })))) return;
    const attempt = {
      how,
      known: new Set(siblings.map(({ uid }) => uid)),
      ready: countReady(siblings),
      hasBegun: false,
    };
    [this.#attempt, this.#since] = [attempt, undefined];
    attempt.hasBegun = await (how === 'Surge'
      ? this.#succeeds(pod, 'letting it go', mergePatch(client, PODS.path(pod), lettingGo(pod, policy)))
      : this.#succeeds(pod, 'the eviction', evict(client, pod)));
    if (!attempt.hasBegun) return;
    traffic.start(this.#key, next);
    this.#waitingFor = 'its replacement has not been seen yet';
    tell(
      how === 'Surge' ? 'replacing' : 'evicted',
      `${keyOf(pod)}${pod.nodeName && ` ${how === 'Surge' ? 'on' : 'from'} ${pod.nodeName}`}`,
    );
  }

  async #succeeds(pod: Pod, what: string, request: Promise<unknown>): Promise<boolean> {
    try {
      await request;
      return true;
    } catch (error) {
      this.#retryAt = performance.now() + RETRY_MS;
      this.#wait(pod, `${what} was refused: ${messageOf(error)}`);
      if (isFinal(error)) await this.#giveUp(pod, 'stopped');
      return false;
    }
  }

  async #follow(
    listed: Misplaced,
    pod: Pod | undefined,
    attempt: Attempt,
    siblings: readonly Pod[],
    { policy, cluster }: View,
  ): Promise<void> {
    const { traffic } = this.#context;
    if (isBare(listed.pod)) return this.#arrive(listed, undefined);
    const newcomers = siblings.filter(({ uid }) => !attempt.known.has(uid));
    if (newcomers.length > 0) traffic.seen(this.#key);
    // A StatefulSet makes no replacement until the pod is gone, so the pod's grace period does not count.
    if (pod?.deletesAt && newcomers.length === 0)
      return Date.parse(pod.deletesAt) > Date.now()
        ? this.#wait(pod, TERMINATING)
        : this.#waitForLong(pod, TERMINATING);
    const arrival = arrivalAmong(newcomers, policy, cluster);
    if (arrival.state === 'LandedWrongly') {
      this.#wait(listed.pod, arrival.message);
      return this.#giveUp(listed.pod, 'stopped', 'Failed');
    }
    // A pod that was Pending has lost nothing if its replacement is too.
    if (!listed.pod.nodeName && (arrival.pod?.nodeName || arrival.pod?.unschedulable))
      return this.#arrive(listed, arrival.pod);
    if (arrival.state !== 'Arrived') return this.#waitForLong(listed.pod, arrival.message);
    if (attempt.how === 'Evict' || !pod || pod.deleting) return this.#arrive(listed, arrival.pod);
    await this.#endSurge(
      listed,
      pod,
      arrival.pod,
      countReady(siblings.filter((other) => other !== pod)) >= attempt.ready,
    );
  }

  async #endSurge(listed: Misplaced, pod: Pod, replacement: Pod, isSpare: boolean): Promise<void> {
    const { client } = this.#context;
    if (!pod.letGo || !isSpare) return this.#waitForLong(pod, 'its workload cannot spare it');
    if (performance.now() < this.#retryAt) return;
    if (await this.#succeeds(pod, 'the eviction', evict(client, pod, { isUnchanged: true })))
      return this.#arrive(listed, replacement);
    if (!this.isDone) await this.#waitForLong(pod, this.#waitingFor);
  }

  #arrive(listed: Misplaced, replacement: Pod | undefined): void {
    const { ledger, traffic, tell } = this.#context;
    const to = replacement?.nodeName || undefined;
    ledger.moved.push({ ...toMisplacedPod(listed), ...(replacement && { replacement: keyOf(replacement), to }) });
    if (replacement)
      tell(
        'moved',
        `${keyOf(listed.pod)}: ${replacement.name} is ${to ? `${replacement.readySince ? 'Ready ' : ''}on ${to}` : 'Pending too'}`,
      );
    traffic.end(this.#key, replacement?.readySince ? 'Landed' : undefined);
    this.#evicted.add(listed.pod.uid);
    this.#finish();
  }

  async #waitForLong(pod: Pod, message: string): Promise<void> {
    const { replacementTimeout } = this.#context.flags;
    this.#since ??= performance.now();
    this.#wait(pod, message);
    if (performance.now() - this.#since < replacementTimeout * 1000) return;
    const isLost = this.#attempt?.hasBegun && this.#attempt.how === 'Evict';
    await this.#giveUp(pod, `stopped after ${replacementTimeout} s`, isLost ? 'Failed' : undefined);
  }

  async #giveUp(pod: Pod, cause: string, outcome?: 'Failed'): Promise<void> {
    if (this.#attempt?.how === 'Surge') await withRetries(() => giveBack(this.#context.client, pod));
    this.#context.traffic.end(this.#key, outcome);
    this.stop(cause);
  }

  #wait(pod: Pod, message: string): void {
    if (message !== this.#waitingFor) this.#context.tell('waiting', `${keyOf(pod)}: ${message}`);
    this.#waitingFor = message;
  }

  #finish(): void {
    this.#queue.shift();
    [this.#attempt, this.#since, this.#waitingFor] = [undefined, undefined, NOT_YET];
  }
}
