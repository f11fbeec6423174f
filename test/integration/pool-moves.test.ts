// A node is never bare between two reasons to be closed.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await startDev(cluster);

const UNINITIALIZED = { key: 'node.cloudprovider.kubernetes.io/uninitialized', value: 'true', effect: 'NoSchedule' };
const [A, B] = ['a', 'b'].map((value) => ({ ...o.LB, value }));
const addPool = (pool, taint, more) =>
  cluster.addPolicy(pool, { nodeSelector: { matchLabels: { pool } }, taints: [taint], ...more });
const moveTo = (pool, name, options) =>
  api.patch(ref('Node', name), { metadata: { labels: { pool } }, spec: { taints: null } }, options);
const bareVersions = (t) => cluster.record(t, 'Node', ({ spec }) => !spec.taints?.length);
/** Resolves once the webhook has the policy. */
const wouldStayClosed = (pool, name) =>
  cluster.until('the webhook is ready', async () => (await moveTo(pool, name, DRY_RUN)).spec.taints);

for (const [what, taint] of [
  ['another value', B],
  ['another key', { key: 'gpu', effect: 'NoSchedule' }],
  ['a NoExecute taint', { ...B, effect: 'NoExecute' }],
]) {
  await story(t, cluster, `one request drops the taint and moves the node to a pool with ${what}`, async (t) => {
    await cluster.addNode('n', { labels: { pool: 'a' } });
    await addPool('a', A);
    await addPool('b', taint);
    await wouldStayClosed('b', 'n');
    const bare = bareVersions(t);

    await moveTo('b', 'n');
    await cluster.hasTaints('n', [taint]);
    await moveTo('a', 'n');
    await cluster.hasTaints('n', [A]);
    t.same(bare, []);

    await api.patch(ref('Node', 'n'), { metadata: { labels: { pool: 'none' } } });
    await cluster.hasTaints('n', []);
  });
}

await story(t, cluster, 'a cloud controller labels the node and ends its registration in one request', async (t) => {
  await cluster.addNode('n', { taints: [UNINITIALIZED] });
  const policy = await addPool('b', B, { limits: { nodesPerMinute: 1 } });
  await wouldStayClosed('b', 'n');

  t.same((await moveTo('b', 'n')).spec.taints, [B]);
  await cluster.delete(policy);
  await cluster.hasTaints('n', []);
});

await story(t, cluster, 'relabelling many nodes obeys the limit, and the others keep their old taint', async (t) => {
  const names = ['n-1', 'n-2', 'n-3', 'n-4', 'n-5'];
  await cluster.addPool(names, { labels: { pool: 'a' } });
  const from = await addPool('a', A);
  const to = await addPool('b', B, { limits: { maxTaintedNodes: 2 } });
  await wouldStayClosed('b', 'n-1');
  const bare = bareVersions(t);

  await Promise.all(names.map((name) => moveTo('b', name)));
  await cluster.status(to, 'the limit is reached', ({ nodes }) => nodes.limited === 3 && nodes.tainted === 2);
  const { status } = await cluster.status(from, 'three are left', ({ nodes }) => nodes.tainted === 3);
  t.match(status, { nodes: { selected: 0 }, problems: [{ message: /no longer selected.*until policy b/ }] });

  await cluster.editPolicy(to, { limits: null });
  for (const name of names) await cluster.hasTaints(name, [B]);
  t.same(bare, []);
});
