// A TaintPolicy's status.
import * as z from 'zod';
import { type WorkloadEntry, describeEntry } from './workloads.ts';

export const MAX_SAMPLES = 5;
export const MAX_PROBLEMS = 10;
export const MAX_WORKLOADS = 32;
export const MAX_APPLIED_TAINTS = 64;
/** Follows an entry of `appliedTaints` that the policy passes, or passed, by a wildcard alone. */
export const BY_WILDCARD = ' (by wildcard)';

const count = (description: string) => z.int().min(0).max(2 ** 31 - 1).describe(description); // prettier-ignore
const samples = (description: string) => z.array(z.string()).max(MAX_SAMPLES).describe(description);
const words = (description: string) => z.string().describe(description);
const time = (description: string) => z.string().meta({ format: 'date-time', description });
const tally = (description: string) =>
  z.object({ count: count('How many there are.'), samples: samples('The first few.') }).describe(description);

const why = z.object({ reason: words('The cause, for programs.'), message: words('The cause, for people.') });
const onNode = z.object({ node: words("The node's name."), ...why.shape });

const condition = z.object({
  type: words(
    'Ready: the nodes are as the policy wants them. WorkloadsCovered: every protected workload has its pods.',
  ),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether the condition holds.'),
  ...why.shape,
  observedGeneration: count('The version of the spec that this condition is about.'),
  lastTransitionTime: time('When the status last changed.'),
});

const workload = z.object({
  namespace: words("The workload's namespace.").optional(),
  kind: words("The workload's kind.").optional(),
  name: words("The workload's name.").optional(),
  wayIn: z.enum(['OwnToleration', 'Injection', 'Window', 'None']).describe('How it passes the taints.'),
  desired: count('For a DaemonSet or a perNode workload, the nodes where it belongs. Otherwise its pods.'),
  placed: count('How many of those have, or are, a pod that is bound in the right place.'),
  missingNodes: samples('A sample of the nodes that lack its pod.').optional(),
  ...why.partial().shape,
  warning: words('A cost of the way in which it passes the taints, or a part of the policy that it lacks.').optional(),
  obstacle: why.optional().describe('What the last attempt to give it a toleration ran into.'),
  backingOff: z.array(onNode).max(MAX_SAMPLES).optional().describe('A sample of the nodes where its windows back off.'),
});

const lastWindow = z.object({
  node: words('The node whose taints were lifted.'),
  closedAt: time('When they were put back.'),
  ...why.shape,
  intruders: samples('Pods that got in regardless of the guard.').optional(),
});

const lastIntrusion = z.object({
  node: words('The node from which someone had removed a taint.'),
  repairedAt: time('When the taint was put back.'),
  intruders: samples('A sample of the pods that got onto the node meanwhile.'),
});

const dryRun = z.object({
  taintsAdded: tally('The taints that would go on nodes.'),
  taintsRemoved: tally('The taints that would come off nodes.'),
  labelsAdded: tally('The labels that would go on nodes.'),
  labelsRemoved: tally('The labels that would come off nodes.'),
  daemonSetsRolled: tally('The DaemonSets whose template would change, which replaces their pods.'),
  podsEvicted: tally('The pods that would be evicted.'),
  windowsNeeded: tally('The nodes whose taints would be lifted for a moment, and for whom.'),
  nodesLimited: tally('The nodes that limits.maxTaintedNodes would leave without the taints.').optional(),
});

export const statusSchema = z
  .object({
    observedGeneration: z
      .int()
      .optional()
      .describe('The version of the spec that this status is about; -1 before the first.'),
    reason: words('The reason of the first condition that is not True, or else of Ready.').optional(),
    conditions: z
      .array(condition)
      .max(8)
      .meta({
        'x-kubernetes-list-type': 'map',
        'x-kubernetes-list-map-keys': ['type'],
        description: 'If Ready and WorkloadsCovered are both True, the job is done.',
      })
      .optional(),
    nodes: z
      .object({
        selected: count('The nodes that nodeSelector matches.'),
        upToDate: count('Selected nodes that are as the policy wants them.'),
        tainted: count(
          "Selected nodes that carry all of the policy's taints, and other nodes that still carry one that it added.",
        ),
        openWithoutAgent: count(
          'Selected nodes where the gate is open, and where no agent belongs that it waits for.',
        ).optional(),
        limited: count('Selected nodes that limits.maxTaintedNodes leaves without the taints.').optional(),
      })
      .optional()
      .describe("Counts of the policy's nodes."),
    problems: z
      .array(onNode)
      .max(MAX_PROBLEMS)
      .optional()
      .describe('A sample of the nodes that are not as the policy wants them.'),
    waiting: z
      .array(onNode.omit({ reason: true }).extend({ since: time('When the gate closed on the node.').optional() }))
      .max(MAX_SAMPLES)
      .optional()
      .describe('The nodes that have waited longest for until to hold.'),
    coverage: z
      .object({
        workloads: count('The protected workloads.'),
        covered: count('Those that have their pods where they belong.'),
      })
      .optional()
      .describe("Counts of the policy's workloads."),
    workloads: z.array(workload).max(MAX_WORKLOADS).optional().describe('Protected workloads, those in trouble first.'),
    lastWindow: lastWindow.optional().describe("The last time that a node's taints were lifted to let a pod in."),
    lastIntrusion: lastIntrusion.optional().describe('The last time that pods got in because someone removed a taint.'),
    appliedTaints: z
      .array(z.string())
      .max(MAX_APPLIED_TAINTS)
      .optional()
      .describe("The policy's present and former taints that are on its nodes. New protected pods tolerate them all."),
    dryRun: dryRun.optional().describe('What enforcing the policy would do.'),
  })
  .describe('What the reconciler last found.');

export type Status = z.output<typeof statusSchema>;
export type Condition = z.output<typeof condition>;
export type WorkloadStatus = z.output<typeof workload>;
export type LastWindow = z.output<typeof lastWindow>;
export type LastIntrusion = z.output<typeof lastIntrusion>;
export type Tally = z.output<ReturnType<typeof tally>>;

/**
 * The name that `workloadKey` gives a workload. For an entry, `*` stands for what it leaves open.
 */
export function reportKey({ kind = 'pods', namespace = '*', name = '*' }: Partial<WorkloadStatus>): string {
  return `${kind} ${namespace}/${name}`;
}

export const entryKey = (entry: WorkloadEntry): string => reportKey(describeEntry(entry));
