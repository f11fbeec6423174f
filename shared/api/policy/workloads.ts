// An entry of a policy's `workloads`.
import * as z from 'zod';
import type { Requirement } from '../affinity.ts';
import type { Labels } from '../meta.ts';
import { groupName, labelKey, labelSelector, namespaceName, objectName } from './labels.ts';
import { withRules } from './rules.ts';

/** The kinds that an entry may name without `apiGroup`, and the group that it then means. */
export const KNOWN_GROUPS: ReadonlyMap<string, string> = new Map([
  ['DaemonSet', 'apps'],
  ['Deployment', 'apps'],
  ['ReplicaSet', 'apps'],
  ['StatefulSet', 'apps'],
  ['Job', 'batch'],
  ['CronJob', 'batch'],
  ['ReplicationController', ''],
  ['Pod', ''],
  ['Rollout', 'argoproj.io'],
]);
const knownKinds = [...KNOWN_GROUPS.keys()];

/** The apiVersion under which a known kind is served. */
export function apiVersionOf(group: string): string {
  return group === '' ? 'v1' : `${group}/${group === 'argoproj.io' ? 'v1alpha1' : 'v1'}`;
}

export const workloadEntry = withRules(
  z.strictObject({
    namespace: namespaceName.optional().describe("The pods' namespace. Give this or namespaceSelector."),
    namespaceSelector: labelSelector("Selects the workloads' namespaces.").optional(),
    kind: z.string().min(1).max(63).optional().describe("The pod's controller. Pod means no controller."),
    apiGroup: groupName.optional().describe("The controller's API group. Defaults to that of a well-known kind."),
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
    podNodeSelector: labelSelector(
      "Selects by the pod's own spec.nodeSelector, as if that were its labels.",
    ).optional(),
    podResource: labelKey('Selects the pods in which a container asks for this resource.').optional(),
    placement: z
      .enum(['Required', 'Preferred', 'Never'])
      .optional()
      .describe(
        "Gives new pods node affinity. With Required they run only on the policy's nodes. Preferred is one of several scores that the scheduler weighs, so many pods go elsewhere although there is room. Never keeps them off those nodes, and protects nothing.",
      ),
    perNode: z.boolean().optional().describe('Another controller runs one of these pods on each selected node.'),
    optional: z
      .boolean()
      .optional()
      .describe('It is no fault if this entry has no pods, or if another taint keeps it off a node.'),
  }),
  'Pods that may pass the taints or, with placement Never, that must stay off the nodes.',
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
    field: 'placement',
    message:
      'placement cannot go with kind DaemonSet or perNode, whose pods are each made for one node; only Never goes with kind DaemonSet',
    cel: "!has(self.placement) || !((has(self.kind) && self.kind == 'DaemonSet' && self.placement != 'Never') || (has(self.perNode) && self.perNode))",
    holds: ({ placement, kind, perNode }) =>
      !placement || !((kind === 'DaemonSet' && placement !== 'Never') || perNode),
  },
  {
    field: 'kind',
    message: `a kind other than ${knownKinds.join(', ')} needs apiGroup`,
    cel: `!has(self.kind) || has(self.apiGroup) || self.kind in ['${knownKinds.join("', '")}']`,
    holds: ({ kind, apiGroup }) => !kind || apiGroup !== undefined || KNOWN_GROUPS.has(kind),
  },
);

export type WorkloadEntry = z.output<typeof workloadEntry>;

/** Such an entry protects nothing, and wins over those that do. */
export const isNever = ({ placement }: WorkloadEntry): boolean => placement === 'Never';

const OPERATORS = { In: 'in', NotIn: 'notin' } as const;
const MAX_SELECTOR = 100;

/** A selector as kubectl takes it. */
export function selectorText({
  matchLabels = {},
  matchExpressions = [],
}: {
  matchLabels?: Labels;
  matchExpressions?: readonly Requirement[];
}): string {
  const tests = matchExpressions.map(({ key, operator, values }) =>
    operator === 'In' || operator === 'NotIn'
      ? `${key} ${OPERATORS[operator]} (${values?.join() ?? ''})`
      : `${operator === 'Exists' ? '' : '!'}${key}`,
  );
  return [...Object.entries(matchLabels).map((pair) => pair.join('=')), ...tests].join().slice(0, MAX_SELECTOR);
}

/** How a status names an entry. Its selectors stand in braces where a name would. */
export function describeEntry(entry: WorkloadEntry): Pick<WorkloadEntry, 'namespace' | 'kind' | 'name'> {
  const { namespaceSelector, podSelector, podNodeSelector, podResource, kind } = entry;
  const tests = [
    podSelector && selectorText(podSelector),
    podNodeSelector && `on ${selectorText(podNodeSelector)}`,
    podResource && `with ${podResource}`,
  ].filter(Boolean);
  const name = tests.length > 0 ? `${entry.name ?? ''}{${tests.join(' ')}}` : entry.name;
  return { namespace: namespaceSelector ? `{${selectorText(namespaceSelector)}}` : entry.namespace, kind, name };
}
