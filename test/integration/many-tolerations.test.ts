// The API server limits what a CEL expression may cost. The chart's stay within that at any number of tolerations.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { MUTATING_POLICIES } from '../support/api-server.ts';
import * as o from '../support/objects.ts';
import { ownerOf } from '../support/owners.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';

const hasRevertPolicy = process.env.TAINTKEEPER_TEST_KUBERNETES !== '1.30';
const cluster = await ownClusterFor(t, { apiServerFlags: hasRevertPolicy ? MUTATING_POLICIES : [] });
const { api } = cluster;
const kit = await install(cluster);
const owner = ownerOf(cluster);

const taints = (count, from = 0) =>
  Array.from({ length: count }, (_, i) => ({
    key: `${'tenant.'.repeat(10)}example.com/t-${from + i}`,
    value: 'v'.repeat(63),
    effect: 'NoSchedule',
  }));
const OWN = taints(20, 9000).map(o.tolerationFor);
const revert = (agent) =>
  api.patch(agent, { metadata: { annotations: null }, spec: { template: { spec: { tolerations: OWN } } } });
const addTenants = (spec) =>
  Promise.all(
    Array.from({ length: 32 }, (_, i) => cluster.addPolicy(`p-${i}`, { ...spec, taints: taints(16, 16 * i) })),
  );

await story(t, cluster, 'a DaemonSet is given 500 tolerations, stays writable, and is told of the rest', async (t) => {
  const { webhook } = await kit.startBoth();
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { taints: taints(512) });
  const agent = await api.create(o.daemonSet(namespace, 'agent', { tolerations: OWN }));
  const policies = await addTenants({ taintManagement: 'External', workloads: [{ namespace }] });
  await cluster.until('it is full', () => o.tolerationsOf(cluster.mirror.get(agent)).length === 520);
  await cluster.until('a status says why no more are added', () =>
    policies.some((one) => o.conditionOf(cluster.mirror.get(one), 'WorkloadsCovered').reason === 'TooManyTolerations'),
  );
  t.match(await cluster.kubectl(['label', 'ds', 'agent', '-n', namespace, 'a=b']), { code: 0, stderr: 'given 500' });
  t.equal(o.tolerationsOf(await revert(agent)).length, 520);

  const pod = o.pod(namespace, 'tool', { tolerations: OWN });
  t.same(
    [await owner.apply(pod), await owner.apply(pod), o.tolerationsOf(await api.get(pod)).length],
    ['ok', 'ok', 520],
  );

  await webhook.stop();
  t.equal(await owner.setImage(agent, 'example/app:2'), 'ok');
  const more = await api.update(agent, ({ spec }) => spec.template.spec.tolerations.unshift({ key: 'a' }));
  t.equal(o.tolerationsOf(more).length, 521, 'an update that keeps ours needs no webhook');
  if (hasRevertPolicy) t.equal(o.tolerationsOf(await revert(agent)).length, 520, 'nor does a revert');

  await kit.startWebhook();
  await Promise.all(policies.map((policy) => cluster.delete(policy)));
  t.same(o.tolerationsOf(await api.get(agent)).slice(-20), OWN);
  t.notOk((await api.get(agent)).metadata.annotations[o.INJECTED], 'the fence lets the release through');
});

await story(t, cluster, 'one that an earlier release gave more can be updated and released', async (t) => {
  const many = taints(1500);
  const desired = o.daemonSet(await cluster.addNamespace(), 'agent', {
    tolerations: [...OWN, ...many.map(o.tolerationFor)],
  });
  const annotations = { [o.INJECTED]: many.map(o.taintText).join() };
  const agent = await api.create({ ...desired, metadata: { ...desired.metadata, annotations } });
  t.equal(await owner.setImage(agent, 'example/app:2'), 'ok');
  await kit.startWebhook();
  t.equal(o.tolerationsOf(await revert(agent)).length, 1520);
  await kit.expireLease();
  await kit.startReconciler();
  await t.resolves(cluster.until('it is released', () => o.tolerationsOf(cluster.mirror.get(agent)).length === 20));
});

await story(
  t,
  cluster,
  'a node with 512 taints keeps the last at admission, and the guard judges a pod by all',
  async (t) => {
    const { reconciler } = await kit.startBoth();
    const all = taints(512);
    const [node] = await cluster.addPool(['lb-1'], { taints: all });
    await cluster.addPolicy('p', { taints: all.slice(-1) });
    await reconciler.stop();
    const withoutLast = () => api.patch(node, { spec: { taints: all.slice(0, -1) } }, DRY_RUN);
    await t.resolves(cluster.until('the taint is kept', async () => (await withoutLast()).spec.taints.length === 512));

    const annotations = { 'taintkeeper.dev/taints': all.map(o.taintText).join() };
    await api.create({
      kind: 'LimitRange',
      metadata: { namespace: 'taintkeeper', name: 'lb-1', labels: { [o.WINDOW]: 'marker' }, annotations },
    });
    const matchFields = [{ key: 'metadata.name', operator: 'In', values: ['lb-1'] }];
    const pod = o.pod(await cluster.addNamespace(), 'a', {
      tolerations: all
        .slice(0, -1)
        .map((one, i) => (i % 5 ? { key: one.key, operator: 'Exists' } : o.tolerationFor(one))),
      affinity: { nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms: [{ matchFields }] } } },
    });
    pod.metadata.ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'a', uid: 'u', controller: true },
    ];
    t.match(await cluster.refuses('a daemon pod that lacks one', () => api.create(pod, DRY_RUN)), {
      message: 'another DaemonSet only',
    });
  },
);
