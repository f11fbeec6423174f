// Topology spread constraints with `DoNotSchedule`. Unless `nodeTaintsPolicy` is `Honor`, a tainted node counts as a domain
// that is to have its share of the pods, so a taint can stop pods that never wanted that node.
import type { Spread } from '../../../api/constraints.ts';
import { own } from '../../../api/meta.ts';
import type { Node } from '../../../api/node.ts';
import type { Workload } from '../../../api/workload.ts';
import { selects } from '../selectors.ts';
import type { Check, Misfit, Site } from './filter.ts';
import { mismatchedField } from './node-affinity.ts';
import { type PlacedPods, countIn } from './placed-pods.ts';
import { untoleratedTaint } from './taints.ts';

export function topologySpread(pod: Workload, placed: PlacedPods, site: Site): Check[] {
  // A daemon pod's affinity names one node, which is then the only domain.
  const constraints = pod.kind === 'Pod' ? (pod.constraints.spread ?? []) : [];
  return constraints.map((constraint) => checkOf(constraint, pod, placed, site));
}

function checkOf(constraint: Spread, pod: Workload, placed: PlacedPods, site: Site): Check {
  const { selector, topologyKey, maxSkew, minDomains } = constraint;
  const { nodes, domains } = domainsOf(constraint, pod, site);
  // The scheduler counts no pod for an empty selector, although that selects the new pod itself.
  const counted =
    selector && Object.keys(selector.matchLabels).length + selector.matchExpressions.length > 0 ? selector : undefined;
  const itself = Number(selector !== undefined && selects(selector, pod.labels));
  const counts = new Map<string, number>();
  /** By node: the pods on the nodes that are no part of a domain. */
  const uncounted = new Map<string, number>();
  let least: number | undefined;
  const catchUp = placed.followSelected(constraint, pod, ({ pod: other, node, sign }) => {
    if (!counted || !selects(counted, other.labels)) return;
    if (!nodes.has(node)) return countIn(uncounted, node.name, sign);
    countIn(counts, own(node.labels, topologyKey), sign);
    least = undefined;
  });
  const misfit: Misfit = { filter: 'TopologySpread', reason: `its topology spread constraint on ${topologyKey}` };
  return (node) => {
    catchUp();
    const domain = own(node.labels, topologyKey);
    if (domain === undefined) return misfit;
    least ??= counts.size < domains.size ? 0 : Math.min(...counts.values());
    // A pod gets onto a node whose taint it honors only by a window. That node then counts, and the other tainted ones do not.
    const opened = constraint.honorsTaints ? (uncounted.get(node.name) ?? 0) : 0;
    const [here, isKnown] = [(counts.get(domain) ?? 0) + opened, domains.has(domain)];
    const others =
      isKnown && opened > 0 ? [...domains].map((one) => (one === domain ? here : (counts.get(one) ?? 0))) : [least];
    const fewest = domains.size + Number(!isKnown) < minDomains ? 0 : Math.min(here, ...others);
    return here + itself - fewest > maxSkew ? misfit : undefined;
  };
}

interface Domains {
  /** The nodes whose pods count. */
  nodes: ReadonlySet<Node>;
  domains: ReadonlySet<string>;
}

/** Finding these visits every node, and most workloads have one of a few answers. */
const known = new WeakMap<readonly Node[], Map<string, Domains>>();

function domainsOf({ topologyKey, honorsAffinity, honorsTaints }: Spread, pod: Workload, site: Site): Domains {
  const all = site.nodes();
  const keys = pod.constraints.spread?.map((one) => one.topologyKey) ?? [];
  const question = JSON.stringify([
    topologyKey,
    keys,
    honorsAffinity && [pod.nodeSelector, pod.nodeAffinity, pod.imposed],
    honorsTaints && pod.tolerations,
  ]);
  const answers = known.get(all) ?? new Map<string, Domains>();
  let answer = answers.get(question);
  if (!answer) {
    const nodes = all.filter(
      (node) =>
        keys.every((key) => own(node.labels, key) !== undefined) &&
        !(honorsAffinity && mismatchedField(pod, node)) &&
        !(honorsTaints && untoleratedTaint(pod, node)),
    );
    answer = { nodes: new Set(nodes), domains: new Set(nodes.flatMap(({ labels }) => own(labels, topologyKey) ?? [])) };
    known.set(all, answers.set(question, answer));
  }
  return answer;
}
