// A policy's `limits`. A node's plan ignores them, because they depend on the other nodes. They are applied to the plan
// afterwards, by withholding some of its changes.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesByExplicitKey } from '../cluster/matching.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import type { NodeChange, Problem } from './ownership.ts';
import { planOf } from './plan.ts';
import { isSelectedBy, recordFor } from './selection.ts';

/** The changes to one node that one policy's limits apply to. The taints are given as text. */
export interface Move {
  policy: Policy;
  gains: string[];
  losses: string[];
  /** The taints in the policy's record that the node lacks, and that this leader did not see go. */
  missing: string[];
}

/**
 * Limits never apply to opening a gate, to the taints of a policy that is being deleted, or to putting back a taint that
 * the leader has just seen go. One that was missing before may have been removed while its policy was suspended.
 * `settled` is as for `driftOf`, and `withheld` as for `planOf`.
 */
export function movesOf(node: Node, cluster: Cluster, settled?: Node, withheld?: readonly string[]): Move[] {
  const limited = cluster.policies.unsuspended.filter(({ limits }) => limits);
  if (limited.length === 0) return [];
  const { changes, selected } = planOf(node, cluster, { withheld });
  const wasOn = (text: string): boolean =>
    settled?.uid === node.uid && settled.taints.some((one) => textOf(one) === text);
  return limited.flatMap((policy) => {
    const own = changes.filter((change) => change.policy === policy.name && change.field === 'taints');
    const isStillListed = (text: string): boolean =>
      selected.includes(policy) && policy.taints.some((taint) => textOf(taint) === text);
    const gains = own.flatMap(({ action, text }) => (action === 'add' && !wasOn(text) ? text : []));
    const losses = own.flatMap(({ action, text }) => (action === 'remove' && !isStillListed(text) ? text : []));
    if (gains.length + losses.length === 0) return [];
    const present = closedTaints(node).map(textOf);
    const recorded = recordFor(policy, node, cluster)?.taints ?? [];
    return { policy, gains, losses, missing: recorded.filter((text) => !present.includes(text) && !wasOn(text)) };
  });
}

/** Whether the move only puts back taints that are in the record. */
export const isRepair = ({ gains, losses, missing }: Move): boolean =>
  losses.length === 0 && gains.every((text) => missing.includes(text));

/** The taints to withhold, given the changes that limits stop. A change that another policy may make goes ahead. */
export function withheldBy(stopped: readonly Move[], node: Node, cluster: Cluster): string[] {
  const isStopped = ({ policy, text }: NodeChange): boolean =>
    stopped.some((move) => move.policy.name === policy && [...move.gains, ...move.losses].includes(text));
  const changes = stopped.length > 0 ? planOf(node, cluster).changes : [];
  // An old taint is put back while its replacement is withheld, which must not be a way round the limit.
  return [...changes.map(({ text }) => text), ...stopped.flatMap(({ missing }) => missing)].filter((text) =>
    changes.every((change) => change.text !== text || isStopped(change)),
  );
}

/** Two keys beside the taints' own text, which always has a colon. */
const [SELECTED, ANY_TAINT] = ['selected', 'any'];
/** A node has a claim to a taint that is on it or in its record, so a taint that someone has removed keeps its place. */
const claimTo = (key: string): string => `claim ${key}`;

/** How many nodes have the taints of each policy with `maxTaintedNodes`. It is kept up to date node by node. */
export class TaintCounts {
  /** For each policy: the names of the nodes that it selects, and that have or claim any of its taints, and each one. */
  readonly #nodes: Map<Policy, Map<string, Set<string>>>;
  readonly #cluster: Cluster;

  constructor(cluster: Cluster, policies = cluster.policies.unsuspended, nodes = cluster.state.nodes.values()) {
    this.#cluster = cluster;
    const keysOf = ({ taints }: Policy): string[] => [
      SELECTED,
      ...[ANY_TAINT, ...taints.map(textOf)].flatMap((key) => [key, claimTo(key)]),
    ];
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
  stopped({ name }: Node, move: Move): Move[] {
    const [sets, limit] = [this.#nodes.get(move.policy), this.limitOf(move.policy)];
    const isFull = (key: string): boolean => {
      const [having, claiming] = [sets?.get(key), sets?.get(claimTo(key))];
      if (!having || !claiming || having.has(name)) return false;
      return (claiming.has(name) ? having : claiming).size >= limit;
    };
    return move.gains.length > 0 && [ANY_TAINT, ...move.gains].some(isFull) ? [{ ...move, losses: [] }] : [];
  }
}

function countedAs(node: Node, policy: Policy, cluster: Cluster): string[] {
  const recorded = recordFor(policy, node, cluster)?.taints ?? [];
  const isSelected = isSelectedBy(policy, node, cluster);
  const present = closedTaints(node)
    .filter((taint) => (isSelected && matchesByExplicitKey(policy, taint)) || recorded.includes(textOf(taint)))
    .map(textOf);
  const keysOf = (texts: string[]): string[] => (texts.length > 0 ? [ANY_TAINT, ...texts] : []);
  return [...(isSelected ? [SELECTED] : []), ...keysOf(present), ...keysOf([...present, ...recorded]).map(claimTo)];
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
