// What would happen under other policies. The reconciler's own actions are applied to a copy of the cluster until
// none is due, and the copy is then compared with the original.
import { compareText, keyOf } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { textOf } from '../../api/taints.ts';
import { type Pod, type Workload, isDaemon, isLive } from '../../api/workload.ts';
import { dueActions, resultOf } from '../actions.ts';
import type { NodeChange } from '../nodes/ownership.ts';
import { blockingTaints, mismatchedField } from '../scheduling/fit.ts';
import { staysUnder } from '../scheduling/tolerations.ts';
import { Cluster } from '../state/cluster.ts';
import type { PolicySet } from '../state/policy-set.ts';
import { knownPods, snapshot } from '../state/snapshot.ts';
import type { State } from '../state/state.ts';
import { type Candidate, windowCandidates } from '../windows/candidates.ts';
import { closedTaints } from '../windows/lift.ts';

/** Tolerations that one DaemonSet's template, or one live pod, would gain and lose. */
export interface Retolerated {
  workload: Workload;
  added: string[];
  removed: string[];
}

export interface Preview {
  /** The cluster afterwards, with the pods that it has now. */
  after: Cluster;
  nodes: (Omit<NodeChange, 'policy'> & { node: string })[];
  rolled: Retolerated[];
  repaired: Retolerated[];
  evicted: { pod: Pod; cause: string }[];
  windows: Candidate[];
}

/** A change of taints takes three rounds of actions. The limit only guards against a mistake in a decision. */
const MAX_ROUNDS = 8;

const byKey = (a: Workload | Node, b: Workload | Node): number => compareText(keyOf(a), keyOf(b));

export function preview(before: Cluster, policies: PolicySet): Preview {
  const after = settled(new Cluster(before.state, policies));
  const pairs = [...after.state.nodes.values()]
    .sort(byKey)
    .map((node) => ({ node, was: before.state.nodes.get(node.name) ?? node }));
  const pods = new Map(knownPods(before.state).map((pod) => [keyOf(pod), pod]));
  return {
    after,
    nodes: pairs.flatMap(({ node, was }) => (node === was ? [] : changesTo(node, was))),
    rolled: retolerated(after.state.daemonSets.values(), before.state.daemonSets),
    repaired: retolerated(knownPods(after.state), pods),
    evicted: pairs.flatMap(({ node, was }) => evictedFrom(node, was, before, after)),
    windows: windowCandidates(after).flatMap((options) => options.slice(0, 1)),
  };
}

/** The cluster once the reconciler has nothing left to write. */
export function settled(start: Cluster): Cluster {
  // A preview shows where things end up, so every `stableSeconds` has passed.
  const background: State = { ...start.state, gateProgress: () => 'Stable' };
  const hasTimers = start.policies.active.some(({ until }) => until?.stableSeconds);
  let cluster = hasTimers ? new Cluster(background, start.policies) : start;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const { state, policies } = cluster;
    const results = new Map<object, object>(dueActions(cluster).map((action) => [action.target, resultOf(action)]));
    if (results.size === 0 && state.daemonSets.values().every(({ observed }) => observed)) break;
    const next = <T extends object>(object: T): T => (results.get(object) ?? object) as T; // A result has its target's kind.
    const objects = {
      nodes: state.nodes.values().map(next),
      namespaces: state.namespaces.values(),
      // By the next round, the DaemonSet controller has seen each template.
      daemonSets: state.daemonSets.values().map((one) => (one.observed ? next(one) : { ...next(one), observed: true })),
      pods: knownPods(state).map(next),
    };
    cluster = new Cluster(snapshot(objects, background), policies);
  }
  return cluster;
}

const without = (items: string[], others: string[]): string[] => items.filter((item) => !others.includes(item));

function changesTo(node: Node, was: Node): Preview['nodes'] {
  const texts = {
    taints: (one: Node) => closedTaints(one).map(textOf),
    labels: (one: Node) => Object.entries(one.labels).map(([key, value]) => `${key}=${value}`),
  };
  return (['taints', 'labels'] as const).flatMap((field) => {
    const [before, after] = [texts[field](was), texts[field](node)];
    return [
      ...without(after, before).map((text) => ({ node: node.name, field, text, action: 'add' as const })),
      ...without(before, after).map((text) => ({ node: node.name, field, text, action: 'remove' as const })),
    ];
  });
}

function retolerated(after: Iterable<Workload>, before: { get(key: string): Workload | undefined }): Retolerated[] {
  return [...after]
    .flatMap((workload) => {
      const was = before.get(keyOf(workload)) ?? workload;
      if (was === workload) return [];
      const [had, has] = [was.tolerations.map(textOf), workload.tolerations.map(textOf)];
      return { workload, added: without(has, had), removed: without(had, has) };
    })
    .filter(({ added, removed }) => added.length + removed.length > 0)
    .sort((a, b) => byKey(a.workload, b.workload));
}

function evictedFrom(node: Node, was: Node, before: Cluster, after: Cluster): Preview['evicted'] {
  const had = was.taints.map(textOf);
  const evicting = node.taints.filter((taint) => taint.effect === 'NoExecute' && !had.includes(textOf(taint)));
  const residents = after.state.knownPodsOn(node.name).filter((pod) => pod.nodeName && isLive(pod));
  return residents
    .flatMap((pod) => {
      const taint = evicting.find((one) => !staysUnder(one, pod.tolerations));
      const cause = taint ? `by ${textOf(taint)}` : !dismissal(pod, was, before) && dismissal(pod, node, after);
      return cause ? { pod, cause } : [];
    })
    .sort((a, b) => byKey(a.pod, b.pod));
}

/** The DaemonSet controller deletes a pod from a node where its template could not stay, whatever the pod tolerates. */
function dismissal(pod: Pod, node: Node, { state }: Cluster): string | undefined {
  const daemonSet = isDaemon(pod) && state.daemonSets.get(keyOf({ namespace: pod.namespace, name: pod.owner.name }));
  if (!daemonSet) return undefined;
  const field = mismatchedField(daemonSet, node);
  if (field) return `by its DaemonSet's ${field}`;
  const taint = blockingTaints(daemonSet, node.taints).find(({ effect }) => effect === 'NoExecute');
  return taint && `by ${textOf(taint)}`;
}
