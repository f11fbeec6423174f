// Promises 4 and 5: applying, editing and deleting a policy.
import t from 'tap';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t, { evictions: true });
const { api } = cluster;
await startDev(cluster, ['--disarm-delay=1s']);

const uids = (workload) =>
  cluster
    .podsOf(workload)
    .map(({ metadata }) => metadata.uid)
    .sort();
const version = ({ metadata }) => Number(metadata.resourceVersion);
const tolerates = (object, taint) => o.tolerationsOf(object).map(o.taintText).includes(o.taintText(taint));
const carries = (node, taint) => (node.spec.taints ?? []).map(o.taintText).includes(o.taintText(taint));

await story(
  t,
  cluster,
  'adding a NoExecute taint, then changing its value, costs no protected pod its place',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const [agent, web, db, stranger] = [
      o.daemonSet(namespace, 'agent'),
      o.deployment(namespace, 'web'),
      o.statefulSet(namespace, 'db'),
      o.pod(namespace, 'stranger'),
    ];
    const operator = await startOperator(cluster, agent, 'update');
    t.teardown(() => operator.stop());
    for (const workload of [web, db, stranger]) await api.create(workload);
    for (const workload of [agent, web, db, stranger]) await cluster.runsOn(workload, ['lb-1']);
    const before = [web, db].map(uids);
    const [nodes, templates] = [cluster.record(t, 'Node'), cluster.record(t, 'DaemonSet')];

    const policy = await cluster.addPolicy('p', {
      taints: [o.LB_EVICTING],
      workloads: [agent, web, db].map((one) => o.entryFor(one)),
    });
    await cluster.runsOn(stranger, []);
    await cluster.rolledOut(agent, ['lb-1']);
    t.same([web, db].map(uids), before, 'the stranger was evicted, and the protected pods were not');

    const changed = { ...o.LB_EVICTING, value: 'edge' };
    await api.create(o.pod(namespace, 'stranger', { tolerations: [o.tolerationFor(o.LB_EVICTING)] }));
    await cluster.runsOn(stranger, ['lb-1']);
    await cluster.editPolicy(policy, { taints: [changed] });
    await cluster.runsOn(stranger, []);
    await cluster.until('the old toleration is released', () => !tolerates(templates.at(-1), o.LB_EVICTING));
    await cluster.rolledOut(agent, ['lb-1']);
    t.same([web, db].map(uids), before);

    t.same(
      nodes.map(({ spec }) => spec.taints),
      [[o.LB_EVICTING], [changed]],
      'the swap was one write',
    );
    const added = templates.find((one) => tolerates(one, changed));
    const dropped = templates.find((one) => tolerates(one, changed) && !tolerates(one, o.LB_EVICTING));
    t.ok(version(templates.find((one) => tolerates(one, o.LB_EVICTING))) < version(nodes[0]), 'toleration, then taint');
    t.ok(version(added) < version(nodes[1]) && version(nodes[1]) < version(dropped), 'add, swap, drop');

    await cluster.delete(policy);
    await cluster.until(
      'the release is seen',
      () => !tolerates(templates.at(-1), changed) && !carries(nodes.at(-1), changed),
    );
    t.ok(
      version(nodes.at(-1)) <
        version(templates.find((one) => version(one) > version(dropped) && !tolerates(one, changed))),
    );
  },
);

await story(
  t,
  cluster,
  "changing a value that the admin set leaves it, and the DaemonSet's toleration for it",
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1'], { taints: [o.LB_EVICTING] });
    await cluster.addPool(['lb-2']);
    const agent = await api.create(o.daemonSet(namespace, 'agent'));
    const policy = await cluster.addPolicy('p', { taints: [o.LB_EVICTING], workloads: [o.entryFor(agent)] });
    const changed = { ...o.LB_EVICTING, value: 'edge' };

    const edited = await api.patch(policy, { spec: { taints: [changed] } });
    await cluster.hasTaints('lb-2', [changed]);
    await cluster.condition(edited, 'Ready', { reason: 'ValueConflict', message: /^node lb-1: .*left alone/ });
    t.same(
      o.tolerationsOf(await cluster.rolledOut(agent, ['lb-1', 'lb-2'])),
      [o.LB_EVICTING, changed].map(o.tolerationFor),
    );

    await cluster.setTaints(ref('Node', 'lb-1'), () => []);
    await cluster.hasTaints('lb-1', [changed]);
    await cluster.until(
      'the old toleration is released',
      () => o.tolerationsOf(cluster.mirror.get(agent)).length === 1,
    );
  },
);

await story(
  t,
  cluster,
  'a protected pod that cannot be given a toleration holds NoExecute back from its node',
  async (t) => {
    const namespace = await cluster.addNamespace({ optedIn: false });
    await cluster.addPool(['lb-1', 'lb-2']);
    const resident = await api.create(o.pod(namespace, 'resident', { nodeName: 'lb-1' }));
    const policy = await api.create(o.policy('p', { taints: [o.LB_EVICTING], workloads: [{ namespace }] }));

    await cluster.hasTaints('lb-2', [o.LB_EVICTING]);
    await cluster.condition(policy, 'Ready', {
      status: 'False',
      reason: 'TaintHeldBack',
      message: /^node lb-1: .*resident.*not opted in/,
    });
    t.same(cluster.taintsOn('lb-1'), []);

    await api.patch(ref('Namespace', namespace), { metadata: { labels: { 'taintkeeper.dev/inject': 'enabled' } } });
    await cluster.ready(policy);
    t.same(o.tolerationsOf(await api.get(resident)), [o.tolerationFor(o.LB_EVICTING)]);
  },
);

await story(t, cluster, 'what two policies want stays until neither does', async (t) => {
  const namespace = await cluster.addNamespace();
  const [node] = await cluster.addPool(['lb-1']);
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const spec = { workloads: [o.entryFor(agent)] };
  const [first, second] = [await cluster.addPolicy('first', spec), await cluster.addPolicy('second', spec)];
  const { generation } = (await api.get(agent)).metadata;
  const nodes = cluster.record(t, 'Node');

  await cluster.delete(first);
  t.ok(nodes.length > 0 && nodes.every((one) => carries(one, o.LB)));
  t.equal((await api.get(agent)).metadata.generation, generation);

  await cluster.delete(second);
  t.same((await api.get(node)).spec, node.spec);
  t.same(o.tolerationsOf(await api.get(agent)), []);
});

for (const [where, optsOut] of [
  ['by admission', false],
  ['in a namespace that has since opted out', true],
]) {
  await story(t, cluster, `a release ${where} leaves the list to its operator`, async (t) => {
    const namespace = await cluster.addNamespace();
    const theirs = (key) => o.daemonSet(namespace, 'agent', { tolerations: [{ key, operator: 'Exists' }] });
    const agent = await api.apply(theirs('a'), 'operator');
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
    await cluster.until('it is injected', () => tolerates(cluster.mirror.get(agent), o.LB));
    if (optsOut) {
      await api.patch(ref('Namespace', namespace), { metadata: { labels: { 'taintkeeper.dev/inject': null } } });
      await cluster.admits(o.daemonSet(namespace, 'probe'), () => true);
    }

    await cluster.delete(policy);
    const released = await api.get(agent);
    t.same(released.spec.template, agent.spec.template);
    t.same(Object.keys(released.metadata.annotations), ['deprecated.daemonset.template.generation']);
    const input = JSON.stringify({ apiVersion: 'apps/v1', ...theirs('b') });
    const unforced = await cluster.kubectl(['apply', '--server-side', '--field-manager=operator', '-f', '-'], {
      input,
    });
    t.match(unforced, { code: 0, stderr: /^$/ }, "the operator's next apply meets no conflict");
  });
}

await story(
  t,
  cluster,
  'a workload that is taken out of the policy loses its toleration, and the taint stays',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const agent = await api.create(o.daemonSet(namespace, 'agent'));
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
    // Ready can be true before the DaemonSet's own watch has delivered it, and WorkloadsCovered cannot.
    await cluster.covered(policy);
    await cluster.until('it is injected', async () => tolerates(await api.get(agent), o.LB));
    t.ok(tolerates(await api.get(agent), o.LB));

    await cluster.editPolicy(policy, { workloads: [] });
    await cluster.until('it is released', async () => !tolerates(await api.get(agent), o.LB));
    t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
  },
);

await story(
  t,
  cluster,
  "changing the key of an admin's taint leaves the DaemonSet its toleration for it",
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1'], { taints: [o.LB] });
    const agent = await api.create(o.daemonSet(namespace, 'agent'));
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
    const renamed = { ...o.LB, key: 'role' };
    await cluster.rolledOut(agent, ['lb-1']);

    await cluster.editPolicy(policy, { taints: [renamed] });
    t.same(o.tolerationsOf(await cluster.rolledOut(agent, ['lb-1'])), [o.LB, renamed].map(o.tolerationFor));

    await cluster.delete(policy);
    await cluster.until('both are released', () => o.tolerationsOf(cluster.mirror.get(agent)).length === 0);
  },
);

await story(t, cluster, "an owner's toleration with a time limit is never taken for ours", async (t) => {
  const namespace = await cluster.addNamespace();
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.addPolicy('p', { taints: [o.LB_EVICTING], workloads: [o.entryFor(agent)] });
  await cluster.until('it is injected', () => tolerates(cluster.mirror.get(agent), o.LB_EVICTING));
  const theirs = { ...o.tolerationFor(o.LB_EVICTING), tolerationSeconds: 60 };
  await api.update(agent, ({ spec }) => spec.template.spec.tolerations.push(theirs));

  await cluster.delete(policy);
  t.same(o.tolerationsOf(await api.get(agent)), [theirs]);
});

await story(t, cluster, 'a request for a release that got stored does not block the next', async (t) => {
  const namespace = await cluster.addNamespace();
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  await cluster.admits(o.daemonSet(namespace, 'agent'), (one) => tolerates(one, o.LB));
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const label = (value) =>
    api.patch(ref('Namespace', namespace), { metadata: { labels: { 'taintkeeper.dev/inject': value } } });
  await label(null);
  await cluster.until('the request is stored', async () => {
    const { metadata } = await api.patch(agent, { metadata: { annotations: { 'taintkeeper.dev/release': 'a:b' } } });
    return metadata.annotations['taintkeeper.dev/release'];
  });
  await label('enabled');

  await cluster.delete(policy);
  t.same(Object.keys((await api.get(agent)).metadata.annotations), ['deprecated.daemonset.template.generation']);
});
