// What Kueue's queues add to a policy's coverage.
import { groupBy } from '../../api/group-by.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import { KNOWN_GROUPS, type WorkloadEntry } from '../../api/policy/workloads.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { identify } from '../cluster/matching.ts';
import { promisesAgent } from '../nodes/agents.ts';
import { describeFault, flavorFaults } from '../placement/flavors.ts';
import { requirers } from '../placement/pool.ts';
import { shapeOf } from '../windows/candidates.ts';
import { type Coverage, NO_PODS } from './causes.ts';

/** The protected Jobs that wait in a queue. That is no fault, unless a flavor keeps them there. */
export function queuedCoverage(policy: Policy, cluster: Cluster): Coverage[] {
  const queued = cluster.state.neighbours('queued').filter((template) => cluster.protects(policy, template));
  // The Jobs of a long queue are mostly alike.
  const alike = groupBy(queued, (template) => [
    `${template.queueName} ${shapeOf(template, cluster)} ${requirers(template, cluster).length}`,
  ]);
  return [...alike.values()].flatMap((group) => {
    const faults = flavorFaults(policy, group[0], cluster);
    const fault = faults.find(({ effect }) => effect !== 'Diverted');
    const why: Why | undefined = fault && { reason: 'FlavorMismatch', message: describeFault(fault) };
    const warning = !fault && faults[0] ? describeFault(faults[0]) : undefined;
    return group.map((template): Coverage => ({
      ...identify(template),
      ...NO_PODS,
      wayIn: 'Injection',
      covered: !fault,
      why,
      warning,
    }));
  });
}

/** An entry that has no pods may be for a kind that Kueue queues, and that we do not read. */
export function withFlavorWarning(found: Coverage, entry: WorkloadEntry, policy: Policy, cluster: Cluster): Coverage {
  const isQueueable = !promisesAgent(entry) && KNOWN_GROUPS.get(entry.kind ?? '') !== 'apps';
  const [fault] = isQueueable ? flavorFaults(policy, undefined, cluster) : [];
  return fault ? { ...found, warning: describeFault(fault) } : found;
}
