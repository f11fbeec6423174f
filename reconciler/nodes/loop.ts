// The loop that brings each node to its plan.
import type { Node } from '../../shared/api/node.ts';
import { type Policy, sameIntent } from '../../shared/api/policy/policy.ts';
import { textOf } from '../../shared/api/taints.ts';
import { type Pod, isLive } from '../../shared/api/workload.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { UNSCHEDULED, nodesOf } from '../../shared/decide/cluster/state.ts';
import { isLifted } from '../../shared/decide/kubernetes/lift.ts';
import { type Agent, agentOfPod, agentsOf } from '../../shared/decide/nodes/agents.ts';
import { driftOf } from '../../shared/decide/nodes/drift.ts';
import { movesOf } from '../../shared/decide/nodes/limits.ts';
import type { NodeChange, Ownership } from '../../shared/decide/nodes/ownership.ts';
import { type NodePlan, planOf } from '../../shared/decide/nodes/plan.ts';
import { selectionOf } from '../../shared/decide/nodes/selection.ts';
import { desiredNode } from '../../shared/decide/nodes/update.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { get } from '../../shared/kube/requests.ts';
import { POLICIES, listPodsOn } from '../../shared/kube/resources.ts';
import { type Context, NotYet, follow, makeQueue } from '../context.ts';
import type { Change } from '../state/changes.ts';
import { DriftAftermath } from './aftermath.ts';
import { Brake } from './brake.ts';
import { nodeReporter } from './reports.ts';
import { writeNode } from './writer.ts';

const CONCURRENCY = 16;
/**
 * A NoExecute taint waits this long after its policy changes, or after a pod on the node is given its toleration. By
 * then every webhook replica has the policy, and the controller that evicts has seen the toleration.
 */
const SETTLE_MS = 1000;
/**
 * Another controller may undo each write as fast as we make it. A node gets this many at once, then one per interval.
 */
const WRITE_BURST = 50;
const WRITE_INTERVAL_MS = 500;
/** Longer than a watch can be silent unnoticed, with the default --watch-timeout. */
const RESUMING_MS = 60_000;

export class NodeLoop {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #report: ReturnType<typeof nodeReporter>;
  readonly #aftermath: DriftAftermath;
  readonly #brake: Brake;
  /** The nodes whose last plan waited for a workload or tested one. No other node is affected when a DaemonSet changes. */
  readonly #dependent = new Set<string>();
  /** The nodes that were planned while a namespace's pods were being listed. */
  readonly #undecided = new Set<string>();
  /** By node: the time up to which its writes have used their allowance. */
  readonly #pacedUntil = new Map<string, number>();
  /** By name: each node as it was when it last needed no change. */
  readonly #settled = new Map<string, Node>();
  /** By name: each policy's present spec, when this leader first saw it, and when the policy may last have been resumed. */
  #specs = new Map<string, { policy: Policy; seenAt: number; resumedAt: number }>();
  /** The agents that the gates were last tested for. */
  readonly #agents = new WeakMap<Policy, Agent[]>();

  constructor(context: Context) {
    this.#context = context;
    this.#report = nodeReporter(context);
    this.#aftermath = new DriftAftermath(context);
    this.#queue = makeQueue(context, 'nodes', { concurrency: CONCURRENCY, handle: (name) => this.#reconcile(name) });
    this.#brake = new Brake(context, (name) => this.#queue.add(name, 'urgent'));
    context.observed.gates.start(context.caches.cluster);
    follow(context, (change) => this.#enqueue(change));
  }

  #enqueue(change: Change): void {
    if (change.of === 'everything') {
      this.#noteSpecs();
      this.#undecided.clear();
      for (const { name } of this.#context.caches.nodes.store.values()) this.#queue.add(name);
    } else if (change.of === 'node') {
      this.#queue.add(change.name, 'urgent');
      this.#brake.note(change.name);
      this.#followGates(change.name, change.hasRebooted);
    } else if (change.of === 'namespace') {
      for (const name of this.#undecided) this.#queue.add(name);
      this.#undecided.clear();
    } else if (change.of === 'marker') {
      for (const name of change.nodes) this.#queue.add(name);
    } else if (change.of === 'daemonSet' || (change.of === 'pod' && this.#changesAgents(change.pod))) {
      for (const name of this.#dependent) this.#queue.add(name);
    }
    if (change.of !== 'pod') return;
    for (const name of nodesOf(change.pod).filter((one) => one !== UNSCHEDULED)) {
      this.#queue.add(name);
      this.#followGates(name);
    }
  }

  #noteSpecs(): void {
    const { caches, clock } = this.#context;
    const specs = caches.cluster.policies.enforced.map((policy) => {
      const known = this.#specs.get(policy.name);
      if (known && sameIntent(known.policy, policy)) return [policy.name, known] as const;
      // A version that was skipped may have been a suspension.
      const isResumed = known && (known.policy.suspend || policy.generation > known.policy.generation + 1);
      const resumedAt = isResumed ? clock.now() : (known?.resumedAt ?? -Infinity);
      return [policy.name, { policy, seenAt: clock.now(), resumedAt }] as const;
    });
    this.#specs = new Map(specs);
  }

  /**
   * An agent that is no DaemonSet shows only by its pods, so one pod can change what the gates of all nodes wait for.
   */
  #changesAgents(pod: Pod): boolean {
    const { cluster } = this.#context.caches;
    const gates = cluster.policies.enforced.filter(
      (policy) => policy.until?.workloads && agentOfPod(pod, policy, cluster),
    );
    const changed = gates.filter((policy) => this.#agents.get(policy) !== agentsOf(policy, cluster));
    for (const policy of changed) this.#agents.set(policy, agentsOf(policy, cluster));
    return changed.length > 0;
  }

  /**
   * This runs at each change and not from the queue, so that a test which fails only for a moment still restarts its
   * timer.
   */
  #followGates(name: string, hasRebooted = false): void {
    const { caches, clock, observed } = this.#context;
    const node = caches.nodes.store.get(name);
    if (node && hasRebooted) observed.gates.rebooted(node, caches.cluster, clock.now());
    if (node && observed.gates.isFollowing(name)) this.#updateGates(node);
  }

  #updateGates(node: Node): void {
    const { caches, clock, observed } = this.#context;
    const dueAt = observed.gates.update(node, caches.cluster, clock.now());
    if (dueAt !== undefined) this.#queue.addAfter(node.name, dueAt - clock.now(), 'urgent');
  }

  async #reconcile(name: string): Promise<void> {
    const { caches, clock } = this.#context;
    const node = caches.nodes.store.get(name);
    if (!node) return this.#forget(name);
    if (caches.pods.isListing) this.#undecided.add(name);
    this.#updateGates(node);
    if (this.#isInWindow(node)) return;

    let { cluster } = caches;
    const settled = this.#settled.get(name);
    const kept = this.#withoutResumed(settled);
    const plan = planOf(node, cluster, { withheld: this.#brake.withheld(node, cluster, kept) });
    const isDependent =
      [...plan.problems, ...plan.changes].length > 0 || plan.selected.some(({ until }) => until?.workloads);
    if (isDependent) this.#dependent.add(name);
    else this.#dependent.delete(name);
    const wait = this.#notBefore(node, plan) - clock.now();
    if (wait > 0) return this.#queue.addAfter(name, wait, 'urgent');
    if (plan.pending.length > 0) await this.#confirmDeleted(selectionOf(node, cluster).ownership);
    if (plan.changes.some(evicts)) cluster = await this.#withFreshPods(name, cluster);
    if (caches.cluster.policies !== cluster.policies || this.#isInWindow(node)) return this.#queue.add(name);

    // Other nodes may have used up a limit while this one waited for those answers.
    const withheld = this.#brake.withheld(node, cluster, kept);
    const { changes } = planOf(node, cluster, { withheld });
    if (changes.some(evicts) && !plan.changes.some(evicts)) return this.#queue.add(name);
    if (changes.some(evicts) && this.#context.observed.releasesInFlight.size > 0)
      throw new NotYet('a DaemonSet may be losing the toleration that the taint relies on');
    const step = { step: 'plan', marker: caches.markersOf(name)[0], withheld } as const;
    const moves = movesOf(node, cluster, kept, withheld);
    const written = await this.#brake.reserving(desiredNode(node, cluster, step), moves, () =>
      writeNode(this.#context, node, step, { cluster }),
    );
    this.#settled.set(name, written ?? node);
    if (written) {
      const drift = driftOf(node, changes, settled);
      this.#report(node, changes, drift);
      this.#aftermath.written(node, changes, drift, settled);
      this.#pacedUntil.set(name, Math.max(this.#pacedUntil.get(name) ?? 0, clock.now()) + WRITE_INTERVAL_MS);
    }
    if (withheld.length === 0 && changes.length < plan.changes.length)
      throw new NotYet('the node has a pod that the cache lacks');
  }

  /**
   * Limits let a taint be put back that was just seen to go. But nodes and policies come by separate watches, so a removal
   * that is seen soon after a policy was resumed may have been made while it was suspended.
   */
  #withoutResumed(settled: Node | undefined): Node | undefined {
    const since = this.#context.clock.now() - RESUMING_MS;
    const resumed = [...this.#specs.values()].flatMap(({ policy, resumedAt }) =>
      resumedAt > since ? policy.taints.map(textOf) : [],
    );
    return settled && { ...settled, taints: settled.taints.filter((taint) => !resumed.includes(textOf(taint))) };
  }

  #forget(name: string): void {
    const { observed } = this.#context;
    for (const memory of [this.#pacedUntil, this.#settled, this.#dependent, observed.podRepairedAt])
      memory.delete(name);
    for (const memory of [this.#aftermath, this.#brake, observed.gates]) memory.forget(name);
    observed.nodeFailures.set(name, undefined);
  }

  /** While a node is open, only its window writes to it. An open node with no marker has no window, and is ours to close. */
  #isInWindow(node: Node): boolean {
    return this.#context.caches.markersOf(node.name).length > 0 && isLifted(node);
  }

  #notBefore({ name }: Node, { changes }: NodePlan): number {
    const { health, observed, restartDelaySeconds } = this.#context;
    const [repairedAt, delayMs] = [observed.podRepairedAt.get(name) ?? -Infinity, restartDelaySeconds * 1000];
    // After a restart of the API server, the controller that evicts may watch nodes again long before it watches pods. It would see
    // the taint, and not the toleration.
    const caughtUpAt = repairedAt > health.expiredAt - delayMs ? health.expiredAt + delayMs : 0;
    const settling = changes
      .filter(evicts)
      .map(({ policy }) => Math.max(this.#specs.get(policy)?.seenAt ?? 0, repairedAt, caughtUpAt) + SETTLE_MS);
    return Math.max(...settling, (this.#pacedUntil.get(name) ?? 0) - WRITE_BURST * WRITE_INTERVAL_MS);
  }

  /**
   * The webhook can give a node the taints of a policy that our own watch has not delivered yet. Before removing what
   * an unknown policy added, we therefore ask the API server whether that policy is really gone.
   */
  async #confirmDeleted({ records }: Ownership): Promise<void> {
    const { client, caches } = this.#context;
    for (const { name } of records.filter((record) => !caches.policies.store.get(record.name))) {
      if (await get(client, POLICIES.path({ name }))) throw new NotYet(`policy ${name} is not in the cache yet`);
    }
  }

  /**
   * A NoExecute taint evicts pods for good, so we list the node's pods again and do not trust a watch that may have
   * stalled.
   */
  async #withFreshPods(name: string, { state, policies }: Cluster): Promise<Cluster> {
    const pods = await listPodsOn(this.#context.client, name, 'fresh');
    const stranger = pods.find((pod) => isLive(pod) && !state.namespaces.get(pod.namespace));
    if (stranger) throw new NotYet(`namespace ${stranger.namespace} is not in the cache yet`);
    return new Cluster({ ...state, knownPodsOn: (node) => (node === name ? pods : state.knownPodsOn(node)) }, policies);
  }
}

function evicts({ action, field, text }: NodeChange): boolean {
  return action === 'add' && field === 'taints' && text.endsWith(':NoExecute');
}
