// Promise 2: what the guard keeps out while a window is open.
import t from 'tap';
import { DRY_RUN, create } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';
import { crowd, heldWindow, lastWindow, refusedByGuard } from '../support/windows.ts';

const cluster = await ownClusterFor(t);
const { api, plane } = cluster;
const kit = await install(cluster);
const webhook = await kit.startWebhook();
const reconciler = await kit.startReconciler({ flags: ['--lease-duration=60s', '--restart-delay=1h'] });
await cluster.mirror.follow('Event', 'PersistentVolumeClaim');

for (const [name, provisioner] of Object.entries({ late: 'example.com/slow', local: 'kubernetes.io/no-provisioner' })) {
  await api.create({
    kind: 'StorageClass',
    metadata: { name },
    provisioner,
    volumeBindingMode: 'WaitForFirstConsumer',
  });
}

const binding = (name) => ({
  apiVersion: 'v1',
  kind: 'Binding',
  metadata: { name },
  target: { kind: 'Node', name: 'lb-1' },
});
const bind = (pod, options) => create(plane.client, `${api.path(pod)}/binding`, binding(pod.metadata.name), options);
const eventsIn = (namespace) =>
  cluster.mirror
    .all('Event', namespace)
    .map(({ message }) => message)
    .join('\n');

await story(t, cluster, 'a pod of high priority preempts nobody', async (t) => {
  await api.create({ kind: 'PriorityClass', metadata: { name: 'high' }, value: 1000 });
  const before = (namespace) => api.create(o.pod(namespace, 'resident', { nodeName: 'lb-1', cpu: '3' }));
  const { namespace, prepared: resident, policy } = await heldWindow(cluster, { before, node: { cpu: '4' } });
  // Once the scheduler sees the node open: 1.30 does not try a pod again for a node that is full.
  await refusedByGuard(cluster, await api.create(o.pod(namespace, 'scout')));
  const bully = await api.create(o.pod(namespace, 'bully', { priorityClassName: 'high', cpu: '3' }));
  const refusals = async () => (await cluster.kubectl(['get', '--raw', '/metrics'])).stdout;
  const isRefusal = /^apiserver_request_total\{code="403".*resource="pods".*subresource="status"/m;
  await cluster.until('the scheduler has tried to preempt', async () => isRefusal.test(await refusals()));

  await cluster.editPolicy(policy, { workloads: [] });
  await cluster.windowsAreOver();
  t.equal((await api.get(resident))?.metadata.uid, resident.metadata.uid);
  t.same(cluster.nodesOf(bully), []);
});

const SIZE = { storage: '1Gi' };
const claimSpec = (storageClassName) => ({
  storageClassName,
  accessModes: ['ReadWriteOnce'],
  resources: { requests: SIZE },
});
const selectedNode = (claim) => cluster.mirror.get(claim)?.metadata.annotations?.['volume.kubernetes.io/selected-node'];

async function podWithClaim(namespace, name, storageClass) {
  const claim = await api.create({
    kind: 'PersistentVolumeClaim',
    metadata: { namespace, name },
    spec: claimSpec(storageClass),
  });
  const pod = await api.create(
    o.pod(namespace, name, { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }] }),
  );
  return { claim, pod };
}

function volume(name, storageClassName, claim, hostname = 'lb-1') {
  const required = {
    nodeSelectorTerms: [{ matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [hostname] }] }],
  };
  const claimRef = claim && { namespace: claim.metadata.namespace, name: claim.metadata.name, uid: claim.metadata.uid };
  const spec = {
    storageClassName,
    accessModes: ['ReadWriteOnce'],
    capacity: SIZE,
    local: { path: '/data' },
    nodeAffinity: { required },
    claimRef,
  };
  return api.create({ kind: 'PersistentVolume', metadata: { name }, spec });
}

await story(t, cluster, 'a bystander cannot choose the node for a volume, and so be bound later', async (t) => {
  const local = await volume('spare', 'local', undefined, 'host-1');
  t.teardown(() => api.delete(local));
  const before = async (namespace) => {
    const pods = [await podWithClaim(namespace, 'dynamic', 'late'), await podWithClaim(namespace, 'static', 'local')];
    for (const { pod } of pods) await cluster.isUnschedulable(pod);
    return pods;
  };
  const { prepared } = await heldWindow(cluster, { before, node: { labels: { 'kubernetes.io/hostname': 'host-1' } } });
  for (const { pod } of prepared) await refusedByGuard(cluster, pod);
  t.equal(selectedNode(prepared[0].claim), undefined);
  t.equal((await api.get(local)).spec.claimRef, undefined);
});

await story(
  t,
  cluster,
  'protected pods with unbound claims get in, and the window does not wait for a volume',
  async (t) => {
    const namespace = await cluster.addNamespace({ optedIn: false });
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace }], fallback: { timeoutSeconds: 120 } });

    const { claim, pod } = await podWithClaim(namespace, 'dynamic', 'late');
    await lastWindow(cluster, policy, 'VolumeProvisioning');
    await cluster.windowsAreOver();
    t.equal(selectedNode(claim), 'lb-1');
    await volume('provisioned', 'late', claim);
    await cluster.runsOn(pod, ['lb-1']);

    await volume('existing', 'local');
    const volumes = [{ name: 'scratch', ephemeral: { volumeClaimTemplate: { spec: claimSpec('local') } } }];
    await cluster.runsOn(await api.create(o.daemonSet(namespace, 'agent', { volumes })), ['lb-1']);
  },
);

await story(t, cluster, 'unrelated pods go elsewhere while a window is open', async (t) => {
  const { namespace } = await heldWindow(cluster);
  await cluster.addNode('worker-1', { cpu: '4' });
  await api.create(o.pod(namespace, 'load', { nodeName: 'worker-1', cpu: '2' }));

  const web = await api.create(o.deployment(namespace, 'web', { cpu: '100m', spec: { replicas: 10 } }));
  await cluster.runsOn(web, Array(10).fill('worker-1'));
  t.same(cluster.taintsOn('lb-1'), ['taintkeeper.dev/window:PreferNoSchedule'], 'the window is still open');
});

await story(t, cluster, 'a pod that tolerates the taint waits for the window, and lands after it', async (t) => {
  const { namespace, letPodCome } = await heldWindow(cluster);
  const tolerations = [o.tolerationFor(o.LB)];
  const workloads = [
    o.pod(namespace, 'tolerant', { tolerations }),
    o.daemonSet(namespace, 'tolerant-agent', { tolerations }),
  ];
  for (const workload of workloads) await refusedByGuard(cluster, await api.create(workload));

  await letPodCome();
  for (const workload of workloads) await cluster.runsOn(workload, ['lb-1']);
  await cluster.windowsAreOver();
  t.equal(await reconciler.metric('taintkeeper_intruders_total'), 0);
});

await story(
  t,
  cluster,
  "a pod cannot pass by having a name like the DaemonSet's, and taintkeeper's own can",
  async (t) => {
    const before = async (namespace) => {
      const lookalike = await api.create(o.pod(namespace, 'agent-bcdfg'));
      await cluster.isUnschedulable(lookalike);
      return lookalike;
    };
    const { namespace, prepared } = await heldWindow(cluster, { before });
    await refusedByGuard(cluster, prepared);
    await t.rejects(api.create(o.pod(namespace, 'agent-hjklm')), /guard/);
    await t.resolves(api.create(o.pod(namespace, 'agent-debug'), DRY_RUN));

    const own = await api.create(
      o.pod('taintkeeper', 'taintkeeper-reconciler-1', { tolerations: [{ operator: 'Exists' }] }),
    );
    await cluster.runsOn(own, ['lb-1']);
    await api.delete(own);
  },
);

await story(t, cluster, 'a pod that gets in regardless is reported', async (t) => {
  const { namespace, policy, letPodCome } = await heldWindow(cluster, {
    before: (namespace) => api.create(o.pod(namespace, 'resident', { nodeName: 'lb-1' })),
  });
  await api.create(o.pod(namespace, 'direct', { nodeName: 'lb-1' }));
  await letPodCome();

  const { status } = await cluster.status(policy, 'it names the intruder', ({ lastWindow }) => lastWindow?.intruders);
  t.same(status.lastWindow.intruders, [`${namespace}/direct`]);
  t.equal(await reconciler.metric('taintkeeper_intruders_total'), 1);
  const kinds = () =>
    cluster.mirror
      .all('Event')
      .filter(({ reason }) => reason === 'Intruder')
      .map(({ involvedObject }) => involvedObject.kind);
  await cluster.until('the node and the policy have an Event', () => kinds().sort().join() === 'Node,TaintPolicy');
  t.ok(await api.get(ref('Pod', 'direct', namespace)), 'it is not evicted');
});

await story(t, cluster, 'a foreign daemon pod that waits for a hanging webhook still meets the guard', async (t) => {
  const namespace = await cluster.addNamespace();
  async function before() {
    await api.create(o.daemonSet(namespace, 'foreign'));
    webhook.child.kill('SIGSTOP');
    cluster.deferred.push(() => webhook.child.kill('SIGCONT'));
  }
  const { letPodCome } = await heldWindow(cluster, { before });
  await letPodCome();
  await cluster.until('its creation has ended', () => eventsIn(namespace));
  t.match(eventsIn(namespace), /for another DaemonSet only/);
  await cluster.windowsAreOver();
  t.same(cluster.mirror.all('Pod', namespace), []);
});

// Last, as the scheduler takes long to find a restarted API server.
await story(
  t,
  cluster,
  'waiting pods and foreign DaemonSets are refused, also across an API server restart',
  async (t) => {
    const { agent, prepared, letPodCome } = await heldWindow(cluster, { before: () => crowd(t, cluster) });
    await refusedByGuard(cluster, prepared.waiting);
    await cluster.until('the foreign DaemonSet is refused', () =>
      /for another DaemonSet only/.test(eventsIn(prepared.namespace)),
    );
    const [pod] = cluster.podsOf(prepared.waiting);
    await t.rejects(
      create(plane.client, `/api/v1/namespaces/${prepared.namespace}/bindings`, binding(pod.metadata.name)),
      /guard/,
    );

    // From the first request that the new API server takes, none gets through.
    let isDone = false;
    const answers = new Set();
    const knocking = async () => {
      while (!isDone)
        await bind(pod).then(
          () => answers.add('bound'),
          ({ message }) => answers.add(/guard/.test(message) ? 'guard' : 'down'),
        );
    };
    let knocked;
    await plane.restartApiServer(() => void (knocked = knocking()));
    await cluster.until('the new API server has refused', () => answers.has('guard'));
    isDone = true;
    await knocked;
    t.notOk(answers.has('bound'));

    await letPodCome();
    await cluster.runsOn(agent, ['lb-1']);
    await cluster.hasTaints('lb-1', [o.LB]);

    // A scheduler can take far longer than the usual delay to see that the taint is back.
    const STAYS = 'the API server may have restarted during a window, so its guard stays longer';
    await reconciler.logged(STAYS);
    await reconciler.stop();
    await t.rejects(bind(pod), /guard/);
    await kit.expireLease();
    await (await kit.startReconciler({ flags: ['--restart-delay=1s'] })).logged(STAYS);
    await cluster.windowsAreOver();
    t.same(prepared.strays, []);
  },
);
