// How `relocate` waits, and when it stops.
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { relocationKit } from '../support/relocation.ts';
import { clusterFor, servedStory } from '../support/setup.ts';
import t from 'tap';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await relocationKit(cluster);
const { cli } = kit;
/** These do not surge, and so are evicted. */
const replicas = (count, more) => ({ spec: { replicas: count, strategy: { type: 'Recreate' } }, ...more });

const onWorker = (workload) => cluster.nodesOf(workload).filter((name) => name === 'w-1').length;
const starting = (workload) =>
  cluster.until('a replacement runs', () =>
    cluster.podsOf(workload).find((pod) => pod.status.phase === 'Running' && !kit.isReady(pod)),
  );

await servedStory(t, kit, 'one pod at a time, also across an interruption', async (t) => {
  const web = o.deployment(await cluster.addNamespace(), 'web', replicas(3));
  await kit.straying([web]);
  cluster.becomesReady = () => false;
  const first = kit.begin();
  await first.says('is not Ready');
  first.child.kill('SIGINT');
  t.match(await first.result(), {
    code: 1,
    left: [{ reason: /^interrupted: it was evicted, but the replacement/ }, { reason: 'to follow' }, {}],
  });

  const second = kit.begin();
  await second.says("its workload's pod");
  t.equal(onWorker(web), 2);
  for (const left of [1, 0]) {
    await cluster.setReady(await starting(web), true);
    await cluster.until('the next is evicted', () => onWorker(web) === left);
  }
  await cluster.setReady(await starting(web), true);
  t.match(await second.result(), { code: 0, moved: { length: 2 }, left: { length: 0 } });
});

await servedStory(t, kit, 'a disruption budget holds up its own workload only', async (t) => {
  const namespace = await cluster.addNamespace();
  const [held, free] = [o.deployment(namespace, 'a-held'), o.deployment(namespace, 'free', replicas(2))];
  await kit.straying([held, free]);
  const budget = await api.create(o.budget(held, { maxUnavailable: 0 }));
  await cluster.until('it is counted', async () => (await api.get(budget)).status.currentHealthy === 1);
  const running = kit.begin();
  await cluster.runsOn(free, ['lb-1', 'lb-1']);
  await running.says('disruption budget');
  t.match(await cli('relocate p -y --timeout 2s -o json'), {
    code: 1,
    json: { left: [{ reason: /^timed out: .*disruption budget/ }] },
  });
  t.equal(onWorker(held), 1);
  await api.patch(budget, { spec: { maxUnavailable: 1 } });
  t.match(await running.result(), { code: 0, moved: { length: 3 } });
});

await servedStory(t, kit, 'a replacement that stays Pending stops its workload', async (t) => {
  const web = o.deployment(await cluster.addNamespace(), 'web', replicas(3, { cpu: '2' }));
  await kit.straying([web], { cpu: '1' });
  t.match(await cli('relocate p -y'), { code: 1, said: /3 pods left .* a lack of cpu.*--allow-pending/ });
  const running = kit.begin(['--replacement-timeout=3s', '--allow-pending']);
  t.match(await running.result(), {
    code: 1,
    left: [{ reason: /^stopped after 3 s: it was evicted, but the replacement .* is Pending/ }, {}, {}],
  });
  t.match(await cli('relocate p -y --replacement-timeout 1s --allow-pending'), { code: 1, said: 'Insufficient cpu' });
  t.equal(onWorker(web), 2);
});

await servedStory(t, kit, 'a pod that outlasts its grace period ends the wait', async (t) => {
  const db = o.statefulSet(await cluster.addNamespace(), 'db');
  await kit.straying([db]);
  const pod = await api.patch(cluster.podsOf(db)[0], { metadata: { finalizers: ['example.com/stuck'] } });
  cluster.deferred.push(() => api.patch(pod, { metadata: { finalizers: null } }));
  t.match(await cli('relocate p -y --replacement-timeout 1s'), {
    code: 1,
    said: 'it was evicted, but it is still terminating',
  });
});

await servedStory(t, kit, 'nothing moves while the webhook is down', async (t, { webhook }) => {
  const db = o.statefulSet(await cluster.addNamespace(), 'db');
  await kit.straying([db]);
  const [before] = cluster.podsOf(db);
  await webhook.stop();
  t.match(await cli('relocate p -y -o json'), { code: 1, json: { left: [{ reason: 'the webhook does not steer' }] } });
  t.equal((await api.get(before)).metadata.uid, before.metadata.uid);
});

await servedStory(t, kit, 'if the first workload lands wrongly, no other follows', async (t, { webhook }) => {
  const namespace = await cluster.addNamespace();
  const dbs = ['a', 'b', 'c'].map((name) => o.statefulSet(namespace, name));
  await kit.straying(dbs);
  const before = dbs.flatMap((db) => cluster.podsOf(db));
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  // With no webhook and no reconciler, the replacement is neither steered nor let in.
  proxy.before = async ({ isWrite }) =>
    void (isWrite && (await Promise.all([webhook, ...cluster.servers].map((server) => server.stop()))));
  t.match(await kit.begin([], proxy.kubeconfig).result(), {
    code: 1,
    left: [{ reason: 'landed on w-1, which is wrong again' }, { reason: 'went first, and did not land' }, {}],
  });
  t.equal(before.filter((pod) => cluster.mirror.get(pod).metadata.uid === pod.metadata.uid).length, 2);
});

await servedStory(t, kit, 'one workload goes first, and then at most --max-moving', async (t) => {
  const namespace = await cluster.addNamespace();
  await kit.straying(['a', 'b', 'c', 'd', 'e'].map((name) => o.deployment(namespace, name)));
  cluster.becomesReady = () => false;
  const unready = () => cluster.mirror.all('Pod').filter((pod) => !kit.isReady(pod));
  const seen = [];
  const running = kit.begin(['--max-moving=2']);
  for (const count of [1, 2, 2]) {
    await cluster.until(
      `${count} are starting`,
      () => unready().filter(({ status }) => status.phase === 'Running').length >= count,
    );
    // It has had a whole round to start another by the time it says this.
    for (const { metadata } of unready()) await running.says(`${metadata.name} is not Ready`);
    seen.push(unready().length);
    const started = await Promise.all(unready().map((pod) => cluster.setReady(pod, true)));
    await cluster.until('they are seen', () => started.every((pod) => cluster.mirror.hasSeen(pod)));
  }
  t.same(seen, [1, 2, 2]);
  t.match(await running.result(), { code: 0, moved: { length: 5 } });
});

await servedStory(t, kit, 'a pod that has taken the name meanwhile is not evicted', async (t) => {
  const db = o.statefulSet(await cluster.addNamespace(), 'db');
  await kit.straying([db]);
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  let successor;
  proxy.before = async ({ isWrite }) => {
    if (!isWrite) return;
    await api.delete(cluster.podsOf(db)[0]);
    await cluster.runsOn(db, ['lb-1']);
    [successor] = cluster.podsOf(db);
  };
  t.match(await kit.begin([], proxy.kubeconfig).result(), { code: 0 });
  t.same(
    proxy.requests.filter(({ isWrite }) => isWrite).map(({ status }) => status),
    [409],
  );
  t.equal((await api.get(successor)).metadata.uid, successor.metadata.uid);
});

await servedStory(t, kit, 'a refused eviction is reported, and a passing error is tried again', async (t) => {
  await kit.straying([o.statefulSet(await cluster.addNamespace(), 'db')]);
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  const answers = [{ status: 403, body: { message: 'you may not evict' } }, { status: 503 }];
  proxy.before = ({ isWrite }) => isWrite && answers.shift();
  t.match(await kit.begin([], proxy.kubeconfig).result(), { code: 1, left: [{ reason: 'you may not evict' }] });
  t.match(await kit.begin([], proxy.kubeconfig).result(), { code: 0, moved: { length: 1 } });
});

await servedStory(t, kit, 'running it again and again does not empty a workload that can create no pod', async (t) => {
  const web = o.deployment(await cluster.addNamespace(), 'web', replicas(3));
  const { namespace } = web.metadata;
  await kit.straying([web]);
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await api.patch(ref('Namespace', namespace), { metadata: { labels } });
  await cluster.refuses('a new pod', () => api.create(o.pod(namespace, 'a'), DRY_RUN));
  t.match(await cli('relocate p -y'), { code: 1, said: /3 pods left .* a dry run of its replacement was refused/ });
  for (const said of ['no replacement has been created', 'its ReplicaSet has only 2 of 3 pods'])
    t.match(await cli('relocate p -y --force --replacement-timeout 1s'), { code: 1, said });
  t.equal(onWorker(web), 2);
});

await servedStory(t, kit, 'a pod that is not Ready goes first, and no Ready pod goes meanwhile', async (t) => {
  const db = o.statefulSet(await cluster.addNamespace(), 'db', replicas(3));
  await kit.straying([db]);
  const last = cluster.podsOf(db).find(({ metadata }) => metadata.name === 'db-2');
  cluster.becomesReady = () => false;
  await cluster.setReady(last, false);
  for (let run = 0; run < 2; run++)
    t.match(await cli('relocate p -y --replacement-timeout 1s'), { code: 1, said: /db-2 is|no replacement/ });
  t.same([cluster.podsOf(db).filter(kit.isReady).length, onWorker(db)], [2, 2]);
});

await servedStory(t, kit, 'a Job is not made to fail, and a failed replacement is no arrival', async (t) => {
  const namespace = await cluster.addNamespace();
  const [fragile, web] = [o.job(namespace, 'fragile'), o.deployment(namespace, 'web')];
  fragile.spec.backoffLimit = 0;
  await kit.straying([fragile, web]);
  cluster.becomesReady = () => false;
  const running = kit.begin();
  const doomed = await starting(web);
  cluster.becomesReady = () => true;
  await api.patchStatus(doomed, { phase: 'Failed' });
  const { moved, left } = await running.result();
  t.match(left, [{ workload: `Job ${namespace}/fragile`, reason: 'no retry left' }]);
  t.same(
    moved.map(({ replacement }) => replacement.endsWith(doomed.metadata.name)),
    [false],
  );
});
