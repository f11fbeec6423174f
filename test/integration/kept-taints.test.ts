// A taint that someone removes never leaves, and what the reconciler says where it has to repair one after all.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';
import { crowd } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);

const NODE = ref('Node', 'lb-1');
const admissions = (webhook) => webhook.metric('taintkeeper_admissions_total{kind="Node"');

/** Resolves once the webhook has the policy. */
const isKept = () =>
  cluster.until(
    'the webhook keeps the taint',
    async () => (await api.patch(NODE, { spec: { taints: null } }, DRY_RUN)).spec.taints,
  );

/** Sends the patch again and again, as this field manager, until Ready names a fight. */
function fight(policy, patch, fieldManager) {
  return cluster.until('the fight is reported', async () => {
    await api.patch(NODE, patch(), { query: { fieldManager } });
    const ready = o.conditionOf(cluster.mirror.get(policy), 'Ready');
    return ready.reason === 'NodeFight' && ready.message.includes(fieldManager) && ready;
  });
}

await servedStory(
  t,
  kit,
  'kubectl cannot remove the taint, is told why, and no waiting pod gets in',
  async (t, { webhook, reconciler }) => {
    const theirs = { key: 'theirs', effect: 'PreferNoSchedule' };
    await cluster.addPool(['lb-1'], { taints: [theirs] });
    const policy = await cluster.addPolicy('p');
    const { strays } = await crowd(t, cluster, 3);
    await isKept();
    const versions = cluster.record(t, 'Node');

    for (let i = 0; i < 5; i++) {
      const { code, stderr } = await cluster.kubectl(['taint', 'node', 'lb-1', 'worker-']);
      t.match(
        { code, stderr },
        { code: 0, stderr: /Warning: taint worker=load-balancer:NoSchedule stays, because TaintPolicy p/ },
      );
    }
    t.equal(await webhook.metric('taintkeeper_taints_kept_total'), 5);
    await cluster.kubectl(['taint', 'node', 'lb-1', 'theirs-']);
    await cluster.hasTaints('lb-1', [o.LB]);
    t.ok(
      versions.every(({ spec }) => spec.taints.some(({ key }) => key === o.LB.key)),
      'no stored version lacked it',
    );
    t.same(strays, []);
    t.equal(await reconciler.metric('taintkeeper_drift_total'), 0);

    const before = await admissions(webhook);
    await api.patch(NODE, { metadata: { labels: { a: 'b' } } });
    await api.patch(NODE, { metadata: { labels: { a: null } } });
    await cluster.setTaints(NODE, (taints) => [
      ...taints,
      { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' },
    ]);
    await cluster.setTaints(NODE, () => [o.LB]);
    await cluster.delete(policy);
    await cluster.hasTaints('lb-1', []);
    t.equal(await admissions(webhook), before, 'the webhook is called for no other update, nor for our own');
  },
);

await servedStory(t, kit, 'the taint may go in the request that takes the node out of the policy', async (t) => {
  await cluster.addPool(['lb-1']);
  await cluster.addPolicy('p');
  await isKept();
  t.notOk((await api.patch(NODE, { metadata: { labels: { pool: null } }, spec: { taints: null } })).spec.taints);
});

await story(t, cluster, 'with the webhook down the removal goes through, and whoever got in is reported', async (t) => {
  const namespace = await cluster.addNamespace({ optedIn: false });
  await cluster.addPool(['lb-1']);
  await cluster.runsOn(await api.create(o.pod(namespace, 'resident')), ['lb-1']);
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  await kit.expireLease();
  const reconciler = await kit.startReconciler({ kubeconfig: proxy.kubeconfig });
  const policy = await cluster.addPolicy('p');
  await api.create(o.pod(namespace, 'direct', { nodeName: 'lb-1' }));
  const outsider = await api.create(o.pod(namespace, 'outsider'));
  await cluster.isUnschedulable(outsider);

  proxy.before = async ({ isWrite, path }) =>
    void (isWrite && path.includes('/nodes/') && (await cluster.runsOn(outsider, ['lb-1'])));
  await api.patch(NODE, { metadata: { annotations: null }, spec: { taints: null } });
  const { status } = await cluster.status(policy, 'an intruder is named', ({ lastIntrusion }) => lastIntrusion);
  t.match(status.lastIntrusion, { node: 'lb-1' });
  t.same(status.lastIntrusion.intruders, [`${namespace}/outsider`]);
  t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
  t.match((await cluster.event(NODE, 'Intruder')).message, 'outsider');
  t.equal(await reconciler.metric('taintkeeper_intruders_total'), 1);
});

await servedStory(t, kit, 'a controller that keeps removing the taint is named, until it stops', async (t) => {
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p');
  const ready = await fight(policy, () => ({ spec: { taints: null } }), 'pool-manager');
  t.match(ready, { status: 'False', message: /field manager pool-manager.*keeps removing taint worker/ });
  await cluster.ready(policy);
});

await servedStory(t, kit, 'so is one that keeps removing a label, which leaves no trace on the node', async (t) => {
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { nodeLabels: { tier: 'edge' } });
  t.match(await fight(policy, () => ({ metadata: { labels: { tier: null } } }), 'label-sync'), {
    message: /label tier=edge/,
  });
});

await story(
  t,
  cluster,
  'with the webhook down and our record dropped too, it is named and repairs are paced',
  async (t) => {
    await kit.expireLease();
    const reconciler = await kit.startReconciler();
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p');
    let count = 0;
    const patch = () => ({
      metadata: { annotations: { [o.OWNED]: null, count: String(++count) } },
      spec: { taints: null },
    });
    await fight(policy, patch, 'zealous');

    const repairs = () => reconciler.logs('updated a node').map(({ time }) => Date.parse(time));
    await cluster.until('the burst is used up', async () => {
      if (cluster.mirror.get(NODE).spec.taints) await api.patch(NODE, patch());
      return repairs().length >= 70;
    });
    t.ok(repairs()[69] - repairs()[0] >= 9000, 'the twenty writes beyond the burst were spaced out');
    t.ok((await reconciler.metric('taintkeeper_drift_total')) >= 69);
  },
);

await servedStory(t, kit, 'a provisioner that keeps adding the taint of an open gate is named too', async (t) => {
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', {
    until: { mode: 'BootstrapOnly', conditions: [{ type: 'Ready', status: 'True' }] },
  });
  t.match(await fight(policy, () => ({ spec: { taints: [o.LB] } }), 'provisioner'), {
    message: /keeps adding taint worker/,
  });
});
