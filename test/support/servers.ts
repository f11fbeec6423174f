// taintkeeper's own processes, run from the bundle as users run them.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { installApi, installWebhook } from '../../cli/servers/dev-install.ts';
import { readText } from '../../shared/kube/client.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from './api.ts';
import { certificateOf } from './certificates.ts';
import { grantAccounts } from './chart.ts';
import { daemonSet } from './objects.ts';
import { freePort, scratchDirectory, start } from './processes.ts';
import { ROOT } from './tools.ts';

export const BIN = join(ROOT, 'dist', 'taintkeeper.js');

/** Short enough that a test of each does not take minutes. */
const BRISK = ['--lease-duration=6s', '--webhook-grace=3s', '--disarm-delay=1s'];

export function launch(
  cluster,
  args,
  { kubeconfig = cluster.plane.kubeconfig, bin = BIN, env, node = [process.execPath] } = {},
) {
  const all = [...node.slice(1), bin, ...args, '--metrics-listen=127.0.0.1:0'];
  const process_ = start(node[0], all, {
    env: { KUBECONFIG: kubeconfig, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const lines = [];
  for (const input of [process_.child.stdout, process_.child.stderr])
    createInterface({ input }).on('line', (line) => lines.push(line));
  const logs = (message) =>
    lines
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line))
      .filter(({ msg }) => msg === message);
  const logged = (message, count = 1) => cluster.until(`it logs "${message}"`, () => logs(message)[count - 1]);
  // Not by `fetch`, which takes each test file 0.2 s of CPU to load.
  async function ask(path) {
    const { port } = await logged('health and metrics are being served');
    const [response] = await once(get(`http://127.0.0.1:${port}${path}`), 'response');
    return { status: response.statusCode, text: await readText(response) };
  }
  const server = {
    ...process_,
    reconciles: ['reconciler', 'dev'].includes(args[0]),
    lines,
    logs,
    logged,
    ask,
    async ready() {
      await cluster.until(`${args[0]} is ready`, async () => (await ask('/readyz')).status === 200);
      return server;
    },
    /** The sum of the series whose name and labels start like this. */
    async metric(prefix) {
      const series = (await ask('/metrics')).text.split('\n').filter((line) => line.startsWith(prefix));
      return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    },
  };
  cluster.servers.push(server);
  return server;
}

export async function startDev(cluster, flags = [], options = {}) {
  const dev = await launch(cluster, ['dev', '--listen=127.0.0.1:0', ...flags], options).ready();
  await cluster.mirror.follow('TaintPolicy');
  await webhookIsCalled(cluster, dev);
  return dev;
}

/** A new webhook configuration takes a moment to apply. */
export async function webhookIsCalled(cluster, webhook) {
  const labels = { 'taintkeeper.dev/inject': 'enabled' };
  await cluster.api.apply({ kind: 'Namespace', metadata: { name: 'probe', labels } });
  const before = await webhook.metric('taintkeeper_admissions_total');
  await cluster.until('the webhook is called', async () => {
    await cluster.api.create(daemonSet('probe', 'probe'), DRY_RUN);
    return (await webhook.metric('taintkeeper_admissions_total')) > before;
  });
}

/** Installs the shipped manifests for servers that the test starts, stops and breaks, each under its own account. */
export async function install(cluster, objects) {
  await installApi(cluster.plane.client, 'test');
  const kubeconfigOf = await grantAccounts(cluster, objects);
  const crd = ref('CustomResourceDefinition', 'taintpolicies.taintkeeper.dev');
  await cluster.until(
    'the CRD is served',
    async () => (await cluster.api.get(crd)) && cluster.api.list('TaintPolicy').catch(() => false),
  );
  await cluster.mirror.follow('TaintPolicy');

  const certificate = await certificateOf('webhook');
  const directory = scratchDirectory();
  const files = { cert: join(directory, 'tls.crt'), key: join(directory, 'tls.key') };
  for (const part of ['cert', 'key']) writeFileSync(files[part], certificate.pair[part]);
  const port = await freePort();
  const pointAt = (to) =>
    installWebhook(cluster.plane.client, 'test', { url: `https://127.0.0.1:${to}/mutate`, ca: certificate.ca.cert });
  await pointAt(port);

  const launchWebhook = ({ flags = [], port: listen = port, ...options } = {}) => {
    const tls = [`--tls-cert-file=${files.cert}`, `--tls-key-file=${files.key}`];
    return launch(cluster, ['webhook', `--listen=127.0.0.1:${listen}`, '--shutdown-delay=0', ...tls, ...flags], {
      ...options,
      kubeconfig: kubeconfigOf('webhook', options.kubeconfig),
    });
  };
  const launchReconciler = ({ flags = [], ...options } = {}) =>
    launch(cluster, ['reconciler', ...BRISK, ...flags], {
      ...options,
      kubeconfig: kubeconfigOf('reconciler', options.kubeconfig),
    });
  const kit = {
    cluster,
    port,
    files,
    certificate,
    pointAt,
    kubeconfigOf,
    launchWebhook,
    launchReconciler,
    async startWebhook(options) {
      const webhook = await launchWebhook(options).ready();
      await webhookIsCalled(cluster, webhook);
      return webhook;
    },
    startReconciler: (options) => launchReconciler(options).ready(),
    /** Spares a test the wait for a killed leader's Lease to expire. */
    expireLease: () => cluster.api.delete(ref('Lease', 'taintkeeper', 'taintkeeper')),
    /** A webhook, and a reconciler that leads at once. The options are the reconciler's. */
    async startBoth(options) {
      await kit.expireLease();
      const [webhook, reconciler] = await Promise.all([kit.startWebhook(), kit.startReconciler(options)]);
      return { webhook, reconciler };
    },
  };
  return kit;
}
