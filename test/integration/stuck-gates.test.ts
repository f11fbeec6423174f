// Gates that would open too soon, and gates that never open.
import t from 'tap';
import { parse } from 'yaml';
import { ref } from '../support/api.ts';
import { commandsFor, folderWith, taintkeeper } from '../support/cli.ts';
import { yamlUnder } from '../support/manual.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const command = commandsFor(cluster);

const UP = { mode: 'BootstrapOnly', conditions: [{ type: 'example.com/Up', status: 'True' }] };
const label = (name, labels) => api.patch(ref('Node', name), { metadata: { labels } });
const waits = (policy, message) =>
  cluster.status(policy, `it waits for ${message}`, ({ waiting }) => message.test(waiting?.[0].message));

await servedStory(
  t,
  kit,
  "the manual's GPU gate lets the operator in, and opens once the node has a GPU",
  async (t) => {
    const namespace = await cluster.addNamespace({ name: 'gpu-operator' });
    const driver = await api.create(o.daemonSet(namespace, 'driver', { nodeSelector: { 'example.com/gpu': 'true' } }));
    const input = yamlUnder('how-to.md', 'Keep a GPU node closed until its driver works');
    t.match(await cluster.kubectl(['apply', '-f', '-'], { input }), { code: 0 });
    const policy = await cluster.ready(await api.get(ref('TaintPolicy', 'gpu-bootstrap')));
    const [node] = await cluster.addPool(['gpu-1'], { labels: { pool: 'gpu' } });
    await cluster.hasTaints('gpu-1', policy.spec.taints);
    const training = await api.create(o.pod(await cluster.addNamespace(), 'training'));

    await label('gpu-1', { 'example.com/gpu': 'true' });
    await cluster.rolledOut(driver, ['gpu-1']);
    const report = (count) => api.patchStatus(node, { allocatable: { 'nvidia.com/gpu': count } });
    await report('0');
    await Promise.all([waits(policy, /nvidia\.com\/gpu/), cluster.isUnschedulable(training)]);
    t.same(cluster.taintsOn('gpu-1'), policy.spec.taints.map(o.taintText));
    await report('1');
    await cluster.runsOn(training, ['gpu-1']);
  },
);

await servedStory(t, kit, "plan warns of the manual's two gates, which keep each other's agent out", async (t) => {
  const agent = await api.create(o.daemonSet(await cluster.addNamespace({ name: 'cni-system' }), 'cni-agent'));
  const driver = await api.create(o.daemonSet(await cluster.addNamespace(), 'driver'));
  const labels = { pool: 'gpu', 'kubernetes.io/os': 'linux' };
  await api.patchStatus(await cluster.addNode('gpu-1', { labels }), { allocatable: { 'nvidia.com/gpu': '1' } });
  const [network, gpu] = [
    'Keep new nodes closed until an agent is ready',
    'Keep a GPU node closed until its driver works',
  ].map((heading) => parse(yamlUnder('how-to.md', heading)));
  gpu.spec.workloads = [{ namespace: driver.metadata.namespace }];
  const stuck = async (policy) =>
    (await command('plan -f - -o json', { input: JSON.stringify(policy) })).json.warnings
      .filter(({ kind }) => kind === 'GateStaysClosed')
      .map(({ policy, workload, nodes }) => [policy, workload, ...nodes].join(' '));

  await Promise.all([agent, driver].map((one) => cluster.rolledOut(one, ['gpu-1'])));
  t.same(await stuck(network), []);
  await cluster.ready(await api.create(network));
  t.same((await stuck(gpu)).sort(), [
    'cni-bootstrap DaemonSet cni-system/cni-agent gpu-1',
    `gpu-bootstrap DaemonSet ${driver.metadata.namespace}/driver gpu-1`,
  ]);

  await cluster.ready(await api.create(gpu));
  await cluster.addNode('gpu-2', { labels });
  await waits(await api.get(network), /cni-agent has no Ready pod here, and cannot pass example.com.gpu-not-ready/);
  t.same(
    [agent, driver].map((one) => cluster.nodesOf(one).includes('gpu-2')),
    [false, false],
  );
  t.same(await stuck(gpu), [], 'a change is not blamed for what was so before');

  gpu.spec.workloads.push(o.entryFor(agent));
  await api.patch(gpu, { spec: gpu.spec });
  await cluster.runsOn(driver, ['gpu-1', 'gpu-2']);
});

await servedStory(
  t,
  kit,
  'a gate that no agent belongs behind is counted and warned of, and a label holds it',
  async (t) => {
    const driver = await api.create(
      o.daemonSet(await cluster.addNamespace(), 'driver', { nodeSelector: { gpu: 'true' } }),
    );
    await cluster.addPool(['lb-1']);
    const spec = { workloads: [o.entryFor(driver)], until: { mode: 'Continuous', workloads: 'Ready' } };
    const { json } = await command('plan -f - -o json', { input: JSON.stringify(o.policy('p', spec)) });
    t.match(
      json.warnings.find(({ kind }) => kind === 'GateWithoutAgent'),
      { nodes: ['lb-1'] },
    );
    const policy = await cluster.addPolicy('p', spec);
    t.match(policy.status.nodes, { tainted: 0, openWithoutAgent: 1 });

    await api.patch(policy, { spec: { until: { nodeSelector: { matchLabels: { gpu: 'true' } } } } });
    await cluster.hasTaints('lb-1', [o.LB]);
    t.notOk((await waits(policy, /gpu/)).status.nodes.openWithoutAgent);
    await label('lb-1', { gpu: 'true' });
    await Promise.all([cluster.runsOn(driver, ['lb-1']), cluster.hasTaints('lb-1', [])]);
  },
);

await story(t, cluster, 'a wait keeps its start under a new leader, and has a metric and an Event', async (t) => {
  const { reconciler } = await kit.startBoth({ flags: ['--stuck-gate-after=2s'] });
  const policy = await cluster.addPolicy('p', { until: UP });
  const [node] = await cluster.addPool(['lb-2'], { taints: [o.LB] });
  const [{ since }] = (await cluster.status(policy, 'it waits', ({ waiting }) => waiting?.[0].since)).status.waiting;
  t.ok(since >= node.metadata.creationTimestamp);
  t.match(await cluster.event(node, 'GateStuck'), { type: 'Warning', message: `since ${since}` });

  await reconciler.stop('SIGTERM');
  const next = await kit.startReconciler();
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const { status } = await cluster.status(policy, 'both wait', ({ waiting }) => waiting[1]?.since);
  t.match(status.waiting, [{ node: 'lb-2', since }, { node: 'lb-1' }], 'the longest wait is first');
  const oldest = () => next.metric('taintkeeper_gate_oldest_wait_start_timestamp_seconds');
  t.equal(await oldest(), Date.parse(since) / 1000);

  for (const name of ['lb-1', 'lb-2']) await api.patchStatus(ref('Node', name), { conditions: UP.conditions });
  await cluster.status(policy, 'none waits', ({ waiting }) => !waiting);
  t.equal(await oldest(), 0);
});

await servedStory(t, kit, "a node that registers the gate's taint with another value is a conflict", async (t) => {
  const policy = await cluster.addPolicy('p', { until: UP });
  const theirs = { ...o.LB, value: 'true' };
  const [node] = await cluster.addPool(['lb-1'], { taints: [theirs], conditions: UP.conditions });
  await cluster.condition(policy, 'Ready', { status: 'False', reason: 'ValueConflict' });
  t.same(cluster.taintsOn('lb-1'), [o.taintText(theirs)]);
  await cluster.setTaints(node, () => []);
  await cluster.ready(policy);
});

await t.test('audit reports a startup taint only on a node that is no longer new', async (t) => {
  const taints = [{ key: 'node.cilium.io/agent-not-ready', value: 'true', effect: 'NoSchedule' }];
  const aged = (name, minutes) => {
    const node = o.node(name, { taints });
    const creationTimestamp = new Date(Date.now() - minutes * 60_000).toISOString();
    return { ...node, apiVersion: 'v1', metadata: { ...node.metadata, creationTimestamp } };
  };
  const dump = { apiVersion: 'v1', kind: 'List', items: [aged('new', 1), aged('old', 60)] };
  const { json } = await taintkeeper('audit --state state.json -o json', {
    cwd: folderWith({ 'state.json': JSON.stringify(dump) }),
  });
  t.same(
    json.findings.map(({ kind, nodes }) => [kind, nodes]),
    [['StartupTaintStuck', ['old']]],
  );
});
