// What the leader has seen of each gate on each node. A new leader starts again, which can only make a gate wait
// longer.
import type { Node } from '../../shared/api/node.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import type { GateProgress } from '../../shared/decide/cluster/state.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { appliesTo } from '../../shared/decide/nodes/planned-taints.ts';

/**
 * For a few seconds after a reboot, the API server still has the conditions and the Ready pods from before it. Tests
 * that have not been seen to fail since the reboot must therefore hold this long.
 */
const AFTER_REBOOT_MS = 10_000;

interface Gate {
  /** Undefined while the tests hold, and have not done so for long enough. */
  progress: GateProgress | undefined;
  /** When the tests will have held for long enough. Undefined for a gate that was found open. */
  stableAt?: number;
  /** The version of the policy whose tests have held. */
  generation?: number;
}

const keyFor = ({ uid }: Policy, node: Node): string => `${uid}/${node.uid}`;
const stableMs = ({ until }: Policy): number => (until?.stableSeconds ?? 0) * 1000;

/** Undefined once there is nothing to remember. A test that fails thereby restarts the timer. */
function nextOf(gate: Gate | undefined, policy: Policy, node: Node, cluster: Cluster, now: number): Gate | undefined {
  const plan = planOf(node, cluster);
  if (!plan.passing.includes(policy)) {
    if (gate?.stableAt === undefined) return appliesTo(plan, policy) ? undefined : gate;
    return policy.until?.workloads && !cluster.knowsPodsOf(policy) ? gate : undefined;
  }
  const progress = gate?.progress === 'Unproven' ? gate.progress : undefined;
  if (!progress && stableMs(policy) === 0) return undefined;
  const { generation } = policy;
  const stableAt = (gate?.generation === generation ? gate.stableAt : undefined) ?? now + stableMs(policy);
  return { progress: now >= stableAt ? 'Stable' : progress, stableAt, generation };
}

export class GateHistory {
  /** By the node's name, and then by `keyFor`. */
  readonly #nodes = new Map<string, Map<string, Gate>>();
  #revision = 0;

  get revision(): number {
    return this.#revision;
  }

  progress(policy: Policy, node: Node): GateProgress | undefined {
    return this.#get(policy, node)?.progress;
  }

  isFollowing(node: string): boolean {
    return this.#nodes.has(node);
  }

  /** At the start of a term. The first `update` of each node forgets the gates that turn out not to be open. */
  start({ state, policies }: Cluster): void {
    this.#nodes.clear();
    this.#revision += 1;
    for (const policy of policies.enforced.filter(({ until }) => until?.mode === 'Continuous' && until.workloads)) {
      for (const node of state.nodes.values()) this.#set(policy, node, { progress: 'FoundOpen' });
    }
  }

  rebooted(node: Node, { policies }: Cluster, now: number): void {
    for (const policy of policies.enforced.filter(({ until }) => until?.mode === 'EveryBoot')) {
      const ms = Math.max(stableMs(policy), AFTER_REBOOT_MS);
      this.#set(policy, node, { progress: 'Unproven', stableAt: now + ms, generation: policy.generation });
    }
  }

  /** Notes which tests hold on the node now. Returns the time at which a gate there will be due to open. */
  update(node: Node, cluster: Cluster, now: number): number | undefined {
    const gates = new Map<string, Gate>();
    for (const policy of planOf(node, cluster).selected) {
      const gate = nextOf(this.#get(policy, node), policy, node, cluster, now);
      if (gate) gates.set(keyFor(policy, node), gate);
    }
    if (gates.size === 0) return void this.forget(node.name);
    this.#nodes.set(node.name, gates);
    this.#revision += 1;
    const times = [...gates.values()].flatMap(({ stableAt = 0 }) => (stableAt > now ? stableAt : []));
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  forget(node: string): void {
    if (this.#nodes.delete(node)) this.#revision += 1;
  }

  #get(policy: Policy, node: Node): Gate | undefined {
    return this.#nodes.get(node.name)?.get(keyFor(policy, node));
  }

  #set(policy: Policy, node: Node, gate: Gate): void {
    this.#nodes.set(node.name, (this.#nodes.get(node.name) ?? new Map<string, Gate>()).set(keyFor(policy, node), gate));
    this.#revision += 1;
  }
}
