// Specs that the API server and the zod schema must judge alike. A refused one comes with the field to be named.
import { LB } from './objects.ts';

const base = { nodeSelector: { matchLabels: { pool: 'lb' } }, taints: [LB] };
const withTaint = (fields) => ({ ...base, taints: [{ ...LB, ...fields }] });
const external = (...taints) => ({ ...base, taints, taintManagement: 'External' });
const LOST = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' };
const withEntry = (entry) => ({ ...base, workloads: [entry] });
const withTest = (test) => ({ ...base, nodeSelector: { matchExpressions: [test] } });
const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const labels = (count) => Object.fromEntries(many(count, (i) => [`k${i}`, 'v']));
const longKey = `${'a'.repeat(253)}/${'b'.repeat(63)}`;
const ready = { mode: 'Continuous', conditions: [{ type: 'Ready', status: 'True' }] };
const agent = [{ namespace: 'a', kind: 'DaemonSet', name: 'agent' }];
const fullSelector = {
  matchLabels: labels(16),
  matchExpressions: many(16, () => ({ key: longKey, operator: 'In', values: ['a'] })),
};

export const ACCEPTED = {
  'taints and a selector are enough': base,
  'labels alone are enough': { nodeSelector: base.nodeSelector, nodeLabels: { constructor: '' } },
  'a taint needs no value': withTaint({ value: undefined }),
  'the longest key': withTaint({ key: longKey }),
  'one key with two effects': { ...base, taints: [LB, { ...LB, effect: 'NoExecute' }] },
  'a key that only resembles a reserved one': withTaint({ key: 'node-role.kubernetes.io/control-plane' }),
  'a whole namespace': withEntry({ namespace: 'a' }),
  'a custom kind with its group': withEntry({ namespace: 'a', kind: 'Rollout', apiGroup: 'argoproj.io', name: 'a.b' }),
  "another group's CronJob": withEntry({ namespace: 'a', kind: 'CronJob', apiGroup: 'example.com' }),
  'any value, if External': { ...withTaint({ value: undefined, operator: 'Exists' }), taintManagement: 'External' },
  'NoExecute with a bootstrap gate': {
    ...withTaint({ effect: 'NoExecute' }),
    workloads: agent,
    until: { mode: 'BootstrapOnly', workloads: 'Ready' },
  },
  'an optional per-node workload that is never injected': withEntry({
    namespace: 'a',
    optional: true,
    perNode: true,
    podInjection: 'Disabled',
  }),
  'a CronJob': withEntry({ namespace: 'a', kind: 'CronJob', name: 'nightly' }),
  'a Rollout with no group': withEntry({ namespace: 'a', kind: 'Rollout' }),
  'placement alone': { nodeSelector: base.nodeSelector, workloads: [{ namespace: 'a', placement: 'Preferred' }] },
  'a DaemonSet that is kept off': { nodeSelector: base.nodeSelector, workloads: [{ ...agent[0], placement: 'Never' }] },
  'pods that ask for a resource': withEntry({ namespace: 'a', podResource: 'nvidia.com/gpu' }),
  'an enforced pool': { ...base, exclusive: 'Enforce' },
  'a reported pool with no taint': { nodeSelector: base.nodeSelector, exclusive: 'Report' },
  'pods that ask for a pool': withEntry({ namespace: 'a', podNodeSelector: base.nodeSelector, placement: 'Required' }),
  'any taint, and any of one effect': external({ operator: 'Exists' }, { operator: 'Exists', effect: 'NoExecute' }),
  "Kubernetes' own taint, for a time": external({ ...LOST, tolerationSeconds: 0 }),
  'a time for a managed taint': withTaint({ effect: 'NoExecute', tolerationSeconds: 60 }),
  'limits by number': { ...base, limits: { maxTaintedNodes: 0, nodesPerMinute: 1 }, suspend: true },
  'a limit by percentage': { ...base, limits: { maxTaintedNodes: '100%' } },
  'a gate for every boot': { ...base, until: { ...ready, mode: 'EveryBoot', stableSeconds: 30 } },
  'a gate for a label': { ...base, until: { mode: 'Continuous', nodeSelector: { matchLabels: { driver: 'ready' } } } },
  'a gate for a resource': { ...base, until: { mode: 'BootstrapOnly', allocatable: ['nvidia.com/gpu'] } },
  'every list at its maximum': {
    nodeSelector: fullSelector,
    taints: many(16, (i) => ({ key: `k${i}`, effect: 'NoSchedule' })),
    nodeLabels: labels(32),
    workloads: many(64, () => ({ namespaceSelector: fullSelector, podSelector: { matchLabels: labels(16) } })),
  },
};

export const REFUSED = {
  'no selector': [{ taints: [LB] }, 'spec.nodeSelector'],
  'an empty selector': [{ ...base, nodeSelector: {} }, 'spec.nodeSelector'],
  'empty matchLabels': [{ ...base, nodeSelector: { matchLabels: {} } }, 'spec.nodeSelector'],
  'a selector that pruning would empty': [{ ...base, nodeSelector: { role: 'lb' } }, 'spec.nodeSelector'],
  'a bad label key': [{ ...base, nodeSelector: { matchLabels: { 'a b': 'c' } } }, 'spec.nodeSelector.matchLabels'],
  'In with no values': [withTest({ key: 'a', operator: 'In' }), 'spec.nodeSelector.matchExpressions[0].values'],
  'Exists with values': [withTest({ key: 'a', operator: 'Exists', values: ['b'] }), 'matchExpressions[0].values'],
  'neither taints nor labels': [{ ...base, taints: [] }, 'spec'],
  'a key with a space': [withTaint({ key: 'a b' }), 'spec.taints[0].key'],
  'a key that ends in a newline': [withTaint({ key: 'a\n' }), 'spec.taints[0].key'],
  'an empty key': [withTaint({ key: '' }), 'spec.taints[0].key'],
  'a name of 64 characters': [withTaint({ key: 'a'.repeat(64) }), 'spec.taints[0].key'],
  'a prefix of 254 characters': [withTaint({ key: `${'a'.repeat(254)}/b` }), 'spec.taints[0].key'],
  "a key of the node controller's": [withTaint({ key: 'node.kubernetes.io/not-ready' }), 'spec.taints'],
  "a key of the cloud provider's": [withTaint({ key: 'node.cloudprovider.kubernetes.io/x' }), 'spec.taints'],
  'a key of our own': [withTaint({ key: 'taintkeeper.dev/window' }), 'spec.taints[0].key'],
  'a bad value': [withTaint({ value: 'a,b' }), 'spec.taints[0].value'],
  'an unknown effect': [withTaint({ effect: 'noschedule' }), 'spec.taints[0].effect'],
  'a repeated key and effect': [{ ...base, taints: [LB, { ...LB, value: 'other' }] }, 'spec.taints'],
  'too many taints': [{ ...base, taints: many(17, (i) => ({ key: `k${i}`, effect: 'NoSchedule' })) }, 'spec.taints'],
  'too many labels': [{ ...base, nodeLabels: labels(33) }, 'spec.nodeLabels'],
  'a reserved label': [{ ...base, nodeLabels: { 'node.kubernetes.io/instance-type': 'a' } }, 'spec.nodeLabels'],
  'name without kind': [withEntry({ namespace: 'a', name: 'b' }), 'spec.workloads[0].name'],
  'no namespace': [withEntry({ kind: 'DaemonSet' }), 'spec.workloads[0]'],
  'a namespace and a selector': [
    withEntry({ namespace: 'a', namespaceSelector: base.nodeSelector }),
    'spec.workloads[0]',
  ],
  'an empty podSelector': [withEntry({ namespace: 'a', podSelector: { app: 'b' } }), 'spec.workloads[0].podSelector'],
  'a steered DaemonSet': [withEntry({ ...agent[0], placement: 'Required' }), 'spec.workloads[0].placement'],
  'a steered agent': [withEntry({ namespace: 'a', perNode: true, placement: 'Preferred' }), 'workloads[0].placement'],
  'an agent that is kept off': [
    withEntry({ namespace: 'a', perNode: true, placement: 'Never' }),
    'workloads[0].placement',
  ],
  'a resource with a space': [withEntry({ namespace: 'a', podResource: 'a b' }), 'spec.workloads[0].podResource'],
  'an enforced pool with no taint': [{ nodeSelector: base.nodeSelector, exclusive: 'Enforce' }, 'spec.exclusive'],
  'an enforced pool that only prefers': [
    { ...withTaint({ effect: 'PreferNoSchedule' }), exclusive: 'Enforce' },
    'spec.exclusive',
  ],
  'an enforced pool of any taint': [{ ...external({ operator: 'Exists' }), exclusive: 'Enforce' }, 'spec.exclusive'],
  'an enforced gate': [{ ...base, until: ready, exclusive: 'Enforce' }, 'spec.exclusive'],
  'an empty podNodeSelector': [withEntry({ namespace: 'a', podNodeSelector: {} }), 'workloads[0].podNodeSelector'],
  'no key, and no Exists': [external({ effect: 'NoSchedule' }), 'spec.taints[0].key'],
  'a key with no effect': [external({ key: 'a', operator: 'Exists' }), 'spec.taints[0].effect'],
  'any taint, if Managed': [{ ...base, taints: [{ operator: 'Exists' }] }, 'spec.taints'],
  'any taint, twice': [external({ operator: 'Exists' }, { operator: 'Exists' }), 'spec.taints'],
  'lifting any taint': [{ ...external({ operator: 'Exists' }), fallback: { mode: 'Untaint' } }, 'spec.fallback'],
  "lifting Kubernetes' taint": [{ ...external(LOST), fallback: { mode: 'Untaint' } }, 'spec.fallback'],
  'a key of our own, even if External': [external({ ...LB, key: 'taintkeeper.dev/window' }), 'spec.taints[0].key'],
  'a time with NoSchedule': [withTaint({ tolerationSeconds: 5 }), 'spec.taints[0].tolerationSeconds'],
  'a negative time': [external({ ...LOST, tolerationSeconds: -1 }), 'spec.taints[0].tolerationSeconds'],
  'a misspelt kind': [withEntry({ namespace: 'a', kind: 'Daemonset' }), 'spec.workloads[0].kind'],
  'a timeout of nothing': [{ ...base, fallback: { timeoutSeconds: 0 } }, 'spec.fallback.timeoutSeconds'],
  'an unknown fallback': [{ ...base, fallback: { mode: 'Always' } }, 'spec.fallback.mode'],
  'any value, if Managed': [withTaint({ value: undefined, operator: 'Exists' }), 'spec.taints'],
  'any value, and a value': [
    { ...withTaint({ operator: 'Exists' }), taintManagement: 'External' },
    'spec.taints[0].value',
  ],
  'a negative limit': [{ ...base, limits: { maxTaintedNodes: -1 } }, 'spec.limits.maxTaintedNodes'],
  'a number in quotes': [{ ...base, limits: { maxTaintedNodes: '5' } }, 'spec.limits.maxTaintedNodes'],
  'more than all nodes': [{ ...base, limits: { maxTaintedNodes: '101%' } }, 'spec.limits.maxTaintedNodes'],
  'a pace of nothing': [{ ...base, limits: { nodesPerMinute: 0 } }, 'spec.limits.nodesPerMinute'],
  'a negative stableSeconds': [{ ...base, until: { ...ready, stableSeconds: -1 } }, 'spec.until.stableSeconds'],
  'an unknown podInjection': [withEntry({ namespace: 'a', podInjection: 'Off' }), 'spec.workloads[0].podInjection'],
  'until with no mode': [{ ...base, until: { conditions: ready.conditions } }, 'spec.until.mode'],
  'until with no test': [{ ...base, until: { mode: 'Continuous' } }, 'spec.until'],
  'until for no resources': [{ ...base, until: { mode: 'Continuous', allocatable: [] } }, 'spec.until'],
  'until for every node': [{ ...base, until: { mode: 'Continuous', nodeSelector: {} } }, 'spec.until.nodeSelector'],
  'until for a resource with a space': [
    { ...base, until: { mode: 'Continuous', allocatable: ['a b'] } },
    'spec.until.allocatable[0]',
  ],
  'until with External': [{ ...base, taintManagement: 'External', until: ready }, 'spec.until'],
  'until with no taints': [{ ...base, taints: [], nodeLabels: { a: 'b' }, until: ready }, 'spec.until'],
  'until for no workloads': [{ ...base, until: { mode: 'Continuous', workloads: 'Ready' } }, 'spec.until'],
  'NoExecute at every rollout': [
    { ...withTaint({ effect: 'NoExecute' }), workloads: agent, until: { mode: 'Continuous', workloads: 'Ready' } },
    'spec.until',
  ],
};
