/** The kinds of warning that `plan` gives. They are apart from the decision so that `--help` need not load it. */
export const WARNING_KINDS = [
  'StrandedDaemonSet',
  'DaemonPodPending',
  'PoolTakenAway',
  'WouldStayPending',
  'NoRoom',
  'EntryMatchesNothing',
  'TaintNotDeclared',
  'FlavorMismatch',
  'GateWithoutAgent',
  'NoNodesSelected',
  'NoSuchNamespace',
  'NoUntaintedNode',
  'WildcardPassesCordons',
  'TimeLimitOnStandingTaint',
] as const;
