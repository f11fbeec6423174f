import { Counter, Gauge, Histogram, type Registry } from 'prom-client';

export function reconcilerMetrics(registry: Registry) {
  const registers = [registry];
  const counter = <L extends string>(name: string, help: string, ...labelNames: L[]) =>
    new Counter<L>({ name: `taintkeeper_${name}`, help, labelNames, registers });
  const gauge = <L extends string>(name: string, help: string, ...labelNames: L[]) =>
    new Gauge<L>({ name: `taintkeeper_${name}`, help, labelNames, registers });
  return {
    leader: gauge('leader', '1 while this replica is the leader.'),
    nodeWrites: counter('node_writes_total', 'Writes to nodes.', 'step', 'result'),
    drift: counter('drift_total', 'Taints and labels of ours that were put back after someone removed them.', 'field'),
    workloadWrites: counter(
      'workload_writes_total',
      'Repairs and releases of tolerations and node affinity.',
      'kind',
      'action',
    ),
    policyReady: gauge('policy_ready', "1 while the policy's Ready condition is True.", 'policy'),
    policyNodes: gauge('policy_nodes', "The policy's nodes.", 'policy', 'state'),
    uncovered: gauge('workloads_uncovered', 'Protected workloads that are missing, or missing a pod.', 'policy'),
    poolIntruders: gauge('pool_intruders', 'Pods in an exclusive pool that no policy lists there.', 'policy'),
    limited: gauge('policy_limited_nodes', 'Nodes that limits.maxTaintedNodes leaves without the taints.', 'policy'),
    undeclared: gauge('policy_undeclared_node_pools', "NodePools that lack the policy's taints.", 'policy'),
    oldestWait: gauge(
      'gate_oldest_wait_start_timestamp_seconds',
      'When the gate closed on the node that has waited longest; 0 with none.',
      'policy',
    ),
    fights: gauge('operator_fight', "1 while a DaemonSet's operator fights the injection.", 'namespace', 'daemonset'),
    windows: counter('windows_total', 'Windows, by how they ended.', 'outcome'),
    windowsOpen: gauge('windows_open', 'Nodes that are guarded now.'),
    oldestWindow: gauge('window_oldest_start_timestamp_seconds', 'When the oldest of those was armed; 0 with none.'),
    lifted: new Histogram({
      name: 'taintkeeper_window_lifted_seconds',
      help: 'How long a window left the node without its taints.',
      buckets: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
      registers,
    }),
    intruders: counter(
      'intruders_total',
      'Pods that got in through a window with no pass, or while a taint was removed.',
    ),
    queueDepth: gauge('queue_depth', 'Keys that wait.', 'queue'),
    queueRetries: counter('queue_retries_total', 'Keys whose work failed, and is tried again.', 'queue'),
  };
}

export type ReconcilerMetrics = ReturnType<typeof reconcilerMetrics>;
