// A real API server and its etcd, on loopback.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { cpSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { certificateOf } from './certificates.ts';
import { freePort, scratchDirectory } from './processes.ts';
import { Programs } from './programs.ts';

/** For an API server of 1.34 that is to serve MutatingAdmissionPolicy. */
export const MUTATING_POLICIES = [
  '--feature-gates=MutatingAdmissionPolicy=true',
  '--runtime-config=admissionregistration.k8s.io/v1beta1=true',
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

/** Connects to the API server that has this `access`, which is plain data that another process can be given. */
export function connectTo(access) {
  const cluster = { server: access.server, 'certificate-authority': access.caFile };
  const kubeconfigFor = (user) => writeKubeconfig(cluster, user);
  const kubeconfig = kubeconfigFor({ token: access.token });
  const client = connect(loadConfig({ kubeconfig }, {}));
  return { ...access, access, client, kubeconfig, kubeconfigFor, stop: () => client.close() };
}

export async function startApiServer({ tolerationPlugin = true, apiServerFlags = [] } = {}) {
  const programs = new Programs();
  const { running } = programs;
  const file = (name, content) => programs.file(name, content);
  const [port, etcdPort, peerPort] = [await freePort(), await freePort(), await freePort()];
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
  programs.launch('etcd', etcdArgs);

  const { ca, pair } = await certificateOf('apiServer');
  const signingKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
    type: 'sec1',
    format: 'pem',
  });
  // `kubeletToken` is for the kubelet of a node named `joining`.
  const [token, kubeletToken] = [randomBytes(16).toString('hex'), randomBytes(16).toString('hex')];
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
  const connection = connectTo({ server, ca: ca.cert, caFile: file('ca.crt', ca.cert), token, kubeletToken });

  async function launchApiServer() {
    programs.launch('kube-apiserver', apiServerArgs);
    await programs.awaitPath(connection.client, '/readyz', 'kube-apiserver');
  }
  await launchApiServer();

  return {
    ...connection,
    etcd,
    running,
    async restartApiServer(whileDown = () => undefined) {
      await running['kube-apiserver'].stop();
      await whileDown();
      await launchApiServer();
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
        programs.launch('etcd', etcdArgs);
        await launchApiServer();
      };
    },
    async stop() {
      connection.stop();
      await programs.stop();
    },
  };
}
