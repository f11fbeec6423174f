// Every write that the policies call for, as data. The reconciler and `cleanup` send these actions to the API server,
// and a preview applies them to a copy of the cluster.
//
// Nothing here says in which order a change happens, because each action is due only once it is safe. A taint waits for
// its tolerations (nodes/preconditions.ts), and a toleration stays until its taint is gone (release.ts).
import type { Exclusion } from '../../api/affinity.ts';
import { POLICY_FINALIZER } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { StoredPolicy } from '../../api/policy/policy.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { knownPods } from '../cluster/state.ts';
import { withTolerationsFor, withoutEntries } from '../injection/injection.ts';
import { admitExclusions, entryOf, recordedEntries } from '../injection/template-exclusions.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { openPoolsIn } from '../nodes/exclusive-pools.ts';
import { TaintCounts, movesOf, withheldBy } from '../nodes/limits.ts';
import { recordFor } from '../nodes/selection.ts';
import { type Step, desiredNode, nodePatch } from '../nodes/update.ts';
import { exclusionsMissedByAdmission, unwantedExclusions } from './exclusions.ts';
import { type Hold, replacementsFor, unwantedTolerations } from './release.ts';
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

export interface AddExclusions {
  type: 'AddExclusions';
  target: DaemonSet;
  exclusions: Exclusion[];
}

export interface Release {
  type: 'Release';
  target: DaemonSet;
  /** Entries of the DaemonSet's records whose tolerations or exclusions are to be removed. */
  release: string[];
  /** Entries that are to be forgotten, while what they stand for stays. */
  orphan: string[];
  /** The taints whose tolerations must go on in the same write, in place of a wider one. */
  replacements: Taint[];
  /** The exclusions that must go on in the same write, in place of outdated ones. */
  exclusions: Exclusion[];
}

export interface SetFinalizer {
  type: 'SetFinalizer';
  target: StoredPolicy;
  isPresent: boolean;
}

/** A finalizer is not among these, as no preview depends on it. */
export type Action = UpdateNode | AddTolerations | AddExclusions | Release;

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

export function exclusionRepair(daemonSet: DaemonSet, cluster: Cluster): AddExclusions | undefined {
  const exclusions = exclusionsMissedByAdmission(daemonSet, cluster);
  return exclusions.length > 0 ? { type: 'AddExclusions', target: daemonSet, exclusions } : undefined;
}

export function releaseOf(daemonSet: DaemonSet, cluster: Cluster): Release | undefined {
  const [tolerations, exclusions] = [unwantedTolerations(daemonSet, cluster), unwantedExclusions(daemonSet, cluster)];
  const release = [...tolerations.release, ...exclusions.release];
  const orphan = [...tolerations.orphan, ...exclusions.orphan];
  if (release.length + orphan.length === 0) return undefined;
  return {
    type: 'Release',
    target: daemonSet,
    release,
    orphan,
    replacements: replacementsFor(release, daemonSet, cluster),
    exclusions: exclusions.replacements,
  };
}

/** The entries of the DaemonSet's records that no policy wants, and that must stay for now. */
export function heldOn(daemonSet: DaemonSet, cluster: Cluster): Hold[] {
  return [...unwantedTolerations(daemonSet, cluster).held, ...unwantedExclusions(daemonSet, cluster).held];
}

/** The entries that a policy may have in a DaemonSet's records. */
export function entriesOf(policy: StoredPolicy): string[] {
  return [...(policy.invalid === undefined ? policy.taintsToPass.map(textOf) : []), entryOf({ policy: policy.name })];
}

/** The action that is due for one object. A repair that has run into an obstacle is passed over, unless it is to be retried. */
export function nextAction(
  object: Node | Workload,
  cluster: Cluster,
  { retriesRepair = false } = {},
): Action | undefined {
  if (object.kind === 'Node') return nodeUpdate(object, cluster);
  const mayRepair = retriesRepair || !cluster.state.obstacle(object);
  const repair = mayRepair ? tolerationRepair(object, cluster) : undefined;
  if (repair) return repair;
  if (object.kind === 'Pod') return tolerationTopUp(object, cluster);
  // Admission adds the missing exclusions to a release, so in this order the DaemonSet is rolled only once.
  return releaseOf(object, cluster) ?? (mayRepair ? exclusionRepair(object, cluster) : undefined);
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
export function resultOf(action: Action, cluster: Cluster): Node | Workload {
  switch (action.type) {
    case 'UpdateNode':
      return action.desired;
    case 'AddTolerations':
      return readmitted(withTolerationsFor(action.taints, action.target), action, cluster);
    case 'AddExclusions':
      return readmitted(action.target, action, cluster);
    case 'Release':
      return readmitted(
        withTolerationsFor(action.replacements, withoutEntries(action.target, action)),
        action,
        cluster,
      );
  }
}

/** Every write to a DaemonSet goes through admission, which sees to its exclusions. */
function readmitted(subject: Workload, action: Exclude<Action, UpdateNode>, cluster: Cluster): Workload {
  const namespace = cluster.state.namespaces.get(subject.namespace);
  if (subject.kind === 'Pod' || !namespace) return subject;
  const asked = action.type === 'AddExclusions' ? { release: action.exclusions.map(entryOf) } : action;
  const request = { ...asked, subject, old: action.target };
  return { ...subject, ...admitExclusions(request, namespace, cluster.policies, openPoolsIn(namespace, cluster)) };
}

export function finalizerChange(policy: StoredPolicy, isPresent: boolean): SetFinalizer | undefined {
  const isDone = policy.finalizers.includes(POLICY_FINALIZER) === isPresent;
  return isDone ? undefined : { type: 'SetFinalizer', target: policy, isPresent };
}

/** What a policy that is being deleted still has on nodes, or could release from DaemonSets now. */
export function leftBehindBy(policy: StoredPolicy, cluster: Cluster): { nodes: Node[]; daemonSets: DaemonSet[] } {
  const entries = entriesOf(policy);
  const isUnreleased = (daemonSet: DaemonSet): boolean => {
    const action = recordedEntries(daemonSet).some((entry) => entries.includes(entry)) && releaseOf(daemonSet, cluster);
    return action ? [...action.release, ...action.orphan].some((entry) => entries.includes(entry)) : false;
  };
  return {
    nodes: cluster.state.nodes.values().filter((node) => recordFor(policy, node, cluster)),
    daemonSets: cluster.state.daemonSets.values().filter(isUnreleased),
  };
}
