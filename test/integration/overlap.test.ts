// Promise 5 where policies overlap, and where an edit is a mistake.
import t from 'tap';
import * as o from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t, { evictions: true });
const { api } = cluster;
await startDev(cluster, ['--disarm-delay=1s']);

const CHANGED = { ...o.LB_EVICTING, value: 'edge' };
const ANY_VALUE = { key: o.LB.key, operator: 'Exists', effect: 'NoExecute' };
const uidsOf = (workload) => cluster.podsOf(workload).map(({ metadata }) => metadata.uid);
const toleratedBy = async (daemonSet) => o.tolerationsOf(await api.get(daemonSet)).map(o.taintText);
const isHeldBack = (policy) =>
  cluster.status(policy, 'the taint is held back', ({ problems = [] }) =>
    problems.some(({ message }) => /would evict .*policy guests protects it.*list the taint there too/.test(message)),
  );
const keeps = (policy, message) =>
  cluster.status(policy, 'a release is held', ({ workloads }) =>
    workloads.some((one) => one.reason === 'ReleaseHeld' && message.test(one.message)),
  );

/** A second team's policy, and its workloads running on the pool. */
async function addGuests(spec) {
  const namespace = await cluster.addNamespace();
  const guests = await cluster.addPolicy('guests', { workloads: [{ namespace }], ...spec });
  await cluster.admits(o.pod(namespace, 'probe'), (pod) => o.tolerationsOf(pod).length > 0);
  const [db, agent] = [
    await api.create(o.deployment(namespace, 'db')),
    await api.create(o.daemonSet(namespace, 'agent')),
  ];
  await cluster.runsOn(db, ['lb-1']);
  await cluster.rolledOut(agent, ['lb-1']);
  return { guests, db, agent };
}

for (const [change, before, after, taintManagement] of [
  ['value', o.LB_EVICTING, CHANGED, 'Managed'],
  ['value', o.LB_EVICTING, CHANGED, 'External'],
  ['effect', o.LB, o.LB_EVICTING, 'External'],
]) {
  await story(t, cluster, `a new ${change} waits for the guests of a ${taintManagement} policy`, async (t) => {
    await cluster.addPool(['lb-1']);
    const pool = await cluster.addPolicy('a-pool', { taints: [before] });
    const { guests, db, agent } = await addGuests({ taints: [before], taintManagement });
    const pods = uidsOf(db);

    const edited = await api.patch(pool, { spec: { taints: [after] } });
    t.equal((await isHeldBack(edited)).status.reason, 'TaintHeldBack');
    await isHeldBack(guests);
    await cluster.hasTaints('lb-1', [before]);

    await cluster.editPolicy(guests, { taints: [after] });
    await cluster.hasTaints('lb-1', [after]);
    await cluster.rolledOut(agent, ['lb-1']);
    await cluster.covered(await cluster.ready(edited));
    t.same(uidsOf(db), pods);
  });
}

await story(t, cluster, 'guests that change their taint first keep the old toleration', async (t) => {
  await cluster.addPool(['lb-1']);
  const pool = await cluster.addPolicy('a-pool', { taints: [o.LB_EVICTING] });
  const { guests, agent } = await addGuests({ taints: [o.LB_EVICTING], taintManagement: 'External' });
  const [nodes, templates] = [cluster.record(t, 'Node'), cluster.record(t, 'DaemonSet')];

  await cluster.editPolicy(guests, { taints: [CHANGED] });
  await cluster.until('it has the new toleration', async () => (await toleratedBy(agent)).length === 2);
  await cluster.editPolicy(pool, { taints: [CHANGED] });
  const isReleased = (one) => !o.tolerationsOf(one).some(({ value }) => value === o.LB.value);
  const release = await cluster.until('the old one is released', () => templates.find(isReleased));
  const swap = await cluster.until('the swap is seen', () =>
    nodes.find(({ spec }) => spec.taints[0].value === CHANGED.value),
  );
  t.ok(Number(release.metadata.resourceVersion) > Number(swap.metadata.resourceVersion), 'after the old taint went');
  t.same(await toleratedBy(agent), [o.taintText(CHANGED)]);
  await cluster.rolledOut(agent, ['lb-1']);
});

await story(t, cluster, 'a policy about other keys holds nothing back', async (t) => {
  await cluster.addPool(['lb-1']);
  const lost = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute', tolerationSeconds: 30 };
  const namespace = await cluster.addNamespace();
  await cluster.addPolicy('failover', { taints: [lost], taintManagement: 'External', workloads: [{ namespace }] });
  const web = await api.create(o.pod(namespace, 'web'));
  await cluster.runsOn(web, ['lb-1']);

  await cluster.addPolicy('pool', { taints: [o.LB_EVICTING] });
  await cluster.runsOn(web, []);
  t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB_EVICTING)]);
});

await story(t, cluster, 'a wide toleration stays while no narrow one can take its place', async (t) => {
  await cluster.addPool(['lb-1'], { taints: [o.LB_EVICTING] });
  const { guests, agent } = await addGuests({ taints: [ANY_VALUE], taintManagement: 'External' });
  const [pods, entry] = [uidsOf(agent), o.entryFor(agent)];

  const spec = { taints: [o.LB_EVICTING], workloads: [{ ...entry, templateInjection: 'Disabled' }] };
  await keeps(await api.patch(guests, { spec }), /needs that to pass worker=load-balancer:NoExecute on lb-1/);
  t.same(uidsOf(agent), pods);

  await cluster.covered(await cluster.editPolicy(guests, { workloads: [entry] }));
  const narrow = o.taintText(o.LB_EVICTING);
  await cluster.until('only the narrow one is left', async () => (await toleratedBy(agent)).join() === narrow);
  await cluster.rolledOut(agent, ['lb-1']);
});

await story(t, cluster, 'a wildcard that is narrowed is swapped in one write', async (t) => {
  await cluster.addPool(['lb-1'], { taints: [o.LB_EVICTING] });
  const { guests, agent } = await addGuests({ taints: [{ operator: 'Exists' }], taintManagement: 'External' });
  const templates = cluster.record(t, 'DaemonSet');

  await cluster.editPolicy(guests, { taints: [o.LB_EVICTING] });
  const isNarrow = (one) => o.tolerationsOf(one).map(o.taintText).join() === o.taintText(o.LB_EVICTING);
  await cluster.until('only the narrow one is left', () => templates.some(isNarrow));
  await cluster.rolledOut(agent, ['lb-1']);
  t.ok(templates.every((one) => o.tolerationsOf(one).length > 0));
});

await story(t, cluster, 'a misspelt entry releases nothing, but deleting its policy does', async (t) => {
  await cluster.addPool(['lb-1']);
  const { guests, agent } = await addGuests({ taints: [o.LB_EVICTING] });
  const pods = uidsOf(agent);

  for (const typo of [{ name: 'agnet' }, { namespace: 'nowhere' }, { kind: 'StatefulSet' }]) {
    const edited = await api.patch(guests, { spec: { workloads: [o.entryFor(agent, typo)] } });
    await cluster.condition(edited, 'WorkloadsCovered', {
      reason: 'WorkloadNotFound',
      message: /releases no toleration/,
    });
    await keeps(edited, /workloads\[0\] of policy guests matches nothing/);
    t.same(uidsOf(agent), pods);
  }

  await cluster.delete(guests);
  t.same(await toleratedBy(agent), []);
});
