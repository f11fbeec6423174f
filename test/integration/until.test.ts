// Taints that are off a node while something holds there, and nodes that are born with them.
import t from 'tap';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { apiFor, ref } from '../support/api.ts';
import { commandsFor, folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api, plane } = cluster;
const kit = await install(cluster);
const asKubelet = connect(loadConfig({ kubeconfig: plane.kubeconfigFor({ token: plane.kubeletToken }) }, {}));
t.teardown(() => asKubelet.close());

const NETWORK = { type: 'NetworkReady', status: 'True' };
const STORAGE = { type: 'StorageReady', status: 'True' };
const NOT_READY = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };
const report = (name, condition, status) =>
  api.patchStatus(ref('Node', name), { conditions: [{ ...condition, status }] });
const waits = (policy, message) =>
  cluster.status(policy, `it waits for ${message}`, ({ waiting }) => message.test(waiting?.[0].message));
const isBootstrapped = (node) => /"bootstrapped"/.test(node.metadata.annotations?.[o.OWNED]);

await servedStory(t, kit, 'Continuous follows the conditions, by AllOf or AnyOf, with a default status', async (t) => {
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { until: { mode: 'Continuous', conditions: [NETWORK, STORAGE] } });
  await cluster.hasTaints('lb-1', [o.LB]);
  await report('lb-1', NETWORK, 'True');
  await waits(policy, /^condition StorageReady is Unknown, not True$/);
  t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);

  await report('lb-1', STORAGE, 'True');
  await cluster.hasTaints('lb-1', []);
  await report('lb-1', NETWORK, 'False');
  await cluster.hasTaints('lb-1', [o.LB]);
  await cluster.editPolicy(policy, { until: { conditionPolicy: 'AnyOf' } });
  await cluster.hasTaints('lb-1', []);

  const trouble = { type: 'KernelDeadlock', status: 'False' };
  await cluster.editPolicy(policy, { until: { conditions: [trouble] } });
  await cluster.hasTaints('lb-1', [o.LB]);
  await cluster.editPolicy(policy, { until: { conditions: [{ ...trouble, defaultStatus: 'False' }] } });
  await cluster.hasTaints('lb-1', []);
});

await servedStory(
  t,
  kit,
  'BootstrapOnly removes a registered taint once, for this node and this policy',
  async (t, { reconciler }) => {
    const spec = { until: { mode: 'BootstrapOnly', conditions: [NETWORK] } };
    const policy = await cluster.addPolicy('p', spec);
    const [node] = await cluster.addPool(['lb-1'], { taints: [o.LB] });
    const versions = cluster.record(t, 'Node');
    await report('lb-1', NETWORK, 'True');
    await cluster.hasTaints('lb-1', []);
    t.ok(
      versions.every((one) => isBootstrapped(one) === !one.spec.taints),
      'completion is in the write that removes the taint',
    );

    await reconciler.stop('SIGTERM');
    await report('lb-1', NETWORK, 'False');
    await kit.startReconciler();
    await cluster.addPool(['lb-2']);
    await cluster.status(policy, 'the new leader has seen both', ({ nodes }) => nodes.upToDate === 2);
    t.same(cluster.taintsOn('lb-1'), [], 'it survives a restart');

    // As a restore from a backup would bring it: with the old record.
    const { annotations } = (await api.get(node)).metadata;
    await cluster.delete(node);
    await cluster.addPool(['lb-1'], { annotations });
    await cluster.hasTaints('lb-1', [o.LB]);

    await report('lb-1', NETWORK, 'True');
    await cluster.hasTaints('lb-1', []);
    await report('lb-1', NETWORK, 'False');
    await cluster.servers.at(-1).stop('SIGTERM');
    await api.patch(policy, { metadata: { finalizers: null } });
    await cluster.delete(policy);
    await api.create(o.policy('p', spec));
    t.ok(isBootstrapped(await api.get(node)), "the old policy's record is still there");
    await kit.startReconciler();
    await cluster.hasTaints('lb-1', [o.LB]);
  },
);

await servedStory(
  t,
  kit,
  'the agent that makes a node ready gets past its taint, and then the taint goes',
  async (t) => {
    cluster.becomesReady = () => false;
    const namespace = await cluster.addNamespace();
    const agent = o.daemonSet(namespace, 'agent', { nodeSelector: { network: 'managed' } });
    const elsewhere = await api.create(o.daemonSet(namespace, 'elsewhere', { nodeSelector: { pool: 'gpu' } }));
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', {
      nodeLabels: { network: 'managed' },
      workloads: [agent, elsewhere].map((one) => o.entryFor(one)),
      until: { mode: 'Continuous', workloads: 'Ready' },
    });
    await waits(policy, /agent does not exist/);

    await cluster.runsOn(await api.create(agent), ['lb-1']);
    await waits(policy, /agent has no Ready pod here/);
    // Only now, since a scheduler that is behind could see a pod that closely follows the taint before the taint itself.
    const app = await api.create(o.pod(namespace, 'app'));
    await cluster.isUnschedulable(app);
    const [pod] = await cluster.until(
      'it runs',
      () => cluster.podsOf(agent)[0].status.phase === 'Running' && cluster.podsOf(agent),
    );
    await cluster.setReady(pod, true);
    await cluster.runsOn(app, ['lb-1']);
    t.same(cluster.taintsOn('lb-1'), []);

    await cluster.setReady(pod, false);
    await cluster.hasTaints('lb-1', [o.LB]);
  },
);

await story(t, cluster, 'a node is born with its taints, and never with labels or NoExecute', async (t) => {
  const webhook = await kit.startWebhook();
  const soft = { key: 'soft', effect: 'PreferNoSchedule' };
  const theirs = { ...soft, key: 'theirs' };
  // NodeRestriction would refuse a kubelet that brought this label.
  const nodeLabels = { 'node-role.kubernetes.io/edge': '' };
  const policy = await api.create(o.policy('p', { taints: [o.LB, o.LB_EVICTING, soft], nodeLabels }));
  await api.create(o.policy('dry', { mode: 'DryRun', taints: [{ ...o.LB, key: 'dry' }] }));
  await api.create(o.policy('external', { taintManagement: 'External', taints: [{ ...o.LB, key: 'external' }] }));
  await api.create(
    o.policy('met', {
      taints: [{ ...o.LB, key: 'met' }],
      until: { mode: 'Continuous', conditions: [{ type: 'Ready', status: 'True' }] },
    }),
  );
  await api.create(
    o.policy('unmet', { taints: [{ ...o.LB, key: 'unmet' }], until: { mode: 'BootstrapOnly', conditions: [NETWORK] } }),
  );
  const joining = o.node('joining', { labels: { pool: 'lb' }, taints: [theirs] });
  await cluster.admits(joining, ({ spec }) => spec.taints.some(({ key }) => key === 'unmet'));

  const born = await apiFor(asKubelet).create(joining);
  t.same(born.spec.taints, [theirs, NOT_READY, o.LB, soft, { ...o.LB, key: 'unmet' }]);
  t.same(born.metadata.labels, joining.metadata.labels);
  t.same((await api.create(o.node('other'))).spec.taints, [NOT_READY]);

  await webhook.stop();
  t.same((await api.create(o.node('late', { labels: { pool: 'lb' } }))).spec.taints, [NOT_READY], 'it fails open');

  await kit.expireLease();
  const reconciler = await kit.startReconciler();
  t.match((await cluster.ready(policy)).status.nodes, { tainted: 2 });
  t.equal(await reconciler.metric('taintkeeper_drift_total'), 0);
  await cluster.delete(policy);
  await cluster.delete(ref('TaintPolicy', 'unmet'));
  t.same((await api.get(born)).spec.taints, [theirs, NOT_READY], 'what it was born with is ours to remove');
});

const GPU = { key: 'example.com/gpu', effect: 'NoSchedule' };

async function gateFor(until) {
  const agent = await api.create(o.daemonSet(await cluster.addNamespace(), 'agent'));
  const policy = await cluster.addPolicy('p', {
    workloads: [o.entryFor(agent)],
    until: { workloads: 'Ready', ...until },
  });
  await cluster.until('it is injected', async () => o.tolerationsOf(await api.get(agent)).length > 0);
  return { agent, policy };
}

await servedStory(
  t,
  kit,
  'a gate stays closed while another taint keeps its agent off, and names that taint',
  async (t) => {
    const { agent, policy } = await gateFor({ mode: 'BootstrapOnly' });
    await cluster.addPool(['lb-1'], { taints: [GPU, o.LB] });
    await waits(policy, /cannot pass example.com\/gpu:NoSchedule .*optional: true/);
    await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'KeptOffByTaint' });
    t.same(cluster.taintsOn('lb-1'), [GPU, o.LB].map(o.taintText));

    await cluster.covered(await cluster.editPolicy(policy, { workloads: [o.entryFor(agent, { optional: true })] }));
    await cluster.hasTaints('lb-1', [GPU]);
  },
);

await story(t, cluster, 'an upgrade does not taint a node whose gate opened without its agent', async (t) => {
  const [node] = await cluster.addPool(['lb-1'], { taints: [GPU] });
  const agent = await api.create(o.daemonSet(await cluster.addNamespace(), 'agent'));
  const policy = await api.create(
    o.policy('p', { workloads: [o.entryFor(agent)], until: { mode: 'Continuous', workloads: 'Ready' } }),
  );
  await kit.startBoth();
  await cluster.condition(policy, 'WorkloadsCovered', { reason: 'KeptOffByTaint' });
  await cluster.addPool(['lb-2'], { taints: [GPU] });
  await cluster.hasTaints('lb-2', [GPU, o.LB]);
  await cluster.status(policy, 'both are up to date', ({ nodes }) => nodes.upToDate === 2);
  t.same((await api.get(node)).spec.taints, [GPU]);
  t.same(
    (await commandsFor(cluster)('status p -o json')).json.policies[0].status.problems,
    undefined,
    'a command agrees',
  );
});

await servedStory(t, kit, 'plan foresees that an edit closes a gate', async (t) => {
  const namespace = await cluster.addNamespace();
  const agent = await api.create(o.daemonSet(namespace, 'agent', { tolerations: [{ operator: 'Exists' }] }));
  await api.create(o.daemonSet(namespace, 'logs'));
  await cluster.addPool(['lb-1'], { taints: [GPU] });
  const gate = { until: { mode: 'Continuous', workloads: 'Ready' }, workloads: [o.entryFor(agent)] };
  await cluster.rolledOut(agent, ['lb-1']);
  const policy = await cluster.addPolicy('p', gate);
  const edit = { ...gate, workloads: [{ namespace }] };
  const folder = folderWith({ 'p.json': JSON.stringify(o.policy('p', edit)) });
  t.match(await commandsFor(cluster)(`plan -f ${folder}`), { said: `+ taint ${o.taintText(o.LB)}` });
  await cluster.editPolicy(policy, edit);
  await cluster.hasTaints('lb-1', [GPU, o.LB]);
});

await servedStory(
  t,
  kit,
  'a startup taint that a provisioner writes again comes off again, if the agent is Ready',
  async (t) => {
    const { agent, policy } = await gateFor({ mode: 'BootstrapOnly' });
    const [node] = await cluster.addPool(['lb-1'], { taints: [o.LB] });
    await cluster.hasTaints('lb-1', []);
    await cluster.setReady(cluster.podsOf(agent)[0], false);
    await cluster.editPolicy(policy, { until: { conditions: [{ type: 'Ready', status: 'True' }] } });
    await cluster.setTaints(node, () => [o.LB]);
    await waits(policy, /no Ready pod/);
    t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
    await cluster.setReady(cluster.podsOf(agent)[0], true);
    await cluster.hasTaints('lb-1', []);
  },
);

await servedStory(t, kit, 'EveryBoot closes again at a reboot, and stableSeconds delays the opening', async (t) => {
  const policy = await cluster.addPolicy('p', {
    until: { mode: 'EveryBoot', conditions: [NETWORK], stableSeconds: 3600 },
  });
  const [node] = await cluster.addPool(['lb-1']);
  await api.patchStatus(node, { nodeInfo: { bootID: 'first' }, conditions: [NETWORK] });
  await waits(policy, /the tests hold, and must do so for 3600 s/);
  t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
  await cluster.editPolicy(policy, { until: { stableSeconds: 1 } });
  await cluster.hasTaints('lb-1', []);

  const versions = cluster.record(t, 'Node');
  await report('lb-1', NETWORK, 'False');
  await api.patchStatus(node, { nodeInfo: { bootID: 'second' } });
  await cluster.hasTaints('lb-1', [o.LB]);
  t.ok(
    versions.every(({ spec, status }) => !spec.taints || status.nodeInfo.bootID === 'second'),
    'only the reboot closed it',
  );
  await report('lb-1', NETWORK, 'True');
  await cluster.hasTaints('lb-1', []);
});

await servedStory(t, kit, 'a gate waits for a perNode workload as for a DaemonSet', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1', 'lb-2']);
  const policy = await cluster.addPolicy('p', {
    workloads: [{ namespace, perNode: true }],
    until: { mode: 'Continuous', workloads: 'Ready' },
  });
  await api.create(o.pod(namespace, 'agent-1', { nodeSelector: { 'kubernetes.io/hostname': 'lb-1' } }));
  await cluster.hasTaints('lb-1', []);
  const { status } = await cluster.status(policy, 'one node waits', ({ waiting }) => waiting?.length === 1);
  t.match(status.waiting, [{ node: 'lb-2', message: /has no Ready pod here/ }]);
  await api.create(o.pod(namespace, 'agent-2', { nodeSelector: { 'kubernetes.io/hostname': 'lb-2' } }));
  await cluster.hasTaints('lb-2', []);
  t.match((await cluster.covered(policy)).status.workloads, [{ desired: 2, placed: 2 }]);
});
