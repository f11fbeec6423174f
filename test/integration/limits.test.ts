// Promise 12: a limit holds. And `suspend`, which stops everything.
import t from 'tap';
import { ref } from '../support/api.ts';
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';
import { heldWindow, lifted } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const poolOf = (count) => Array.from({ length: count }, (_, i) => `lb-${i}`);
const having = (taint) =>
  cluster.mirror
    .all('Node')
    .map(({ metadata }) => metadata.name)
    .filter((name) => cluster.taintsOn(name).includes(o.taintText(taint)));
const report = (name, status) => api.patchStatus(ref('Node', name), { conditions: [{ type: 'NetOK', status }] });
const isLimited = (policy, limited) =>
  cluster.status(
    policy,
    `${limited} nodes are limited`,
    ({ nodes, reason }) => nodes.limited === limited && reason === 'LimitReached',
  );

/** The most nodes that have had the taint at once, by every version that was stored. */
function peakOf(t, taint) {
  const [names, peak] = [new Set(), { nodes: 0 }];
  cluster.record(t, 'Node', ({ metadata, spec }) => {
    names[spec.taints?.map(o.taintText).includes(o.taintText(taint)) ? 'add' : 'delete'](metadata.name);
    peak.nodes = Math.max(peak.nodes, names.size);
  });
  return peak;
}

await story(
  t,
  cluster,
  'a condition that fails everywhere taints no more than the limit, across a restart',
  async (t) => {
    const { reconciler } = await kit.startBoth();
    const names = poolOf(25);
    await cluster.addPool(names, { conditions: [{ type: 'NetOK', status: 'True' }] });
    const until = { mode: 'Continuous', conditions: [{ type: 'NetOK', status: 'True' }] };
    const policy = await cluster.addPolicy('p', { taints: [o.LB_EVICTING], until, limits: { maxTaintedNodes: '10%' } });
    const peak = peakOf(t, o.LB_EVICTING);

    await Promise.all(names.map((name) => report(name, 'Unknown')));
    await isLimited(policy, 22);
    t.match((await cluster.event(policy, 'LimitReached')).type, 'Warning');
    t.equal(await reconciler.metric('taintkeeper_policy_limited_nodes{policy="p"}'), 22);

    await reconciler.stop();
    const [healed, drifted] = having(o.LB_EVICTING);
    await report(healed, 'True');
    await cluster.slipTaintsOff(ref('Node', drifted));
    await kit.expireLease();
    await kit.startReconciler();
    await isLimited(policy, 21);
    await cluster.until('the freed place is taken', () => having(o.LB_EVICTING).length === 3);
    t.ok(having(o.LB_EVICTING).includes(drifted), 'a removed taint keeps its place');
    t.equal(peak.nodes, 3);

    await Promise.all(names.map((name) => report(name, 'True')));
    t.equal((await cluster.ready(policy)).status.nodes.limited, undefined);
  },
);

await servedStory(
  t,
  kit,
  'a node that registers gets its taint past the limit, and a swap to NoExecute does not',
  async (t) => {
    const policy = await cluster.addPolicy('p', { limits: { maxTaintedNodes: 2 } });
    await cluster.admits(o.node('probe', { labels: { pool: 'lb' } }), ({ spec }) => spec.taints.length === 2);
    await cluster.addPool(poolOf(5));
    t.equal(having(o.LB).length, 5);
    const peak = peakOf(t, o.LB_EVICTING);
    await isLimited(await api.patch(policy, { spec: { taints: [o.LB_EVICTING] } }), 3);
    await cluster.until('the others keep the old taint', () => having(o.LB).length === 3);
    t.equal(peak.nodes, 2);
    await cluster.editPolicy(policy, { limits: { maxTaintedNodes: 5 } });
    await cluster.until('a higher limit lets the rest follow', () => having(o.LB_EVICTING).length === 5);
  },
);

await story(
  t,
  cluster,
  'nodesPerMinute paces gains and losses, also across a restart, but no repair and no deletion',
  async (t) => {
    await cluster.addPool(poolOf(4));
    const { reconciler } = await kit.startBoth();
    // A policy that exists when a leader starts waits for a whole interval, so this one must come later.
    await cluster.addPolicy('earlier', { nodeSelector: { matchLabels: { pool: 'none' } } });
    const policy = await api.create(o.policy('p', { limits: { nodesPerMinute: 1 } }));
    await cluster.status(
      policy,
      'one node is tainted',
      ({ nodes, problems }) => nodes.tainted === 1 && /a minute/.test(problems[0].message),
    );
    await reconciler.stop('SIGTERM');
    const [first] = having(o.LB);
    await cluster.slipTaintsOff(ref('Node', first));
    const successor = await kit.startReconciler();
    await successor.logged('updated a node');
    await cluster.status(
      await api.patch(policy, { spec: { fallback: { timeoutSeconds: 9 } } }),
      'it has looked at all',
      ({ nodes }) => nodes.tainted > 0,
    );
    t.same(having(o.LB), [first], 'the removed taint is back, and no other node has had its turn');

    await cluster.editPolicy(policy, { limits: { nodesPerMinute: 120 } });
    await cluster.editPolicy(policy, { nodeSelector: { matchLabels: { pool: 'typo' } } });
    t.match((await cluster.event(policy, 'NodesDeselected')).message, /any of the 4 node/);
    const times = successor
      .logs('updated a node')
      .slice(1)
      .map(({ time }) => Date.parse(time));
    t.equal(times.length, 7);
    t.ok(times[6] - times[0] >= 2500, 'three gains and four losses are spaced out');

    await cluster.editPolicy(policy, { nodeSelector: { matchLabels: { pool: 'lb' } } });
    await cluster.editPolicy(policy, { limits: { nodesPerMinute: 1 } });
    await cluster.delete(policy);
    await cluster.until('deleting it takes every taint off', () => having(o.LB).length === 0);
  },
);

for (const [taint, limits] of [
  [o.LB_EVICTING, { maxTaintedNodes: 2 }],
  [o.LB, { maxTaintedNodes: 2 }],
  [o.LB, { nodesPerMinute: 1 }],
]) {
  await servedStory(t, kit, `a ${taint.effect} policy that is resumed obeys ${Object.keys(limits)}`, async (t) => {
    const nodes = await cluster.addPool(poolOf(6));
    const policy = await cluster.addPolicy('p', { taints: [taint] });
    await cluster.condition(await api.patch(policy, { spec: { suspend: true } }), 'Ready', { reason: 'Suspended' });
    await Promise.all(nodes.map((node) => cluster.slipTaintsOff(node)));
    await cluster.until('no node is tainted', () => having(taint).length === 0);
    const peak = peakOf(t, taint);

    const resumed = await api.patch(policy, { spec: { suspend: false, limits } });
    const allowed = limits.maxTaintedNodes ?? 1;
    await cluster.status(resumed, 'the first nodes are tainted', (status) => status.nodes.tainted >= allowed);
    // By the time that a later policy has been to every node, the first has had its chance at each.
    await cluster.addPolicy('later', { taints: undefined, nodeLabels: { seen: 'yes' } });
    t.equal(peak.nodes, allowed);

    await cluster.editPolicy(policy, { limits: null });
    t.equal(peak.nodes, 6);
  });
}

for (const limits of [{ maxTaintedNodes: 1 }, { nodesPerMinute: 1 }]) {
  await story(t, cluster, `${Object.keys(limits)} holds if the removals are seen only after resuming`, async (t) => {
    const proxy = await startProxy(cluster);
    t.teardown(() => proxy.close());
    await kit.startBoth({ kubeconfig: proxy.kubeconfig, flags: ['--watch-timeout=1h'] });
    const nodes = await cluster.addPool(poolOf(6));
    const policy = await cluster.addPolicy('p');
    await cluster.condition(await api.patch(policy, { spec: { suspend: true } }), 'Ready', { reason: 'Suspended' });
    proxy.stall(({ path, query }) => path === '/api/v1/nodes' && query.watch);
    await Promise.all(nodes.map((node) => cluster.slipTaintsOff(node)));
    await cluster.until('no node is tainted', () => having(o.LB).length === 0);
    const peak = peakOf(t, o.LB);
    await cluster.ready(await api.patch(policy, { spec: { suspend: false, limits } }));

    proxy.cut();
    await cluster.until('a node is tainted', () => peak.nodes > 0);
    await cluster.addPolicy('later', { taints: undefined, nodeLabels: { seen: 'yes' } });
    t.equal(peak.nodes, 1);
  });
}

await servedStory(
  t,
  kit,
  'a dry run and plan show what a limit would stop, and kubectl warns of a missing one',
  async (t) => {
    await cluster.addPool(poolOf(5));
    const spec = { taints: [o.LB_EVICTING], limits: { maxTaintedNodes: 2 } };
    const plan = await cli('plan -f - --strict -o json', { input: JSON.stringify(o.policy('p', spec)) });
    t.match(plan, { code: 1, json: { nodes: { length: 2 }, problems: { length: 3, 0: { reason: 'LimitReached' } } } });

    const apply = (more) =>
      cluster.kubectl(['apply', '-f', '-'], {
        input: JSON.stringify(o.policy('p', { ...spec, mode: 'DryRun', ...more })),
      });
    t.equal((await apply()).stderr, '');
    const { status } = await cluster.status(
      await api.get(ref('TaintPolicy', 'p')),
      'it has a forecast',
      ({ dryRun }) => dryRun,
    );
    t.match(status.dryRun, { taintsAdded: { count: 2 }, nodesLimited: { count: 3 } });
    t.match(await apply({ limits: undefined }), { code: 0, stderr: /^Warning: .*NoExecute taint and no limit/ });
    t.equal((await apply({ limits: undefined, taintManagement: 'External' })).stderr, '');
  },
);

await servedStory(
  t,
  kit,
  'suspend closes the window, writes no node and releases nothing, while injection goes on',
  async (t) => {
    const namespace = await cluster.addNamespace();
    const dns = await api.create(o.daemonSet(namespace, 'dns'));
    const { policy, agent, node } = await heldWindow(cluster);
    await cluster.editPolicy(policy, { workloads: [o.entryFor(agent), o.entryFor(dns)] });
    await cluster.until('it is injected', async () => o.tolerationsOf(await api.get(dns)).length > 0);
    await lifted(cluster);

    const spec = {
      suspend: true,
      taints: [{ ...o.LB, value: 'new' }],
      nodeLabels: { a: 'b' },
      workloads: [o.entryFor(agent), { namespace, kind: 'Pod' }],
    };
    const suspended = await api.patch(policy, { spec });
    await cluster.condition(suspended, 'Ready', { status: 'False', reason: 'Suspended' });
    await cluster.windowsAreOver();
    t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
    await cluster.admits(o.pod(namespace, 'web'), (pod) => o.tolerationsOf(pod).length === 2);

    const bare = await api.patch(node, { spec: { taints: null } });
    t.notOk(bare.spec.taints, 'a taint can be removed by hand');
    await cluster.addPool(['lb-2']);
    await cluster.status(suspended, 'it has seen both nodes', ({ nodes }) => nodes.selected === 2);
    t.same(
      [(await api.get(node)).metadata.resourceVersion, cluster.taintsOn('lb-2')],
      [bare.metadata.resourceVersion, []],
    );
    t.same(o.tolerationsOf(await api.get(dns)), [o.tolerationFor(o.LB)]);

    // A window may lift the taint again at once.
    const isTainted = (one) => one.metadata.name === 'lb-2' && one.spec.taints?.some(({ value }) => value === 'new');
    const tainted = cluster.record(t, 'Node', isTainted);
    await cluster.editPolicy(policy, { suspend: false });
    await cluster.until('lb-2 is given the taint', () => tainted.length > 0);
    await api.patch(policy, { spec: { suspend: true } });
    await cluster.delete(policy);
    await cluster.hasTaints('lb-2', []);
  },
);
