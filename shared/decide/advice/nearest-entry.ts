// Why no entry of a policy matches a workload that someone may have meant one to match.
import leven from 'leven';
import type { Labels } from '../../api/meta.ts';
import type { Namespace } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { KNOWN_GROUPS, type WorkloadEntry, selectorText } from '../../api/policy/workloads.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matches, pointsTo, topOwner } from '../cluster/matching.ts';

/** Of the entries that the workload does not match, the one that fails the fewest tests. An entry that fails more than two is not near. */
export function describeNearestEntry(
  workload: Workload,
  policies: readonly Policy[],
  cluster: Cluster,
): string | undefined {
  const namespace = cluster.state.namespaces.get(workload.namespace);
  if (!namespace) return undefined;
  const [nearest] = policies
    .filter((policy) => cluster.entriesFor(policy, workload).length === 0)
    .flatMap(({ name, workloads }) =>
      workloads.map((entry, i) => ({ name, i, failed: failedTests(entry, workload, namespace) })),
    )
    .filter(({ failed }) => failed.length <= 2)
    .sort((a, b) => a.failed.length - b.failed.length || weightOf(a.failed) - weightOf(b.failed));
  return (
    nearest &&
    `The nearest entry is workloads[${nearest.i}] of policy ${nearest.name}, but ${nearest.failed.map(({ fault }) => fault).join(', and ')}.`
  );
}

interface Failure {
  fault: string;
  /** How far from passing it is. */
  weight: number;
}

const weightOf = (failed: Failure[]): number => failed.reduce((sum, { weight }) => sum + weight, 0);

/** Each test is made by `matches` itself, on an entry that has only that field. */
function failedTests(entry: WorkloadEntry, workload: Workload, namespace: Namespace): Failure[] {
  const { kind, apiGroup, name, podSelector, podNodeSelector, podResource, namespaceSelector } = entry;
  const passes = (part: Partial<WorkloadEntry>): boolean =>
    matches({ templateInjection: 'Enabled', ...part }, workload);
  const owner = topOwner(workload);
  const isKind = passes({ kind, apiGroup });
  const kindText = (one: { kind?: string; apiGroup?: string }): string =>
    [
      one.kind,
      kind === owner.kind || !kind ? `in the API group "${one.apiGroup ?? KNOWN_GROUPS.get(one.kind ?? '')}"` : '',
    ]
      .join(' ')
      .trim();
  const pairs = (labels: Labels): string => selectorText({ matchLabels: labels }) || 'none';
  const tests: (Failure | false | undefined)[] = [
    !pointsTo(entry, namespace) &&
      (namespaceSelector
        ? {
            fault: `its namespaceSelector (${selectorText(namespaceSelector)}) does not match the labels of namespace ${namespace.name}`,
            weight: UNLIKE,
          }
        : {
            fault: `its namespace is ${entry.namespace}, not ${namespace.name}`,
            weight: leven(entry.namespace ?? '', namespace.name),
          }),
    !isKind && { fault: `its kind is ${kindText(entry)}, not ${kindText(owner)}`, weight: UNLIKE },
    name !== undefined &&
      !passes(isKind ? { kind, apiGroup, name } : { ...owner, name }) && {
        fault: `its name is ${name}, not ${owner.name}`,
        weight: leven(name, owner.name),
      },
    podSelector &&
      !passes({ podSelector }) && {
        fault: `its podSelector (${selectorText(podSelector)}) does not match the pod's labels (${pairs(workload.labels)})`,
        weight: UNLIKE,
      },
    podNodeSelector &&
      !passes({ podNodeSelector }) && {
        fault: `its podNodeSelector (${selectorText(podNodeSelector)}) does not match the pod's nodeSelector (${pairs(workload.nodeSelector)})`,
        weight: UNLIKE,
      },
    podResource !== undefined &&
      !passes({ podResource }) && { fault: `no container asks for its podResource, ${podResource}`, weight: UNLIKE },
  ];
  return tests.filter((test) => typeof test === 'object');
}

/** More than a slip of the finger, which changes one or two letters of a name. */
const UNLIKE = 3;
