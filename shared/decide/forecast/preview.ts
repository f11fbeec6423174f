// What would happen under other policies. The reconciler's own actions are applied to a copy of the cluster until
// none is due, and the copy is then compared with the original.
import { isDeepStrictEqual } from 'node:util';
import { compareText, keyOf } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import { decidesAlike, withStatus } from '../../api/policy/policy.ts';
import { textOf } from '../../api/taints.ts';
import { type Pod, type Workload, isRunning } from '../../api/workload.ts';
import { dueActions, resultOf } from '../actions/actions.ts';
import { Cluster } from '../cluster/cluster.ts';
import { PolicySet } from '../cluster/policy-set.ts';
import { type Background, type Lookup, type Objects, type State, knownPods } from '../cluster/state.ts';
import { exclusionsOf } from '../injection/exclusions.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { type Steps, flatMapInSteps, forEachInSteps } from '../kubernetes/steps.ts';
import { staysUnder } from '../kubernetes/tolerations.ts';
import { TaintCounts, limitProblems } from '../nodes/limits.ts';
import type { NodeChange, Problem } from '../nodes/ownership.ts';
import { planOf } from '../nodes/plan.ts';
import { appliedTaints } from '../status/applied-taints.ts';
import { type Candidate, chooseWindows } from '../windows/candidates.ts';

/** The tolerations that one DaemonSet's template, or one live pod, would gain and lose. */
export interface Retolerated<W extends Workload = Workload> {
  workload: W;
  added: string[];
  removed: string[];
  /** The policies whose nodes a template would newly rule out, or no longer. One whose selector changes is in both. */
  keptOff?: string[];
  letBack?: string[];
}

export interface Preview {
  /** The cluster afterwards, with the pods that it has now. */
  after: Cluster;
  nodes: (Omit<NodeChange, 'policy'> & { node: string })[];
  rolled: Retolerated[];
  /** DaemonSets with `OnDelete`, whose pods stay as they are. */
  patched: Retolerated[];
  repaired: Retolerated[];
  evicted: { pod: Pod; cause: string }[];
  windows: Candidate[];
  /** Why nodes would not be as a policy wants them, which includes what a limit would stop. */
  problems: (Problem & { node: string })[];
}

/** A change of taints takes four rounds. The limit only guards against a mistake in a decision. */
const MAX_ROUNDS = 8;

const byKey = (a: Workload | Node, b: Workload | Node): number => compareText(keyOf(a), keyOf(b));

export function* preview(before: Cluster, policies: PolicySet): Steps<Preview> {
  const after = yield* settled(new Cluster(before.state, policies));
  const pairs = after.state.nodes
    .values()
    .toSorted(byKey)
    .map((node) => ({ node, was: before.state.nodes.get(node.name) ?? node }));
  // Only a pod that has a record can have been repaired.
  const recorded = knownPods(after.state).filter(({ injected }) => injected.length > 0);
  const pods = new Map<string, Pod>();
  if (recorded.length > 0) yield* forEachInSteps(knownPods(before.state), (pod) => pods.set(keyOf(pod), pod));
  const counts = new TaintCounts(after);
  const templates = retolerated(after.state.daemonSets.values(), before.state.daemonSets);
  return {
    after,
    nodes: yield* flatMapInSteps(pairs, ({ node, was }) => (node === was ? [] : changesTo(node, was))),
    rolled: templates.filter(({ workload }) => workload.rolls),
    patched: templates.filter(({ workload }) => !workload.rolls),
    repaired: retolerated(recorded, pods),
    evicted: yield* flatMapInSteps(pairs, ({ node, was }) => evictedFrom(node, was, before, after)),
    windows: (yield* chooseWindows(after)).flatMap(({ candidates }) => candidates),
    problems: yield* flatMapInSteps(pairs, ({ node }) =>
      [...planOf(node, after).problems, ...limitProblems(node, after, counts)].map((problem) => ({
        node: node.name,
        ...problem,
      })),
    ),
  };
}

/** The cluster once the reconciler has nothing left to write. Its policies may be new objects: see `versionOf`. */
export function* settled({ state, policies }: Cluster): Steps<Cluster> {
  // A preview shows where things end up, so every `stableSeconds` has passed.
  const background: Background = { ...state, gateProgress: () => 'Stable' };
  // The reconciler's caches go on changing between the steps, so even the first round works on a copy.
  let cluster = Cluster.of(objectsOf(state), policies, background);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const results = new Map<object, object>();
    yield* forEachInSteps(yield* dueActions(cluster), (action) =>
      results.set(action.target, resultOf(action, cluster)),
    );
    // By the next round, the DaemonSet controller has seen each template.
    for (const one of cluster.state.daemonSets.values().filter(({ observed }) => !observed))
      results.set(one, { ...(results.get(one) ?? one), observed: true });
    // The status stops naming a former taint once that has left the policy's nodes.
    for (const policy of cluster.policies.enforced.filter(
      ({ taints, taintsToPass }) => taintsToPass.length > taints.length,
    )) {
      const updated = withStatus(policy, { ...policy.status, appliedTaints: yield* appliedTaints(policy, cluster) });
      if (!decidesAlike(policy, updated)) results.set(policy, updated);
    }
    if (results.size === 0) break;
    const next = <T extends object>(object: T): T => (results.get(object) ?? object) as T; // A result has its target's kind.
    cluster = Cluster.of(objectsOf(cluster.state, next), new PolicySet(cluster.policies.stored.map(next)), background);
  }
  return cluster;
}

export function objectsOf(state: State, next = <T extends object>(object: T): T => object): Objects {
  const [nodes, daemonSets] = [state.nodes.values().map(next), state.daemonSets.values().map(next)];
  return { nodes, daemonSets, namespaces: state.namespaces.values(), pods: knownPods(state).map(next) };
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

function retolerated<W extends Workload>(after: readonly W[], before: Pick<Lookup<W>, 'get'>): Retolerated<W>[] {
  return after
    .flatMap((workload): Retolerated<W> | [] => {
      const was = before.get(keyOf(workload)) ?? workload;
      if (was === workload) return [];
      const [had, has] = [was.tolerations.map(textOf), workload.tolerations.map(textOf)];
      const [added, removed] = [without(has, had), without(had, has)];
      if (isDeepStrictEqual(was.nodeAffinity, workload.nodeAffinity))
        return added.length + removed.length > 0 ? { workload, added, removed } : [];
      const onlyIn = (one: Workload, other: Workload): string[] =>
        exclusionsOf(one).flatMap((exclusion) =>
          exclusionsOf(other).some((same) => isDeepStrictEqual(same, exclusion)) ? [] : exclusion.policy,
        );
      return { workload, added, removed, keptOff: onlyIn(workload, was), letBack: onlyIn(was, workload) };
    })
    .sort((a, b) => byKey(a.workload, b.workload));
}

function evictedFrom(node: Node, was: Node, before: Cluster, after: Cluster): Preview['evicted'] {
  const had = was.taints.map(textOf);
  const evicting = node.taints.filter((taint) => taint.effect === 'NoExecute' && !had.includes(textOf(taint)));
  const residents = after.state.knownPodsOn(node.name).filter(isRunning);
  return residents
    .flatMap((pod) => {
      const taint = evicting.find((one) => !staysUnder(one, pod.tolerations));
      const cause = taint ? `by ${textOf(taint)}` : !dismissal(pod, was, before) && dismissal(pod, node, after);
      return cause ? { pod, cause } : [];
    })
    .sort((a, b) => byKey(a.pod, b.pod));
}

/** The DaemonSet controller deletes a pod from a node where its template could not stay, whatever the pod tolerates. */
function dismissal(pod: Pod, node: Node, cluster: Cluster): string | undefined {
  const daemonSet = cluster.daemonSetOf(pod);
  if (!daemonSet) return undefined;
  const field = mismatchedField(daemonSet, node);
  if (field) return `by its DaemonSet's ${field}`;
  const taint = blockingTaints(daemonSet, node.taints).find(({ effect }) => effect === 'NoExecute');
  return taint && `by ${textOf(taint)}`;
}
