// Whom windows serve, and how they take turns.
import t from 'tap';
import { BATCH_MS } from '../../reconciler/windows/batch.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { isLifted, lastWindow } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
await kit.startReconciler({ flags: ['--disarm-delay=300ms'] });

const GPU = { key: 'gpu', effect: 'NoSchedule' };
const imageOf = (pod) => pod.spec.containers[0].image;
const setImage = (workload, image) =>
  api.update(workload, ({ spec }) => (spec.template.spec.containers[0].image = image));
const hiddenNamespace = () => cluster.addNamespace({ optedIn: false });
const SURGE = { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } };

for (const [how, spec, isReady] of [
  ['without surge', {}, true],
  ['with surge', SURGE, true],
  ['with surge, from pods that are not Ready', SURGE, false],
]) {
  await story(t, cluster, `a DaemonSet is served again after each rollout, ${how}`, async (t) => {
    cluster.becomesReady = (pod) => isReady || imageOf(pod) !== 'example/app:1';
    const agent = o.daemonSet(await hiddenNamespace(), 'agent', { spec });
    await cluster.addPool(['lb-1', 'lb-2']);
    await cluster.addNode('worker-1');
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { maxOpenNodes: 2 } });
    await cluster.runsOn(await api.create(agent), ['lb-1', 'lb-2', 'worker-1']);

    for (const image of ['example/app:2', 'example/app:3']) {
      await setImage(agent, image);
      const isRolled = () =>
        cluster.podsOf(agent).every((pod) => imageOf(pod) === image) && cluster.nodesOf(agent).length === 3;
      await cluster.until(`every node runs ${image}`, isRolled);
    }
    t.match((await cluster.covered(policy)).status.workloads, [{ desired: 3, placed: 3 }]);
  });
}

await story(t, cluster, 'waiting pods of any kind are served, and a DaemonSet with the longest name', async (t) => {
  const namespace = await hiddenNamespace();
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  const workloads = [
    o.statefulSet(namespace, 'db'),
    o.job(namespace, 'backup'),
    o.pod(namespace, 'solo'),
    o.daemonSet(namespace, `a.${'b'.repeat(61)}`),
  ];
  const web = o.deployment(namespace, 'web', { spec: { replicas: 3 } });
  await Promise.all([web, ...workloads].map((workload) => api.create(workload)));

  for (const workload of workloads) await cluster.runsOn(workload, ['lb-1']);
  await cluster.runsOn(web, ['lb-1', 'lb-1', 'lb-1']);
  await cluster.windowsAreOver();
  t.same(cluster.mirror.all('Pod').flatMap(o.tolerationsOf), []);
  t.match((await cluster.covered(policy)).status.coverage, { covered: 5 });
});

await story(
  t,
  cluster,
  'a pod that does not fit one node closes that window at once, and tries the next',
  async (t) => {
    const namespace = await hiddenNamespace();
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace }], fallback: { timeoutSeconds: 120 } });
    const beside = { labelSelector: { matchLabels: { app: 'db' } }, topologyKey: 'kubernetes.io/hostname' };
    const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [beside] } };
    const cache = await api.create(o.pod(namespace, 'cache', { affinity }));
    t.match((await lastWindow(cluster, policy, 'PodUnschedulable')).status.lastWindow.message, /pod affinity/);

    await api.create(o.pod(namespace, 'db', { labels: { app: 'db' }, nodeName: 'lb-2' }));
    await cluster.addPool(['lb-2'], { taints: [o.LB] });
    await cluster.runsOn(cache, ['lb-2']);
  },
);

for (const maxOpenNodes of [1, 3]) {
  await story(
    t,
    cluster,
    `no more than ${maxOpenNodes} nodes are open at once, and they share one marker`,
    async (t) => {
      const names = ['lb-1', 'lb-2', 'lb-3', 'lb-4', 'lb-5'];
      const agent = o.daemonSet(await hiddenNamespace(), 'agent');
      await cluster.addPool(names);
      await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { maxOpenNodes } });
      const counts = [];
      const open = new Set();
      cluster.record(
        t,
        'Node',
        (node) => (open[isLifted(node) ? 'add' : 'delete'](node.metadata.name), counts.push(open.size)),
      );
      const markers = cluster.record(t, 'LimitRange');

      await cluster.runsOn(await api.create(agent), names);
      t.equal(Math.max(...counts), maxOpenNodes);
      t.equal(markers[0].metadata.annotations['taintkeeper.dev/nodes'], names.join());
      // On a slow machine the batch's time may run out, and the remaining nodes then get further markers.
      const madeAt = ({ metadata }) => Date.parse(metadata.creationTimestamp);
      const meanwhile = markers.filter((marker) => madeAt(marker) < madeAt(markers[0]) + BATCH_MS);
      t.equal(new Set(meanwhile.map(({ metadata }) => metadata.uid)).size, 1);
    },
  );
}

await story(
  t,
  cluster,
  'two workloads share a window, and it lifts the taints of two policies that protect both',
  async (t) => {
    const namespace = await hiddenNamespace();
    const theirs = [{ key: 'a', effect: 'PreferNoSchedule' }, o.LB, { key: 'b', effect: 'PreferNoSchedule' }, GPU];
    await cluster.addPool(['lb-1'], { taints: theirs });
    const agents = [
      await api.create(o.daemonSet(namespace, 'first')),
      await api.create(o.daemonSet(namespace, 'second')),
    ];
    const markers = cluster.record(t, 'LimitRange');

    const lb = await cluster.addPolicy('lb', { workloads: [{ namespace }] });
    const gpu = await cluster.addPolicy('gpu', { taints: [GPU] });
    t.match(
      (await cluster.condition(lb, 'WorkloadsCovered', { reason: 'KeptOffByTaint', message: /policy gpu/ })).status
        .workloads,
      [{ placed: 0 }, { placed: 0 }],
    );
    t.same(markers, [], 'no window opens while one policy does not protect them');

    await cluster.editPolicy(gpu, { workloads: [{ namespace }] });
    for (const agent of agents) await cluster.runsOn(agent, ['lb-1']);
    await cluster.windowsAreOver();
    t.equal(new Set(markers.map(({ metadata }) => metadata.uid)).size, 1);
    t.same(cluster.taintsOn('lb-1'), theirs.map(o.taintText), 'the taints are back in their order');
  },
);

await story(t, cluster, 'no window opens where it would not help or is not allowed, and status says why', async (t) => {
  const agent = o.daemonSet(await hiddenNamespace(), 'agent');
  const [node] = await cluster.addPool(['lb-1'], { taints: [o.LB, o.LB_EVICTING] });
  await api.patch(node, { spec: { unschedulable: true } });
  await api.create(agent);
  const markers = cluster.record(t, 'LimitRange');
  const policy = await cluster.addPolicy('p', { taints: [o.LB, o.LB_EVICTING], workloads: [o.entryFor(agent)] });
  const says = (reason, message = /./) =>
    cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason, message });

  await says('NodeCordoned');
  await api.patchStatus(node, { conditions: [{ type: 'Ready', status: 'False' }] });
  await api.patch(node, { spec: { unschedulable: false } });
  await says('NodeNotReady');
  await api.patchStatus(node, { conditions: [{ type: 'Ready', status: 'True' }] });
  await says('TaintNotLiftable', /NoExecute is never lifted/);
  await cluster.editPolicy(policy, { taints: [o.LB], fallback: { mode: 'None' } });
  await cluster.setTaints(node, () => [o.LB]);
  await says('NamespaceNotOptedIn', /fallback.mode None/);
  t.same(markers, []);
});

await story(t, cluster, 'windows back off when someone keeps deleting the pod that came through', async (t) => {
  const agent = o.daemonSet(await hiddenNamespace(), 'agent');
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
  const lifts = cluster.record(t, 'Node', isLifted);
  const deleteBound = (pod) => pod?.spec.nodeName && api.delete(pod);
  cluster.mirror.on('Pod', deleteBound);
  t.teardown(() => cluster.mirror.off('Pod', deleteBound));

  await api.create(agent);
  await cluster.condition(policy, 'WorkloadsCovered', {
    status: 'False',
    message: /keep being deleted, so windows back off/,
  });
  await cluster.until('a third window opens', () => lifts.length >= 3);
  const [, second, third] = lifts.map(({ metadata }) =>
    Date.parse(JSON.parse(metadata.annotations[o.WINDOW]).open.deadline),
  );
  t.ok(third - second >= 4000, 'and not before its time');
});

await story(t, cluster, 'pods of one owner that fit different nodes each get their own window', async (t) => {
  const namespace = await hiddenNamespace();
  await cluster.addPool(['lb-1', 'lb-2']);
  const owner = await api.create(o.deployment(namespace, 'owner', { spec: { replicas: 0 } }));
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'Deployment', name: 'owner', uid: owner.metadata.uid, controller: true },
  ];
  await cluster.addPolicy('p', { workloads: [{ namespace }] });
  const pods = ['nowhere', 'lb-2', 'lb-1'].map((host) => {
    const pod = o.pod(namespace, `for-${host}`, { nodeSelector: { 'kubernetes.io/hostname': host } });
    return { ...pod, metadata: { ...pod.metadata, ownerReferences } };
  });
  for (const pod of pods) await api.create(pod);

  await cluster.runsOn(pods[1], ['lb-2']);
  await cluster.runsOn(pods[2], ['lb-1']);
  t.same(cluster.nodesOf(pods[0]), []);
});
