// Windows on many nodes: what a batch shares, what it must not cost others, and what the first release left behind.
import t from 'tap';
import { installApi } from '../../cli/servers/dev-install.ts';
import { outlastSchedulerBacklog } from '../../reconciler/windows/guard/backlog.ts';
import { disarmFor, isGuardLive } from '../../reconciler/windows/guard/markers.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { MARKERS, NODES } from '../../shared/kube/resources.ts';
import { ref } from '../support/api.ts';
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { forbid } from '../support/rules.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { crowd, lastWindow, lifted, refusedByGuard } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api, plane } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const poolOf = (count) => Array.from({ length: count }, (_, i) => `lb-${String(i).padStart(2, '0')}`);
const hidden = () => cluster.addNamespace({ optedIn: false });
const guardedBy = (marker) => marker.metadata.annotations['taintkeeper.dev/nodes'].split(',');
const imageOf = (pod) => pod.spec.containers[0].image;

async function startLeader(flags = ['--disarm-delay=300ms']) {
  await kit.expireLease();
  return kit.startReconciler({ flags });
}

for (const [how, rollingUpdate] of Object.entries({
  surge: { maxSurge: '10%', maxUnavailable: 0 },
  'no surge': { maxUnavailable: '10%' },
})) {
  await story(
    t,
    cluster,
    `a pool is covered with few markers, also after a rollout by percentage with ${how}`,
    async (t) => {
      await startLeader();
      const names = poolOf(30);
      await cluster.addPool(names, { taints: [o.LB] });
      const { strays } = await crowd(t, cluster, 5);
      const agent = await api.create(
        o.daemonSet(await hidden(), 'agent', { spec: { updateStrategy: { rollingUpdate } } }),
      );
      const markers = cluster.record(t, 'LimitRange');
      const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { timeoutSeconds: 60 } });
      await cluster.runsOn(agent, names);
      t.ok(new Set(markers.map(({ metadata }) => metadata.uid)).size < names.length / 2);
      t.match((await cluster.covered(policy)).status.workloads, [
        { wayIn: 'Window', warning: /update strategy is not honoured.*misscheduled/ },
      ]);
      await cluster.windowsAreOver();

      // Its controller wants it on no node now, and ten percent of none would never start the rollout.
      await api.update(agent, ({ spec }) => (spec.template.spec.containers[0].image = 'example/app:2'));
      await cluster.until(
        'every node has the new image',
        () =>
          cluster.podsOf(agent).filter((pod) => pod.spec.nodeName && imageOf(pod) === 'example/app:2').length === 30,
      );
      await cluster.windowsAreOver();
      t.same(strays, []);
    },
  );
}

await story(t, cluster, 'plan warns of what windows cost a DaemonSet', async (t) => {
  await cluster.addPool(['lb-1']);
  const agent = await api.create(o.daemonSet(await hidden(), 'agent'));
  const input = JSON.stringify(o.policy('p', { workloads: [o.entryFor(agent)] }));
  t.match((await cli('plan -f -', { input })).said, /gets in by windows.*warning: its update strategy is not honoured/);
});

await story(
  t,
  cluster,
  'a node that refuses the closing write does not keep the rest of its batch guarded',
  async (t) => {
    await startLeader();
    const names = poolOf(3);
    const [stuck] = await cluster.addPool(names);
    const agent = o.daemonSet(await hidden(), 'agent', { serviceAccountName: 'none' });
    await cluster.addPolicy('p', {
      workloads: [o.entryFor(agent)],
      fallback: { maxOpenNodes: 3, timeoutSeconds: 120 },
    });
    await api.create(agent);
    for (const name of names) await lifted(cluster, name);
    const probe = () => api.patch(stuck, { metadata: { labels: { a: 'b' } } }, DRY_RUN);
    const relent = await forbid(cluster, {
      resources: ['nodes'],
      when: "object.metadata.name == 'lb-00'",
      message: 'frozen',
      probe,
    });

    await api.delete(agent);
    await cluster.until('only that node is guarded', () => cluster.markers().flatMap(guardedBy).join() === 'lb-00');
    await refusedByGuard(cluster, await api.create(o.pod(agent.metadata.namespace, 'bystander')));
    await relent();
    await cluster.windowsAreOver();
    for (const name of names) t.same(cluster.taintsOn(name), [o.taintText(o.LB)]);
  },
);

await story(t, cluster, 'a window that the first release left open is guarded, and then closed', async (t) => {
  const annotations = {
    'taintkeeper.dev/taints': 'worker=load-balancer:NoSchedule',
    'taintkeeper.dev/order': 'worker:NoSchedule',
    'taintkeeper.dev/hostname': 'lb-1',
    'taintkeeper.dev/policies': 'p',
    'taintkeeper.dev/pods': 'vendor/agent-?????',
    'taintkeeper.dev/daemonsets': 'vendor/agent',
    'taintkeeper.dev/lookalikes': '',
    'taintkeeper.dev/claims': '',
  };
  const [node] = await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const { waiting, strays } = await crowd(t, cluster, 3);
  const metadata = {
    namespace: 'taintkeeper',
    name: 'lb-1',
    labels: { [o.WINDOW]: 'marker' },
    finalizers: ['taintkeeper.dev/close'],
    annotations,
  };
  const marker = await api.create({ kind: 'LimitRange', metadata, spec: { limits: [] } });
  await cluster.until('the guard sees it', () => isGuardLive(plane.client, MARKERS.parse(marker)));
  const open = { deadline: '2030-01-01T00:00:00.000Z', lifted: [o.LB], order: ['worker:NoSchedule'] };
  await api.patch(node, {
    metadata: { annotations: { [o.WINDOW]: JSON.stringify({ v: 1, id: marker.metadata.uid, open }) } },
    spec: { taints: [{ key: o.WINDOW, effect: 'PreferNoSchedule' }] },
  });
  await refusedByGuard(cluster, waiting);

  await startLeader();
  await cluster.windowsAreOver();
  t.same([cluster.taintsOn('lb-1'), strays], [[o.taintText(o.LB)], []]);
});

await story(
  t,
  cluster,
  "no batch opens behind the first release's guard, which would protect only one of its nodes",
  async (t) => {
    const guard = ref('ValidatingAdmissionPolicy', 'taintkeeper-guard');
    await api.update(guard, ({ spec }) => (spec.validations.at(-1).message = 'the guard is live'));
    cluster.deferred.push(() => installApi(plane.client, 'test'));
    await cluster.until('doctor finds it out of date', async () =>
      /from an older release/.test((await cli('doctor')).said),
    );
    await startLeader();
    await cluster.addPool(poolOf(2), { taints: [o.LB] });
    const agent = await api.create(o.daemonSet(await hidden(), 'agent'));
    const markers = cluster.record(t, 'LimitRange');
    const policy = await api.create(o.policy('p', { workloads: [o.entryFor(agent)] }));
    t.equal((await lastWindow(cluster, policy, 'GuardNotLive')).status.lastWindow.node, 'lb-00');
    t.same(guardedBy(markers[0]), poolOf(2));
  },
);

await story(t, cluster, 'no window opens for a pod that the node has no room for', async (t) => {
  await startLeader();
  const namespace = await hidden();
  await cluster.addPool(['lb-1'], { cpu: '4' });
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  const markers = cluster.record(t, 'LimitRange');
  const says = (message) => cluster.condition(policy, 'WorkloadsCovered', { reason: 'NodeDoesNotFit', message });
  const huge = await api.create(o.pod(namespace, 'huge', { cpu: '4001m' }));
  await says(/requests more cpu than the node has/);
  await cluster.delete(huge);

  const resident = await api.create(o.pod(namespace, 'resident', { cpu: '3', nodeName: 'lb-1' }));
  const large = await api.create(o.pod(namespace, 'large', { cpu: '2' }));
  await says(/a lack of cpu rules the node out/);
  t.same(markers, []);
  await cluster.delete(resident);
  await cluster.runsOn(large, ['lb-1']);
});

await story(t, cluster, 'a stream of windows on one node does not starve a pod with its own toleration', async (t) => {
  await startLeader(['--disarm-delay=2s']);
  const namespace = await hidden();
  await cluster.addPool(['lb-1'], { pods: '250' });
  await cluster.addPolicy('p', { workloads: [{ namespace }] });
  let [count, streams] = [0, true];
  // Each marker brings on another pod, so that one is always waiting by the time that the guard is gone.
  cluster.record(
    t,
    'LimitRange',
    ({ metadata }) => streams && !metadata.deletionTimestamp && void api.create(o.pod(namespace, `job-${++count}`)),
  );
  await api.create(o.pod(namespace, 'job-0'));
  await cluster.until('windows follow each other', () => count >= 2 && cluster.markers().length > 0);
  const router = await api.create(o.pod(await hidden(), 'router', { tolerations: [o.LB] }));
  await cluster.runsOn(router, ['lb-1']);
  streams = false;
  t.ok(count >= 2);
});

await story(
  t,
  cluster,
  'the wait to disarm counts only the pods that the scheduler could place on a guarded node',
  async (t) => {
    const namespace = await hidden();
    const [node] = await cluster.addPool(['lb-1'], { taints: [o.LB] });
    const add = (name, count, spec) =>
      Promise.all(
        Array.from({ length: count }, (_, i) =>
          api.create(o.pod(namespace, `${name}-${i}`, { labels: { app: name }, ...spec })),
        ),
      );
    await add('gated', 30, { schedulingGates: [{ name: 'example.com/queue' }] });
    for (const [name, count, spec] of [
      ['elsewhere', 40, { nodeSelector: { pool: 'other' } }],
      ['huge', 20, { cpu: '100' }],
      ['bystander', 5],
    ]) {
      await add(name, count, spec);
      await cluster.isUnschedulable(o.deployment(namespace, name), count);
    }
    const pauses = [];
    const context = {
      client: plane.client,
      clock: { pause: async (ms) => pauses.push(ms) },
      signal: new AbortController().signal,
    };
    await outlastSchedulerBacklog(context, 1000, [NODES.parse(node)]);
    await outlastSchedulerBacklog(context, 1000);
    t.same(pauses, [1000 + 5 * 40, 1000 + 65 * 40]);
  },
);

await story(t, cluster, 'a proof fails once another leader has released some nodes of the marker', async (t) => {
  const metadata = {
    namespace: 'taintkeeper',
    name: 'a',
    labels: { [o.WINDOW]: 'marker' },
    annotations: { 'taintkeeper.dev/nodes': 'a,b', 'taintkeeper.dev/hostname': 'a,b' },
  };
  const created = await api.create({ kind: 'LimitRange', metadata, spec: { limits: [] } });
  const marker = MARKERS.parse(created);
  await cluster.until('the guard sees it', () => isGuardLive(plane.client, marker));
  await disarmFor(plane.client, marker, ['a']);
  t.notOk(await isGuardLive(plane.client, marker));
  t.ok(await isGuardLive(plane.client, { ...marker, nodes: ['b'] }));
  await api.delete(created);
});
