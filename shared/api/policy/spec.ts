// A TaintPolicy's spec. The CRD is generated from this file by `npm run generate`.
import * as z from 'zod';
import { KUBERNETES_PREFIXES, isReserved } from '../names.ts';
import { labelKey, labelMap, labelSelector, unreservedKey } from './labels.ts';
import { withRules } from './rules.ts';
import { policyTaints } from './taints.ts';
import { workloadEntry } from './workloads.ts';

const fallback = z.strictObject({
  mode: z
    .enum(['Untaint', 'None'])
    .optional()
    .describe(
      'Untaint lifts the taints from a node for a moment, for a workload that cannot be given a toleration. None only reports it. The default is Untaint, or None if External.',
    ),
  timeoutSeconds: z
    .int()
    .min(1)
    .max(300)
    .default(5)
    .describe('How long a lifted taint stays off while the pod does not come.'),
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
        'What happens if the tests fail again. Continuous puts the taints back. BootstrapOnly never taints the node again. EveryBoot does so only after a reboot.',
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
          type: z.string().min(1).max(316).describe('The type of the node condition.'),
          status: conditionStatus.describe('The status that it must have.'),
          defaultStatus: conditionStatus.default('Unknown').describe('For a node that lacks the condition.'),
        }),
      )
      .max(32)
      .optional()
      .describe("Tests on the node's status.conditions."),
    conditionPolicy: z
      .enum(['AllOf', 'AnyOf'])
      .default('AllOf')
      .describe('Whether every condition must hold, or one is enough.'),
    nodeSelector: labelSelector(
      'The node must match this too, as by labels that are set after it has registered.',
    ).optional(),
    allocatable: z
      .array(labelKey('The name of a resource.'))
      .max(16)
      .optional()
      .describe('The node must have more than zero of each of these resources.'),
    workloads: z
      .enum(['Ready'])
      .optional()
      .describe('Each protected DaemonSet and perNode workload has a Ready pod on the node.'),
  }),
  'Keeps each node tainted until it passes these tests, and then removes the taints from that node.',
  {
    message: 'until needs conditions or workloads, or nodeSelector or allocatable',
    cel: 'has(self.workloads) || has(self.nodeSelector) || (has(self.conditions) && size(self.conditions) > 0) || (has(self.allocatable) && size(self.allocatable) > 0)',
    holds: ({ workloads, nodeSelector, conditions = [], allocatable = [] }) =>
      (workloads ?? nodeSelector) !== undefined || conditions.length + allocatable.length > 0,
  },
);

const mode = z
  .enum(['Enforce', 'DryRun'])
  .meta({
    description: 'Enforce, the default, acts. DryRun changes nothing, and reports in status.dryRun what would change.',
    // A rule about a change has no predicate: only the API server sees both versions.
    'x-kubernetes-validations': [
      { rule: "self != 'DryRun' || oldSelf == 'DryRun'", message: 'a live policy cannot go back to DryRun' },
    ],
  })
  .default('Enforce');

const NOT_KUBERNETES_KEY = KUBERNETES_PREFIXES.map((prefix) => `!t.key.startsWith('${prefix}')`).join(' && ');

export const specSchema = withRules(
  z.strictObject({
    nodeSelector: labelSelector('Selects the nodes.'),
    taints: policyTaints.optional(),
    nodeLabels: labelMap('Labels kept on the selected nodes.', 32, unreservedKey).optional(),
    workloads: z.array(workloadEntry).max(64).optional().describe('The workloads that may pass the taints.'),
    exclusive: z
      .enum(['Report', 'Enforce'])
      .optional()
      .describe(
        'Reserves the nodes for the pods that a policy protects there. Report names any other pod. Enforce also steers away, or refuses, a new pod that could get in.',
      ),
    taintManagement: z
      .enum(['Managed', 'External'])
      .default('Managed')
      .describe(
        'With Managed, the default, taintkeeper keeps the taints on the nodes. With External, someone else sets them, and taintkeeper only gets the workloads past them.',
      ),
    mode,
    deletionPolicy: z
      .enum(['Release', 'Orphan'])
      .default('Release')
      .describe(
        'With Release, the default, deleting the policy removes the taints, labels and tolerations that it added. With Orphan, they stay.',
      ),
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
    message: 'a policy needs taints or nodeLabels, or a workload with placement, or exclusive',
    cel: 'has(self.exclusive) || (has(self.taints) && size(self.taints) > 0) || (has(self.nodeLabels) && size(self.nodeLabels) > 0) || (has(self.workloads) && self.workloads.exists(w, has(w.placement)))',
    holds: ({ taints = [], nodeLabels = {}, workloads = [], exclusive }) =>
      exclusive !== undefined ||
      taints.length + Object.keys(nodeLabels).length > 0 ||
      workloads.some(({ placement }) => placement),
  },
  {
    field: 'exclusive',
    message:
      "exclusive Enforce needs a NoSchedule or NoExecute taint with a key that is not Kubernetes' own, and no until: only such a taint keeps out the pods that tolerate nothing",
    cel: `!has(self.exclusive) || self.exclusive != 'Enforce' || (!has(self.until) && has(self.taints) && self.taints.exists(t, has(t.key) && ${NOT_KUBERNETES_KEY} && (!has(t.effect) || t.effect != 'PreferNoSchedule')))`,
    holds: ({ exclusive, until, taints = [] }) =>
      exclusive !== 'Enforce' ||
      (!until && taints.some(({ key, effect }) => key && !isReserved(key) && effect !== 'PreferNoSchedule')),
  },
  {
    field: 'taints',
    message: `keys under ${KUBERNETES_PREFIXES.join(' and ')} are reserved for Kubernetes, so they need taintManagement External`,
    cel: `self.taintManagement == 'External' || !has(self.taints) || self.taints.all(t, !has(t.key) || ${NOT_KUBERNETES_KEY})`,
    holds: ({ taintManagement, taints = [] }) =>
      taintManagement === 'External' || taints.every(({ key = '' }) => !isReserved(key)),
  },
  {
    field: 'fallback',
    message: "a taint with no key, or with one of Kubernetes' own, is never lifted, so fallback.mode cannot be Untaint",
    cel: `!has(self.fallback) || !has(self.fallback.mode) || self.fallback.mode != 'Untaint' || !has(self.taints) || self.taints.all(t, has(t.key) && ${NOT_KUBERNETES_KEY})`,
    holds: ({ fallback, taints = [] }) =>
      fallback.mode !== 'Untaint' || taints.every(({ key }) => key !== undefined && !isReserved(key)),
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
    cel: "!has(self.until) || !has(self.until.workloads) || self.until.mode != 'Continuous' || !has(self.taints) || self.taints.all(t, !has(t.effect) || t.effect != 'NoExecute')",
    holds: ({ until, taints = [] }) =>
      !until?.workloads || until.mode !== 'Continuous' || taints.every(({ effect }) => effect !== 'NoExecute'),
  },
);

export type Spec = z.output<typeof specSchema>;
export type Until = z.output<typeof until>;
