import type { StoredPolicy } from '../../api/policy/policy.ts';
import type { Status } from '../../api/policy/status.ts';
import type { Cluster } from '../state/cluster.ts';
import { dryRunStatus } from './dry-run.ts';
import { type StatusBasis, invalidStatus, statusOf } from './status.ts';
/** The status of any policy, for the reconciler to write and for the `status` command to show. */
export function currentStatus(policy: StoredPolicy, cluster: Cluster, basis: StatusBasis): Status {
  if (policy.invalid !== undefined) return invalidStatus({ ...policy, status: basis.before }, basis.now);
  return (policy.mode === 'DryRun' ? dryRunStatus : statusOf)(policy, cluster, basis);
}
