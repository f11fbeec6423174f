// How a workload passes a policy's taints, and why a pod of it is missing. Both kinds of coverage share this.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import type { WorkloadStatus } from '../../api/policy/status.ts';
import type { Taint } from '../../api/taints.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import type { Observations } from '../cluster/observations.ts';
import { isOnlyATimeLimit, ourTolerations, withOwnTolerations } from '../injection/injection.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { mayOpen } from '../windows/permit.ts';

export interface Coverage extends Omit<WorkloadStatus, 'reason' | 'message' | 'missingNodes'> {
  key: string;
  covered: boolean;
  /** Whether every pod that it lacks is on its way. */
  isScalingUp?: boolean;
  /** Whether the policy wants it off its nodes, rather than on them. */
  isBanned?: true;
  missingNodes: string[];
  why: Why | undefined;
}

export const NO_PODS = { wayIn: 'None', desired: 0, placed: 0, missingNodes: [] } satisfies Partial<Coverage>;

/** What coverage is worked out from, beside the cluster. */
export interface Basis {
  observed: Observations;
  /** A timestamp. Without one, nothing counts as new. */
  now?: string;
  /** In a dry run: whether the workload has its toleration only in the preview. */
  wouldBeInjected?: (key: string) => boolean;
  /** A plan creates no pods, so in a plan a missing pod is no fault. */
  isForecast?: true;
}

/**
 * Obstacles and backoffs, which only the reconciler can know. They go into the status so that the commands can read
 * them.
 */
export function setbacks(workload: Workload, nodes: Node[], { state }: Cluster, basis: Basis): Partial<Coverage> {
  const key = workloadKey(workload);
  const backingOff = nodes.flatMap(({ name }) => {
    const failure = basis.observed.windowFailure(key, name);
    return failure ? { node: name, ...failure } : [];
  });
  return { obstacle: state.obstacle(workload), backingOff: backingOff.length > 0 ? backingOff : undefined };
}

export function wayInOf(
  workload: Workload,
  policy: Policy,
  cluster: Cluster,
): { wayIn: Coverage['wayIn']; obstacle?: Why } {
  const untolerated = policy.taints.filter(
    (taint) => !isTolerated(taint, workload.tolerations) && !isOnlyATimeLimit(taint, workload),
  );
  const obstacleFor = (taint: Taint): Why | undefined => obstacleTo(taint, workload, cluster);
  const obstacle = blockingTaints(workload, untolerated).map(obstacleFor).find(Boolean);
  if (obstacle) {
    const isLiftable = policy.fallback.mode === 'Untaint' && untolerated.every(({ effect }) => effect !== 'NoExecute');
    return { wayIn: isLiftable ? 'Window' : 'None', obstacle };
  }
  // The toleration may be a wider one, which another policy has injected.
  const injected = [...ourTolerations(workload).values()];
  const isInjected =
    untolerated.some((taint) => !obstacleFor(taint)) || policy.taints.some((taint) => isTolerated(taint, injected));
  return { wayIn: isInjected ? 'Injection' : 'OwnToleration' };
}

/** In a namespace that has lost its label, a workload has its toleration only until it is next reverted or replaced. */
export function withLostLabel(found: Coverage, workload: Workload, policy: Policy, cluster: Cluster): Coverage {
  if (!found.covered || found.wayIn !== 'Injection' || cluster.state.namespaces.get(workload.namespace)?.optedIn)
    return found;
  const { wayIn, obstacle } = wayInOf(withOwnTolerations(workload), policy, cluster);
  if (!obstacle) return found;
  const loss =
    workload.kind === 'DaemonSet'
      ? "its operator's next revert takes its toleration away"
      : 'its next pod gets no toleration';
  const message = `${obstacle.message}, so ${loss}, and ${wayIn === 'Window' ? 'it then needs windows' : 'it cannot get back in'}`;
  return {
    ...found,
    why: { reason: obstacle.reason, message },
    covered: wayIn === 'Window' && workload.kind === 'Pod',
  };
}

const MAX_NODES_TRIED = 500;

const WOULD_ENTER: Why = { reason: 'DryRun', message: 'it would be given its toleration if the policy were enforced' };

/** The most telling cause: a failed window, then a window that cannot open, then the scheduler's own words. */
export function whyMissing(
  { workload, obstacle, waiting }: { workload: Workload; obstacle: Why | undefined; waiting: Pod | undefined },
  nodes: Node[],
  cluster: Cluster,
  basis: Basis,
): Why | undefined {
  const message = waiting?.unschedulable?.message ?? 'its pods are not all bound yet';
  const pending: Why | undefined = basis.isForecast ? undefined : { reason: 'PodsMissing', message };
  if (!obstacle) {
    const [first] = workload.kind === 'DaemonSet' ? nodes : [];
    const permit = first && mayOpen(workload, first, cluster);
    if (permit && 'reason' in permit && permit.reason === 'TaintNotLiftable') return permit;
    return basis.wouldBeInjected?.(workloadKey(workload)) ? WOULD_ENTER : pending;
  }
  for (const { name } of nodes) {
    const failure = basis.observed.windowFailure(workloadKey(workload), name);
    if (failure) return { reason: failure.reason, message: `on ${name}, ${failure.message}; ${obstacle.message}` };
  }
  // In a large pool, the first nodes stand for the rest.
  for (const node of nodes.slice(0, MAX_NODES_TRIED)) {
    const permit = mayOpen(workload, node, cluster);
    if (!('reason' in permit) || permit.reason === 'Progressing') continue;
    // With no fallback, the obstacle is the thing to fix.
    const reason = permit.reason === 'FallbackDisabled' ? obstacle.reason : permit.reason;
    return { reason, message: `${obstacle.message}, and no window opens on ${node.name}: ${permit.message}` };
  }
  return pending ? { reason: obstacle.reason, message: `${obstacle.message}; ${message}` } : obstacle;
}
