// A TaintPolicy's spec. The CRD is generated from this file by `npm run generate`.
import * as z from 'zod';
import {
  groupName,
  labelKey,
  labelMap,
  labelSelector,
  labelValue,
  namespaceName,
  objectName,
  unreservedKey,
} from './labels.ts';
import { withRules } from './rules.ts';

export const BUILT_IN_GROUPS: ReadonlyMap<string, string> = new Map([
  ['DaemonSet', 'apps'],
  ['Deployment', 'apps'],
  ['ReplicaSet', 'apps'],
  ['StatefulSet', 'apps'],
  ['Job', 'batch'],
  ['ReplicationController', ''],
  ['Pod', ''],
]);
const builtInKinds = [...BUILT_IN_GROUPS.keys()];

export const policyTaint = withRules(
  z.strictObject({
    key: labelKey("The taint's key.", unreservedKey),
    value: labelValue.optional(),
    effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
    operator: z.enum(['Equal', 'Exists']).optional().describe('Exists stands for any value. It needs External.'),
  }),
  'A taint.',
  {
    field: 'value',
    message: 'operator Exists stands for any value, so it takes none',
    cel: "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''",
    holds: ({ operator, value }) => operator !== 'Exists' || !value,
  },
);

const taints = withRules(z.array(policyTaint).max(16), 'Taints kept on the selected nodes.', {
  message: 'a key and effect may appear only once',
  cel: 'self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))',
  holds: (list) => new Set(list.map(({ key, effect }) => `${key}:${effect}`)).size === list.length,
});

const workload = withRules(
  z.strictObject({
    namespace: namespaceName.optional(),
    namespaceSelector: labelSelector("Selects the workloads' namespaces.").optional(),
    kind: z.string().min(1).max(63).optional().describe("The pod's controller. Pod means no controller."),
    apiGroup: groupName.optional().describe("The controller's API group. Defaults to that of the built-in kind."),
    name: objectName.optional().describe("The controller's exact name."),
    podSelector: labelSelector("Selects by the pod's, or the template's, labels.").optional(),
    templateInjection: z
      .enum(['Enabled', 'Disabled'])
      .default('Enabled')
      .describe("Disabled: never touch a DaemonSet's template. It then gets in by windows."),
    // A field that is newer than the first release must have no default: see CONTRIBUTING.md.
    podInjection: z
      .enum(['Enabled', 'Disabled'])
      .optional()
      .describe('Disabled: never add anything to these pods, or to their template. They then get in by windows.'),
    perNode: z.boolean().optional().describe('Another controller runs one of these pods on each selected node.'),
    optional: z
      .boolean()
      .optional()
      .describe('It is no fault if this entry has no pods, or if another taint keeps it off a node.'),
  }),
  'Pods that may pass the taints.',
  {
    message: 'give either namespace or namespaceSelector',
    cel: 'has(self.__namespace__) != has(self.namespaceSelector)',
    holds: (entry) => (entry.namespace === undefined) !== (entry.namespaceSelector === undefined),
  },
  {
    field: 'name',
    message: 'name needs kind',
    cel: '!has(self.name) || has(self.kind)',
    holds: ({ name, kind }) => name === undefined || kind !== undefined,
  },
  {
    field: 'kind',
    message: 'a CronJob cannot be told from its pods: use podSelector',
    cel: "!has(self.kind) || self.kind != 'CronJob' || (has(self.apiGroup) && self.apiGroup != 'batch')",
    holds: ({ kind, apiGroup = 'batch' }) => kind !== 'CronJob' || apiGroup !== 'batch',
  },
  {
    field: 'kind',
    message: `a kind other than ${builtInKinds.join(', ')} needs apiGroup`,
    cel: `!has(self.kind) || has(self.apiGroup) || self.kind in ['${[...builtInKinds, 'CronJob'].join("', '")}']`,
    holds: ({ kind, apiGroup }) => !kind || apiGroup !== undefined || BUILT_IN_GROUPS.has(kind) || kind === 'CronJob',
  },
);

const fallback = z.strictObject({
  mode: z.enum(['Untaint', 'None']).optional().describe('Whether a window may open. Untaint, or None if External.'),
  timeoutSeconds: z.int().min(1).max(300).default(5).describe('The longest that a taint stays lifted.'),
  maxOpenNodes: z.int().min(1).max(100).default(1).describe('How many nodes may be without their taints at once.'),
});

const PERCENTAGE = '^(100|[1-9]?[0-9])%$';

const limits = z.strictObject({
  maxTaintedNodes: withRules(
    z.union([z.int(), z.string()]).meta({ 'x-kubernetes-int-or-string': true, maxLength: 4 }),
    'Once this many of the selected nodes have the taints, no further node gets them. A percentage is rounded up.',
    {
      message: "must be a number of nodes, or a percentage from '0%' to '100%'",
      cel: `type(self) == int ? self >= 0 : self.matches('${PERCENTAGE}')`,
      holds: (value) => (typeof value === 'number' ? value >= 0 : new RegExp(PERCENTAGE).test(value)),
    },
  ).optional(),
  nodesPerMinute: z
    .int()
    .min(1)
    .max(60_000)
    .optional()
    .describe('The pace at which nodes gain the taints, or lose them after an edit of the policy.'),
});

const conditionStatus = z.enum(['True', 'False', 'Unknown']);

const until = withRules(
  z.strictObject({
    mode: z
      .enum(['Continuous', 'BootstrapOnly', 'EveryBoot'])
      .describe(
        'BootstrapOnly: once the tests have held, never taint the node again. EveryBoot: not until it reboots.',
      ),
    stableSeconds: z
      .int()
      .min(0)
      .max(86_400)
      .optional()
      .describe('How long the tests must hold before the taints come off.'),
    conditions: z
      .array(
        z.strictObject({
          type: z.string().min(1).max(316),
          status: conditionStatus,
          defaultStatus: conditionStatus.default('Unknown').describe('For a node that lacks the condition.'),
        }),
      )
      .max(32)
      .optional(),
    conditionPolicy: z.enum(['AllOf', 'AnyOf']).default('AllOf'),
    workloads: z
      .enum(['Ready'])
      .optional()
      .describe('Each protected DaemonSet and perNode workload has a Ready pod on the node.'),
  }),
  'The taints are off a node while this holds there.',
  {
    message: 'until needs conditions or workloads',
    cel: 'has(self.workloads) || (has(self.conditions) && size(self.conditions) > 0)',
    holds: ({ workloads, conditions = [] }) => workloads !== undefined || conditions.length > 0,
  },
);

const mode = z
  .enum(['Enforce', 'DryRun'])
  .meta({
    description: 'DryRun: report in status and change nothing.',
    // A rule about a change has no predicate: only the API server sees both versions.
    'x-kubernetes-validations': [
      { rule: "self != 'DryRun' || oldSelf == 'DryRun'", message: 'a live policy cannot go back to DryRun' },
    ],
  })
  .default('Enforce');

export const specSchema = withRules(
  z.strictObject({
    nodeSelector: labelSelector('Selects the nodes.'),
    taints: taints.optional(),
    nodeLabels: labelMap('Labels kept on the selected nodes.', 32, unreservedKey).optional(),
    workloads: z.array(workload).max(64).optional().describe('Who may pass.'),
    taintManagement: z
      .enum(['Managed', 'External'])
      .default('Managed')
      .describe('External: someone else sets these taints, and taintkeeper only tolerates them.'),
    mode,
    deletionPolicy: z
      .enum(['Release', 'Orphan'])
      .default('Release')
      .describe('Orphan: deleting the policy leaves taints, labels and tolerations in place.'),
    fallback: fallback.prefault({}).describe('What to do where a toleration cannot be injected.'),
    until: until.optional(),
    limits: limits.optional().describe('Bounds what a mistake in the policy, or a change on every node, can do.'),
    suspend: z
      .boolean()
      .optional()
      .describe('An emergency stop: no node is written, no window opens and nothing is released.'),
  }),
  'Which taints stay on which nodes, and who may pass them.',
  {
    message: 'a policy needs taints or nodeLabels',
    cel: '(has(self.taints) && size(self.taints) > 0) || (has(self.nodeLabels) && size(self.nodeLabels) > 0)',
    holds: ({ taints = [], nodeLabels = {} }) => taints.length + Object.keys(nodeLabels).length > 0,
  },
  {
    field: 'taints',
    message: 'operator Exists needs taintManagement External',
    cel: "self.taintManagement == 'External' || !has(self.taints) || self.taints.all(t, !has(t.operator) || t.operator != 'Exists')",
    holds: ({ taintManagement, taints = [] }) =>
      taintManagement === 'External' || taints.every(({ operator }) => operator !== 'Exists'),
  },
  {
    field: 'until',
    message: 'until removes taints, so it cannot go with taintManagement External',
    cel: "!has(self.until) || self.taintManagement != 'External'",
    holds: ({ until, taintManagement }) => !until || taintManagement !== 'External',
  },
  {
    field: 'until',
    message: 'until needs taints',
    cel: '!has(self.until) || (has(self.taints) && size(self.taints) > 0)',
    holds: ({ until, taints = [] }) => !until || taints.length > 0,
  },
  {
    field: 'until',
    message: 'until.workloads needs at least one entry in workloads',
    cel: '!has(self.until) || !has(self.until.workloads) || (has(self.workloads) && size(self.workloads) > 0)',
    holds: ({ until, workloads = [] }) => !until?.workloads || workloads.length > 0,
  },
  {
    field: 'until',
    message: 'until.workloads with Continuous and a NoExecute taint would empty the node at every rollout',
    cel: "!has(self.until) || !has(self.until.workloads) || self.until.mode != 'Continuous' || !has(self.taints) || self.taints.all(t, t.effect != 'NoExecute')",
    holds: ({ until, taints = [] }) =>
      !until?.workloads || until.mode !== 'Continuous' || taints.every(({ effect }) => effect !== 'NoExecute'),
  },
);

export type Spec = z.output<typeof specSchema>;
export type PolicyTaint = z.output<typeof policyTaint>;
export type WorkloadEntry = z.output<typeof workload>;
export type Until = z.output<typeof until>;
