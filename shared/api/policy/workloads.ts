// An entry of a policy's `workloads`.
import * as z from 'zod';
import { type LabelSelector, groupName, labelSelector, namespaceName, objectName } from './labels.ts';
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
    placement: z
      .enum(['Required', 'Preferred'])
      .optional()
      .describe(
        "Gives new pods node affinity for the policy's nodes. With Required they run nowhere else, and with Preferred they go there while there is room.",
      ),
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
    field: 'placement',
    message: 'placement cannot go with kind DaemonSet or perNode, whose pods are each made for one node',
    cel: "!has(self.placement) || !((has(self.kind) && self.kind == 'DaemonSet') || (has(self.perNode) && self.perNode))",
    holds: ({ placement, kind, perNode }) => !placement || !(kind === 'DaemonSet' || perNode),
  },
  {
    field: 'kind',
    message: `a kind other than ${knownKinds.join(', ')} needs apiGroup`,
    cel: `!has(self.kind) || has(self.apiGroup) || self.kind in ['${knownKinds.join("', '")}']`,
    holds: ({ kind, apiGroup }) => !kind || apiGroup !== undefined || KNOWN_GROUPS.has(kind),
  },
);

export type WorkloadEntry = z.output<typeof workloadEntry>;

const OPERATORS = { In: 'in', NotIn: 'notin' } as const;
const MAX_SELECTOR = 100;

/** A selector as kubectl takes it. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const tests = matchExpressions.map(({ key, operator, values = [] }) =>
    operator === 'In' || operator === 'NotIn'
      ? `${key} ${OPERATORS[operator]} (${values.join()})`
      : `${operator === 'Exists' ? '' : '!'}${key}`,
  );
  return [...Object.entries(matchLabels).map((pair) => pair.join('=')), ...tests].join().slice(0, MAX_SELECTOR);
}

/** How a status names an entry. Its selectors stand in braces where a name would. */
export function describeEntry(entry: WorkloadEntry): Pick<WorkloadEntry, 'namespace' | 'kind' | 'name'> {
  const { namespaceSelector, podSelector, podNodeSelector, kind } = entry;
  const tests = [
    podSelector && selectorText(podSelector),
    podNodeSelector && `on ${selectorText(podNodeSelector)}`,
  ].filter(Boolean);
  const name = tests.length > 0 ? `${entry.name ?? ''}{${tests.join(' ')}}` : entry.name;
  return { namespace: namespaceSelector ? `{${selectorText(namespaceSelector)}}` : entry.namespace, kind, name };
}
