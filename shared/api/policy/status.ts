// A TaintPolicy's status, and the reasons that appear in it.
import * as z from 'zod';

/** Why a node is not as a policy wants it, most serious first. */
export const NODE_REASONS = [
  'NodeWriteFailed',
  'NodeFight',
  'OwnershipDamaged',
  'PolicyConflict',
  'ValueConflict',
  'SelectorLoop',
  'LimitReached',
  'TaintHeldBack',
  'Progressing',
] as const;

/** Why a workload cannot be given a toleration. */
export const OBSTACLE_REASONS = [
  'NamespaceNotOptedIn',
  'TemplateInjectionDisabled',
  'PodInjectionDisabled',
  'TolerationNotAllowed',
  'NamespaceHidden',
  'WebhookUnreachable',
  'TolerationRefused',
  'TolerationRemoved',
] as const;

/** Why a window may not open. */
export const REFUSAL_REASONS = [
  'NodeNotReady',
  'NodeCordoned',
  'NodeDeleted',
  'NodeDoesNotFit',
  'TaintNotLiftable',
  'FallbackDisabled',
  'Suspended',
  'Progressing',
] as const;

/** How a window ends. Any of the REFUSAL_REASONS can end one too. */
export const OUTCOME_REASONS = [
  'PodBound',
  'VolumeProvisioning',
  'PodUnschedulable',
  'WindowTimedOut',
  'GuardNotLive',
  'MarkerDeleted',
  'TaintReturned',
  'PolicyChanged',
  'WorkloadDeleted',
  'WindowInterrupted',
  'WindowFailed',
] as const;

export const POLICY_REASONS = [
  'NodesUpToDate',
  'NoNodesSelected',
  'DryRun',
  'Releasing',
  'InvalidPolicy',
  'AllCovered',
  'WorkloadNotFound',
  'PodsMissing',
  'OperatorFight',
  'KeptOffByTaint',
  'TemplateLacksToleration',
  'ReleaseFailed',
  'Misplaced',
  'PoolRuledOut',
  'WatchFailing',
] as const;

export type NodeReason = (typeof NODE_REASONS)[number];
export type ObstacleReason = (typeof OBSTACLE_REASONS)[number];
export type RefusalReason = (typeof REFUSAL_REASONS)[number];
export type OutcomeReason = (typeof OUTCOME_REASONS)[number] | RefusalReason;
export type Reason = NodeReason | ObstacleReason | OutcomeReason | (typeof POLICY_REASONS)[number];

/** A reason for programs and a message for people. */
export interface Why<R extends Reason = Reason> {
  reason: R;
  message: string;
}

export const MAX_SAMPLES = 5;
export const MAX_PROBLEMS = 10;
export const MAX_WORKLOADS = 32;
export const MAX_APPLIED_TAINTS = 64;
/** Follows an entry of `appliedTaints` that the policy passes, or passed, by a wildcard alone. */
export const BY_WILDCARD = ' (by wildcard)';

const count = z.int().min(0).max(2 ** 31 - 1); // prettier-ignore
const samples = z.array(z.string()).max(MAX_SAMPLES);
const tally = z.object({ count, samples });

const condition = z.object({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string(),
  observedGeneration: count,
  lastTransitionTime: z.string().meta({ format: 'date-time' }),
});

const why = z.object({ reason: z.string(), message: z.string() });
const onNode = z.object({ node: z.string(), ...why.shape });

const workload = z.object({
  namespace: z.string().optional(),
  kind: z.string().optional(),
  name: z.string().optional(),
  wayIn: z.enum(['OwnToleration', 'Injection', 'Window', 'None']).describe('How it passes the taints.'),
  desired: count.describe('For a DaemonSet or a perNode workload, the nodes where it belongs. Otherwise its pods.'),
  placed: count.describe('How many of those have, or are, a pod that is bound in the right place.'),
  missingNodes: samples.optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  warning: z
    .string()
    .optional()
    .describe('A cost of the way in which it passes the taints, or a part of the policy that it lacks.'),
  obstacle: why.optional().describe('What the last attempt to give it a toleration ran into.'),
  backingOff: z.array(onNode).max(MAX_SAMPLES).optional().describe('A sample of the nodes where its windows back off.'),
});

const lastWindow = z.object({
  node: z.string(),
  closedAt: z.string().meta({ format: 'date-time' }),
  reason: z.string(),
  message: z.string(),
  intruders: samples.optional().describe('Pods that got in regardless of the guard.'),
});

const lastIntrusion = z.object({
  node: z.string().describe('The node from which someone had removed a taint.'),
  repairedAt: z.string().meta({ format: 'date-time', description: 'When the taint was put back.' }),
  intruders: samples.describe('A sample of the pods that got onto the node meanwhile.'),
});

const dryRun = z.object({
  taintsAdded: tally,
  taintsRemoved: tally,
  labelsAdded: tally,
  labelsRemoved: tally,
  daemonSetsRolled: tally,
  podsEvicted: tally,
  windowsNeeded: tally,
  nodesLimited: tally.optional().describe('The nodes that limits.maxTaintedNodes would leave without the taints.'),
});

export const statusSchema = z.object({
  observedGeneration: z.int().optional(),
  reason: z.string().optional().describe('The reason of the first condition that is not True, or else of Ready.'),
  conditions: z
    .array(condition)
    .max(8)
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] })
    .optional(),
  nodes: z
    .object({
      selected: count,
      upToDate: count.describe('Selected nodes that are as the policy wants them.'),
      tainted: count.describe("Selected nodes that carry all of the policy's taints."),
      limited: count.optional().describe('Selected nodes that limits.maxTaintedNodes leaves without the taints.'),
    })
    .optional(),
  problems: z
    .array(onNode)
    .max(MAX_PROBLEMS)
    .optional()
    .describe('A sample of the nodes that are not as the policy wants them.'),
  waiting: z
    .array(z.object({ node: z.string(), message: z.string() }))
    .max(MAX_SAMPLES)
    .optional()
    .describe('A sample of the nodes where until does not hold.'),
  coverage: z.object({ workloads: count, covered: count }).optional(),
  workloads: z.array(workload).max(MAX_WORKLOADS).optional().describe('Protected workloads, those in trouble first.'),
  lastWindow: lastWindow.optional(),
  lastIntrusion: lastIntrusion.optional().describe('The last time that pods got in because someone removed a taint.'),
  appliedTaints: z
    .array(z.string())
    .max(MAX_APPLIED_TAINTS)
    .optional()
    .describe("The policy's present and former taints that are on its nodes. New protected pods tolerate them all."),
  dryRun: dryRun.optional().describe('What enforcing the policy would do.'),
});

export type Status = z.output<typeof statusSchema>;
export type Condition = z.output<typeof condition>;
export type WorkloadStatus = z.output<typeof workload>;
export type LastWindow = z.output<typeof lastWindow>;
export type LastIntrusion = z.output<typeof lastIntrusion>;
export type Tally = z.output<typeof tally>;

/**
 * The name that `workloadKey` gives a workload. For an entry that matches nothing, `*` stands for what it leaves open.
 */
export function reportKey({ kind = 'pods', namespace = '*', name = '*' }: Partial<WorkloadStatus>): string {
  return `${kind} ${namespace}/${name}`;
}
