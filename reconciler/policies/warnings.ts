// The Warning Events about a policy that follow from a change in its status.
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { Status } from '../../shared/api/policy/status.ts';
import { poolOf } from '../../shared/decide/nodes/selection.ts';
import type { GateWait } from '../../shared/decide/status/gate-survey.ts';
import { type Context, nodeEvent, policyEvent } from '../context.ts';

export class PolicyWarnings {
  readonly #context: Context;
  /** By policy: the names of the nodes that it selected at its last status. */
  readonly #selected = new Map<string, string[]>();

  /** By policy: the waits behind its gate that have had their Event. */
  readonly #stuck = new Map<string, Set<string>>();

  constructor(context: Context) {
    this.#context = context;
  }

  report(policy: Policy, before: Status, after: Status): void {
    const { name } = policy;
    const limited = after.nodes?.limited ?? 0;
    if (limited > 0 && !before.nodes?.limited) {
      const note = `limits.maxTaintedNodes is reached, and ${limited} more node(s) would otherwise get the taints`;
      policyEvent(this.#context, name, 'LimitReached', note);
    }

    const { cluster } = this.#context.caches;
    const selected = new Set(poolOf(cluster.policies.versionOf(policy), cluster).map((node) => node.name));
    // A pool that is scaled to zero has lost its nodes by no mistake, so only nodes that still exist count.
    const had = this.#selected.get(name)?.filter((node) => cluster.state.nodes.get(node));
    this.#selected.set(name, [...selected]);
    const count = had?.length ?? before.nodes?.selected ?? 0;
    const keepsSome = had ? had.some((node) => selected.has(node)) : after.nodes?.selected !== 0;
    if (count > 0 && !keepsSome) {
      policyEvent(
        this.#context,
        name,
        'NodesDeselected',
        `nodeSelector no longer matches any of the ${count} node(s) that it did`,
      );
    }
  }

  /** Returns the time until the next node will count as stuck. */
  reportStuck({ name }: Policy, waits: readonly GateWait[]): number {
    const { caches, clock, stuckGateSeconds = Infinity } = this.#context;
    const [told, stuck] = [this.#stuck.get(name), new Set<string>()];
    let nextMs = Infinity;
    for (const { node: nodeName, message, since } of waits) {
      const node = caches.nodes.store.get(nodeName);
      if (!node || !since) continue;
      const leftMs = Date.parse(since) + stuckGateSeconds * 1000 - clock.date().getTime();
      if (leftMs > 0) nextMs = Math.min(nextMs, leftMs);
      else stuck.add(node.uid);
      if (leftMs <= 0 && !told?.has(node.uid))
        nodeEvent(
          this.#context,
          node,
          'GateStuck',
          `policy ${name} has kept the node closed since ${since}: ${message}`,
        );
    }
    this.#stuck.set(name, stuck);
    return nextMs;
  }

  forget(policy: string): void {
    this.#stuck.delete(policy);
    this.#selected.delete(policy);
  }
}
