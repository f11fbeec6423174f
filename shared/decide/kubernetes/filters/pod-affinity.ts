// Required pod affinity and anti-affinity, which includes the anti-affinity that other pods have for this one.
import type { PodTerm } from '../../../api/constraints.ts';
import { own } from '../../../api/meta.ts';
import type { Workload } from '../../../api/workload.ts';
import { selects } from '../selectors.ts';
import type { Check, Misfit, Site } from './filter.ts';
import { type Change, type PlacedPods, countIn } from './placed-pods.ts';

/** Whether a term of `owner` selects the pod. */
function isSelected(
  pod: Workload,
  { selector, namespaces, namespaceSelector }: PodTerm,
  owner: Workload,
  site: Site,
): boolean {
  const isInScope = namespaceSelector
    ? namespaces.includes(pod.namespace) || selects(namespaceSelector, site.namespace(pod.namespace)?.labels ?? {})
    : (namespaces.length > 0 ? namespaces : [owner.namespace]).includes(pod.namespace);
  return isInScope && selector !== undefined && selects(selector, pod.labels);
}

/** Only a pod that all the terms select counts. The first pod of a group that selects itself may go anywhere. */
export function podAffinity(pod: Workload, placed: PlacedPods, site: Site): Check | undefined {
  const terms = pod.constraints.affinity ?? [];
  const [first] = terms;
  if (!first) return undefined;
  const attracts = (other: Workload): boolean => terms.every((term) => isSelected(other, term, pod, site));
  const tallies = terms.map(({ topologyKey }) => ({ topologyKey, counts: new Map<string, number>() }));
  const catchUp = placed.followSelected(first, pod, ({ pod: other, node, sign }) => {
    if (attracts(other))
      for (const { topologyKey, counts } of tallies) countIn(counts, own(node.labels, topologyKey), sign);
  });
  const attractsItself = attracts(pod);
  return ({ labels }) => {
    catchUp();
    const isFirst = attractsItself && tallies.every(({ counts }) => counts.size === 0);
    const isMet = tallies.every(({ topologyKey, counts }) => {
      const domain = own(labels, topologyKey);
      return domain !== undefined && (isFirst || counts.has(domain));
    });
    return isMet ? undefined : NOT_NEAR;
  };
}

export function podAntiAffinity(pod: Workload, placed: PlacedPods, site: Site): Check {
  /** By topology key: how many pods in each domain keep this one away. */
  const repellers = new Map<string, Map<string, number>>();
  const repel = ({ topologyKey }: PodTerm, { node, sign }: Change): void => {
    const counts = repellers.get(topologyKey) ?? new Map<string, number>();
    countIn(counts, own(node.labels, topologyKey), sign);
    repellers.set(topologyKey, counts);
  };
  const followers = [
    ...(pod.constraints.antiAffinity ?? []).map((term) =>
      placed.followSelected(term, pod, (change) => isSelected(change.pod, term, pod, site) && repel(term, change)),
    ),
    placed.followRepelling(
      pod,
      (change) => isSelected(pod, change.term, change.pod, site) && repel(change.term, change),
    ),
  ];
  return ({ labels }) => {
    for (const catchUp of followers) catchUp();
    for (const [topologyKey, counts] of repellers) {
      const domain = own(labels, topologyKey);
      if (domain !== undefined && counts.has(domain)) return TOO_NEAR;
    }
    return undefined;
  };
}

const NOT_NEAR: Misfit = { filter: 'PodAffinity', reason: 'its pod affinity' };
const TOO_NEAR: Misfit = { filter: 'PodAffinity', reason: 'pod anti-affinity' };
