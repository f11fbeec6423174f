// What `explain` says beside its verdicts: the cause, the notes, and which remedies are worth offering.
import { isReserved } from '../../shared/api/names.ts';
import { textOf } from '../../shared/api/taints.ts';
import { type Pod, type Workload, isDaemon } from '../../shared/api/workload.ts';
import { type Block, type Wait, failsOnEveryNode, offersFor } from '../../shared/decide/advice/blocks.ts';
import type { Remedy } from '../../shared/decide/advice/explain.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { exclusionsOf } from '../../shared/decide/injection/exclusions.ts';
import { isInjected } from '../../shared/decide/injection/injection.ts';
import { mismatchedField } from '../../shared/decide/kubernetes/filters/node-affinity.ts';
import { scarceResource } from '../../shared/decide/kubernetes/filters/resources.ts';
import { withRuntimeClass } from '../../shared/decide/kubernetes/filters/runtime-class.ts';
import { untoleratedTaint } from '../../shared/decide/kubernetes/filters/taints.ts';
import { doubtOf } from '../../shared/decide/kubernetes/scheduler.ts';
import { type FlavorFault, diversionOf, flavorFaults } from '../../shared/decide/placement/flavors.ts';
import { misplacementOf, outdatedSteerers } from '../../shared/decide/placement/misplaced.ts';
import { requirers, steeringFault } from '../../shared/decide/placement/pool.ts';
import { whyNoNodeLeft } from '../../shared/decide/status/ban-coverage.ts';
import { count, sample } from '../output/page.ts';

export function causeOf(waiting: readonly Pod[], { blocks, lacksRoom }: Wait, cluster: Cluster): string | undefined {
  const pod = waiting.find(({ unschedulable }) => unschedulable) ?? waiting[0];
  if (!pod) return undefined;
  if (pod.isGated) return 'Its pod has a scheduling gate, so the scheduler does not try it.';
  const ours = steeringCause(pod, cluster);
  if (ours) return ours;
  if (failsOnEveryNode(pod)) return 'It waits for something other than a taint; see what the scheduler says.';
  const nodes = cluster.state.nodes.values();
  const asked = nodes.filter((node) => !mismatchedField(pod, node));
  if (nodes.length > 0 && asked.length === 0) return 'No node matches its node selector and affinity.';
  const taints = sample([...new Set(blocks.flatMap((block) => block.taints.map(textOf)))]);
  const relief = `It would fit on ${sample(blocks.map(({ node }) => node.name))}, but for ${taints}.`;
  if (blocks.length > 0 && !lacksRoom && !isDaemon(pod)) {
    if (asked.every((node) => untoleratedTaint(pod, node))) return 'Taints keep it off every node that it asks for.';
    return `Taints keep it off every node that it could use. ${relief}`;
  }
  const lacks = asked.map((node) => scarceResource(pod, node, cluster.site));
  const scarce = pod.unschedulable?.scarce ?? (lacks.every(Boolean) ? lacks[0] : undefined);
  const lack = scarce ? `It waits for lack of ${scarce}` : lacksRoom && 'It waits for lack of room';
  return lack
    ? `${lack} on the nodes that it may use. Lower its request, or add capacity.${lacksRoom ? ` ${relief}` : ''}`
    : undefined;
}

function steeringCause(pod: Pod, cluster: Cluster): string | undefined {
  const [steerer] = outdatedSteerers(pod, cluster);
  if (steerer) {
    const change = cluster.policies.get(steerer) ? 'has changed' : 'is gone';
    const wait = exclusionsOf(pod).some(({ policy }) => policy === steerer)
      ? `is kept off the nodes of policy ${steerer}`
      : `waits for the pool that policy ${steerer} steered it to`;
    return `It is misplaced: it ${wait}, and that policy ${change}. A pod's affinity cannot be edited; taintkeeper relocate ${steerer} replaces the pod.`;
  }
  const excluder = cluster.policies.enforced.find((policy) => whyNoNodeLeft(pod, policy, cluster));
  return excluder && `Policy ${excluder.name} keeps it off its nodes, and it can run on no other node.`;
}

/**
 * A way onto other nodes is offered only where taints stand between the workload and the nodes that it asks for. A taint
 * that its own policies leave out is probably meant to keep it off.
 */
export function soughtAmong(remedies: Remedy[], blocks: Block[], workload: Workload, cluster: Cluster): Remedy[] {
  const widens = ({ to }: Remedy): boolean => to === 'protect' || to === 'writePolicy';
  const hasPolicy =
    workload.kind === 'DaemonSet' && cluster.policies.valid.some((policy) => cluster.protects(policy, workload));
  const offers = offersFor(workload, blocks, cluster).filter(widens);
  return [
    ...remedies.filter((remedy) => !widens(remedy)),
    ...offers.filter(({ to }) => to === 'protect' || !hasPolicy),
  ];
}

export function describeDoubt(workload: Workload, { state, site }: Cluster): string | undefined {
  const doubt = site.nodes().length > 0 ? doubtOf(withRuntimeClass(workload, state.catalog), site) : undefined;
  return doubt && `It cannot be told whether a node would take it: ${doubt}.`;
}

export function describeTolerations(workload: Workload): string {
  const listed = workload.tolerations
    .filter(({ key }) => !isReserved(key ?? ''))
    .map((one) => `${textOf(one)}${one.key ? '' : ', a wildcard'}${isInjected(one, workload) ? ' (injected)' : ''}`);
  return listed.length > 0 ? `It tolerates ${listed.join('; ')}.` : "It tolerates no taint but Kubernetes' own.";
}

export function placementNotes(workload: Workload, pods: Pod[], cluster: Cluster): string[] {
  if (workload.kind === 'DaemonSet') return [];
  const required = requirers(workload, cluster);
  const preferred = cluster
    .protections(workload)
    .flatMap(({ policy, placement }) => (placement === 'Preferred' ? policy : []));
  const steering = required.length > 0 ? required : preferred;
  if (steering.length === 0) return [];
  const fault = steeringFault(workload, steering, cluster);
  const fact = `It is ${required.length > 0 ? 'required' : 'preferred'} on the nodes of policy ${steering.map(({ name }) => name).join(' or ')}`;
  if (fault) return [`${fact}, but ${fault.message}.`];
  const [policy] = required;
  const outside = policy ? pods.filter((pod) => misplacementOf(pod, policy, cluster) === 'OutsidePool').length : 0;
  return [
    `${fact}.`,
    ...(outside > 0
      ? [
          `It has ${count(outside, 'pod')} elsewhere; taintkeeper relocate ${policy?.name} --dry-run says how they can be moved.`,
        ]
      : []),
  ];
}

export function flavorFaultsOf(
  subject: Workload,
  [waiting]: readonly Pod[],
  cluster: Cluster,
  isQueued = false,
): FlavorFault[] {
  if (subject.kind === 'DaemonSet') return [];
  return cluster
    .protections(subject)
    .flatMap(({ policy }) =>
      isQueued ? flavorFaults(policy, subject, cluster) : ((waiting && diversionOf(waiting, policy, cluster)) ?? []),
    )
    .sort((a, b) => Number(b.effect === 'Queued') - Number(a.effect === 'Queued'));
}
