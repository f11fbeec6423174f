// The metrics that repeat what the policies' status says.
import type { Status } from '../../shared/api/policy/status.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { intrudersIn } from '../../shared/decide/status/intruder-coverage.ts';
import { undeclaredTaints } from '../../shared/decide/status/undeclared-taints.ts';
import { type Context, runInSlices } from '../context.ts';

const NODE_STATES = ['selected', 'upToDate', 'tainted'] as const;

/** With no status, the policy's series are removed. */
export async function measurePolicy(context: Context, policy: string, status: Status | undefined): Promise<void> {
  const { cluster } = context.caches;
  const { policyReady, policyNodes, uncovered, limited, undeclared, oldestWait, poolIntruders } = context.metrics;
  const pool = status && cluster.policies.exclusive.find(({ name }) => name === policy);
  const intruders = pool && (await runInSlices(context, intrudersIn(pool, cluster))).result;
  if (Array.isArray(intruders)) poolIntruders.set({ policy }, intruders.length);
  else poolIntruders.remove({ policy });
  if (!status) {
    for (const gauge of [policyReady, uncovered, limited, undeclared, oldestWait]) gauge.remove({ policy });
    for (const state of NODE_STATES) policyNodes.remove({ policy, state });
    return;
  }
  const { conditions = [], nodes, coverage = { workloads: 0, covered: 0 } } = status;
  policyReady.set({ policy }, Number(conditions.some(({ type, status }) => type === 'Ready' && status === 'True')));
  const acting = cluster.policies.unsuspended.find(({ name }) => name === policy);
  const since = acting && status.waiting?.[0]?.since;
  undeclared.set({ policy }, acting ? undeclaredTaints(acting, cluster).length : 0);
  oldestWait.set({ policy }, since ? Date.parse(since) / 1000 : 0);
  limited.set({ policy }, nodes?.limited ?? 0);
  uncovered.set({ policy }, coverage.workloads - coverage.covered);
  for (const state of NODE_STATES) policyNodes.set({ policy, state }, nodes?.[state] ?? 0);
}

export function measureFights({ caches, observed, metrics }: Context): void {
  metrics.fights.reset();
  const replaced = observed.fights.overPods().map(({ workload }) => workload.key);
  if (observed.fights.reports.size + replaced.length === 0) return;
  const isFought = (one: DaemonSet): boolean => observed.isFighting(one) || replaced.includes(workloadKey(one));
  for (const { namespace, name } of caches.daemonSets.store.values().filter(isFought)) {
    metrics.fights.set({ namespace, daemonset: name }, 1);
  }
}
