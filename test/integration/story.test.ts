// The main job, from start to end, against `taintkeeper dev` with its defaults.
import t from 'tap';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await startDev(cluster);

const THEIRS = { key: 'theirs', operator: 'Exists' };
const essence = ({ metadata: { labels, annotations }, spec }) => ({ labels, annotations, spec });

for (const by of ['update', 'apply']) {
  await story(t, cluster, `one policy gets two workloads past an operator that reverts by ${by}`, async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addNode('worker-1');
    const pool = await cluster.addPool(['lb-1', 'lb-2'], { taints: [o.LB] });
    const dns = o.daemonSet(namespace, 'dns', { tolerations: [THEIRS] });
    const router = o.deployment(namespace, 'router', { ...o.ON_POOL, tolerations: [THEIRS], spec: { replicas: 2 } });
    const operators = [await startOperator(cluster, dns, by), await startOperator(cluster, router, by)];
    t.teardown(() => operators.forEach((operator) => operator.stop()));
    await cluster.runsOn(dns, ['worker-1']);
    await cluster.isUnschedulable(router, 2);
    const template = (await api.get(dns)).spec.template;

    await api.update(dns, ({ spec }) => spec.template.spec.tolerations.push(o.tolerationFor(o.LB)));
    await cluster.until('the manual edit is reverted', () => operators[0].reverts > 0);
    await cluster.runsOn(dns, ['worker-1']);
    t.same(o.tolerationsOf(await api.get(dns)), [THEIRS], 'a manual edit does not last');

    const policy = await cluster.addPolicy('load-balancers', { workloads: [o.entryFor(dns), o.entryFor(router)] });
    const settled = await cluster.rolledOut(dns, ['lb-1', 'lb-2', 'worker-1']);
    await cluster.until('the router is bound', () => cluster.nodesOf(router).length === 2);
    await cluster.covered(policy);

    t.same(o.tolerationsOf(settled), [THEIRS, o.tolerationFor(o.LB)]);
    for (let i = 0; i < 5; i++) {
      const [before, { metadata }] = await operators[0].revertAlone();
      t.match(metadata, { generation: settled.metadata.generation, annotations: { [o.INJECTED]: o.taintText(o.LB) } });
      t.equal(metadata.resourceVersion, before.metadata.resourceVersion, 'a revert stores nothing');
      await operators[1].revert();
    }
    t.equal((await api.list('ReplicaSet', namespace)).length, 1, 'the Deployment has one ReplicaSet');
    t.same(o.tolerationsOf(await api.get(router)), [THEIRS], "the Deployment's template is untouched");

    await cluster.delete(policy);
    t.same((await api.get(dns)).spec.template, template, 'the template is as it was');
    t.notOk((await api.get(dns)).metadata.annotations[o.INJECTED]);
    for (const node of pool) t.same(essence(await api.get(node)), essence(node), "the admin's own taint is left");
    t.same(
      operators.flatMap(({ errors }) => errors),
      [],
    );
  });
}

await story(t, cluster, 'the taints go on, stay when removed, and go with the policy', async (t) => {
  const [first, last] = [
    { key: 'first', effect: 'NoSchedule' },
    { key: 'last', effect: 'PreferNoSchedule' },
  ];
  const [node] = await cluster.addPool(['lb-1'], { taints: [first, last] });
  const other = await cluster.addNode('worker-1');
  const policy = await cluster.addPolicy('load-balancers', {});
  await cluster.hasTaints('lb-1', [first, last, o.LB]);

  const versions = cluster.record(t, 'Node');
  const drop = (query) => api.patch(node, { spec: { taints: [first, last] } }, { query });
  await cluster.until(
    'admission keeps the taint',
    async () => (await drop({ dryRun: 'All' })).spec.taints.length === 3,
  );
  // The webhook lets this field manager through, which leaves the repair to the reconciler.
  await drop({ fieldManager: 'taintkeeper' });
  await cluster.until('the taint is back', () => versions.map(({ spec }) => spec.taints.length).join() === '2,3');

  await cluster.delete(policy);
  t.same(essence(await api.get(node)), essence(node));
  t.equal((await api.get(other)).metadata.resourceVersion, other.metadata.resourceVersion, 'no other node was written');
});

await story(
  t,
  cluster,
  'a workload outside the opted-in namespaces enters by a window, and nothing else does',
  async (t) => {
    const [hidden, crowd] = [await cluster.addNamespace({ optedIn: false }), await cluster.addNamespace()];
    await cluster.addPool(['lb-1', 'lb-2']);
    const agent = o.daemonSet(hidden, 'agent');
    const policy = await cluster.addPolicy('load-balancers', { workloads: [o.entryFor(agent)] });
    const bystanders = o.deployment(crowd, 'bystander', { spec: { replicas: 20 } });
    const foreign = o.daemonSet(crowd, 'foreign');
    await Promise.all([api.create(bystanders), api.create(foreign)]);
    await cluster.isUnschedulable(bystanders, 20);
    const nodes = cluster.record(t, 'Node');
    const strays = cluster.record(
      t,
      'Pod',
      ({ metadata, spec }) => metadata.namespace === crowd && (spec.nodeName || metadata.labels.app === 'foreign'),
    );

    const created = await api.create(agent);
    await cluster.runsOn(agent, ['lb-1', 'lb-2']);
    await cluster.windowsAreOver();

    t.same(strays, [], 'no bystander was bound, and the foreign DaemonSet made no pod');
    for (const name of ['lb-1', 'lb-2']) {
      const seen = nodes
        .filter(({ metadata }) => metadata.name === name)
        .map(({ spec }) => spec.taints.map(o.taintText).join());
      t.same([...new Set(seen)], ['taintkeeper.dev/window:PreferNoSchedule', o.taintText(o.LB)]);
      t.same(cluster.taintsOn(name), [o.taintText(o.LB)]);
    }
    t.same((await api.get(agent)).spec, created.spec, 'nothing was added to the DaemonSet');
    t.same(cluster.podsOf(agent).flatMap(o.tolerationsOf), [], 'nor to its pods');
    t.match((await cluster.covered(policy)).status.workloads, [
      { wayIn: 'Window', desired: 2, placed: 2, reason: 'NamespaceNotOptedIn' },
    ]);
    t.notOk(await api.get(ref('LimitRange', 'lb-1', 'taintkeeper')));
  },
);
