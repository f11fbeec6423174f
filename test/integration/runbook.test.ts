// The manual's procedures for an incident and for a takeover, followed as they are written.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import { follow } from '../support/manual.ts';
import * as o from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t, { evictions: true });
const { api } = cluster;
await startDev(cluster);

const isSteered = (pod) => pod.metadata.annotations?.[o.STEERED];
const keepsTaint = async (name) =>
  (await api.patch(ref('Node', name), { spec: { taints: null } }, DRY_RUN)).spec.taints;

await story(t, cluster, 'a policy that has reached the wrong nodes and pods is undone', async (t) => {
  const workers = ['w-1', 'w-2', 'w-3'];
  await cluster.addPool(['lb-1'], { labels: { os: 'linux' } });
  await cluster.addPool(workers, { labels: { pool: 'workers', os: 'linux' } });
  const [NAMESPACE, elsewhere] = [await cluster.addNamespace(), await cluster.addNamespace()];
  const victim = await api.create(o.deployment(elsewhere, 'victim'));
  const good = o.policy('p', { taints: [o.LB_EVICTING], limits: { nodesPerMinute: 1 } });
  const bad = o.policy('p', {
    taints: [o.LB_EVICTING],
    nodeSelector: { matchLabels: { os: 'linux' } },
    nodeLabels: { tier: 'edge' },
    workloads: [{ namespace: NAMESPACE, placement: 'Required' }],
  });
  await cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify(bad) });
  await cluster.ready(await api.get(bad));
  await cluster.isUnschedulable(victim);
  const variables = { POLICY: 'p', NODES: 'pool=workers', TAINT: o.taintText(o.LB_EVICTING), NAMESPACE };

  t.match(await follow(cluster, 'Stop it', variables), { code: 0 });
  t.match(
    o.conditionOf(await api.get(bad), 'Ready').message,
    /still .* steered.*correct it and resume it, or delete it/,
  );
  await cluster.until('the webhook has seen that', async () => !(await keepsTaint('w-1')));
  const web = await api.create(o.deployment(NAMESPACE, 'web'));
  t.ok(isSteered(await cluster.until('it has a pod', () => cluster.podsOf(web)[0])), 'steering goes on');

  const theirs = { ...o.LB_EVICTING, value: 'database' };
  const database = await cluster.addNode('db', { taints: [theirs] });
  const NODES = 'kubernetes.io/hostname in (w-1,db)';
  t.match(await follow(cluster, 'Free the nodes', { ...variables, NODES }), { code: 0 });
  await cluster.runsOn(victim, ['w-1']);
  t.match((await api.get(database)).spec.taints, [theirs], "another pool's value of that key stays");

  // At one node a minute, the wait in this step would time out.
  t.match(await follow(cluster, 'Correct it', variables, { 'last-good.yaml': JSON.stringify(good) }), { code: 0 });
  for (const name of workers) await cluster.hasTaints(name, []);
  await cluster.hasTaints('lb-1', [o.LB_EVICTING]);
  t.same((await api.get(good)).spec.limits, good.spec.limits, 'the pace is as the file has it');

  await cluster.admits(o.pod(NAMESPACE, 'probe'), (pod) => !isSteered(pod));
  t.match(await follow(cluster, 'Replace the pods that are left', variables), { code: 0 });
  await cluster.until(
    'no steered pod is left',
    () => cluster.nodesOf(web).length > 0 && !cluster.podsOf(web).some(isSteered),
  );
});

await story(
  t,
  cluster,
  'a policy takes over taints that were set by hand, and no node is bare meanwhile',
  async (t) => {
    await cluster.addPool(['lb-1', 'lb-2', 'lb-3'], { taints: [o.LB] });
    const policy = await cluster.addPolicy('p', {});
    const leave = (name) => api.patch(ref('Node', name), { metadata: { labels: { pool: null } } });
    await leave('lb-3');
    await cluster.until('the webhook has the policy', () => keepsTaint('lb-1'));
    const bare = cluster.record(t, 'Node', ({ spec }) => !spec.taints);

    const variables = { NODES: 'pool=lb', TAINT: o.taintText(o.LB) };
    t.match(await follow(cluster, 'Take over taints that were set by hand', variables), { code: 0, stderr: /stays/ });
    await cluster.until(
      'both are recorded',
      () => cluster.mirror.all('Node').filter(({ metadata }) => metadata.annotations?.[o.OWNED]).length === 2,
    );
    t.same(bare, []);

    await leave('lb-1');
    await cluster.hasTaints('lb-1', []);
    await cluster.delete(policy);
    await cluster.hasTaints('lb-2', []);
    t.same(cluster.taintsOn('lb-3'), [o.taintText(o.LB)], 'a node that left before the step keeps its taint');
  },
);
