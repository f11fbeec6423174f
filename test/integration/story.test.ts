// The main job, from start to end, against `taintkeeper dev` with its defaults.
import t from 'tap';
import { ref } from '../support/api.ts';
import { essence, mainStory } from '../support/main-story.ts';
import * as o from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await startDev(cluster);

await mainStory(t, cluster);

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
