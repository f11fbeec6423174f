// The loop that brings each node to its plan.
import type { Node } from '../../shared/api/node.ts';
import { type NodePlan, planOf } from '../../shared/decide/nodes/plan.ts';
import { Cluster } from '../../shared/decide/state/cluster.ts';
import { UNSCHEDULED, nodesOf } from '../../shared/decide/state/state.ts';
import { recordsClosingOf } from '../../shared/decide/windows/lift.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { get } from '../../shared/kube/requests.ts';
import { POLICIES, listPodsOn } from '../../shared/kube/resources.ts';
import { type Context, NotYet, follow, makeQueue } from '../context.ts';
import type { Change } from '../state/changes.ts';
import { driftOf, nodeReporter } from './reports.ts';
import { writeNode } from './writer.ts';

const CONCURRENCY = 16;
/**
 * A NoExecute taint waits this long after a policy changes or a pod is given its toleration. By then every webhook
 * replica has the policy, and the controller that evicts has seen the toleration.
 */
const SETTLE_MS = 1000;
/**
 * A controller may remove our taint as fast as we put it back. A node gets this many repairs at once, then one per
 * interval.
 */
const DRIFT_BURST = 50;
const DRIFT_INTERVAL_MS = 500;

export class NodeLoop {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #report: ReturnType<typeof nodeReporter>;
  /** By node: the time up to which its repairs have used their allowance. */
  readonly #driftUntil = new Map<string, number>();
  #changedAt = 0;

  constructor(context: Context) {
    this.#context = context;
    this.#report = nodeReporter(context);
    this.#queue = makeQueue(context, 'nodes', { concurrency: CONCURRENCY, handle: (name) => this.#reconcile(name) });
    follow(context, (change) => this.#enqueue(change));
  }

  #enqueue(change: Change): void {
    if (change.of === 'everything') this.#changedAt = this.#context.clock.now();
    if (change.of === 'everything' || change.of === 'daemonSet') {
      for (const { name } of this.#context.caches.nodes.store.values()) this.#queue.add(name);
    } else if (change.of === 'node' || change.of === 'window') {
      this.#queue.add(change.name, 'urgent');
    } else if (change.of === 'pod') {
      for (const name of nodesOf(change.pod)) if (name !== UNSCHEDULED) this.#queue.add(name);
    }
  }

  async #reconcile(name: string): Promise<void> {
    const { caches, observed } = this.#context;
    const node = caches.nodes.store.get(name);
    if (!node) {
      for (const memory of [this.#driftUntil, observed.podRepairedAt]) memory.delete(name);
      return observed.nodeFailures.set(name, undefined);
    }
    if (this.#isInWindow(node)) return;

    let { cluster } = caches;
    const plan = planOf(node, cluster);
    const wait = this.#notBefore(node, plan) - this.#context.clock.now();
    if (wait > 0) return this.#queue.addAfter(name, wait, 'urgent');
    if (plan.pending.length > 0) await this.#confirmDeleted(plan);
    if (evicts(plan)) cluster = await this.#withFreshPods(name, cluster);
    if (caches.cluster.policies !== cluster.policies || this.#isInWindow(node)) return this.#queue.add(name);

    const { changes } = planOf(node, cluster);
    if (await writeNode(this.#context, node, { step: 'plan', marker: caches.markerOf(name) }, { cluster })) {
      this.#report(node, changes);
      if (driftOf(node, changes).length > 0) {
        const usedUntil = Math.max(this.#driftUntil.get(name) ?? 0, this.#context.clock.now());
        this.#driftUntil.set(name, usedUntil + DRIFT_INTERVAL_MS);
      }
    }
    if (changes.length < plan.changes.length) throw new NotYet('the node has a pod that the cache lacks');
  }

  /** From the creation of a marker until its window has closed, only the window writes to the node. */
  #isInWindow(node: Node): boolean {
    const marker = this.#context.caches.markerOf(node.name);
    return marker !== undefined && !recordsClosingOf(node, marker);
  }

  #notBefore({ name }: Node, plan: NodePlan): number {
    const repairedAt = this.#context.observed.podRepairedAt.get(name) ?? 0;
    const driftUntil = this.#driftUntil.get(name) ?? 0;
    const settled = evicts(plan) ? Math.max(this.#changedAt, repairedAt) + SETTLE_MS : 0;
    return Math.max(settled, driftUntil - DRIFT_BURST * DRIFT_INTERVAL_MS);
  }

  /**
   * The webhook can give a new node the taints of a policy that our own watch has not delivered yet. Before removing what
   * an unknown policy added, we therefore ask the API server whether that policy is really gone.
   */
  async #confirmDeleted(plan: NodePlan): Promise<void> {
    const { client, caches } = this.#context;
    for (const name of plan.owners.filter((holder) => !caches.policies.store.get(holder))) {
      if (await get(client, POLICIES.path({ name }))) throw new NotYet(`policy ${name} is not in the cache yet`);
    }
  }

  /**
   * A NoExecute taint evicts pods for good, so we list the node's pods again and do not trust a watch that may have
   * stalled.
   */
  async #withFreshPods(name: string, { state, policies }: Cluster): Promise<Cluster> {
    const pods = await listPodsOn(this.#context.client, name);
    return new Cluster({ ...state, knownPodsOn: (node) => (node === name ? pods : state.knownPodsOn(node)) }, policies);
  }
}

function evicts({ changes }: NodePlan): boolean {
  return changes.some(
    ({ action, field, text }) => action === 'add' && field === 'taints' && text.endsWith(':NoExecute'),
  );
}
