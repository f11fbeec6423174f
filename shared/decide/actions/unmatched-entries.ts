// The entries of a policy's `workloads` that match nothing. They make its status red, and keep it from releasing.
import type { Policy } from '../../api/policy/policy.ts';
import type { WorkloadEntry } from '../../api/policy/workloads.ts';
import { type Workload, isDaemon } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { absentAgents } from '../nodes/agents.ts';

/** These controllers replace a pod that has ended, so such a pod does not show that the workload runs. */
const KEPT_RUNNING = ['ReplicaSet', 'StatefulSet', 'ReplicationController'];

/** The policy's entries that match no DaemonSet and no pod. While its pods are not known, no entry is said to be so. */
export const entriesWithNothing = (policy: Policy, cluster: Cluster): WorkloadEntry[] =>
  cluster.memo.derive(findUnmatched, policy);

function findUnmatched(policy: Policy, cluster: Cluster): WorkloadEntry[] {
  const all = cluster.protectedPods(policy);
  if (all === 'unknown') return [];
  const banned = cluster.banned(policy);
  const pods = [...all, ...banned.pods].filter(
    (pod) => !isDaemon(pod) && !pod.deleting && !(pod.finished && KEPT_RUNNING.includes(pod.owner.kind)),
  );
  const found: Workload[] = [
    ...cluster.daemonSetsOf(policy),
    ...banned.daemonSets,
    ...pods,
    ...cluster.state.neighbours('queued'),
  ];
  const matched = new Set(found.flatMap((workload) => cluster.entriesFor(policy, workload)));
  // A pod that has finished shows that a Job exists, but not that an agent runs.
  const absent = absentAgents(policy, cluster);
  return policy.workloads.filter((entry) => !matched.has(entry) || absent.includes(entry));
}

/** Whether it is no fault that the entry matches nothing. */
export const isExcused = (entry: WorkloadEntry, { state }: Cluster): boolean =>
  entry.optional === true || (!entry.perNode && state.isIdle(entry));
