// Remedies, as commands to paste.
import { INJECT_ENABLED, INJECT_LABEL } from '../../shared/api/names.ts';
import { type Node, WHITELIST } from '../../shared/api/node.ts';
import { labelValue, objectName } from '../../shared/api/policy/labels.ts';
import { shellWord } from '../../shared/api/shell-word.ts';
import { type Taint, textOf } from '../../shared/api/taints.ts';
import type { Workload } from '../../shared/api/workload.ts';
import type { Remedy } from '../../shared/decide/advice/explain.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import type { FlavorFault } from '../../shared/decide/placement/flavors.ts';
import { toYaml } from '../output/page.ts';
import { type Entry, entryFor, externalPolicy } from './drafts.ts';

export interface Fix {
  advice: string;
  command?: string;
}

interface Situation {
  workload: Workload;
  cluster: Cluster;
}

export const CHOOSE_A_POOL: Fix = {
  advice:
    'It asks for no pool in particular. Give it a node selector for the pool where it belongs, or add nodes that have no taint.',
};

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

export const flavorFix = ({ flavor, effect, fix }: FlavorFault): Fix =>
  effect === 'Queued'
    ? {
        advice: `Give ResourceFlavor ${flavor} the toleration. Every workload that Kueue admits to it then gets that:`,
        command: fix,
      }
    : { advice: `To ${effect === 'Unserved' ? 'have it admitted' : `keep it from ResourceFlavor ${flavor}`}, ${fix}.` };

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
      const entry = entryFor(situation.workload);
      const [path, value] = policy?.workloads.length ? ['/spec/workloads/-', entry] : ['/spec/workloads', [entry]];
      const advice = `Add it to the policy${policy ? grantsOf(policy.taints, entry) : ''}:`;
      return { advice, command: patch(remedy.policy, 'json', [{ op: 'add', path, value }]) };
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
    case 'TolerationMerged':
      return {
        advice: 'Replace the pod, since only a new pod can be given the toleration:',
        command: `kubectl delete pod ${workload.name} -n ${workload.namespace}`,
      };
    case 'TooManyTolerations':
      return {
        advice: `List the key ${taint.key} with operator Exists in an External policy, in place of its values.`,
      };
    case 'PodInjectionDisabled':
    case 'TemplateInjectionDisabled':
    case 'NamespaceHidden':
      return { advice: `To do without windows, have its operator tolerate ${textOf(taint)}.` };
  }
}

function newPolicy(blocks: readonly { taint: Taint; node: Node }[], { workload, cluster }: Situation): Fix {
  const entry = entryFor(workload);
  const name = `${workload.namespace}-${labelValue.safeParse(entry.name).data ?? 'workload'}`;
  const manifest = externalPolicy(objectName.safeParse(name).data ?? workload.namespace, blocks, [entry], cluster);
  const { taints } = manifest.spec;
  return {
    advice: `Give it a policy${taints.length > 1 ? ', less any taint that should keep it off' : ''}${grantsOf(taints, entry)}:`,
    command: `kubectl apply -f - <<'EOF'\n${toYaml(manifest)}EOF`,
  };
}

/** A toleration is no permit for one node or one pod, and a person must know that before they paste the command. */
function grantsOf(taints: readonly Taint[], { kind, name, podSelector }: Entry): string {
  const which = podSelector ? ' that has those labels' : '';
  const who = name ? 'its pods' : `every pod of a ${kind} in the namespace${which}`;
  return `. That lets ${who} pass ${taints.map(textOf).join(' and ')} on any node`;
}
