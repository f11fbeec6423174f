// Whether a node has the CPU, memory and other resources that a pod requests, and may run one more pod.
import type { Node } from '../../../api/node.ts';
import type { Workload } from '../../../api/workload.ts';
import type { Misfit, Site } from './filter.ts';

/** What the pods on a node have requested, by resource. `pods` is their number. */
export type Usage = Map<string, number>;

export function addUsage(usage: Usage, { requests }: Workload, sign: 1 | -1): void {
  usage.set('pods', (usage.get('pods') ?? 0) + sign);
  for (const name in requests) usage.set(name, (usage.get(name) ?? 0) + sign * (requests[name] ?? 0));
}

/**
 * A resource that no node lists may be served by a scheduler extender, or by dynamic resource allocation. Only the
 * scheduler's own verdict can then show that it counts.
 */
export const isCounted = (resource: string, workload: Workload, site: Pick<Site, 'lists'>): boolean =>
  (workload.kind === 'Pod' && workload.unschedulable?.scarce === resource) || site.lists(resource);

/** The resource of which the node has too little for the pod. With no `usage`, the node counts as empty. */
export function scarceResource(
  workload: Workload,
  { allocatable }: Pick<Node, 'allocatable'>,
  site: Pick<Site, 'lists'>,
  usage?: Usage,
): string | undefined {
  const isScarce = (name: string, amount = 0): boolean => {
    const has = allocatable[name];
    if (amount === 0) return false;
    if (has === undefined) return Object.keys(allocatable).length > 0 && isCounted(name, workload, site);
    // A sum of fractions of a CPU can come out a hair too large.
    return amount + (usage?.get(name) ?? 0) > has + 1e-6;
  };
  for (const name in workload.requests) if (isScarce(name, workload.requests[name])) return name;
  return isScarce('pods', 1) ? 'pods' : undefined;
}

/** A resource that the pod requests and the node has none of, as most nodes have no GPU. No pod that leaves can mend that. */
export function absentResource(workload: Workload, { allocatable }: Node, site: Site): Misfit | undefined {
  for (const name in workload.requests) {
    if (!workload.requests[name] || allocatable[name] || Object.keys(allocatable).length === 0) continue;
    if (isCounted(name, workload, site)) return { filter: 'AbsentResource', reason: `its request for ${name}` };
  }
  return undefined;
}
