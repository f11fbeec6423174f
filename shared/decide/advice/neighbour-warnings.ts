// What is probably a mistake in a policy, given the autoscaler, the queues and the way that nodes get their labels.
import type { Controller } from '../../api/controller.ts';
import { groupBy } from '../../api/group-by.ts';
import { compareText } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { entryKey } from '../../api/policy/status.ts';
import { KNOWN_GROUPS, type WorkloadEntry } from '../../api/policy/workloads.ts';
import { entriesWithNothing } from '../actions/unmatched-entries.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { selectsBy, workloadKey } from '../cluster/matching.ts';
import { agentsOf, promisesAgent } from '../nodes/agents.ts';
import { poolOf } from '../nodes/selection.ts';
import { describeFault, flavorFaults } from '../placement/flavors.ts';
import { isOpenWithoutAgent } from '../status/gate-survey.ts';
import { undeclaredTaints } from '../status/undeclared-taints.ts';
import type { PlanWarning } from './plan-warnings.ts';

/** A kubelet or a cloud controller sets these before the node takes pods. */
const FROM_THE_START = /^((beta\.|topology\.|node\.)?kubernetes\.io|karpenter\.[\w.]+)\//;

export function neighbourWarnings(
  policy: Policy,
  after: Cluster,
  applied: ReadonlyMap<string, Controller>,
): PlanWarning[] {
  const undeclared = undeclaredTaints(policy, after).map(({ message, command }): PlanWarning => ({
    kind: 'TaintNotDeclared',
    policy: policy.name,
    message: `${message}. Declaring it makes Karpenter replace the NodePool's nodes; to do so, run ${command}`,
  }));
  return [...undeclared, ...flavorWarnings(policy, after, applied), ...gateWarnings(policy, after)];
}

/** One warning for each fault, which names the first workload that has it. */
function flavorWarnings(policy: Policy, after: Cluster, applied: ReadonlyMap<string, Controller>): PlanWarning[] {
  const controllers = [...new Map([...after.state.catalog.controllers, ...applied]).values()];
  const templates = controllers.flatMap(({ queue, template }) =>
    queue && after.protects(policy, template) ? template : [],
  );
  // An entry that names a batch kind which has no object yet is for Jobs to come.
  const isForBatch = (entry: WorkloadEntry): boolean =>
    entry.kind !== undefined &&
    !promisesAgent(entry) &&
    !['apps', ''].includes(KNOWN_GROUPS.get(entry.kind) ?? '*') &&
    !after.state.catalog.controllers.has(entryKey(entry));
  const [unseen] = entriesWithNothing(policy, after).filter(isForBatch);
  const found = [
    ...templates.flatMap((template) =>
      flavorFaults(policy, template, after).map((fault) => ({ fault, workload: workloadKey(template) })),
    ),
    ...(unseen ? flavorFaults(policy, undefined, after).map((fault) => ({ fault, workload: entryKey(unseen) })) : []),
  ];
  return [...groupBy(found, ({ fault }) => [fault.message]).values()].map(([{ fault, workload }]) => ({
    kind: 'FlavorMismatch',
    policy: policy.name,
    workload,
    message: `${workload}: ${describeFault(fault)}`,
  }));
}

function gateWarnings(policy: Policy, after: Cluster): PlanWarning[] {
  const { name, until } = policy;
  if (!until?.workloads || (until.nodeSelector ?? until.allocatable?.length ?? until.conditions?.length)) return [];
  const about = (fact: string, nodes?: string[]): PlanWarning[] => [
    {
      kind: 'GateWithoutAgent',
      policy: name,
      message: `policy ${name}: ${fact}; add until.nodeSelector or until.allocatable, or narrow the policy's nodeSelector`,
      nodes,
    },
  ];
  const open = poolOf(policy, after).flatMap((node) => (isOpenWithoutAgent(node, policy, after) ? node.name : []));
  if (open.length > 0)
    return about('its gate opens at once on nodes where none of its agents belongs', open.sort(compareText));
  const late = agentsOf(policy, after).map(({ template }) =>
    Object.keys(template.nodeSelector).find((key) => !selectsBy(policy, key) && !FROM_THE_START.test(key)),
  );
  return late[0] && late.every(Boolean)
    ? about(`its gate opens at once on a node that registers without the label ${late[0]}, which its agent selects`)
    : [];
}
