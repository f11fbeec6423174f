// A policy's `limits`. A node's plan ignores them, because they depend on the other nodes. They are applied to the plan
// afterwards, by withholding some of its changes.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesByExplicitKey } from '../cluster/matching.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { driftOf } from './drift.ts';
import type { NodeChange, Problem } from './ownership.ts';
import { planOf } from './plan.ts';
import { selectionOf } from './selection.ts';

/** The changes to one node that one policy's limits apply to. The taints are given as text. */
export interface Move {
  policy: Policy;
  gains: string[];
  losses: string[];
}

/**
 * Limits never apply to putting back a taint that someone removed, to opening a gate, or to the taints of a
 * policy that is being deleted. `settled` is as for `driftOf`, and `withheld` as for `planOf`.
 */
export function movesOf(node: Node, cluster: Cluster, settled?: Node, withheld?: readonly string[]): Move[] {
  const limited = cluster.policies.unsuspended.filter(({ limits }) => limits);
  if (limited.length === 0) return [];
  const { changes, selected } = planOf(node, cluster, { withheld });
  const drift = driftOf(node, changes, settled);
  return limited.flatMap((policy) => {
    const own = changes.filter(
      (change) => change.policy === policy.name && change.field === 'taints' && !drift.includes(change),
    );
    const isStillListed = (text: string): boolean =>
      selected.includes(policy) && policy.taints.some((taint) => textOf(taint) === text);
    const gains = own.flatMap(({ action, text }) => (action === 'add' ? text : []));
    const losses = own.flatMap(({ action, text }) => (action === 'remove' && !isStillListed(text) ? text : []));
    return gains.length + losses.length > 0 ? { policy, gains, losses } : [];
  });
}

/** The taints to withhold, given the changes that limits stop. A change that another policy may make goes ahead. */
export function withheldBy(stopped: readonly Move[], node: Node, cluster: Cluster): string[] {
  const isStopped = ({ policy, text }: NodeChange): boolean =>
    stopped.some((move) => move.policy.name === policy && [...move.gains, ...move.losses].includes(text));
  const changes = stopped.length > 0 ? planOf(node, cluster).changes : [];
  return changes
    .map(({ text }) => text)
    .filter((text) => changes.every((change) => change.text !== text || isStopped(change)));
}

/** Two keys beside the taints' own text, which always has a colon. */
const [SELECTED, ANY_TAINT] = ['selected', 'any'];

/** How many nodes have the taints of each policy with `maxTaintedNodes`. It is kept up to date node by node. */
export class TaintCounts {
  /** For each policy: the names of the nodes that it selects, that have any of its taints, and that have each one. */
  readonly #nodes: Map<Policy, Map<string, Set<string>>>;
  readonly #cluster: Cluster;

  constructor(cluster: Cluster, policies = cluster.policies.unsuspended, nodes = cluster.state.nodes.values()) {
    this.#cluster = cluster;
    const keysOf = ({ taints }: Policy): string[] => [SELECTED, ANY_TAINT, ...taints.map(textOf)];
    const limited = policies.filter(({ limits }) => limits?.maxTaintedNodes !== undefined);
    this.#nodes = new Map(limited.map((policy) => [policy, new Map(keysOf(policy).map((key) => [key, new Set()]))]));
    if (limited.length > 0) for (const node of nodes) this.note(node.name, [node]);
  }

  /**
   * Counts the node as having what any of these versions has, as while a write is on its way. Returns whether that may
   * have made room for another node.
   */
  note(name: string, versions: readonly Node[]): boolean {
    let mayMakeRoom = false;
    for (const [policy, sets] of this.#nodes) {
      const keys = versions.flatMap((node) => countedAs(node, policy, this.#cluster));
      for (const [key, names] of sets) {
        const [was, is] = [names.has(name), keys.includes(key)];
        if (is) names.add(name);
        else names.delete(name);
        mayMakeRoom ||= was !== is && is === (key === SELECTED);
      }
    }
    return mayMakeRoom;
  }

  /** The most nodes that may have the policy's taints. */
  limitOf(policy: Policy): number {
    const limit = policy.limits?.maxTaintedNodes ?? Infinity;
    const selected = this.#nodes.get(policy)?.get(SELECTED)?.size ?? 0;
    return typeof limit === 'number' ? limit : Math.ceil((parseInt(limit) * selected) / 100);
  }

  /**
   * The part of the move that `maxTaintedNodes` stops. Each taint is also counted by itself, so that a NoExecute taint
   * cannot reach every node just because they all have another of the policy's taints.
   */
  stopped({ name }: Node, { policy, gains }: Move): Move[] {
    const sets = this.#nodes.get(policy);
    const isFull = (key: string): boolean => {
      const names = sets?.get(key);
      return names !== undefined && !names.has(name) && names.size >= this.limitOf(policy);
    };
    return gains.length > 0 && [ANY_TAINT, ...gains].some(isFull) ? [{ policy, gains, losses: [] }] : [];
  }
}

/** A taint in our record counts even while someone has removed it, since it is going to be put back. */
function countedAs(node: Node, policy: Policy, cluster: Cluster): string[] {
  const { selected, ownership } = selectionOf(node, cluster);
  const recorded = ownership.records.find(({ name }) => name === policy.name)?.taints ?? [];
  const isSelected = selected.includes(policy);
  const present = isSelected ? closedTaints(node).filter((taint) => matchesByExplicitKey(policy, taint)) : [];
  const taints = [...recorded, ...present.map(textOf)];
  return [...(isSelected ? [SELECTED] : []), ...(taints.length > 0 ? [ANY_TAINT] : []), ...taints];
}

/** The policies whose `maxTaintedNodes` leaves this node without taints that it would otherwise get. */
export function limitProblems(node: Node, cluster: Cluster, counts: TaintCounts): Problem[] {
  return movesOf(node, cluster)
    .filter((move) => counts.stopped(node, move).length > 0)
    .map(({ policy, gains, losses }) => {
      const staying = losses.length > 0 ? `, and ${losses.join(', ')} stays in its place` : '';
      const message = `${gains.join(', ')} is not added${staying}, because limits.maxTaintedNodes allows ${counts.limitOf(policy)} node(s)`;
      return { policy: policy.name, reason: 'LimitReached', message };
    });
}
