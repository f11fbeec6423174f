// What only a running reconciler can know, because no object in the cluster shows it. Status reads it from the
// reconciler's store of observations, and a command reads what the reconciler last wrote into a policy's status.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import type { LastIntrusion, LastWindow, WorkloadStatus } from '../../api/policy/status.ts';
import type { DaemonSet } from '../../api/workload.ts';

export interface Observations {
  /** The API server's answer to the last write to the node, if it was an error. */
  nodeFailure(node: string): string | undefined;
  /** Why windows for the workload, named by its `workloadKey`, are backing off on the node. */
  windowFailure(key: string, node: string): Why | undefined;
  lastWindow(policy: Policy): LastWindow | undefined;
  /** Whether the DaemonSet's operator keeps trying to remove what was injected. */
  isFighting(daemonSet: DaemonSet, policy: Policy): boolean;
  /** Why a toleration that no policy wants any more cannot be taken off the DaemonSet, if that keeps failing. */
  releaseFailure(daemonSet: DaemonSet): string | undefined;
  /** The policy's workloads whose injected pods someone keeps replacing. */
  replacedWorkloads(policy: Policy): Pick<WorkloadStatus, 'namespace' | 'kind' | 'name'>[];
  /** Who keeps removing the policy's taint or label from the node, if someone does. */
  nodeFight(node: Node, policy: Policy): string | undefined;
  lastIntrusion(policy: Policy): LastIntrusion | undefined;
  /** Which watch has been failing for so long that the caches cannot be trusted, and why. */
  watchFailure(): string | undefined;
  /** Whether the API server has been seen to run PodTolerationRestriction. */
  mergesTolerations(): boolean;
}

export const NOTHING_OBSERVED: Observations = {
  nodeFailure: () => undefined,
  windowFailure: () => undefined,
  lastWindow: () => undefined,
  isFighting: () => false,
  mergesTolerations: () => false,
  releaseFailure: () => undefined,
  replacedWorkloads: () => [],
  nodeFight: () => undefined,
  lastIntrusion: () => undefined,
  watchFailure: () => undefined,
};
