// `status` and `check`, and the habits that every command shares.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import t from 'tap';
import { parse } from 'yaml';
import { commandsFor, folderWith, taintkeeper } from '../support/cli.ts';
import { writeKubeconfig } from '../support/api-server.ts';
import * as o from '../support/objects.ts';
import { freePort, start } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { BIN, install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api, plane } = cluster;
const cli = commandsFor(cluster);
const kit = await install(cluster);
await kit.startWebhook();

/** Resolves once the command has said that it waits. */
async function waiting(args) {
  const command = start(process.execPath, [BIN, ...args.split(' ')], { env: { KUBECONFIG: plane.kubeconfig } });
  cluster.deferred.push(() => command.stop());
  const [progress] = await once(command.child.stderr, 'data');
  return { exited: command.exited, progress: String(progress).replace(/\s+/g, ' ') };
}

await story(t, cluster, 'status shows who is missing where, and waits until nobody is', async (t) => {
  const reconciler = await kit.startReconciler();
  const [namespace, hidden] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
  await cluster.addPool(['lb-1', 'lb-2'], { taints: [o.LB] });
  await cluster.addPool(['lb-3'], { taints: [o.LB], labels: { disk: 'ssd' } });
  const dns = await api.create(o.daemonSet(namespace, 'dns'));
  const agent = await api.create(o.daemonSet(hidden, 'agent', { nodeSelector: { disk: 'ssd' } }));
  const policy = await cluster.addPolicy('p', {
    workloads: [dns, agent].map((one) => o.entryFor(one)),
    fallback: { mode: 'None' },
  });
  await cluster.rolledOut(dns, ['lb-1', 'lb-2', 'lb-3']);

  const shown = await cli('status');
  t.match(shown, { code: 1, said: `0/1 None DaemonSet ${hidden}/agent (NamespaceNotOptedIn) 3/3 Injection` });
  t.match(
    shown.said,
    `On lb-3 * DaemonSet ${hidden}/agent is missing * DaemonSet ${namespace}/dns: 1 pod On each of lb-1, lb-2 * DaemonSet ${namespace}/dns: 1 pod`,
  );
  t.notMatch(shown.stdout, /.{81}/, 'it fits 80 columns');
  t.match(await cli('status p --wait --timeout 0'), { code: 1, said: 'the time is up' });
  t.match(await cli('check lb-3 --covered'), { code: 1, said: `DaemonSet ${hidden}/agent has no pod here` });
  t.match(await cli('check lb-1 --covered'), { code: 0 });

  const waits = [await waiting('status p --wait'), await waiting('check lb-3 --covered --wait 1m')];
  t.match(waits[0].progress, /^waiting: p: 3 of 3 nodes are ready; DaemonSet \S+ is on 0 of 1 nodes/);
  await cluster.editPolicy(policy, { fallback: { mode: 'Untaint' } });
  t.same(await Promise.all(waits.map(({ exited }) => exited)), [0, 0]);
  await cluster.windowsAreOver();
  const { json } = await cli('status -o json');
  t.same(json.policies[0].status.workloads, (await api.get(policy)).status.workloads, 'it agrees with the reconciler');

  await reconciler.stop('SIGTERM');
  await api.delete(cluster.podsOf(agent)[0]);
  t.match(parse((await cli('status -o yaml')).stdout).policies, [{ healthy: false }], 'and needs none');
  t.match(await cli('status --wait --timeout 0'), { code: 1 });
  t.match((await waiting('status --wait --timeout 30s')).progress, 'the reconciler is behind');
  await api.create(o.node('starting', { labels: { pool: 'lb' } }));
  t.match(await cli('check node/starting --covered'), { code: 1, said: 'dns has no pod here' });
  t.match(await cli('status q'), { code: 1, said: 'there is no policy q; there are: p' });
});

await story(
  t,
  cluster,
  'status gives the cause for each workload, and spells wildcards out as plan does',
  async (t) => {
    const annotations = { 'scheduler.alpha.kubernetes.io/tolerationsWhitelist': JSON.stringify([{ key: 'other' }]) };
    const namespace = await cluster.addNamespace({ annotations });
    await cluster.addPool(['lb-1'], { taints: [o.LB] });
    const workloads = [];
    for (const name of ['dns', 'logs']) workloads.push(o.entryFor(await api.create(o.daemonSet(namespace, name))));
    const policyWith = (taint) => o.policy('p', { taintManagement: 'External', taints: [taint], workloads });
    await api.create(policyWith({ operator: 'Exists' }));
    t.match(await cli('status'), {
      code: 1,
      said: /\/dns is on .* allow any taint.*\/logs: .* allow any taint/,
    });

    const optedIn = await cluster.addNamespace();
    workloads.push(o.entryFor(await api.create(o.daemonSet(optedIn, 'dns'))));
    for (const [taint, words] of [
      [{ operator: 'Exists' }, 'any taint'],
      [{ operator: 'Exists', effect: 'NoSchedule' }, 'any NoSchedule taint'],
      [{ key: 'worker', operator: 'Exists', effect: 'NoSchedule' }, 'worker:NoSchedule with any value'],
    ]) {
      const plan = `plan -f ${folderWith({ 'p.json': JSON.stringify(policyWith(taint)) })}`;
      for (const { said } of [await cli(plan), await cli(`${plan} -o markdown`)]) {
        t.match(said, words);
        t.notMatch(said, /\*[=:]/);
      }
    }
  },
);

await story(t, cluster, 'check follows a node from before it registers until it is gone', async (t) => {
  const codeOf = async (flags) => (await cli(`check lb-1 ${flags}`.trim())).code;
  t.same(await Promise.all(['', '--cordoned --drained', '--covered'].map(codeOf)), [1, 0, 1], 'gone');
  const registered = await waiting('check lb-1 --registered --wait 1m');
  const [node] = await cluster.addPool(['lb-1']);
  t.equal(await registered.exited, 0);

  const namespace = await cluster.addNamespace();
  await cluster.runsOn(await api.create(o.daemonSet(namespace, 'dns')), ['lb-1']);
  const onNode = (name, metadata) => {
    const pod = o.pod(namespace, name, { nodeName: 'lb-1', automountServiceAccountToken: false });
    return api.create({ ...pod, metadata: { ...pod.metadata, ...metadata } });
  };
  await onNode('mirror', { annotations: { 'kubernetes.io/config.mirror': 'a' } });
  const done = await onNode('done');
  await cluster.until('it runs', () => cluster.mirror.get(done)?.status.phase === 'Running');
  await api.patchStatus(done, { phase: 'Succeeded' });
  const app = await onNode('app');
  await api.delete(app, { gracePeriodSeconds: 600 });
  t.same((await cli('check lb-1 --cordoned --drained -o json')).json, {
    node: 'lb-1',
    holds: false,
    results: [
      { test: 'cordoned', holds: false, details: [] },
      { test: 'drained', holds: false, details: [`${namespace}/app`] },
    ],
  });

  await api.patch(node, { spec: { unschedulable: true } });
  t.same(await Promise.all(['--cordoned', '--cordoned --drained --wait 100ms'].map(codeOf)), [0, 1]);
  const drained = await waiting('check lb-1 --cordoned --drained --wait 1m');
  await api.delete(app, { gracePeriodSeconds: 0 });
  t.equal(await drained.exited, 0);
});

await story(
  t,
  cluster,
  'check rides out four errors, gives up at five, and takes no 404 for a gone node',
  async (t) => {
    await cluster.addPool(['lb-1']);
    async function behind(answers, flags) {
      const proxy = await startProxy(cluster);
      t.teardown(() => proxy.close());
      proxy.before = () => answers.shift();
      return cli(`check lb-1 ${flags}`, { kubeconfig: proxy.kubeconfig });
    }
    const times = (count, status) => Array.from({ length: count }, () => ({ status }));
    const results = await Promise.all([
      behind(times(4, 503), '--drained'),
      behind(times(5, 503), '--drained --wait 1h'),
      behind(times(5, 404), '--drained'),
      behind([...times(3, 500), undefined, ...times(2, 500), undefined, ...times(5, 429)], '--cordoned --wait 1h'),
    ]);
    const gaveUp = { code: 1, stdout: /^$/, stderr: /gave up after 5 errors in a row: from the proxy\n$/ };
    t.match(results, [{ code: 0 }, gaveUp, gaveUp, gaveUp]);
  },
);

await t.test("kubectl's flags choose the cluster, and a fault is one line", async (t) => {
  const config = JSON.parse(readFileSync(plane.kubeconfig, 'utf8'));
  config.contexts.push({ name: 'other', context: { cluster: 'test', user: 'test', namespace: 'elsewhere' } });
  const kubeconfig = plane.kubeconfigFor({});
  writeFileSync(kubeconfig, JSON.stringify(config));
  const flags = `--kubeconfig ${kubeconfig} --context=other`;
  t.match(await cli(`${flags} explain po/a`, { kubeconfig: '/nowhere' }), { said: 'in namespace elsewhere' });

  const closed = writeKubeconfig({ server: `https://127.0.0.1:${await freePort()}` }, {});
  const cases = [
    [closed, /^taintkeeper: cannot reach https:\S+ connect ECONNREFUSED \S+\n$/],
    [plane.kubeconfigFor({ token: 'stale' }), /^taintkeeper: \S+ does not accept your credentials; log in again\n$/],
    [plane.kubeconfigFor({ token: plane.kubeletToken }), /^taintkeeper: .* cannot (get|list) resource .*\n$/],
  ];
  const input = JSON.stringify(o.policy('p'));
  for (const [kubeconfig, stderr] of cases) {
    for (const command of ['explain ds/a', 'plan -f -', 'status', 'doctor', 'cleanup']) {
      // Only a process of its own shows what Node.js itself prints.
      const run = kubeconfig === closed ? taintkeeper : cli;
      t.match(await run(command, { kubeconfig, input }), { code: 1, stderr }, command);
    }
  }
  t.match(await cli('stats'), { code: 2, said: 'Did you mean status' });
  t.match(await cli('status -o wide'), { code: 2, said: 'json, yaml' });
});

await t.test('there is colour on a terminal only, and not with NO_COLOR', async (t) => {
  const NODE_OPTIONS = '--import=data:text/javascript,process.stdout.isTTY=true';
  const hasColour = async (env) => (await cli('check gone', { env })).stdout.includes('\u001b[');
  const environments = [{ FORCE_COLOR: '1' }, { NODE_OPTIONS }, { NODE_OPTIONS, NO_COLOR: '1' }];
  t.same(await Promise.all(environments.map(hasColour)), [false, true, false]);
});
