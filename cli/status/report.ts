// What `status` prints about one policy.
import type { Status } from '../../shared/api/policy/status.ts';
import type { MisplacedPod } from '../output/misplaced.ts';

export interface PolicyReport {
  name: string;
  /** Whether both conditions are true, and the reconciler has seen this version. */
  healthy: boolean;
  observed: boolean;
  /** Whether the policy itself puts taints on nodes. */
  setsTaints?: boolean;
  status: Status;
  /** For each selected node, how many pods each workload has there. A DaemonSet that does not belong is absent. */
  nodes: { name: string; pods: Record<string, number> }[];
  misplaced: MisplacedPod[];
}

export interface Report {
  policies: PolicyReport[];
  /** The policies that no longer exist, and for whose pools pods still wait. */
  gonePolicies: Pick<PolicyReport, 'name' | 'misplaced'>[];
}
