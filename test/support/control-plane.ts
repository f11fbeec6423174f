// A real etcd, API server, controller manager and scheduler, on loopback.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { cpSync, openSync, renameSync, rmSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, readText } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { pause } from '../../shared/time.ts';
import { certificateOf } from './certificates.ts';
import { freePort, scratchDirectory, start } from './processes.ts';
import { findTool } from './tools.ts';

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

/** For an API server of 1.34 that is to serve MutatingAdmissionPolicy. */
export const MUTATING_POLICIES = [
  '--feature-gates=MutatingAdmissionPolicy=true',
  '--runtime-config=admissionregistration.k8s.io/v1beta1=true',
];

/** With no kubelet, it must never give up on a node. */
const NODE_LIFECYCLE = [
  '--controllers=nodelifecycle',
  '--node-monitor-grace-period=24h',
  '--node-startup-grace-period=24h',
];

export function writeKubeconfig(cluster, user) {
  const path = join(scratchDirectory(), 'kubeconfig');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'test',
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  };
  writeFileSync(path, JSON.stringify(config), { mode: 0o600 });
  return path;
}

/**
 * `controllers: false` leaves out the controller manager and the scheduler. `evictions` adds the node lifecycle
 * controller, without which 1.30 evicts nothing for a new taint. `stockScheduler` leaves its rate limit as shipped.
 * `schedulerConfig` has fields of a KubeSchedulerConfiguration. `borrowed` is the `access` of another control plane,
 * whose API server and etcd are then used.
 */
export async function startControlPlane({
  controllers = true,
  evictions = false,
  stockScheduler = false,
  schedulerConfig,
  tolerationPlugin = true,
  apiServerFlags = [],
  borrowed,
} = {}) {
  if (borrowed && (apiServerFlags.length > 0 || !tolerationPlugin))
    throw new Error('a borrowed API server takes no flags');
  const directory = scratchDirectory();
  const file = (name, content) => {
    if (content) writeFileSync(join(directory, name), content, { mode: 0o600 });
    return join(directory, name);
  };
  const running = {};
  function launch(tool, args) {
    const log = openSync(file(`${tool}.log`), 'a');
    // Memory is cheaper than CPU here.
    const env = { GOGC: '400', GOMAXPROCS: process.env.GOMAXPROCS };
    running[tool] = start(findTool(tool), args, { stdio: ['ignore', log, log], env });
  }

  const secret = () => randomBytes(16).toString('hex');
  const access = borrowed ?? { port: await freePort(), token: secret(), kubeletToken: secret() };
  const { port, token, kubeletToken } = access;
  const [etcdPort, peerPort] = [await freePort(), await freePort()];
  const [etcd, peer] = [`http://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];
  const etcdArgs = [
    `--data-dir=${file('etcd')}`,
    '--unsafe-no-fsync',
    `--listen-client-urls=${etcd}`,
    `--advertise-client-urls=${etcd}`,
    `--listen-peer-urls=${peer}`,
    `--initial-advertise-peer-urls=${peer}`,
    `--initial-cluster=default=${peer}`,
    '--election-timeout=500',
  ];
  if (!borrowed) launch('etcd', etcdArgs);

  const { ca, pair } = await certificateOf('apiServer');
  const signingKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
    type: 'sec1',
    format: 'pem',
  });
  const tokens = `${token},admin,admin,system:masters\n${kubeletToken},system:node:joining,joining,system:nodes\n`;
  const apiServerArgs = [
    `--etcd-servers=${etcd}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--tls-cert-file=${file('tls.crt', pair.cert)}`,
    `--tls-private-key-file=${file('tls.key', pair.key)}`,
    `--token-auth-file=${file('tokens.csv', tokens)}`,
    '--authorization-mode=Node,RBAC',
    `--enable-admission-plugins=NodeRestriction${tolerationPlugin ? ',PodTolerationRestriction' : ''}`,
    '--service-cluster-ip-range=127.64.0.0/16',
    `--service-account-key-file=${file('sa.key', signingKey)}`,
    `--service-account-signing-key-file=${file('sa.key')}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    ...apiServerFlags,
  ];
  const server = `https://127.0.0.1:${port}`;
  const kubeconfigFor = (user) => writeKubeconfig({ server, 'certificate-authority': file('ca.crt', ca.cert) }, user);
  const kubeconfig = kubeconfigFor({ token });
  const client = connect(loadConfig({ kubeconfig }, {}));

  async function awaitPath(path, tool) {
    for (const deadline = Date.now() + 120_000; ; await pause(100)) {
      if (await client.open({ path }).then(readText, () => undefined)) return;
      const dead = Object.keys(running).find((name) => !running[name].isRunning());
      if (!dead && Date.now() < deadline) continue;
      const tail = readFileSync(file(`${dead ?? tool}.log`), 'utf8')
        .split('\n')
        .slice(-8)
        .join('\n');
      throw new Error(`${dead ?? tool} did not start:\n${tail}`);
    }
  }
  async function startApiServer() {
    launch('kube-apiserver', apiServerArgs);
    await awaitPath('/readyz', 'kube-apiserver');
  }

  if (!borrowed) await startApiServer();
  if (controllers) {
    const common = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
    const fast = ['--kube-api-qps=500', '--kube-api-burst=1000'];
    launch('kube-controller-manager', [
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
    const configured = config ? [`--config=${file('scheduler.json', JSON.stringify(config))}`] : [];
    launch('kube-scheduler', [...common, ...(stockScheduler ? [] : fast), ...configured]);
    await awaitPath('/api/v1/namespaces/default/serviceaccounts/default', 'kube-controller-manager');
  }

  return {
    server,
    etcd,
    access,
    ca: ca.cert,
    token,
    client,
    kubeconfig,
    kubeconfigFor,
    /** For the kubelet of a node named `joining`. */
    kubeletToken,
    running,
    async restartApiServer(whileDown = () => undefined) {
      await running['kube-apiserver'].stop();
      await whileDown();
      await startApiServer();
    },
    /** Copies etcd's data, and returns a function that puts the cluster back to that moment. */
    backUp() {
      running.etcd.child.kill('SIGSTOP');
      cpSync(file('etcd'), file('backup'), { recursive: true });
      running.etcd.child.kill('SIGCONT');
      return async () => {
        await Promise.all([running['kube-apiserver'].stop(), running.etcd.stop()]);
        rmSync(file('etcd'), { recursive: true });
        renameSync(file('backup'), file('etcd'));
        launch('etcd', etcdArgs);
        await startApiServer();
      };
    },
    async stop() {
      client.close();
      await Promise.all(Object.values(running).map((process) => process.stop()));
    },
  };
}
