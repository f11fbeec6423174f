// Steering gives a new pod node affinity for the nodes of the policies that have a `placement` for it.
import { isDeepStrictEqual } from 'node:util';
import {
  type Addition,
  type NodeAffinity,
  type NodeSelectorTerm,
  PREFERRED,
  REQUIRED,
  type Requirement,
  readSteering,
  termsOf,
} from '../../api/affinity.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { requirementsOfPool } from '../cluster/matching.ts';
import type { Protection } from '../cluster/policy-set.ts';

/** A pod's node affinity, and our record of what we added to it. */
export interface Steerable {
  affinity: NodeAffinity;
  steered: string | undefined;
}

export type Added = Pick<Addition, 'matchExpressions'>;

/** The most that Kubernetes allows. */
const WEIGHT = 100;

/** Every node has these labels. Karpenter makes no node for a pod whose affinity names the first. */
const ON_EVERY_NODE = ['kubernetes.io/hostname', 'kubernetes.io/os', 'kubernetes.io/arch'];

/** What steers a pod to the policy's nodes. Empty if it selects every node. */
export function steeringTo(policy: Policy): Requirement[] {
  // The API server drops an empty list, and the requirement must be recognised when the pod is admitted again.
  return requirementsOfPool(policy)
    .filter(({ key, operator }) => operator !== 'Exists' || !ON_EVERY_NODE.includes(key))
    .map(({ key, operator, values }) => ({ key, operator, ...(values?.length && { values }) }));
}

/** The pools are alternatives, so one that has every node leaves nothing to steer by. */
function additionsOf(protections: readonly Protection[], placement: Protection['placement']): Addition[] {
  const additions = protections.flatMap(({ policy, placement: own }) =>
    own === placement ? { policy: policy.name, matchExpressions: steeringTo(policy) } : [],
  );
  const telling = additions.filter(({ matchExpressions }) => matchExpressions.length > 0);
  return placement === 'Required' && telling.length < additions.length ? [] : telling;
}

/** Most pods have no node affinity and one policy that steers them, so they all get the same answer. */
const usualAnswers = { Required: new WeakMap<Policy, Steerable>(), Preferred: new WeakMap<Policy, Steerable>() };

/** Returns `before` itself if there is nothing to add. */
export function steer(before: Steerable, protections: readonly Protection[]): Steerable {
  const steering = protections.filter(({ placement, podInjection }) => placement && podInjection);
  const [first] = steering;
  if (!first?.placement) return before;
  if (steering.length > 1 || before.steered !== undefined || Object.keys(before.affinity).length > 0)
    return withSteering(before, steering);
  const answers = usualAnswers[first.placement];
  const answer = answers.get(first.policy) ?? withSteering(before, steering);
  answers.set(first.policy, answer);
  return answer;
}

function withSteering(before: Steerable, protections: readonly Protection[]): Steerable {
  const record = readSteering(before.steered);
  const affinity = { ...before.affinity };

  const required = additionsOf(protections, 'Required');
  const terms = termsOf(affinity);
  // A pod may carry an earlier answer: another webhook has relabelled it since, or it is a copy of an older pod.
  const own = required.length > 0 ? withoutAdditions(terms, record.required) : terms;
  const isSettled = isDeepStrictEqual(record.required, required) && keepsTo(terms, required);
  if (required.length > 0 && !isSettled) {
    const isNeeded = !keepsTo(own, required);
    const nodeSelectorTerms = isNeeded ? withAdditions(own, required) : own;
    if (nodeSelectorTerms !== terms) affinity[REQUIRED] = { ...affinity[REQUIRED], nodeSelectorTerms };
    record.required = isNeeded ? required : undefined;
  }

  for (const addition of additionsOf(protections, 'Preferred')) {
    const preferences = affinity[PREFERRED] ?? [];
    const wanted = preferenceFor(addition);
    if (preferences.some((one) => isDeepStrictEqual(one, wanted))) continue;
    affinity[PREFERRED] = [...preferences, wanted];
    record.preferred = [...(record.preferred ?? []), addition];
  }
  const isSame = affinity[REQUIRED] === before.affinity[REQUIRED] && affinity[PREFERRED] === before.affinity[PREFERRED];
  return isSame ? before : { affinity, steered: JSON.stringify(record) };
}

export const preferenceFor = ({ matchExpressions }: Addition) => ({ weight: WEIGHT, preference: { matchExpressions } });

/** An empty term matches no node. Adding a requirement to it would make it match some. */
export const isEmpty = ({ matchExpressions, matchFields }: NodeSelectorTerm): boolean =>
  !matchExpressions?.length && !matchFields?.length;

function keepsTo(terms: NodeSelectorTerm[] | undefined, additions: Addition[]): boolean {
  const has = (term: NodeSelectorTerm, { matchExpressions }: Addition): boolean =>
    matchExpressions.every((wanted) => term.matchExpressions?.some((one) => isDeepStrictEqual(one, wanted)));
  return terms?.every((term) => isEmpty(term) || additions.some((addition) => has(term, addition))) ?? false;
}

/** Terms are alternatives, so each of the pod's terms is repeated for each policy. */
export function withAdditions(terms: NodeSelectorTerm[] | undefined, additions: readonly Added[]): NodeSelectorTerm[] {
  const joined = (term: NodeSelectorTerm): NodeSelectorTerm[] =>
    additions.map(({ matchExpressions }) => ({
      ...term,
      matchExpressions: [...(term.matchExpressions ?? []), ...matchExpressions],
    }));
  return terms ? terms.flatMap((term) => (isEmpty(term) ? term : joined(term))) : joined({});
}

/** Undoes `withAdditions`. Terms that are not exactly as it left them stay whole, since someone else has edited them. */
export function withoutAdditions(
  terms: NodeSelectorTerm[] | undefined,
  additions: readonly Added[] = [],
): NodeSelectorTerm[] | undefined {
  const [first] = additions;
  if (!terms || !first) return terms;
  const isSame = (own: NodeSelectorTerm[] | undefined): boolean =>
    isDeepStrictEqual(withAdditions(own, additions), terms);
  if (isSame(undefined)) return undefined;
  let position = 0;
  const own = terms.flatMap((term): NodeSelectorTerm | [] => {
    if (isEmpty(term)) return term;
    const { matchExpressions, ...rest } = term;
    const left = matchExpressions?.slice(0, -first.matchExpressions.length) ?? [];
    return position++ % additions.length > 0 ? [] : { ...rest, ...(left.length > 0 && { matchExpressions: left }) };
  });
  return isSame(own) ? own : terms;
}

/** One term without the requirements that we added to it. Undefined if it lacks one of them. */
export function withoutAddition(term: NodeSelectorTerm, addition: Added | undefined): NodeSelectorTerm | undefined {
  const { matchExpressions, ...rest } = term;
  const left = [...(matchExpressions ?? [])];
  for (const ours of addition?.matchExpressions ?? []) {
    const i = left.findLastIndex((one) => isDeepStrictEqual(one, ours));
    if (i < 0) return undefined;
    left.splice(i, 1);
  }
  return { ...rest, ...(left.length > 0 && { matchExpressions: left }) };
}
