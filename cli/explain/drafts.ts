// The entries and policies that `explain` and `audit` suggest.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import { API_VERSION, POLICY_KIND } from '../../shared/api/names.ts';
import type { Node } from '../../shared/api/node.ts';
import { EVERY_NODE, objectName } from '../../shared/api/policy/labels.ts';
import { KNOWN_GROUPS, type WorkloadEntry } from '../../shared/api/policy/workloads.ts';
import { type Taint, taintId } from '../../shared/api/taints.ts';
import type { Workload } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { topOwner } from '../../shared/decide/cluster/matching.ts';

export type Entry = Pick<WorkloadEntry, 'namespace' | 'kind' | 'apiGroup' | 'name' | 'podSelector' | 'optional'>;

const MAX_TAINTS = 16;
const MAX_LABELS = 16;
/** People give these kinds a name, and it lasts. Any other may be made anew for each run. */
const LONG_LIVED = ['DaemonSet', 'Deployment', 'StatefulSet', 'CronJob', 'Rollout'];
const SHORT_LIVED = ['ReplicaSet', 'Job', 'Workflow', 'TaskRun'];
/** Labels that name the application, and labels whose values change from one release, run or pod to the next. */
const NAMING = /^(app|k8s-app|app\.kubernetes\.io\/(name|component))$/;
const CHANGING =
  /hash|uid|job-name|index|pod-name|version|revision|generation|chart|commit|sha|build|run(?!ner)|time|workflow|attempt|branch|\/ref$|^job\.runner\.|^pod$/i;
/** A failover changes these. */
const ROLE = /^(primary|replica|master|leader|follower|standby)$/;

/** Such as `llama3`. A hash has no letter past f, and a random suffix has no vowel. */
const NUMBERED_WORD = /^(?=.*[g-z])(?=.*[aeiou])[a-z]+\d\d?$/;

/** Whether a part of the text is a counter, a version, a hash, or the random suffix that the API server gives a name. */
const looksGenerated = (text: string): boolean =>
  text
    .split(/[-_.]/)
    .some((part) => !NUMBERED_WORD.test(part) && /^(v?\d+|(?=.*\d)\w{4,}|[bcdfghjklmnpqrstvwxz]{5,})$/.test(part));

/** The narrowest entry of `workloads` that will also match the workload's pods after its next release or run. */
export function entryFor(workload: Workload): Entry {
  const { apiGroup, kind, name } = topOwner(workload);
  const owner = { namespace: workload.namespace, kind, ...(KNOWN_GROUPS.get(kind) !== apiGroup && { apiGroup }) };
  const labels = Object.entries(workload.labels).sort(([a], [b]) => compareText(a, b));
  // A pod that another pod owns, as Spark's executors are, goes by that pod's name.
  const isOneOff = SHORT_LIVED.includes(kind) || (kind === 'Pod' && name !== workload.name);
  const isStable = ([key, value]: [string, string]): boolean =>
    (NAMING.test(key) || !CHANGING.test(key)) &&
    !looksGenerated(value) &&
    !ROLE.test(value) &&
    (NAMING.test(key) || ![name, workload.name].includes(value));
  const stable = labels.filter(isStable);
  // Knative makes a Deployment for each revision, and names it after that.
  const isRevision = labels.some(
    ([key, value]) => /revision/.test(key) && value !== '' && name.startsWith(`${value}-`),
  );
  const nameLasts = LONG_LIVED.includes(kind)
    ? !isRevision
    : !isOneOff && !looksGenerated(name) && (kind !== 'Pod' || stable.length === 0);
  if (nameLasts && objectName.safeParse(name).success) return { ...owner, name };
  const naming = stable.filter(([key]) => NAMING.test(key));
  const chosen = (naming.length > 0 ? naming : stable).slice(0, MAX_LABELS);
  return chosen.length > 0 ? { ...owner, podSelector: { matchLabels: Object.fromEntries(chosen) } } : owner;
}

/** The policy is External, so that it taints nothing, however wide its selector is. */
export function externalPolicy(
  wantedName: string,
  blocks: readonly { taint: Taint; node: Node }[],
  workloads: Entry[],
  cluster: Cluster,
) {
  const taints = [...groupBy(blocks, ({ taint }) => [taintId(taint)]).values()].flatMap((group): Taint | [] => {
    const [first, ...others] = group.map(({ taint: { key, value, effect } }) => ({
      key,
      value: value || undefined,
      effect,
    }));
    const hasOneValue = others.every(({ value }) => value === first?.value);
    return first ? { ...first, ...(!hasOneValue && { value: undefined, operator: 'Exists' }) } : [];
  });
  let name = wantedName;
  while (cluster.policies.get(name)) name += '-more';
  const spec = {
    nodeSelector: selectorFor([...new Set(blocks.map(({ node }) => node))], cluster),
    taintManagement: 'External',
    taints: taints.slice(0, MAX_TAINTS),
    workloads,
  };
  return { apiVersion: API_VERSION, kind: POLICY_KIND, metadata: { name }, spec };
}

/** Of the labels that all of these nodes have, the one that the fewest others have. */
function selectorFor(nodes: readonly Node[], { state }: Cluster): object {
  const pairs = ({ labels }: Node): string[] => Object.entries(labels).map((pair) => pair.join('='));
  const everywhere = groupBy(state.nodes.values(), pairs);
  const spread = (pair: string): number => everywhere.get(pair)?.length ?? 0;
  const [best] = [...groupBy(nodes, pairs)]
    .flatMap(([pair, bearers]) =>
      bearers.length === nodes.length && !pair.startsWith('kubernetes.io/hostname=') ? pair : [],
    )
    .sort((a, b) => spread(a) - spread(b) || compareText(a, b));
  const [key, value] = best?.split('=') ?? [];
  return key ? { matchLabels: { [key]: value } } : EVERY_NODE;
}
