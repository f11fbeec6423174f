// Label selectors and node affinity.
import type { NodeSelectorTerm, Requirement } from '../../api/affinity.ts';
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

export function isGreater(a = '', b = ''): boolean {
  const isInt64 = (digits: string): boolean =>
    /^[-+]?\d+$/.test(digits) && BigInt.asIntN(64, BigInt(digits)) === BigInt(digits);
  return isInt64(a) && isInt64(b) && BigInt(a) > BigInt(b);
}
