// Which pods must be known before a decision can be trusted. A large cluster has too many to read them all as a rule.
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { DaemonSet } from '../../api/workload.ts';
import { pointsTo } from './matching.ts';

/** The names of namespaces, or all of them. */
export type PodScope = ReadonlySet<string> | 'everywhere';

export interface Surroundings {
  policies: readonly Policy[];
  namespaces: readonly Namespace[];
  daemonSets: readonly DaemonSet[];
}

/** To enforce policies, and to report on them, the pods that they protect are enough. */
export function podsToEnforce(policies: readonly Policy[], namespaces: readonly Namespace[]): ReadonlySet<string> {
  const entries = policies.flatMap(({ workloads }) => workloads);
  const pointedTo = namespaces.filter((namespace) => entries.some((entry) => pointsTo(entry, namespace)));
  return new Set(pointedTo.map(({ name }) => name));
}

/**
 * To foresee what applying policies would do, we also need every pod that could lose its node. A NoExecute taint can
 * evict any pod, and a label can bring a node under another policy's NoExecute taint. Short of that, a label can
 * displace only daemon pods.
 */
export function podsToForecast(
  applied: readonly Policy[],
  { policies, namespaces, daemonSets }: Surroundings,
): PodScope {
  const evicts = ({ taintManagement, taints }: Policy): boolean =>
    taintManagement === 'Managed' && taints.some(({ effect }) => effect === 'NoExecute');
  const setsLabels = applied.some(({ nodeLabels }) => Object.keys(nodeLabels).length > 0);
  if (applied.some(evicts) || (setsLabels && policies.some(evicts))) return 'everywhere';
  const protectedPods = podsToEnforce(applied, namespaces);
  return setsLabels ? joinScopes(protectedPods, podsOfDisplaceableDaemons(daemonSets)) : protectedPods;
}

/** A DaemonSet deletes its pod when the node's labels stop matching it, or when its template loses a toleration. */
export function podsOfDisplaceableDaemons(daemonSets: readonly DaemonSet[]): PodScope {
  const displaceable = daemonSets.filter(
    ({ injected, nodeSelector, nodeAffinity }) =>
      injected.length + Object.keys(nodeSelector).length > 0 || nodeAffinity,
  );
  return new Set(displaceable.map(({ namespace }) => namespace));
}

/** The status of a policy in DryRun is a forecast. */
export function podsForStatus(reported: readonly Policy[], surroundings: Surroundings): PodScope {
  const dryRuns = reported.filter(({ mode }) => mode === 'DryRun');
  const enforced = podsToEnforce(reported, surroundings.namespaces);
  return dryRuns.length > 0 ? joinScopes(enforced, podsToForecast(dryRuns, surroundings)) : enforced;
}

export function joinScopes(a: PodScope, b: PodScope): PodScope {
  return a === 'everywhere' || b === 'everywhere' ? 'everywhere' : new Set([...a, ...b]);
}

export function isInScope(namespace: string, scope: PodScope): boolean {
  return scope === 'everywhere' || scope.has(namespace);
}
