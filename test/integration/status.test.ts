// What people and tools read: status, Events and metrics.
import t from 'tap';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const dev = await startDev(cluster, ['--disarm-delay=300ms']);
await cluster.mirror.follow('Event');

const eventsOn = ({ metadata }) =>
  cluster.mirror.all('Event').filter(({ involvedObject }) => involvedObject.uid === metadata.uid);
const hasEvent = (object, reason, message) =>
  cluster.until(`${object.metadata.name} has the Event ${reason}`, () =>
    eventsOn(object).some((event) => event.reason === reason && message.test(event.message)),
  );

await story(t, cluster, 'a DaemonSet that shows 4 of 4 is on 4 of 7, and status names the three', async (t) => {
  const agent = o.daemonSet(await cluster.addNamespace({ optedIn: false }), 'agent');
  const workers = ['worker-1', 'worker-2', 'worker-3', 'worker-4'];
  await Promise.all(workers.map((name) => cluster.addNode(name)));
  await cluster.addPool(['lb-1', 'lb-2', 'lb-3'], { taints: [o.LB] });
  await cluster.rolledOut(await api.create(agent), workers);

  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { mode: 'None' } });
  const { status } = await cluster.condition(policy, 'WorkloadsCovered', {
    status: 'False',
    reason: 'NamespaceNotOptedIn',
    message: /on 4 of 7 nodes, missing from lb-1, lb-2, lb-3: .*kubectl label namespace/,
  });
  t.match(status.workloads, [
    { name: 'agent', wayIn: 'None', desired: 7, placed: 4, missingNodes: ['lb-1', 'lb-2', 'lb-3'] },
  ]);
  const table = (await cluster.kubectl(['get', 'taintpolicies'])).stdout.split('\n');
  t.match(table, [
    /^NAME +MODE +NODES +TAINTED +READY +COVERED +REASON +AGE$/,
    /^p +Enforce +3 +3 +True +False +NamespaceNotOptedIn /,
  ]);
});

await story(t, cluster, 'a policy is Ready before its workloads exist, and says how each gets in', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const workloads = [
    o.daemonSet(namespace, 'injected'),
    o.daemonSet(namespace, 'tolerant', { tolerations: [{ operator: 'Exists' }] }),
    o.deployment(namespace, 'idle', { spec: { replicas: 0 } }),
  ];
  await api.create(workloads[2]);
  const policy = await api.create(o.policy('p', { workloads: workloads.map((one) => o.entryFor(one)) }));
  const wait = (type) => cluster.kubectl(['wait', `--for=condition=${type}`, 'taintpolicy/p', '--timeout=60s']);

  t.equal((await wait('Ready')).code, 0);
  t.same((await api.get(ref('Node', 'lb-1'))).spec.taints, [o.LB]);
  await cluster.condition(policy, 'WorkloadsCovered', {
    reason: 'WorkloadNotFound',
    message: /injected: it does not exist; .* \(and 1 more/,
  });
  for (const workload of workloads.slice(0, 2)) await api.create(workload);
  t.equal((await wait('WorkloadsCovered')).code, 0);
  t.match((await api.get(policy)).status.workloads, [
    { name: 'injected', wayIn: 'Injection', desired: 1, placed: 1 },
    { name: 'tolerant', wayIn: 'OwnToleration', desired: 1, placed: 1 },
    { name: 'idle', desired: 0 },
  ]);
});

await story(t, cluster, 'each change has an Event and a metric, and no metric names a node or a pod', async (t) => {
  const [namespace, hidden] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
  const [node] = await cluster.addPool(['lb-1']);
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }, { namespace: hidden }] });
  await hasEvent(node, 'NodeUpdated', /^added taint worker=load-balancer:NoSchedule for policy p$/);
  await hasEvent(policy, 'NodesUpdated', /on lb-1$/);
  await hasEvent(policy, 'TolerationsAdded', /agent$/);
  await cluster.until('it counts as uncovered', () => dev.metric('taintkeeper_workloads_uncovered{policy="p"}'));

  await cluster.slipTaintsOff(node);
  await hasEvent(node, 'DriftRepaired', /someone had removed/);
  await cluster.runsOn(await api.create(o.pod(hidden, 'guest')), ['lb-1']);
  for (const object of [node, policy]) {
    await hasEvent(object, 'WindowOpened', /guest$/);
    await hasEvent(object, 'WindowClosed', /PodBound/);
  }
  await cluster.rolledOut(agent, ['lb-1']);
  await cluster.windowsAreOver();
  await cluster.covered(policy);

  for (const [series, value] of Object.entries({
    'drift_total{field="taints"}': 1,
    'node_writes_total{step="lift",result="written"}': 1,
    'windows_total{outcome="PodBound"}': 1,
    window_lifted_seconds_count: 1,
    'policy_ready{policy="p"}': 1,
    'policy_nodes{policy="p",state="tainted"}': 1,
    'workloads_uncovered{policy="p"}': 0,
    windows_open: 0,
    leader: 1,
  })) {
    t.equal(await dev.metric(`taintkeeper_${series}`), value, series);
  }
  const exposed = async () => (await dev.ask('/metrics')).text;
  t.match(await exposed(), /^taintkeeper_admissions_total\{kind="Pod",result="unchanged"\} [1-9]/m);
  t.match(await exposed(), /^taintkeeper_queue_depth\{queue="nodes"\} 0$/m);
  t.notMatch(await exposed(), /lb-1|guest/);

  await cluster.delete(policy);
  await cluster.until("the policy's series are gone", async () => !(await exposed()).includes('policy="p"'));
});

await story(t, cluster, 'a change to many nodes does not flood', async (t) => {
  const nodes = await cluster.addPool(Array.from({ length: 100 }, (_, i) => `lb-${i}`));
  const policy = await cluster.addPolicy('p', {});
  await hasEvent(policy, 'NodesUpdated', /on \d+ nodes$/);
  t.ok(nodes.flatMap(eventsOn).length < 50);
  t.ok(eventsOn(policy).length < 10);
});

await story(t, cluster, 'a policy that this version cannot read is reported, and what it added is left', async (t) => {
  const [node] = await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', {});
  const other = await cluster.addPolicy('other', { nodeSelector: { matchLabels: { pool: 'none' } } });
  // As the CRD of a later release might.
  await api.update(ref('CustomResourceDefinition', 'taintpolicies.taintkeeper.dev'), ({ spec }) => {
    spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.future = { type: 'string' };
  });
  // Again and again, as the field is pruned, also from open watches, until the new schema is served everywhere.
  for (const one of [policy, other]) {
    await cluster.until('it is reported', async () => {
      const { reason, message } = o.conditionOf(
        await api.patch(one, { spec: { future: String(Date.now()) } }),
        'Ready',
      );
      return reason === 'InvalidPolicy' && message.includes('future');
    });
  }

  await api.delete(policy);
  await cluster.delete(other);
  t.same((await api.get(node)).spec.taints, [o.LB]);
  t.ok(await api.get(policy), 'it is kept while a node names it');
});
