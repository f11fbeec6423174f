// `audit`, on a cluster with one workload of each kind of trouble, live and from its dump.
import t from 'tap';
import { commandsFor, folderWith, quickly as offline } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const cli = commandsFor(cluster);

const GPU = { key: 'example.com/gpu', effect: 'NoSchedule' };
const summary = ({ findings }) => findings.map(({ kind, workload }) => `${kind} ${workload.split('/')[1]}`);
const dump = async (format, kinds = 'nodes,ns,ds,pods') =>
  (await cluster.kubectl(['get', kinds, '-A', '-o', format])).stdout;

await story(
  t,
  cluster,
  'with no install, it finds each kind of trouble, and what it suggests mends the gaps',
  async (t) => {
    const namespace = await cluster.addNamespace();
    const nodes = await cluster.addPool(['lb-1', 'lb-2']);
    const [older, squatter] = [
      o.daemonSet(namespace, 'older'),
      o.deployment(namespace, 'squatter', { spec: { replicas: 3 } }),
    ];
    for (const workload of [older, squatter]) await api.create(workload);
    await cluster.rolledOut(older, ['lb-1', 'lb-2']);
    await cluster.until('the squatters run', () => cluster.nodesOf(squatter).length === 3);
    await Promise.all(nodes.map((node) => cluster.setTaints(node, () => [o.LB])));
    await cluster.addNode('w-1');
    await api.patch(
      await cluster.addNode('w-2', { taints: [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }] }),
      { spec: { unschedulable: true } },
    );
    const [newer, waiting, greedy, anywhere, ...healthy] = [
      o.daemonSet(namespace, 'newer'),
      o.deployment(namespace, 'waiting', { ...o.ON_POOL, spec: { replicas: 2 } }),
      o.deployment(namespace, 'greedy', { cpu: '100' }),
      o.deployment(namespace, 'anywhere', { tolerations: [{ operator: 'Exists' }], nodeName: 'w-1' }),
      o.daemonSet(namespace, 'agent', { tolerations: [{ operator: 'Exists' }] }),
      o.deployment(namespace, 'tolerant', { ...o.ON_POOL, tolerations: [o.tolerationFor(o.LB)] }),
      o.deployment(namespace, 'plain'),
    ];
    for (const workload of [newer, waiting, greedy, anywhere, ...healthy]) await api.create(workload);
    await Promise.all([cluster.isUnschedulable(waiting, 2), cluster.isUnschedulable(greedy)]);
    await cluster.until('the rest run', () =>
      [newer, anywhere, ...healthy].every((one) => cluster.nodesOf(one).length > 0),
    );

    const proxy = await startProxy(cluster);
    t.teardown(() => proxy.close());
    const { code, json } = await cli('audit -o json', { kubeconfig: proxy.kubeconfig });
    t.same([code, proxy.requests.filter(({ method }) => method !== 'GET')], [0, []]);
    t.same(json.pools, [
      { taints: [], nodes: ['w-1', 'w-2'] },
      { taints: [o.taintText(o.LB)], nodes: ['lb-1', 'lb-2'] },
    ]);
    t.same(summary(json), [
      'KeptOff newer',
      'WillNotReturn older',
      'PendingOnTaints waiting',
      'NotTolerated squatter',
      'ToleratesEverything anywhere',
    ]);
    t.ok(json.findings.every(({ fixes }) => fixes.length > 0));
    t.equal(json.findings[3].pods.length, 3);
    for (const format of ['json', 'yaml']) {
      const text = await dump(format);
      const state = folderWith({
        [`windows.${format}`]: Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
      });
      t.same((await offline('audit -o json --state -', { input: text })).json, json, `the same from ${format}`);
      t.same((await offline(`audit -o json --state ${state}`)).json, json, 'and as PowerShell saves it');
    }
    const shown = await cli('audit --strict');
    t.match(shown, { code: 1, said: /4 nodes in 2 pools.* keeps it off 2 nodes \(lb-1, lb-2\).* 5 findings/ });
    t.notMatch(shown.stdout, /.{81}|greedy|plain|tolerant/);

    const { stdout } = await cli('audit --suggest');
    t.match(stdout, /^# +name: waiting$/m);
    const suggested = stdout.replace(/^# (?= {4})/gm, '');
    await (await install(cluster)).startBoth();
    const applied = await cluster.kubectl(['apply', '-f', '-', '-o', 'json'], { input: suggested });
    const policy = JSON.parse(applied.stdout);
    t.match(policy.spec, { mode: 'DryRun', taintManagement: 'External', workloads: { length: 3 } });
    await api.patch(policy, { spec: { mode: 'Enforce' } });
    await cluster.until(
      'the gaps are closed',
      async () =>
        summary((await cli('audit -o json')).json).join() === 'NotTolerated squatter,ToleratesEverything anywhere',
    );
    await cluster.covered(policy);
    const state = folderWith({ 'state.json': await dump('json', 'nodes,ns,ds,pods,taintpolicies') });
    const live = (await cli('audit -o json')).json;
    t.same((await offline(`audit -o json --state ${state}`)).json, live);
    t.match(live.findings[0].fixes, [{ command: `taintkeeper relocate ${policy.metadata.name}` }]);
    t.match(await cli('audit --suggest'), { code: 0, stdout: /^$/, stderr: 'no gap' });
  },
);

await story(t, cluster, 'it opens no way onto the control plane, and a healthy cluster passes', async (t) => {
  const namespace = await cluster.addNamespace();
  await Promise.all([
    cluster.addNode('w-1'),
    cluster.addNode('gpu-1', { taints: [GPU] }),
    cluster.addNode('cp-1', { taints: [o.CONTROL_PLANE] }),
  ]);
  t.match(await cli('audit --strict'), { code: 0, said: 'No taint is in the way' });
  await cluster.runsOn(await api.create(o.daemonSet(namespace, 'agent')), ['w-1']);
  const { findings, suggestions } = (await cli('audit --suggest -o json')).json;
  t.match(findings, [{ nodes: ['cp-1', 'gpu-1'] }]);
  t.same(
    suggestions.map(({ spec }) => spec.taints),
    [[GPU]],
  );
});
