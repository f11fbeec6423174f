// Every file in manifests/examples, applied with kubectl, does what its comment says.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { OUR_WRITE } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { FINALIZER } from '../support/owners.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story as plainStory } from '../support/setup.ts';
import { ROOT } from '../support/tools.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await startDev(cluster);

const EXAMPLES = join(ROOT, 'manifests', 'examples');
const applied = new Set();

async function apply(file) {
  const { stdout, stderr } = await cluster.kubectl(['apply', '-f', join(EXAMPLES, file), '-o', 'json']);
  if (stderr) throw new Error(stderr);
  applied.add(file);
  return cluster.ready(JSON.parse(stdout));
}

/**
 * The API server runs PodTolerationRestriction, which merges the tolerations of a pod with requests at every update. After
 * each story, such a copy of every pod must take an update without the webhook's help.
 */
function story(t, cluster, name, body) {
  return plainStory(t, cluster, name, async (t) => {
    await body(t);
    for (const { metadata, spec } of cluster.mirror.all('Pod')) {
      const { namespace, labels, ownerReferences } = metadata;
      const { nodeSelector } = spec;
      const copy = o.pod(namespace, `${metadata.name}-sized`, { cpu: '1', nodeSelector });
      // The finalizer keeps the copy, which its controller deletes as one too many.
      Object.assign(copy.metadata, { labels, ownerReferences, finalizers: [FINALIZER] });
      await api.create(copy);
      await t.resolves(
        api.patch(copy, { metadata: { finalizers: null } }, OUR_WRITE),
        `${metadata.name} can be updated`,
      );
    }
  });
}

async function staysOut(namespace, options) {
  await cluster.isUnschedulable(await api.create(o.pod(namespace, 'stranger', options)));
}

/** Some examples share a namespace. The cluster empties it after a story only if that story has added it. */
function again(name) {
  cluster.deferred.push(() => Promise.all(['DaemonSet', 'Deployment'].map((kind) => api.deleteAll(kind, name))));
  return name;
}

await story(t, cluster, 'dedicated nodes', async (t) => {
  await cluster.addNode('lb-1', { labels: { 'node-role.kubernetes.io/load-balancer': '' } });
  const policy = await apply('dedicated-nodes.yaml');
  await api.create(o.daemonSet(await cluster.addNamespace({ name: 'openshift-dns' }), 'dns-default'));
  await api.create(o.deployment(await cluster.addNamespace({ name: 'ingress' }), 'router'));
  await staysOut('ingress');
  t.match((await cluster.covered(policy)).status.workloads, [{ placed: 1 }, { placed: 1 }]);
});

await story(t, cluster, 'a GPU pool', async (t) => {
  await cluster.addNode('gpu-1', { labels: { 'node.kubernetes.io/instance-type': 'g5.xlarge' } });
  const policy = await apply('gpu-pool.yaml');
  await api.create(o.daemonSet(await cluster.addNamespace({ name: 'gpu-operator' }), 'driver'));
  const training = await cluster.addNamespace({ name: 'training', labels: { team: 'ml' } });
  const nodeSelector = { 'example.com/accelerator': 'gpu' };
  await api.create(o.job(training, 'train', { labels: { 'example.com/needs-gpu': 'true' }, nodeSelector }));
  await staysOut(training, { nodeSelector });
  t.match((await cluster.covered(policy)).status.workloads, [{ placed: 1 }, { placed: 1 }]);
});

await story(t, cluster, 'CNI bootstrap', async (t) => {
  const labels = { 'kubernetes.io/os': 'linux' };
  const agent = await api.create(o.daemonSet(await cluster.addNamespace({ name: 'cni-system' }), 'cni-agent'));
  await cluster.addNode('old', { labels });
  await cluster.rolledOut(agent, ['old']);
  const everTainted = cluster.record(t, 'Node', ({ spec }) =>
    spec.taints?.some(({ key }) => key.startsWith('example.com/')),
  );
  cluster.becomesReady = () => false;
  await apply('cni-bootstrap.yaml');

  await cluster.addNode('new', { labels });
  await cluster.runsOn(agent, ['new', 'old']);
  const app = await api.create(o.pod('cni-system', 'app', { nodeSelector: { 'kubernetes.io/hostname': 'new' } }));
  await cluster.isUnschedulable(app);
  const onNew = () =>
    cluster.podsOf(agent).find(({ spec, status }) => spec.nodeName === 'new' && status.phase === 'Running');
  await cluster.setReady(await cluster.until('the agent runs', onNew), true);
  await cluster.runsOn(app, ['new']);
  t.same([...new Set(everTainted.map(({ metadata }) => metadata.name))], ['new']);
});

await story(t, cluster, 'control-plane scheduling, switched on and off', async (t) => {
  const taint = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' };
  const node = await cluster.addNode('control-1', { labels: { [taint.key]: '' }, taints: [taint] });
  const namespace = await cluster.addNamespace();
  await apply('control-plane-schedulable.yaml');
  await cluster.runsOn(await api.create(o.pod(namespace, 'app')), ['control-1']);

  await cluster.delete(await apply('control-plane-unschedulable.yaml'));
  const { metadata, spec } = await api.get(ref('Node', 'control-1'));
  t.same([metadata.labels, spec.taints], [node.metadata.labels, [taint]]);
});

await story(t, cluster, "a provider's taint", async (t) => {
  const key = 'kubernetes.azure.com/scalesetpriority';
  const node = await cluster.addNode('spot-1', {
    labels: { [key]: 'spot' },
    taints: [{ key, value: 'spot', effect: 'NoSchedule' }],
  });
  await apply('provider-taint.yaml');
  await cluster.runsOn(await api.create(o.daemonSet(await cluster.addNamespace({ name: 'logging' }), 'log-shipper')), [
    'spot-1',
  ]);
  t.equal((await api.get(node)).metadata.resourceVersion, node.metadata.resourceVersion);
});

await story(t, cluster, "a team's pool", async (t) => {
  await Promise.all([cluster.addNode('pay-1', { labels: { pool: 'payments' } }), cluster.addNode('w-1')]);
  const [payments, monitoring] = [
    await cluster.addNamespace({ name: 'payments' }),
    await cluster.addNamespace({ name: 'monitoring' }),
  ];
  const policy = await apply('team-pool.yaml');
  await cluster.admits(o.pod(payments, 'probe'), ({ spec }) => spec.affinity);
  await cluster.runsOn(
    await api.create(o.deployment(payments, 'web', { spec: { replicas: 3 } })),
    Array(3).fill('pay-1'),
  );
  await cluster.runsOn(await api.create(o.daemonSet(monitoring, 'agent')), ['pay-1', 'w-1']);
  await t.resolves(cluster.covered(policy));
});

await story(t, cluster, 'infrastructure nodes', async (t) => {
  await Promise.all([
    cluster.addNode('infra-1', { labels: { 'node-role.kubernetes.io/infra': '' } }),
    cluster.addNode('w-1'),
  ]);
  await cluster.addNamespace({ name: 'registry' });
  await apply('infrastructure-nodes.yaml');
  await cluster.admits(o.pod('registry', 'probe'), ({ spec }) => spec.affinity);
  for (const workload of [o.deployment(again('ingress'), 'router'), o.deployment('registry', 'registry')]) {
    await t.resolves(cluster.runsOn(await api.create(workload), ['infra-1']));
  }
});

await story(t, cluster, 'agents on every node', async (t) => {
  await Promise.all([cluster.addNode('a', { taints: [o.LB] }), cluster.addNode('b', { taints: [o.LB_EVICTING] })]);
  await apply('agents-everywhere.yaml');
  const agent = await api.create(o.daemonSet(again('monitoring'), 'exporter'));
  await t.resolves(cluster.runsOn(agent, ['a', 'b']));
});

await story(t, cluster, 'fast failover', async (t) => {
  await apply('fast-failover.yaml');
  const pod = o.pod(await cluster.addNamespace({ name: 'storefront' }), 'web');
  const { spec } = await cluster.admits(pod, ({ metadata }) => metadata.annotations?.[o.INJECTED]);
  t.same(
    spec.tolerations.map(({ tolerationSeconds }) => tolerationSeconds),
    [30, 30, 300, 300],
  );
  await cluster.addNode('w-1');
  const sized = await api.create(o.pod('storefront', 'db', { cpu: '1' }));
  await cluster.runsOn(sized, ['w-1']);
  t.same(
    (await api.patch(sized, { metadata: { labels: { a: 'b' } } })).spec.tolerations.map((one) => one.tolerationSeconds),
    [30, 30, undefined],
  );
});

await t.test('no example is left out', async (t) => t.same([...applied].sort(), readdirSync(EXAMPLES).sort()));
