// Who owns what on a node, and who wins when two policies disagree.
import { groupBy } from '../../api/group-by.ts';
import { sortedSet } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { NodeReason, Why } from '../../api/policy/reasons.ts';
import { type PolicyRecord, readOwned, writeOwned } from '../../api/records.ts';
import { textOf } from '../../api/taints.ts';
import { type PolicySet, isOrphaning } from '../cluster/policy-set.ts';

type Field = 'taints' | 'labels';

/** One taint or label of one policy. */
interface Entry {
  policy: string;
  field: Field;
  text: string;
}

export interface NodeChange extends Entry {
  action: 'add' | 'remove';
}

export interface Problem extends Why<NodeReason> {
  policy: string;
}

/** What planning one field of a node yields, beside the field itself. */
export interface Findings {
  owned: Entry[];
  changes: NodeChange[];
  problems: Problem[];
}

export interface Ownership {
  damaged: boolean;
  records: PolicyRecord[];
  /** The records of policies that are suspended, or that this version cannot read. They are written back unchanged. */
  frozen: PolicyRecord[];
  /**
   * The policies for which we added this taint or label. If there are none, it is someone else's and we may not remove
   * it.
   */
  owners(field: Field, text: string): string[];
}

export function entriesOf(records: readonly PolicyRecord[]): Entry[] {
  return records.flatMap(({ name: policy, taints = [], labels = [] }) => [
    ...taints.map((text): Entry => ({ policy, field: 'taints', text })),
    ...labels.map((text): Entry => ({ policy, field: 'labels', text })),
  ]);
}

export function recordsOf(entries: readonly Entry[], bootstrapped: ReadonlyMap<string, string>): PolicyRecord[] {
  const byPolicy = groupBy(entries, ({ policy }) => [policy]);
  return sortedSet([...byPolicy.keys(), ...bootstrapped.keys()]).map((name) => {
    const texts = (field: Field): string[] | undefined => {
      const found = (byPolicy.get(name) ?? []).filter((entry) => entry.field === field).map(({ text }) => text);
      return found.length > 0 ? sortedSet(found) : undefined;
    };
    return { name, taints: texts('taints'), labels: texts('labels'), bootstrapped: bootstrapped.get(name) };
  });
}

/** The ownership annotation with these entries added. A damaged one is left as it is. */
export function recordWith(annotation: string | undefined, added: readonly Entry[]): string | undefined {
  const records = readOwned(annotation);
  if (records === 'damaged') return annotation;
  const bootstrapped = records.flatMap(({ name, bootstrapped }) =>
    bootstrapped ? [[name, bootstrapped] as const] : [],
  );
  return writeOwned(recordsOf([...entriesOf(records), ...added], new Map(bootstrapped)));
}

/** Whether the node has this taint or label, whoever added it. */
export function isOn({ taints, labels }: Pick<Node, 'taints' | 'labels'>, { field, text }: Entry): boolean {
  if (field === 'taints') return taints.some((taint) => textOf(taint) === text);
  return Object.entries(labels).some((pair) => pair.join('=') === text);
}

export function readOwnership(node: Node, policies: PolicySet): Ownership {
  const record = readOwned(node.owned);
  const records = record === 'damaged' ? [] : record;
  const frozen = records.filter(
    ({ name }) =>
      policies.get(name)?.invalid !== undefined || policies.suspended.some((policy) => policy.name === name),
  );
  const live = records.filter(({ name }) => !isOrphaning(policies.get(name)));
  return {
    damaged: record === 'damaged',
    records,
    frozen,
    owners(field, text) {
      const found = live.filter((record) => record[field]?.includes(text));
      return found.some((record) => frozen.includes(record)) ? [] : found.map(({ name }) => name);
    },
  };
}

/** One value for one label, or for one key and effect, and every policy that wants exactly that. */
export interface Demand<T> {
  id: string;
  text: string;
  value: T;
  policies: Policy[];
}

/**
 * Settles which value each taint or label gets. `wishes` must come oldest policy first. The older policy wins. Between
 * policies that were created in the same second, the value that is already on the node wins.
 */
export function resolveWishes<T>(
  wishes: readonly (Omit<Demand<T>, 'policies'> & { policy: Policy })[],
  isOurs: (text: string) => boolean,
): { demands: Map<string, Demand<T>>; problems: Problem[] } {
  const demands = new Map<string, Demand<T>>();
  const problems: Problem[] = [];
  for (const [id, rivals] of groupBy(wishes, (wish) => [wish.id])) {
    const oldest = rivals.filter(({ policy }) => policy.created === rivals[0].policy.created);
    const winner = oldest.find(({ text }) => isOurs(text)) ?? rivals[0];
    const policies = rivals.filter(({ text }) => text === winner.text).map(({ policy }) => policy);
    demands.set(id, { id, text: winner.text, value: winner.value, policies });
    for (const { policy, text } of rivals.filter((rival) => rival.text !== winner.text)) {
      const message = `wants ${text}, but the older policy ${winner.policy.name} wants ${winner.text}`;
      problems.push({ policy: policy.name, reason: 'PolicyConflict', message });
    }
  }
  return { demands, problems };
}

export function entriesFor<T>({ policies, text }: Demand<T>, field: Field): Entry[] {
  return policies.map(({ name }) => ({ policy: name, field, text }));
}

export function valueConflicts<T>({ policies, text }: Demand<T>, found: string): Problem[] {
  const message = `wants ${text}, but someone else set ${found}, which is left alone`;
  return policies.map(({ name }) => ({ policy: name, reason: 'ValueConflict', message }));
}
