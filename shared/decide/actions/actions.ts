// Every write that the policies call for, as data. The reconciler and `cleanup` send these actions to the API server,
// and a preview applies them to a copy of the cluster.
//
// Nothing here says in which order a change happens, because each action is due only once it is safe. A taint waits for
// its tolerations (nodes/preconditions.ts), and a toleration stays until its taint is gone (release.ts).
import { POLICY_FINALIZER } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { StoredPolicy } from '../../api/policy/policy.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { knownPods } from '../cluster/state.ts';
import { withTolerationsFor, withoutEntries } from '../injection/injection.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { TaintCounts, movesOf, withheldBy } from '../nodes/limits.ts';
import { selectionOf } from '../nodes/selection.ts';
import { type Step, desiredNode, nodePatch } from '../nodes/update.ts';
import { replacementsFor, unwantedTolerations } from './release.ts';
import { taintsForAutoscalers, taintsMissedByAdmission } from './repair.ts';

export interface UpdateNode {
  type: 'UpdateNode';
  target: Node;
  step: Step['step'];
  desired: Node;
}

export interface AddTolerations<W extends Workload = Workload> {
  type: 'AddTolerations';
  target: W;
  taints: Taint[];
}

export interface ReleaseTolerations {
  type: 'ReleaseTolerations';
  target: DaemonSet;
  /** Entries of the DaemonSet's record whose tolerations are to be removed. */
  release: string[];
  /** Entries that are to be forgotten, while their tolerations stay. */
  orphan: string[];
  /** The taints whose tolerations must go on in the same write, in place of a wider one. */
  replacements: Taint[];
}

export interface SetFinalizer {
  type: 'SetFinalizer';
  target: StoredPolicy;
  isPresent: boolean;
}

/** A finalizer is not among these, as no preview depends on it. */
export type Action = UpdateNode | AddTolerations | ReleaseTolerations;

export function nodeUpdate(
  node: Node,
  cluster: Cluster,
  next: Step = { step: 'plan', marker: undefined },
): UpdateNode | undefined {
  const desired = desiredNode(node, cluster, next);
  return nodePatch(node, desired) && { type: 'UpdateNode', target: node, step: next.step, desired };
}

export function tolerationRepair<W extends Workload>(workload: W, cluster: Cluster): AddTolerations<W> | undefined {
  const taints = taintsMissedByAdmission(workload, cluster);
  return taints.length > 0 ? { type: 'AddTolerations', target: workload, taints } : undefined;
}

/** Unlike a repair, this is not urgent, and no status waits for it. */
export function tolerationTopUp(pod: Pod, cluster: Cluster): AddTolerations<Pod> | undefined {
  const taints = taintsForAutoscalers(pod, cluster);
  return taints.length > 0 ? { type: 'AddTolerations', target: pod, taints } : undefined;
}

export function tolerationRelease(daemonSet: DaemonSet, cluster: Cluster): ReleaseTolerations | undefined {
  const { release, orphan } = unwantedTolerations(daemonSet, cluster);
  if (release.length + orphan.length === 0) return undefined;
  return {
    type: 'ReleaseTolerations',
    target: daemonSet,
    release,
    orphan,
    replacements: replacementsFor(release, daemonSet, cluster),
  };
}

/** The action that is due for one object. A repair that has run into an obstacle is passed over, unless it is to be retried. */
export function nextAction(
  object: Node | Workload,
  cluster: Cluster,
  { retriesRepair = false } = {},
): Action | undefined {
  if (object.kind === 'Node') return nodeUpdate(object, cluster);
  const repair = cluster.state.obstacle(object) && !retriesRepair ? undefined : tolerationRepair(object, cluster);
  return (
    repair ?? (object.kind === 'DaemonSet' ? tolerationRelease(object, cluster) : tolerationTopUp(object, cluster))
  );
}

/**
 * The actions that are due now, as far as `maxTaintedNodes` allows. They may be carried out in any order, and others may
 * be due afterwards.
 */
export function* dueActions(cluster: Cluster): Steps<Action[]> {
  const { state } = cluster;
  const counts = new TaintCounts(cluster);
  const updates = yield* flatMapInSteps<Node, Action>(state.nodes.values(), (node) => {
    const stopped = movesOf(node, cluster).flatMap((move) => counts.stopped(node, move));
    const update = nodeUpdate(node, cluster, {
      step: 'plan',
      marker: undefined,
      withheld: withheldBy(stopped, node, cluster),
    });
    if (update) counts.note(node.name, [node, update.desired]);
    return update ?? [];
  });
  const workloads = [...state.daemonSets.values(), ...knownPods(state)];
  return [
    ...updates,
    ...(yield* flatMapInSteps<Workload, Action>(workloads, (workload) => nextAction(workload, cluster) ?? [])),
  ];
}

/** The action's target as it is once the action has been carried out. */
export function resultOf(action: Action): Node | Workload {
  switch (action.type) {
    case 'UpdateNode':
      return action.desired;
    case 'AddTolerations':
      return withTolerationsFor(action.taints, action.target);
    case 'ReleaseTolerations':
      return withTolerationsFor(action.replacements, withoutEntries(action.target, action));
  }
}

export function finalizerChange(policy: StoredPolicy, isPresent: boolean): SetFinalizer | undefined {
  const isDone = policy.finalizers.includes(POLICY_FINALIZER) === isPresent;
  return isDone ? undefined : { type: 'SetFinalizer', target: policy, isPresent };
}

/** What a policy that is being deleted still has on nodes, or could release from DaemonSets now. */
export function leftBehindBy(policy: StoredPolicy, cluster: Cluster): { nodes: Node[]; daemonSets: DaemonSet[] } {
  const entries = policy.invalid === undefined ? policy.taintsToPass.map(textOf) : [];
  const isUnreleased = (daemonSet: DaemonSet): boolean => {
    const action = daemonSet.injected.some((entry) => entries.includes(entry)) && tolerationRelease(daemonSet, cluster);
    return action ? [...action.release, ...action.orphan].some((entry) => entries.includes(entry)) : false;
  };
  return {
    nodes: cluster.state.nodes
      .values()
      .filter((node) => selectionOf(node, cluster).ownership.records.some(({ name }) => name === policy.name)),
    daemonSets: cluster.state.daemonSets.values().filter(isUnreleased),
  };
}
