// What `placement` adds to a workload's coverage.
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import type { WorkloadEntry } from '../../api/policy/workloads.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { pointsTo } from '../cluster/matching.ts';
import { misplacementOf } from '../placement/misplaced.ts';
import { namespaceFault, requirers, steeringFault } from '../placement/pool.ts';
import type { Coverage } from './causes.ts';

export function withPlacement(found: Coverage, pods: readonly Pod[], policy: Policy, cluster: Cluster): Coverage {
  const placementOf = (pod: Pod) => cluster.protections(pod).find((one) => one.policy === policy)?.placement;
  if (!policy.workloads.some(({ placement }) => placement)) return found;
  const misplaced = pods.filter((pod) => misplacementOf(pod, policy, cluster));
  const sample = pods.find((pod) => !pod.nodeName && placementOf(pod)) ?? misplaced[0] ?? pods.find(placementOf);
  if (!sample) return found;
  if (placementOf(sample) === 'Preferred' && misplaced.length === 0)
    return { ...found, warning: steeringFault(sample, [policy], cluster)?.message ?? found.warning };

  const required = requirers(sample, cluster);
  const fault = required.length > 0 ? steeringFault(sample, required, cluster) : undefined;
  const [stray] = misplaced;
  if (stray) {
    const fact = `${misplaced.length} of its pods ${misplaced.length === 1 ? 'runs' : 'run'} outside the policy's nodes, such as ${stray.name} on ${stray.nodeName}`;
    const why: Why = fault
      ? { reason: fault.reason, message: `${fact}; ${fault.message}` }
      : { reason: 'Misplaced', message: `${fact}; run taintkeeper relocate ${policy.name} to move them` };
    return { ...found, placed: found.placed - misplaced.length, covered: false, why };
  }
  return withFault(found, fault);
}

/** For an entry that has no pods, so that a fault shows before the first pod runs into it. */
export function withEntryPlacement(found: Coverage, entry: WorkloadEntry, policy: Policy, cluster: Cluster): Coverage {
  if (!entry.placement) return found;
  const faultIn = (namespace: Namespace): Why | undefined =>
    pointsTo(entry, namespace)
      ? namespaceFault(namespace, [policy], cluster, entry.podInjection !== 'Disabled')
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
