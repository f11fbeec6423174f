// An API server with a real controller manager and scheduler.
import { connectTo, startApiServer } from './api-server.ts';
import { Programs } from './programs.ts';

// The node lifecycle controller is not among them, as it would add taints of its own.
const CONTROLLERS = [
  'daemonset',
  'deployment',
  'replicaset',
  'statefulset',
  'job',
  'cronjob',
  'disruption',
  'garbagecollector',
  'namespace',
  'clusterrole-aggregation',
  'serviceaccount',
  'taint-eviction-controller',
  'persistentvolume-binder',
  'ephemeral-volume',
  'pvc-protection',
  'pv-protection',
];

/** With no kubelet, it must never give up on a node. */
const NODE_LIFECYCLE = [
  '--controllers=nodelifecycle',
  '--node-monitor-grace-period=24h',
  '--node-startup-grace-period=24h',
];

/**
 * `controllers: false` leaves out the controller manager and the scheduler. `evictions` adds the node lifecycle
 * controller, without which 1.30 evicts nothing for a new taint. `stockScheduler` leaves its rate limit as shipped.
 * `schedulerConfig` has fields of a KubeSchedulerConfiguration. `borrowed` is the `access` of an API server that runs
 * already. The other options are those of `startApiServer`.
 */
export async function startControlPlane({
  controllers = true,
  evictions = false,
  stockScheduler = false,
  schedulerConfig,
  borrowed,
  ...options
} = {}) {
  if (borrowed && Object.keys(options).length > 0) throw new Error('a borrowed API server takes no options');
  const apiServer = borrowed ? connectTo(borrowed) : await startApiServer(options);
  if (!controllers) return apiServer;

  const { client, kubeconfig } = apiServer;
  const programs = new Programs();
  const common = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  const fast = ['--kube-api-qps=500', '--kube-api-burst=1000'];
  programs.launch('kube-controller-manager', [
    ...common,
    ...fast,
    `--controllers=${CONTROLLERS.join()}`,
    '--pvclaimbinder-sync-period=1s',
    ...(evictions ? NODE_LIFECYCLE : []),
  ]);
  const config = schedulerConfig && {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    leaderElection: { leaderElect: false },
    clientConnection: { kubeconfig, qps: 500, burst: 1000 },
    ...schedulerConfig,
  };
  const configured = config ? [`--config=${programs.file('scheduler.json', JSON.stringify(config))}`] : [];
  programs.launch('kube-scheduler', [...common, ...(stockScheduler ? [] : fast), ...configured]);
  await programs.awaitPath(client, '/api/v1/namespaces/default/serviceaccounts/default', 'kube-controller-manager');
  return { ...apiServer, stop: () => Promise.all([programs.stop(), apiServer.stop()]) };
}
