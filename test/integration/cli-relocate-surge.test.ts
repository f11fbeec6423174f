// `relocate` moves a Deployment's pod without a gap, or gives it back.
import t from 'tap';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { relocationKit } from '../support/relocation.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await relocationKit(cluster);
const { cli } = kit;
await kit.startBoth();

/** A Deployment with one pod on a worker, and the fewest Ready pods that it has had since. */
async function straying(t, spec, pool) {
  const web = o.deployment(await cluster.addNamespace(), 'web', spec);
  await kit.straying([web], pool);
  const counts = [];
  cluster.record(t, 'Pod', () => void counts.push(cluster.podsOf(web).filter(kit.isReady).length));
  return { web, pod: cluster.podsOf(web)[0], fewest: () => Math.min(...counts) };
}

async function isAsItWas(t, { web, pod }) {
  await cluster.runsOn(web, ['w-1']);
  await cluster.until('the replacement is gone', () => cluster.podsOf(web).length === 1);
  const kept = ({ metadata: { uid, labels, annotations = {}, ownerReferences } }) => ({
    uid,
    labels,
    annotations,
    ownerReferences,
  });
  t.same(kept(await api.get(pod)), kept(pod));
}

await story(t, cluster, 'the replacement is Ready before the pod goes, and the Deployment is not edited', async (t) => {
  const { web, pod, fewest } = await straying(t);
  t.match((await cli('relocate p --dry-run')).said, '1 pod to move without a gap');
  cluster.becomesReady = () => false;
  const running = kit.begin();
  await running.says('is not Ready');
  t.same(cluster.nodesOf(web), ['lb-1', 'w-1']);
  await cluster.setReady(
    cluster.podsOf(web).find(({ spec }) => spec.nodeName === 'lb-1'),
    true,
  );
  t.match(await running.result(), { code: 0, planned: [{ how: 'Surge', isDown: false }], moved: [{ to: 'lb-1' }] });
  t.same([await api.get(pod), fewest(), (await api.get(web)).metadata.generation], [undefined, 1, 1]);
});

await story(t, cluster, 'with no room the pod is given back, unless an autoscaler adds a node in time', async (t) => {
  const scene = await straying(t, { cpu: '2' }, { cpu: '1' });
  t.match(await cli('relocate p -y --replacement-timeout 2s -o json'), {
    code: 1,
    json: { planned: [{ note: 'a lack of cpu' }], left: [{ reason: /given back, as the replacement .* is Pending/ }] },
  });
  await isAsItWas(t, scene);

  const running = kit.begin();
  await running.says('is Pending');
  await cluster.addPool(['lb-2']);
  t.match(await running.result(), { code: 0, moved: [{ to: 'lb-2' }] });
  t.equal(scene.fewest(), 1);
});

await story(t, cluster, 'Ctrl-C gives the pod back, and after SIGKILL the next run does', async (t) => {
  const scene = await straying(t);
  cluster.becomesReady = () => false;
  const first = kit.begin();
  await first.says('is not Ready');
  first.child.kill('SIGINT');
  t.match(await first.result(), { code: 1, left: [{ reason: /^interrupted: it was given back/ }] });
  await isAsItWas(t, scene);

  const second = kit.begin();
  await second.says('is not Ready');
  second.child.kill('SIGKILL');
  await t.rejects(second.result());
  t.match(await cli('doctor'), {
    code: 1,
    said: new RegExp(`${scene.pod.metadata.name} has been let go .* taintkeeper relocate p`),
  });
  cluster.becomesReady = () => true;
  t.match(await cli('relocate p -y -o json'), { code: 0, json: { givenBack: { length: 1 } } });
  await cluster.runsOn(scene.web, ['lb-1']);
  t.equal(scene.fewest(), 1);
});

await story(t, cluster, 'a reader that leaves early does not keep a pod from being given back', async (t) => {
  const scene = await straying(t, { cpu: '2' }, { cpu: '1' });
  const running = kit.begin(['--replacement-timeout=2s']);
  await running.says('replacing');
  running.child.stderr.destroy();
  t.match(await running.result(), { code: 1, left: [{ reason: 'given back' }] });
  await isAsItWas(t, scene);
});

await story(t, cluster, 'a pod that was let go does not outlive its Deployment', async (t) => {
  const { web, pod } = await straying(t);
  cluster.becomesReady = () => false;
  const running = kit.begin();
  await running.says('is not Ready');
  await cluster.delete(web);
  await cluster.until(
    'its ReplicaSet is gone',
    async () => (await api.list('ReplicaSet', pod.metadata.namespace)).length === 0,
  );
  running.child.kill('SIGINT');
  await running.result();
  t.equal(await api.get(pod), undefined);
});

await story(t, cluster, 'a budget that allows no disruption keeps the pod from being let go', async (t) => {
  const { web } = await straying(t);
  const budget = await api.create(o.budget(web, { maxUnavailable: 0 }));
  await cluster.until('it is counted', async () => (await api.get(budget)).status.currentHealthy === 1);
  const writes = cluster.record(t, 'Pod');
  t.match(await cli('relocate p -y --timeout 2s'), { code: 1, said: 'disruption budget' });
  t.same(writes, []);
});

await story(t, cluster, 'without the right to patch pods it evicts, and says so', async (t) => {
  const { web } = await straying(t);
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  const denied = { status: 403, body: { message: 'pods is forbidden: User "dev" cannot do that' } };
  proxy.before = ({ method, path }) => (method === 'PATCH' || (method === 'POST' && path.endsWith('/pods'))) && denied;
  t.match(await cli('relocate p -y', { kubeconfig: proxy.kubeconfig }), {
    code: 0,
    said: /no dry run shows.*will be down for a moment.*you may not patch pods/,
  });
  await cluster.runsOn(web, ['lb-1']);
});
