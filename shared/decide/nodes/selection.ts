// Which policies select a node, and the labels that it is to have.
//
// Selection starts from the labels that are not ours and adds ours in rounds. It therefore never depends on what we
// last wrote, and writing the result cannot change the result.
import { type Labels, own } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy, StoredPolicy } from '../../api/policy/policy.ts';
import type { PolicyRecord } from '../../api/records.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { selectsBy } from '../cluster/matching.ts';
import { where } from '../cluster/state.ts';
import { selects } from '../kubernetes/selectors.ts';
import {
  type Demand,
  type Findings,
  type Ownership,
  type Problem,
  entriesFor,
  readOwnership,
  resolveWishes,
  valueConflicts,
} from './ownership.ts';

export interface Selection extends Findings {
  /** The policies in force that select the node. */
  selected: Policy[];
  /** Those of them that are not suspended, and whose labels do not switch a selection on and off. */
  applied: Policy[];
  labels: Labels;
  ownership: Ownership;
}

export const selectionOf = (node: Node, cluster: Cluster): Selection => cluster.memo.derive(select, node);

export const isSelectedBy = (policy: Policy, node: Node, cluster: Cluster): boolean =>
  selectionOf(node, cluster).selected.includes(policy);

/** The node's record of what was added to it for the policy. */
export const recordFor = ({ name }: StoredPolicy, node: Node, cluster: Cluster): PolicyRecord | undefined =>
  selectionOf(node, cluster).ownership.records.find((record) => record.name === name);

/** The nodes that the policy selects. */
export const poolOf = (policy: Policy, cluster: Cluster): Node[] => cluster.memo.derive(findPool, policy);

const findPool = (policy: Policy, cluster: Cluster): Node[] =>
  where(cluster.state.nodes, (node) => isSelectedBy(policy, node, cluster));

/** The nodes that the policy selects, or on which it may have left something. */
export function nodesConcerning(policy: Policy, cluster: Cluster): Node[] {
  return where(cluster.state.nodes, (node) => {
    const { selected, ownership } = selectionOf(node, cluster);
    return selected.includes(policy) || ownership.damaged || ownership.records.some(({ name }) => name === policy.name);
  });
}

/** A chain of policies, each selecting by a label of the one before, settles in as many rounds as it is long. */
const MAX_ROUNDS = 64;

function select(node: Node, cluster: Cluster): Selection {
  const [present, policies] = [node.labels, cluster.policies.unsuspended];
  const ownership = readOwnership(node, cluster.policies);
  const isOurs = (text: string): boolean => ownership.owners('labels', text).length > 0;
  const theirs = Object.fromEntries(Object.entries(present).filter(([key, value]) => !isOurs(`${key}=${value}`)));
  const winsTies = (text: string): boolean =>
    isOurs(text) && !policies.some((policy) => selectsBy(policy, text.slice(0, text.indexOf('='))));
  const demandsOf = (selected: readonly Policy[]) =>
    resolveWishes(
      selected.flatMap((policy) =>
        Object.entries(policy.nodeLabels).map(([id, value]) => ({ id, text: `${id}=${value}`, value, policy })),
      ),
      winsTies,
    );
  const labelsUnder = (demands: Map<string, Demand<string>>): Labels =>
    demands.size === 0
      ? theirs
      : { ...Object.fromEntries([...demands].map(([id, { value }]) => [id, value])), ...theirs };

  const { selected: applied, looping } = breakLoops(policies, (round) => labelsUnder(demandsOf(round).demands));
  const { demands, problems } = demandsOf(applied);
  const labels = labelsUnder(demands);
  const suspended = cluster.policies.suspended.filter(({ nodeSelector }) => selects(nodeSelector, labels));
  const selected = [...applied, ...looping, ...suspended];
  const plan: Selection = { selected, applied, labels, ownership, owned: [], changes: [], problems };
  plan.problems.push(...looping.map(selectorLoop));

  for (const [key, demand] of demands) {
    const foreign = own(theirs, key);
    if (foreign === undefined) plan.owned.push(...entriesFor(demand, 'labels'));
    else if (foreign !== demand.value) plan.problems.push(...valueConflicts(demand, `${key}=${foreign}`));
    if (foreign !== undefined || own(present, key) === demand.value) continue;
    plan.changes.push(...entriesFor(demand, 'labels').map((entry) => ({ ...entry, action: 'add' as const })));
  }
  for (const [key, value] of Object.entries(present)) {
    if (own(labels, key) === value) continue;
    const text = `${key}=${value}`;
    for (const policy of ownership.owners('labels', text))
      plan.changes.push({ policy, field: 'labels', text, action: 'remove' });
  }
  return plan;
}

type LabelsUnder = (selected: Policy[]) => Labels;

/**
 * Leaves out the youngest policy whose labels cause a loop, and tries again. A policy that merely selects by one of
 * those labels is then still applied.
 */
function breakLoops(policies: readonly Policy[], labelsUnder: LabelsUnder): { selected: Policy[]; looping: Policy[] } {
  const { selected, looping } = settle(policies, labelsUnder);
  const cause = looping.findLast(({ nodeLabels }) =>
    Object.keys(nodeLabels).some((key) => looping.some((policy) => selectsBy(policy, key))),
  );
  if (!cause) return { selected, looping };
  const rest = breakLoops(policies.toSpliced(policies.indexOf(cause), 1), labelsUnder);
  return { selected: rest.selected, looping: [...rest.looping, cause] };
}

function settle(policies: readonly Policy[], labelsUnder: LabelsUnder): { selected: Policy[]; looping: Policy[] } {
  const rounds: Policy[][] = [[]];
  let cycleStart = -1;
  while (cycleStart < 0 && rounds.length <= MAX_ROUNDS) {
    const labels = labelsUnder(rounds.at(-1) ?? []);
    const next = policies.filter((policy) => selects(policy.nodeSelector, labels));
    if (rounds.length === 1 && next.every((policy) => Object.keys(policy.nodeLabels).length === 0)) {
      return { selected: next, looping: [] };
    }
    cycleStart = rounds.findIndex((round) => round.length === next.length && round.every((p, i) => p === next[i]));
    if (cycleStart < 0) rounds.push(next);
  }
  const cycle = rounds.slice(cycleStart < 0 ? MAX_ROUNDS / 2 : cycleStart);
  const everSelected = policies.filter((policy) => cycle.some((round) => round.includes(policy)));
  const isSteady = (policy: Policy): boolean => cycle.every((round) => round.includes(policy));
  return { selected: everSelected.filter(isSteady), looping: everSelected.filter((policy) => !isSteady(policy)) };
}

function selectorLoop({ name }: Policy): Problem {
  const message = 'labels that policies set would switch this nodeSelector on and off, so the policy is not applied';
  return { policy: name, reason: 'SelectorLoop', message };
}
