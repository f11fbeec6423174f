// The reasons that appear in a policy's status.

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
  'TooManyTolerations',
  'NamespaceHidden',
  'WebhookUnreachable',
  'TolerationRefused',
  'TolerationRemoved',
  'TolerationMerged',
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
  'PodFrozen',
  'TimeLimitOmitted',
  'TimeLimitMissing',
  'TimeLimitOnStandingTaint',
  'ReleaseHeld',
  'Misplaced',
  'PoolRuledOut',
  'NoNodeLeft',
  'TooManyTerms',
  'Intruders',
  'DaemonSetRefused',
  'ExclusiveNotEnforced',
  'ScalingUp',
  'TaintNotDeclared',
  'FlavorMismatch',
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
