// Promises 3 and 6, and the reconciler on a bad network.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { forbid } from '../support/rules.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';
import { isLifted } from '../support/windows.ts';

const cluster = await ownClusterFor(t);
const { api, plane } = cluster;
const kit = await install(cluster);
await kit.startWebhook();

const isNodeRead = ({ method, path }) => method === 'GET' && path === '/api/v1/nodes';
/** A request with a field selector only asks for the server's version. */
const isList = ({ query }) => !query.watch && !query.fieldSelector;

async function watched(t, flags = []) {
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  await kit.expireLease();
  const reconciler = await kit.startReconciler({
    kubeconfig: proxy.kubeconfig,
    flags: ['--lease-duration=60s', ...flags],
  });
  return { proxy, reconciler };
}

async function driftIsRepaired(name) {
  await cluster.slipTaintsOff(ref('Node', name));
  await cluster.until(`${name} has its taint again`, async () => (await api.get(ref('Node', name))).spec.taints);
}

await story(t, cluster, '1,000 racing writes to the same taints lose nothing on either side', async (t) => {
  await watched(t, ['--disarm-delay=100ms']);
  const names = ['lb-1', 'lb-2', 'lb-3', 'lb-4'];
  const nodes = await cluster.addPool(names);
  // Its pods never come, so each edit of the policy closes windows and opens new ones.
  const agent = o.daemonSet(await cluster.addNamespace({ optedIn: false }), 'agent', { serviceAccountName: 'none' });
  const policy = await cluster.addPolicy('p', {
    workloads: [o.entryFor(agent)],
    fallback: { maxOpenNodes: 4, timeoutSeconds: 120 },
  });
  await api.create(agent);
  const versions = cluster.record(t, 'Node');
  const theirs = ({ spec }) => (spec.taints ?? []).filter(({ key }) => key.startsWith('racer-'));

  // Each racer counts up in its own taint, so a lost or revived write shows as a count that does not go up by one.
  async function race(node, key) {
    for (let i = 1; i <= 25; i++) {
      await cluster.setTaints(node, (taints) => {
        const count = Number(taints.find((taint) => taint.key === key)?.value ?? 0) + 1;
        const others = taints.filter((taint) => taint.key !== key && (i % 10 > 0 || taint.key !== o.LB.key));
        return [...others, { key, value: String(count), effect: 'PreferNoSchedule' }];
      });
    }
  }
  const isOpen = (node) => isLifted(cluster.mirror.get(node));
  await cluster.until('the windows are open', () => nodes.every(isOpen));
  const ROUNDS = 5;
  for (let round = 1; round <= ROUNDS; round++) {
    // A lift may lose to the racers, and its node then waits for the end of the batch.
    await cluster.until('a window is open', () => nodes.some(isOpen));
    const racers = nodes.flatMap((node) => [race(node, 'racer-a'), race(node, 'racer-b')]);
    const workloads = round < ROUNDS ? [o.entryFor(agent)] : [];
    await api.patch(policy, { spec: { taints: [{ ...o.LB, value: `v${round}` }], workloads } });
    await Promise.all(racers);
  }

  for (const name of names) {
    const wanted = ['racer-a=125:PreferNoSchedule', 'racer-b=125:PreferNoSchedule', `worker=v${ROUNDS}:NoSchedule`];
    await cluster.until(`${name} has it all`, () => cluster.taintsOn(name).sort().join() === wanted.join());
    const totals = versions
      .filter(({ metadata }) => metadata.name === name)
      .map((node) => theirs(node).reduce((sum, taint) => sum + Number(taint.value), 0));
    t.same(
      totals,
      totals.toSorted((a, b) => a - b),
      'no write of theirs was undone',
    );
    t.ok(totals.length > 255, 'and we wrote among them');
  }
});

await story(
  t,
  cluster,
  'with nothing to change nothing is written: not at heartbeats, a relist or a restart',
  async (t) => {
    const namespace = await cluster.addNamespace();
    const nodes = await cluster.addPool(['lb-1', 'lb-2']);
    const [agent, web] = [
      await api.create(o.daemonSet(namespace, 'agent')),
      await api.create(o.deployment(namespace, 'web')),
    ];
    const first = await watched(t);
    const policy = await cluster.addPolicy('p', { nodeLabels: { tier: 'edge' }, workloads: [{ namespace }] });
    await cluster.rolledOut(agent, ['lb-1', 'lb-2']);
    await cluster.until('web is bound', () => cluster.nodesOf(web).length === 1);
    await cluster.status(policy, 'both are covered', ({ coverage }) => coverage?.covered === 2);
    await first.reconciler.stop('SIGTERM');

    const { proxy, reconciler } = await watched(t, ['--watch-timeout=1s']);
    await cluster.until('it has judged the policy', () => reconciler.metric('taintkeeper_policy_ready'));
    const reads = () => proxy.requests.filter(isNodeRead).length;
    proxy.failWatches(410);
    for (let round = 0, seen = reads(); round < 3; round++, seen = reads()) {
      const heartbeat = { type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() };
      await Promise.all(nodes.map((node) => api.patchStatus(node, { conditions: [heartbeat] })));
      await cluster.until('the watch has come round', () => reads() > seen);
    }
    t.same(
      proxy.requests.filter(({ method, path }) => method !== 'GET' && !path.includes('/leases')),
      [],
    );
  },
);

await story(t, cluster, 'a node, a DaemonSet and a policy that keep failing hold up no other', async (t) => {
  const { proxy } = await watched(t);
  const namespace = await cluster.addNamespace();
  const [locked] = await cluster.addPool(['lb-1', 'lb-2']);
  const [stuck, agent] = [
    await api.create(o.daemonSet(namespace, 'stuck', { nodeSelector: { pool: 'none' } })),
    await api.create(o.daemonSet(namespace, 'agent')),
  ];
  const relent = await forbid(cluster, {
    resources: ['nodes'],
    when: "object.metadata.name == 'lb-1'",
    message: 'managed by the provider',
    probe: () => api.patch(locked, { metadata: { labels: { a: 'b' } } }, DRY_RUN),
  });
  proxy.before = ({ path }) => /\/(stuck|hung)(\/status)?$/.test(path) && new Promise(() => undefined);
  await api.create(o.policy('hung', { nodeSelector: { matchLabels: { pool: 'none' } } }));

  const policy = await api.create(o.policy('p', { workloads: [stuck, agent].map((one) => o.entryFor(one)) }));
  await cluster.hasTaints('lb-2', [o.LB]);
  await cluster.rolledOut(agent, ['lb-1', 'lb-2']);
  const { status } = await cluster.condition(policy, 'Ready', {
    reason: 'NodeWriteFailed',
    message: /^node lb-1: .*managed by the provider/,
  });
  t.match(status.nodes, { selected: 2, upToDate: 1 });

  await relent();
  await cluster.ready(policy);
});

await story(t, cluster, 'lists come in pages, and requests share connections', async (t) => {
  const labels = { pool: 'lb' };
  for (let i = 0; i < 26; i++) {
    await Promise.all(Array.from({ length: 10 }, (_, j) => api.create(o.node(`lb-${i}-${j}`, { labels }))));
  }
  const { proxy } = await watched(t);
  t.match((await cluster.addPolicy('p', {})).status.nodes, { selected: 260, tainted: 260 });
  t.ok(proxy.requests.some((request) => isNodeRead(request) && request.query.continue));
  t.equal(proxy.requests.filter(({ isWrite, path }) => isWrite && path.includes('/nodes/')).length, 260);
  t.ok(proxy.connections < 100);
});

// Last, as the controller manager takes long to find a restarted API server.
await story(t, cluster, 'watches recover from every kind of failure, and miss nothing', async (t) => {
  const { proxy } = await watched(t, ['--watch-timeout=2s']);
  await cluster.addPool(['lb-1']);
  await cluster.addPolicy('p', {});
  async function readsAfter(fault) {
    const from = proxy.requests.length;
    await fault();
    await driftIsRepaired('lb-1');
    return proxy.requests.slice(from).filter(isNodeRead);
  }

  t.same((await readsAfter(() => proxy.cut())).filter(isList), [], 'a reset is resumed, with no list');
  t.same((await readsAfter(() => proxy.stall())).filter(isList), [], 'and so is a silent connection');

  const forgotten = await readsAfter(() => {
    let hasListed = false;
    proxy.before = (request) => {
      hasListed ||= isNodeRead(request) && isList(request);
      return isNodeRead(request) && !hasListed && { status: 410 };
    };
    proxy.failWatches(410);
  });
  t.equal(forgotten.filter(isList).length, 1, '410 makes it list again');

  const throttled = await readsAfter(async () => {
    let left = 2;
    proxy.before = (request) => isNodeRead(request) && left-- > 0 && { status: 429, headers: { 'retry-after': '1' } };
    proxy.cut();
  });
  t.ok(throttled[1].at - throttled[0].at >= 990 && throttled[2].at - throttled[1].at >= 990, 'Retry-After is obeyed');

  const from = proxy.requests.length;
  const failed = () => proxy.requests.slice(from).filter(isNodeRead);
  await plane.restartApiServer(() => cluster.until('it has tried a few times', () => failed().length >= 5));
  await driftIsRepaired('lb-1');
  t.ok(failed()[4].at - failed()[0].at >= 1000, 'it backs off while the API server is down');
});

await story(
  t,
  cluster,
  'after an API server restart, NoExecute does not rely on a toleration that was just added',
  async (t) => {
    const { proxy } = await watched(t, ['--restart-delay=1h']);
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1', 'lb-2']);
    const pod = await api.create(o.pod(namespace, 'old', { nodeName: 'lb-1' }));
    const policy = await cluster.addPolicy('p', {
      taints: [],
      nodeLabels: { tier: 'edge' },
      workloads: [{ namespace }],
    });
    const lists = () => proxy.requests.filter((one) => isNodeRead(one) && isList(one)).length;
    const before = lists();
    proxy.failWatches(410);
    await cluster.until('it has listed again', () => lists() > before);

    await api.patch(policy, { spec: { taints: [o.LB_EVICTING] } });
    await cluster.until('the pod has its toleration', () => o.tolerationsOf(cluster.mirror.get(pod)).length);
    // The empty node shows when the usual wait, which began after the pod's repair, is over.
    const later = { key: 'later', effect: 'NoExecute' };
    await cluster.hasTaints('lb-2', [o.LB_EVICTING]);
    await cluster.addPolicy('q', {
      nodeSelector: { matchLabels: { 'kubernetes.io/hostname': 'lb-2' } },
      taints: [later],
    });
    t.same(cluster.taintsOn('lb-1'), []);
  },
);
