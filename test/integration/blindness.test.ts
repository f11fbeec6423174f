// What taintkeeper cannot see, it says.
import t from 'tap';
import { create } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import { grantAccounts } from '../support/chart.ts';
import { taintkeeper } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';
import { lifted } from '../support/windows.ts';

const cluster = await ownClusterFor(t);
const { api } = cluster;
const kit = await install(cluster);

const isReady = async (server) => (await server.ask('/readyz')).status === 200;

await story(
  t,
  cluster,
  'a watch that keeps failing shows in readiness, status and a metric, and the webhook serves on',
  async (t) => {
    const flags = ['--watch-timeout=1s'];
    const [webhook, reconciler] = await Promise.all([kit.startWebhook({ flags }), kit.startReconciler({ flags })]);
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const policy = await cluster.covered(await cluster.addPolicy('p', { workloads: [{ namespace, optional: true }] }));
    const isInjected = (pod) => o.tolerationsOf(pod).length > 0;
    await cluster.admits(o.pod(namespace, 'web'), isInjected);

    await api.delete(ref('ClusterRoleBinding', 'taintkeeper-webhook'));
    await api.update(ref('ClusterRole', 'taintkeeper-reconciler'), ({ rules }) => {
      rules.find(({ resources }) => resources.includes('nodes')).verbs = ['get', 'list', 'patch'];
    });
    for (const type of ['Ready', 'WorkloadsCovered']) {
      await cluster.condition(policy, type, { status: 'Unknown', reason: 'WatchFailing', message: /nodes.*forbidden/ });
    }
    t.notOk(await isReady(reconciler));
    t.equal(await reconciler.metric('taintkeeper_watch_failing{resource="nodes"}'), 1);
    t.equal(await reconciler.metric('taintkeeper_policy_ready'), 0);
    await cluster.until('the webhook says so too', () => webhook.metric('taintkeeper_watch_failing'));
    t.ok(await isReady(webhook));
    t.ok(isInjected(await api.create(o.pod(namespace, 'web'))));

    await grantAccounts(cluster);
    await cluster.ready(policy);
    t.ok(await isReady(reconciler));
    t.equal(await reconciler.metric('taintkeeper_watch_failing'), 0);
  },
);

await story(
  t,
  cluster,
  'an open window outlasts the change to one watch of all pods, and the change back',
  async (t) => {
    const proxy = await startProxy(cluster);
    t.teardown(() => proxy.close());
    await kit.startBoth({ kubeconfig: proxy.kubeconfig });
    const namespace = await cluster.addNamespace({ optedIn: false });
    const labels = { many: 'yes' };
    await Promise.all(
      Array.from({ length: 51 }, (_, i) => api.create({ kind: 'Namespace', metadata: { name: `many-${i}`, labels } })),
    );
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace }], fallback: { timeoutSeconds: 120 } });
    // No scheduler has this name, so the window stays open until the test binds the pod.
    const pod = await api.create(o.pod(namespace, 'web', { schedulerName: 'manual' }));
    await api.patchStatus(pod, {
      conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'taints' }],
    });
    await lifted(cluster);

    const watchesOf = (path) =>
      proxy.requests.filter((one) => one.path === path && one.query.watch && one.status).length;
    let release;
    const held = new Promise((resolve) => (release = resolve));
    proxy.before = async ({ path, query }) => void (path === '/api/v1/pods' && !query.fieldSelector && (await held));
    const wide = await cluster.addPolicy('wide', {
      nodeSelector: { matchLabels: labels },
      workloads: [{ namespaceSelector: { matchLabels: labels } }],
    });
    t.equal(o.conditionOf(wide, 'WorkloadsCovered').status, 'Unknown', 'the new watch has not synced');
    await api.delete(await api.create(o.pod(namespace, 'other', { nodeName: 'elsewhere' })));
    await api.create(o.pod(namespace, 'seen', { nodeName: 'elsewhere' }));
    await cluster.status(policy, 'the old watch still delivers', ({ coverage }) => coverage?.workloads === 2);
    release();
    await cluster.until('it watches all pods', () => watchesOf('/api/v1/pods'));
    await cluster.delete(wide);
    await cluster.until('it watches the namespace again', () => watchesOf(`/api/v1/namespaces/${namespace}/pods`) > 1);

    await create(cluster.plane.client, `${api.path(pod)}/binding`, {
      metadata: { name: 'web' },
      target: { name: 'lb-1' },
    });
    const { status } = await cluster.status(policy, 'the window has ended', ({ lastWindow }) => lastWindow);
    t.equal(status.lastWindow.reason, 'PodBound');
  },
);

await story(t, cluster, 'cleanup does not take what it may not read for absent', async (t) => {
  // The webhook's account may read policies and namespaces, and is given all else that cleanup lists.
  const rules = [{ apiGroups: ['', 'apps'], resources: ['*'], verbs: ['get', 'list'] }];
  await api.update(ref('ClusterRole', 'taintkeeper-webhook'), (role) => role.rules.push(...rules));
  const cleanup = (flags) => taintkeeper(`cleanup --dry-run${flags}`, { kubeconfig: kit.kubeconfigOf('webhook') });
  t.match(await cleanup(''), {
    code: 1,
    said: /cannot tell where taintkeeper is installed, so pass its namespace with -n/,
  });
  t.match(await cleanup(' -n taintkeeper'), { code: 1, said: /mutatingwebhookconfigurations.*forbidden/ });
});

// This one comes last, because the test's own watches do not survive it.
await t.test('after etcd is restored from a backup, the caches are listed again', async (t) => {
  const { reconciler } = await kit.startBoth({ flags: ['--watch-timeout=2s'] });
  const [node] = await cluster.addPool(['lb-1']);
  await cluster.addPolicy('p');
  const restore = cluster.plane.backUp();
  for (let i = 0; i < 600; i++) await api.patch(node, { metadata: { annotations: { count: String(i) } } });
  await restore();

  t.same((await api.patch(node, { metadata: { labels: { pool: null } } })).spec.taints, [o.LB]);
  await cluster.until('the taint is removed', async () => !(await api.get(node)).spec.taints);
  t.ok(reconciler.logs('the cluster has gone back in time, as after a restore of etcd').length > 0);
});
