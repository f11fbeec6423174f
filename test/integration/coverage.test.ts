// Promise 10: a job that fails is never green.
import t from 'tap';
import { ref } from '../support/api.ts';
import { commandsFor } from '../support/cli.ts';
import { withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);
const { reconciler } = await kit.startBoth();

const uncovered = (policy, reason, message = /./) =>
  cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason, message });

await story(
  t,
  cluster,
  "a DaemonSet that someone else's taint strands is named by status, kubectl and check",
  async (t) => {
    const [, node] = await cluster.addPool(['lb-1', 'lb-2']);
    const agent = await api.create(o.daemonSet(await cluster.addNamespace(), 'agent'));
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
    t.match((await cluster.event(agent, 'DaemonSetRolled')).message, /added a toleration for worker/);
    await cluster.rolledOut(agent, ['lb-1', 'lb-2']);

    await cluster.setTaints(node, (taints) => [...taints, { key: 'fpga', effect: 'NoExecute' }]);
    await uncovered(policy, 'KeptOffByTaint', /1 of 2 nodes, missing from lb-2.*fpga:NoExecute/);
    t.match((await cluster.kubectl(['get', 'taintpolicy'])).stdout, /True +False +KeptOffByTaint/);
    t.match(await cli('check lb-2 --covered'), { code: 1, said: /cannot pass fpga:NoExecute/ });
    t.equal(await reconciler.metric('taintkeeper_workloads_uncovered'), 1);

    await cluster.covered(await cluster.editPolicy(policy, { workloads: [o.entryFor(agent, { optional: true })] }));
    t.match(await cli('check lb-2 --covered'), { code: 0 });
  },
);

await story(t, cluster, 'a third-party DaemonSet that makes no pod for the node is not covered', async (t) => {
  const namespace = await cluster.addNamespace();
  await Promise.all([cluster.addPool(['lb-1']), cluster.addNode('worker')]);
  const policy = await cluster.addPolicy('p', {
    workloads: [{ namespace, apiGroup: 'example.com', kind: 'DaemonSet', name: 'probe' }],
  });
  const ownerReferences = [
    { apiVersion: 'example.com/v1', kind: 'DaemonSet', name: 'probe', uid: 'u', controller: true },
  ];
  const podOn = (nodeName) => api.create(withMeta(o.pod(namespace, nodeName, { nodeName }), { ownerReferences }));
  await podOn('worker');
  await uncovered(policy, 'TemplateLacksToleration', /its own template needs a toleration for worker=load-balancer/);
  t.match(await cli('check lb-1 --covered'), { code: 1, said: /probe has no pod here/ });
  await podOn('lb-1');
  await cluster.covered(policy);
  t.match(await cli('check lb-1 --covered'), { code: 0 });
});

await story(
  t,
  cluster,
  'while a swap is held back, new pods pass the old taint, by injection and by a window',
  async (t) => {
    const [open, closed] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
    await cluster.addPool(['lb-1']);
    const resident = await api.create(o.pod(closed, 'resident', { nodeName: 'lb-1' }));
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace: open }, { namespace: closed }] });
    await cluster.condition(await api.patch(policy, { spec: { taints: [o.LB_EVICTING] } }), 'Ready', {
      reason: 'TaintHeldBack',
    });

    const admitted = await cluster.admits(o.pod(open, 'new'), (pod) => o.tolerationsOf(pod).length === 2);
    t.same(o.tolerationsOf(admitted), [o.LB_EVICTING, o.LB].map(o.tolerationFor));
    const guest = await api.create(o.pod(closed, 'guest'));
    for (const pod of [await api.create(o.pod(open, 'web')), guest]) await cluster.runsOn(pod, ['lb-1']);

    await Promise.all([resident, guest].map((pod) => cluster.delete(pod)));
    await cluster.hasTaints('lb-1', [o.LB_EVICTING]);
    await cluster.admits(o.pod(open, 'new'), (pod) => o.tolerationsOf(pod).length === 1);
  },
);

await story(
  t,
  cluster,
  'an operator that keeps replacing a pod is named, and podInjection: Disabled ends that',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
    const seed = o.pod(namespace, 'seed-0');
    const operate = async () => o.tolerationsOf(await api.create(seed)).length === 0 || void (await api.delete(seed));
    await cluster.admits(seed, (pod) => o.tolerationsOf(pod).length > 0);
    await cluster.until('the fight is reported', async () => {
      await operate();
      return cluster.mirror.get(policy).status.reason === 'OperatorFight';
    });
    await uncovered(policy, 'OperatorFight', /seed-0.*podInjection: Disabled/);
    t.match(await cli('status'), { code: 1, said: /keep being replaced/ });

    await cluster.editPolicy(policy, { workloads: [{ namespace, podInjection: 'Disabled' }] });
    await cluster.until('the operator is content', operate);
    await cluster.runsOn(seed, ['lb-1']);
    t.match((await cluster.covered(policy)).status.workloads, [{ wayIn: 'Window', reason: 'PodInjectionDisabled' }]);
    t.same(o.tolerationsOf(await api.get(seed)), []);
  },
);

await story(t, cluster, "so is one that keeps restarting a DaemonSet's pods", async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
  let restarts = 0;
  await cluster.until('the fight is reported', async () => {
    await cluster.rolledOut(agent, ['lb-1']);
    await api.patch(agent, { spec: { template: { metadata: { annotations: { restartedAt: String(++restarts) } } } } });
    return cluster.mirror.get(policy).status.reason === 'OperatorFight';
  });
  t.ok(restarts >= 10, 'a few rollouts are no fight');
  t.equal(await reconciler.metric(`taintkeeper_operator_fight{namespace="${namespace}"`), 1);
});

await story(t, cluster, 'namespaces that keep changing do not delay a NoExecute taint', async (t) => {
  const namespace = await cluster.addNamespace({ labels: { team: 'a' } });
  await cluster.addPool(['lb-1']);
  await api.create(
    o.policy('p', { taints: [o.LB_EVICTING], workloads: [{ namespaceSelector: { matchLabels: { team: 'a' } } }] }),
  );
  let count = 0;
  await cluster.until('the taint is on', async () => {
    await api.patch(ref('Namespace', namespace), { metadata: { labels: { churn: String(++count) } } });
    return cluster.taintsOn('lb-1').length > 0;
  });
  t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB_EVICTING)]);
});

await story(
  t,
  cluster,
  'a dry run and cleanup foresee the daemon pods that a change of labels displaces',
  async (t) => {
    const namespace = await cluster.addNamespace({ optedIn: false });
    await cluster.addPool(['lb-1']);
    const avoiding = { matchExpressions: [{ key: 'quiet', operator: 'DoesNotExist' }] };
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [avoiding] } },
    };
    const noisy = await api.create(o.daemonSet(namespace, 'noisy', { affinity }));
    const follower = await api.create(o.daemonSet(namespace, 'follower', { nodeSelector: { tier: 'edge' } }));
    await cluster.addPolicy('tier', { taints: [], nodeLabels: { tier: 'edge' } });
    for (const one of [noisy, follower]) await cluster.runsOn(one, ['lb-1']);

    const dry = await cluster.addPolicy('quiet', { mode: 'DryRun', taints: [], nodeLabels: { quiet: 'yes' } });
    const { status } = await cluster.status(dry, 'a pod would go', ({ dryRun }) => dryRun.podsEvicted.count === 1);
    t.match(status.dryRun.podsEvicted.samples, [/noisy-/]);
    t.match((await cli('cleanup --dry-run -o json')).json.podsEvicted, { length: 1, 0: { name: /follower-/ } });
  },
);
