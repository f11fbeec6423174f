import type { StoredPolicy } from '../../api/policy/policy.ts';
import type { Status } from '../../api/policy/status.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Steps } from '../kubernetes/steps.ts';
import { type StatusBasis, headline, invalidStatus, statusOf, withinSize } from '../status/status.ts';
import { dryRunStatus } from './dry-run.ts';
/** The status of any policy, for the reconciler to write and for the `status` command to show. */
export function* currentStatus(policy: StoredPolicy, cluster: Cluster, basis: StatusBasis): Steps<Status> {
  const status =
    policy.invalid === undefined
      ? yield* (policy.mode === 'DryRun' ? dryRunStatus : statusOf)(policy, cluster, basis)
      : // The applied taints are kept for a later version that can read the policy.
        withinSize({
          ...invalidStatus({ ...policy, status: basis.before }, basis.now),
          appliedTaints: basis.before.appliedTaints,
        });
  return { ...status, reason: headline(status) };
}
