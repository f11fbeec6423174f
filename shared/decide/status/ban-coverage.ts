// Whether the workloads that a policy bans, by `placement: Never`, are off its nodes and will stay off.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import { type Pod, type Workload, isDaemon, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { byWorkload, identify, workloadKey } from '../cluster/matching.ts';
import {
  TOO_MANY_TERMS,
  entriesWithASay,
  exclusionBan,
  exclusionFrom,
  exclusionsOf,
  lacking,
  withoutExclusions,
} from '../injection/exclusions.ts';
import { asRequested } from '../injection/new-pod.ts';
import { admitExclusions, entryOf } from '../injection/template-exclusions.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { isSelectedBy, poolOf } from '../nodes/selection.ts';
import { misplacedAmong } from '../placement/misplaced.ts';
import { asAdmitted } from '../placement/next-pod.ts';
import type { Room } from '../placement/room.ts';
import { entryTo, isEntered } from '../windows/entry.ts';
import type { Basis, Coverage } from './causes.ts';
import { AFFINITY_FIGHT } from './fights.ts';
import { adviceOn, whyOutdated } from './placement-coverage.ts';

interface Scene {
  policy: Policy;
  cluster: Cluster;
  basis: Basis;
  room: () => Room | undefined;
}

export function* banCoverage(scene: Scene): Steps<Coverage[]> {
  const { daemonSets, pods } = scene.cluster.banned(scene.policy);
  const groups = new Map(byWorkload(pods.filter(isLive)).map((group) => [workloadKey(group[0]), group]));
  const samples = [...groups.values()].flatMap(([first]) => (isDaemon(first) ? [] : first));
  return yield* flatMapInSteps<Workload, Coverage>([...daemonSets, ...samples], (workload) =>
    ofWorkload(workload, groups.get(workloadKey(workload)) ?? [], scene),
  );
}

function ofWorkload(workload: Workload, pods: readonly Pod[], scene: Scene): Coverage {
  const { policy, cluster, basis } = scene;
  // A daemon pod that stays Pending counts too, since it stalls the next rollout.
  const stray = pods.filter((pod) => {
    const node = cluster.state.nodes.get(pod.nodeName || (pod.target ?? ''));
    return node && isSelectedBy(policy, node, cluster);
  });
  const next = workload.kind === 'Pod' ? asAdmitted(asRequested(workload), cluster) : workload;
  const fault = whyNotSteered(next, scene);
  // A workload that the taints keep off has no need of affinity yet.
  const isExposed = fault && poolOf(policy, cluster).some((node) => entryTo(next, node, cluster) === 'Open');
  const waiting = workload.kind === 'DaemonSet' ? workload : pods.find(({ unschedulable }) => unschedulable);
  const trouble =
    whyStray(stray, fault, scene) ??
    whyOutdated(misplacedAmong(pods, policy, cluster), policy, scene.room) ??
    (isExposed ? fault : waiting && whyNoNodeLeft(waiting, policy, cluster));
  const isFought = workload.kind === 'DaemonSet' && basis.observed.isFighting(workload, policy);
  return {
    ...identify(workload),
    wayIn: 'None',
    isBanned: true,
    desired: pods.length,
    placed: pods.filter((pod) => pod.nodeName && !stray.includes(pod)).length,
    covered: !trouble,
    missingNodes: [],
    obstacle: cluster.state.obstacle(workload),
    why: trouble ?? fault ?? (isFought ? { reason: 'OperatorFight', message: AFFINITY_FIGHT } : undefined),
  };
}

/** Why a DaemonSet's template, or a pod that has just been admitted, does not rule out the policy's nodes. */
function whyNotSteered(next: Workload, { policy, cluster }: Scene): Why | undefined {
  const [namespace, exclusions] = [cluster.state.namespaces.get(next.namespace), [exclusionFrom(policy) ?? []].flat()];
  if (!namespace || lacking(next, exclusions).length === 0) return undefined;
  const entries = entriesWithASay({ policy, entries: cluster.entriesFor(policy, next) }, cluster.protections(next));
  const ban = exclusionBan(next, namespace, entries) ?? cluster.state.obstacle(next);
  if (ban) return { reason: ban.reason, message: `it is not kept off the policy's nodes, because ${ban.message}` };
  if (policy.suspend && next.kind === 'DaemonSet')
    return { reason: 'Suspended', message: 'its template is not changed while the policy is suspended' };
  const release = exclusions.map(entryOf);
  const after =
    next.kind === 'Pod' ? next : admitExclusions({ subject: next, old: next, release }, namespace, cluster.policies);
  return lacking(after, exclusions).length > 0
    ? TOO_MANY_TERMS
    : { reason: 'Progressing', message: 'its template is about to be given the node affinity' };
}

function whyStray(
  stray: readonly Pod[],
  fault: Why | undefined,
  { policy, cluster, basis, room }: Scene,
): Why | undefined {
  const [first] = stray;
  // A plan deletes no pod, but the DaemonSet controller will.
  if (!first || (!fault && isDaemon(first) && basis.isForecast)) return undefined;
  const fact = `${stray.length} of its pods ${stray.length === 1 ? 'is' : 'are'} on the policy's nodes, such as ${first.name} on ${first.nodeName || first.target}`;
  if (fault)
    return {
      reason: fault.reason === 'Progressing' ? 'Misplaced' : fault.reason,
      message: `${fact}; ${fault.message}`,
    };
  const advice = isDaemon(first)
    ? '; its controller is about to delete them'
    : adviceOn(misplacedAmong(stray, policy, cluster), policy, room());
  return { reason: 'Misplaced', message: `${fact}${advice}` };
}

/** For a waiting pod, or a DaemonSet, that could run only on the nodes which the policy keeps it off. */
export function whyNoNodeLeft(workload: Workload, policy: Policy, cluster: Cluster): Why | undefined {
  const isKeptOff = cluster.bans(policy, workload) || exclusionsOf(workload).some((one) => one.policy === policy.name);
  if (!isKeptOff || cluster.state.nodes.values().some((node) => isEntered(entryTo(workload, node, cluster))))
    return undefined;
  const unsteered = { ...workload, ...withoutExclusions(workload) };
  // A ban also takes away the toleration, or the window, by which it would pass a taint there.
  const couldEnter = (node: Node): boolean => {
    const entry = entryTo(unsteered, node, cluster);
    return isEntered(entry) || entry.filter === 'Taints';
  };
  if (!poolOf(policy, cluster).some(couldEnter)) return undefined;
  return { reason: 'NoNodeLeft', message: "it is kept off the policy's nodes, and can run on no other node" };
}
