// Label selectors and node affinity.
import type { NodeSelectorTerm, Requirement } from '../../api/affinity.ts';
import { groupBy } from '../../api/group-by.ts';
import { type Labels, own } from '../../api/meta.ts';

export interface Selector {
  matchLabels?: Labels;
  matchExpressions?: readonly Requirement[];
}

export function selects({ matchLabels = {}, matchExpressions = [] }: Selector, labels: Labels): boolean {
  for (const key in matchLabels) if (own(labels, key) !== matchLabels[key]) return false;
  return matchExpressions.every((requirement) => meets(requirement, labels));
}

export function matchesTerm(term: NodeSelectorTerm, name: string, labels: Labels): boolean {
  const onLabels = term.matchExpressions ?? [];
  const onFields = term.matchFields ?? [];
  return (
    onLabels.length + onFields.length > 0 &&
    onLabels.every((requirement) => meets(requirement, labels)) &&
    onFields.every((requirement) => meets(requirement, { 'metadata.name': name }))
  );
}

function meets({ key, operator, values }: Requirement, labels: Labels): boolean {
  const value = own(labels, key);
  const isListed = value !== undefined && (values ?? []).includes(value);
  switch (operator) {
    case 'In':
      return isListed;
    case 'NotIn':
      return !isListed;
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return isGreater(value, values?.[0]);
    case 'Lt':
      return isGreater(values?.[0], value);
    default:
      return false;
  }
}

const OPPOSITES: Labels = { In: 'NotIn', NotIn: 'In', Exists: 'DoesNotExist', DoesNotExist: 'Exists' };

/** Only for the operators of a label selector. `Gt` and `Lt` have no opposite. */
export const opposite = (one: Requirement): Requirement => ({ ...one, operator: own(OPPOSITES, one.operator) ?? '' });

/**
 * Labels that meet all the requirements, or undefined if those contradict each other. They are `usual` with as few changes as
 * it takes.
 */
export function labelsMeeting(requirements: readonly Requirement[], usual: Labels = {}): Labels | undefined {
  const labels = new Map<string, string | undefined>(Object.entries(usual));
  for (const [key, all] of groupBy(requirements, (one) => [one.key])) {
    const named = all.flatMap(({ operator, values }) =>
      (values ?? []).map((value) => ({ Gt: `${Number(value) + 1}`, Lt: `${Number(value) - 1}` })[operator] ?? value),
    );
    // No requirement can name the last of these, since it is not a valid value.
    const choices = [labels.get(key), undefined, ...named, '*'];
    const found = choices.findIndex((value) =>
      all.every((one) => meets(one, value === undefined ? {} : { [key]: value })),
    );
    if (found < 0) return undefined;
    labels.set(key, choices[found]);
  }
  return Object.fromEntries([...labels].filter((pair): pair is [string, string] => pair[1] !== undefined));
}

export function isGreater(a = '', b = ''): boolean {
  const isInt64 = (digits: string): boolean =>
    /^[-+]?\d+$/.test(digits) && BigInt.asIntN(64, BigInt(digits)) === BigInt(digits);
  return isInt64(a) && isInt64(b) && BigInt(a) > BigInt(b);
}
