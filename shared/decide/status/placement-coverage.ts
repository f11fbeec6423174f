// What `placement` adds to a workload's coverage.
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import { type WorkloadEntry, isNever } from '../../api/policy/workloads.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { pointsTo } from '../cluster/matching.ts';
import { describeFault, diversionOf } from '../placement/flavors.ts';
import { type Misplaced, misplacedAmong } from '../placement/misplaced.ts';
import { obstacleToMove, planMoves } from '../placement/moves.ts';
import { namespaceFault, requirers, steeringFault } from '../placement/pool.ts';
import { Room } from '../placement/room.ts';
import type { Coverage } from './causes.ts';

/** With no `room`, the message does not say what to do about misplaced pods. */
export function withPlacement(
  found: Coverage,
  pods: readonly Pod[],
  policy: Policy,
  cluster: Cluster,
  room: () => Room | undefined,
): Coverage {
  const placementOf = (pod: Pod) => cluster.protections(pod).find((one) => one.policy === policy)?.placement;
  const steers = policy.workloads.some(({ placement }) => placement);
  const misplaced = misplacedAmong(steers ? pods : pods.filter(({ nodeName }) => !nodeName), policy, cluster);
  const outdated = whyOutdated(misplaced, policy, room);
  if (outdated) return { ...found, covered: false, why: outdated };
  const stray = misplaced[0]?.pod;
  const sample = steers
    ? (pods.find((pod) => !pod.nodeName && placementOf(pod)) ?? stray ?? pods.find(placementOf))
    : undefined;
  if (!sample) return found;
  if (placementOf(sample) === 'Preferred' && !stray)
    return { ...found, warning: steeringFault(sample, [policy], cluster)?.message ?? found.warning };

  const diversion = diversionOf(sample, policy, cluster);
  if (diversion)
    return { ...found, covered: false, why: { reason: 'FlavorMismatch', message: describeFault(diversion) } };
  const required = requirers(sample, cluster);
  const fault = required.length > 0 ? steeringFault(sample, required, cluster) : undefined;
  if (!stray) return withFault(found, fault);
  const fact = `${misplaced.length} of its pods ${misplaced.length === 1 ? 'runs' : 'run'} outside the policy's nodes, such as ${stray.name} on ${stray.nodeName}`;
  const why: Why = fault
    ? { reason: fault.reason, message: `${fact}; ${fault.message}` }
    : { reason: 'Misplaced', message: `${fact}${adviceOn(misplaced, policy, room())}` };
  return { ...found, placed: found.placed - misplaced.length, covered: false, why };
}

/** For the pods that wait with node affinity which a new pod would not be given. */
export function whyOutdated(
  misplaced: readonly Misplaced[],
  policy: Policy,
  room: () => Room | undefined,
): Why | undefined {
  const waiting = misplaced.filter(({ why }) => why === 'SteeredElsewhere');
  if (!waiting[0]) return undefined;
  const fact = `${waiting.length} of its pods ${waiting.length === 1 ? 'waits' : 'wait'} for a pool that has changed, such as ${waiting[0].pod.name}`;
  return { reason: 'Misplaced', message: `${fact}${adviceOn(waiting, policy, room())}` };
}

export function adviceOn(misplaced: readonly Misplaced[], policy: Policy, room: Room | undefined): string {
  if (!room) return '';
  const obstacles = planMoves(misplaced, policy, room).map((one) => obstacleToMove(one, one.move));
  const obstacle = obstacles.every(Boolean) ? obstacles[0] : undefined;
  const [they, them] = misplaced.length === 1 ? ['it', 'it'] : ['they', 'them'];
  if (!obstacle)
    return `; run taintkeeper relocate ${policy.name} to move ${obstacles.some(Boolean) ? 'some of them' : them}`;
  return obstacle.isDoubt
    ? `; taintkeeper status ${policy.name} says whether ${they} can be moved`
    : `; ${obstacle.reason}`;
}

/** For an entry that has no pods, so that a fault shows before the first pod runs into it. */
export function withEntryPlacement(found: Coverage, entry: WorkloadEntry, policy: Policy, cluster: Cluster): Coverage {
  if (!entry.placement) return found;
  // A ban needs no pool to send its pods to.
  const pools = isNever(entry) ? [] : [policy];
  const faultIn = (namespace: Namespace): Why | undefined =>
    pointsTo(entry, namespace)
      ? namespaceFault(namespace, pools, cluster, entry.podInjection !== 'Disabled')
      : undefined;
  const fault = cluster.state.namespaces.values(faultIn).map(faultIn).find(Boolean);
  return found.covered && entry.placement === 'Required'
    ? withFault(found, fault)
    : { ...found, warning: fault?.message };
}

/**
 * While no pod suffers from it, a fault is only a remark: a pool may be scaled to zero, and an annotation's plugin may be
 * off. But in a namespace that has not opted in, pods are in the right place by chance alone.
 */
function withFault(found: Coverage, fault: Why | undefined): Coverage {
  return fault ? { ...found, why: fault, covered: found.covered && fault.reason !== 'NamespaceNotOptedIn' } : found;
}
