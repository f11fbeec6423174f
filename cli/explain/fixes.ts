// Remedies, as commands to paste.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import { API_VERSION, INJECT_ENABLED, INJECT_LABEL, POLICY_KIND } from '../../shared/api/names.ts';
import { type Node, WHITELIST } from '../../shared/api/node.ts';
import { EVERY_NODE, labelValue, objectName } from '../../shared/api/policy/labels.ts';
import { KNOWN_GROUPS } from '../../shared/api/policy/workloads.ts';
import { type Taint, taintId, textOf } from '../../shared/api/taints.ts';
import type { Workload } from '../../shared/api/workload.ts';
import { topOwner } from '../../shared/decide/admission/matching.ts';
import type { Remedy } from '../../shared/decide/reports/explain.ts';
import type { Cluster } from '../../shared/decide/state/cluster.ts';
import { shellWord, toYaml } from '../output/page.ts';

export interface Fix {
  advice: string;
  command?: string;
}

interface Situation {
  workload: Workload;
  cluster: Cluster;
}

const MAX_TAINTS = 16;

export function fixesFor(remedies: readonly Remedy[], situation: Situation): Fix[] {
  const { workload, cluster } = situation;
  const foreign = remedies.filter((remedy) => remedy.to === 'writePolicy');
  const cordoned = remedies.flatMap((remedy) => (remedy.to === 'uncordon' ? remedy.node : []));
  const needsInjection = remedies.some(({ to }) => ['writePolicy', 'protect', 'enforce'].includes(to));
  const fixes = [
    ...(cordoned.length > 0 ? [{ advice: 'End the cordon:', command: `kubectl uncordon ${cordoned.join(' ')}` }] : []),
    ...(needsInjection && !cluster.state.namespaces.get(workload.namespace)?.optedIn ? [optIn(workload)] : []),
    ...remedies.flatMap((remedy) => fixFor(remedy, situation) ?? []),
    ...(foreign.length > 0 ? [newPolicy(foreign, situation)] : []),
  ];
  return [...new Map(fixes.map((fix) => [fix.command ?? fix.advice, fix])).values()];
}

const optIn = ({ namespace }: Workload): Fix => ({
  advice: 'Let taintkeeper add tolerations in the namespace:',
  command: `kubectl label --overwrite namespace ${namespace} ${INJECT_LABEL}=${INJECT_ENABLED}`,
});

const patch = (policy: string, type: string, body: object): string =>
  `kubectl patch taintpolicy ${policy} --type ${type} -p \\\n  ${shellWord(JSON.stringify(body))}`;

function fixFor(remedy: Remedy, situation: Situation): Fix | undefined {
  switch (remedy.to) {
    case 'protect': {
      const policy = situation.cluster.policies.valid.find(({ name }) => name === remedy.policy);
      const entry = entryFor(situation);
      const [path, value] = policy?.workloads.length ? ['/spec/workloads/-', entry] : ['/spec/workloads', [entry]];
      return { advice: 'Add it to the policy:', command: patch(remedy.policy, 'json', [{ op: 'add', path, value }]) };
    }
    case 'enforce':
      return { advice: 'End the dry run:', command: patch(remedy.policy, 'merge', { spec: { mode: 'Enforce' } }) };
    case 'allowFallback':
      return {
        advice: 'Or allow windows:',
        command: patch(remedy.policy, 'merge', { spec: { fallback: { mode: 'Untaint' } } }),
      };
    case 'diagnose':
      return { advice: 'If the toleration does not come within seconds:', command: 'taintkeeper doctor' };
    case 'clear':
      return clearing(remedy, situation.workload);
    default:
      return undefined;
  }
}

function clearing({ obstacle, taint }: Extract<Remedy, { to: 'clear' }>, workload: Workload): Fix {
  switch (obstacle) {
    case 'NamespaceNotOptedIn':
      return optIn(workload);
    case 'WebhookUnreachable':
      return { advice: 'Find out what ails the webhook:', command: 'taintkeeper doctor' };
    case 'TolerationNotAllowed':
      return {
        advice: `Add ${textOf(taint)} to ${WHITELIST}:`,
        command: `kubectl edit namespace ${workload.namespace}`,
      };
    case 'TolerationRefused':
      return { advice: `Allow a toleration for ${textOf(taint)} in the admission rule that refuses it.` };
    case 'TolerationRemoved':
      return { advice: `Have the mutating admission rule that removes the toleration for ${textOf(taint)} leave it.` };
    case 'PodInjectionDisabled':
    case 'TemplateInjectionDisabled':
    case 'NamespaceHidden':
      return { advice: `To do without windows, have its operator tolerate ${textOf(taint)}.` };
  }
}

/** The narrowest entry of `workloads` that will also match the workload's later pods. */
function entryFor({ workload }: Situation): object {
  const { namespace, labels } = workload;
  const { apiGroup, kind, name } = topOwner(workload);
  const owner = { namespace, kind, ...(KNOWN_GROUPS.get(kind) !== apiGroup && { apiGroup }) };
  if (objectName.safeParse(name).success) return { ...owner, name };
  return Object.keys(labels).length > 0 ? { ...owner, podSelector: { matchLabels: labels } } : owner;
}

/** The suggested policy is External, so that it taints nothing, however wide its selector is. */
function newPolicy(blocks: readonly { taint: Taint; node: Node }[], situation: Situation): Fix {
  const { workload, cluster } = situation;
  const taints = [...groupBy(blocks, ({ taint }) => [taintId(taint)]).values()].flatMap((group) => {
    const [first, ...others] = group.map(({ taint: { key, value, effect } }) => ({
      key,
      value: value || undefined,
      effect,
    }));
    const hasOneValue = others.every(({ value }) => value === first?.value);
    return first ? { ...first, ...(!hasOneValue && { value: undefined, operator: 'Exists' }) } : [];
  });
  const own = `${workload.namespace}-${labelValue.safeParse(topOwner(workload).name).data ?? 'workload'}`;
  let name = objectName.safeParse(own).data ?? workload.namespace;
  while (cluster.policies.get(name)) name += '-more';
  const spec = {
    nodeSelector: selectorFor([...new Set(blocks.map(({ node }) => node))], cluster),
    taintManagement: 'External',
    taints: taints.slice(0, MAX_TAINTS),
    workloads: [entryFor(situation)],
  };
  const manifest = toYaml({ apiVersion: API_VERSION, kind: POLICY_KIND, metadata: { name }, spec });
  return {
    advice: `Give it a policy${taints.length > 1 ? ', less any taint that should keep it off' : ''}:`,
    command: `kubectl apply -f - <<'EOF'\n${manifest}EOF`,
  };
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
