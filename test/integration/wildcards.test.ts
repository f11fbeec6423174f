// Policies for any taint, for Kubernetes' own taints, and for how long a pod stays.
import { commandsFor, folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';
import t from 'tap';

const cluster = await clusterFor(t, { evictions: true });
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const ANY = { operator: 'Exists' };
const GPU = { key: 'gpu', effect: 'NoSchedule' };
const LOST = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' };
const everywhere = (taints, workloads) => ({
  nodeSelector: { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'Exists' }] },
  taintManagement: 'External',
  taints,
  workloads,
});
const firstFor = ({ key }, { spec }) => spec.tolerations.find((toleration) => toleration.key === key);

await servedStory(t, kit, 'one policy puts an agent on every pool, present and future', async (t, { webhook }) => {
  const namespace = await cluster.addNamespace();
  await Promise.all([cluster.addNode('w-1'), cluster.addNode('gpu-1', { taints: [GPU] })]);
  const agent = o.daemonSet(namespace, 'agent');
  const operator = await startOperator(cluster, agent, 'update');
  const policy = await cluster.addPolicy('any', everywhere([ANY], [{ namespace, kind: 'DaemonSet' }]));
  const before = await cluster.rolledOut(agent, ['gpu-1', 'w-1']);
  t.same([o.tolerationsOf(before), before.metadata.annotations[o.INJECTED]], [[ANY], '*=*:*']);

  await cluster.addNode('new-1', { taints: [{ key: 'example.com/new', value: 'x', effect: 'NoExecute' }] });
  await cluster.addPolicy('lb', { workloads: [{ namespace }] });
  await cluster.addPool(['lb-1']);
  await operator.revert();
  const after = await cluster.rolledOut(agent, ['gpu-1', 'lb-1', 'new-1', 'w-1']);
  t.equal(after.metadata.generation, before.metadata.generation, 'it has not rolled again');
  await cluster.status(policy, 'all four count', ({ workloads }) => workloads[0].placed === 4);

  operator.stop();
  await webhook.stop();
  await t.rejects(operator.revert(), /reverts\.taintkeeper\.dev/, 'a revert waits for the webhook');
  await kit.startWebhook();
  await cluster.delete(policy);
  const released = await api.get(agent);
  t.same(o.tolerationsOf(released), [o.tolerationFor(o.LB)], "the other policy's toleration takes its place");
});

await servedStory(t, kit, "a wildcard has no say in another policy's windows", async (t) => {
  const [monitoring, vendor] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  await cluster.addPolicy('any', everywhere([ANY], [{ namespace: monitoring, kind: 'DaemonSet' }]));
  await cluster.addPolicy('lb', { workloads: [{ namespace: vendor }] });
  await t.resolves(cluster.runsOn(await api.create(o.daemonSet(vendor, 'agent')), ['lb-1']));
  await cluster.windowsAreOver();
});

await servedStory(t, kit, 'a policy that drops its wildcard keeps its places, and stops passing cordons', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addNode('gpu-1', { taints: [GPU] });
  const policy = await cluster.addPolicy('any', everywhere([ANY], [{ namespace }]));
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  await cluster.rolledOut(agent, ['gpu-1']);
  const wanted = [o.LB, GPU].map(o.tolerationFor);
  const isNarrowed = (object) => JSON.stringify(o.tolerationsOf(object)) === JSON.stringify(wanted);
  const versions = cluster.record(t, 'DaemonSet');
  await cluster.editPolicy(policy, { taints: [o.LB] });
  await cluster.until('the template is narrowed', () => isNarrowed(cluster.mirror.get(agent)));
  await cluster.admits(o.pod(namespace, 'a'), isNarrowed);
  t.ok(versions.every((version) => o.tolerationsOf(version).some(({ key = 'gpu' }) => key === 'gpu')));
});

await servedStory(t, kit, 'a former wildcard claims no taint, and an entry that leaves it is released', async (t) => {
  const [namespace, vendor] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
  const candidate = { key: 'DeletionCandidateOfClusterAutoscaler', value: '1', effect: 'PreferNoSchedule' };
  await Promise.all([
    cluster.addPool(['lb-1'], { taints: [o.LB, candidate] }),
    cluster.addPool(['lb-2'], { taints: [GPU] }),
  ]);
  await cluster.addPolicy('lb', { workloads: [{ namespace, optional: true }, { namespace: vendor }] });
  const policy = await cluster.addPolicy('any', everywhere([ANY], [{ namespace }]));
  const agent = o.daemonSet(namespace, 'agent');
  await cluster.admits(agent, (admitted) => JSON.stringify(o.tolerationsOf(admitted)) === JSON.stringify([ANY]));
  await api.create(agent);
  await cluster.editPolicy(policy, { workloads: [] });
  await cluster.until(
    'the wildcard is released',
    () => cluster.mirror.get(agent).metadata.annotations[o.INJECTED] === o.taintText(o.LB),
  );

  const { status } = await cluster.editPolicy(policy, { taints: [GPU] });
  t.same(status.appliedTaints, ['gpu:NoSchedule', `${o.taintText(o.LB)} (by wildcard)`]);
  await cluster.runsOn(await api.create(o.daemonSet(vendor, 'agent')), ['lb-1']);
  await cluster.windowsAreOver();
});

await servedStory(t, kit, "Kubernetes' own taint is tolerated, and never touched", async (t) => {
  const namespace = await cluster.addNamespace();
  const cordon = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
  await api.patch(await cluster.addNode('w-1'), { spec: { unschedulable: true } });
  await cluster.hasTaints('w-1', [cordon]);
  const older = await api.create(o.pod(namespace, 'older'));
  await cluster.isUnschedulable(older);
  const policy = await cluster.addPolicy('p', everywhere([cordon], [{ namespace }]));
  await cluster.until('it is repaired', () => firstFor(cordon, cluster.mirror.get(older)));
  await cluster.runsOn(await api.create(o.pod(namespace, 'newer')), ['w-1']);
  await cluster.delete(policy);
  t.same(cluster.taintsOn('w-1'), [o.taintText(cordon)]);
});

await servedStory(t, kit, "a time limit wins over Kubernetes' default, for new pods only", async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addNode('w-1');
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const older = await api.create(o.pod(namespace, 'older'));
  const policy = await cluster.addPolicy('p', everywhere([{ ...LOST, tolerationSeconds: 30 }], [{ namespace }]));
  await cluster.admits(o.pod(namespace, 'a'), (pod) => firstFor(LOST, pod).tolerationSeconds === 30);
  // PodTolerationRestriction merges the tolerations of a pod with requests, and drops a shorter one as redundant.
  t.match(firstFor(LOST, await api.create(o.pod(namespace, 'sized', { cpu: '1' }))), { tolerationSeconds: 30 });

  const { status } = await cluster.status(policy, 'the others run', ({ coverage }) => coverage.covered === 2);
  t.match(status, { reason: 'TimeLimitMissing', coverage: { workloads: 3 } });
  t.same(
    status.workloads.filter(({ warning }) => warning).map(({ name }) => name),
    ['older'],
  );
  t.same((await api.get(older)).spec.tolerations, older.spec.tolerations);
  t.equal((await api.get(agent)).metadata.generation, 1);

  await cluster.editPolicy(policy, { taints: [LOST] });
  await api.patch(agent, {});
  t.equal((await api.get(agent)).metadata.generation, 1, 'nor does staying for ever change a DaemonSet');
  await api.patch({ kind: 'Namespace', metadata: { name: namespace } }, { metadata: { labels: null } });
  await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'NamespaceNotOptedIn' });
});

await servedStory(t, kit, 'a pod is evicted when its time is up, and a daemon pod is not', async (t) => {
  const namespace = await cluster.addNamespace();
  const node = await cluster.addNode('w-1');
  const policy = await cluster.addPolicy('p', {
    taints: [{ ...o.LB_EVICTING, tolerationSeconds: 1 }],
    workloads: [{ namespace }],
  });
  await cluster.admits(o.pod(namespace, 'a'), (pod) => firstFor(o.LB, pod));
  const pod = await api.create(
    o.pod(namespace, 'a', { tolerations: [{ ...o.tolerationFor(o.LB_EVICTING), tolerationSeconds: 3600 }] }),
  );
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  await Promise.all([cluster.runsOn(pod, ['w-1']), cluster.rolledOut(agent, ['w-1'])]);
  const [daemonPod] = cluster.podsOf(agent);

  await api.patch(node, { metadata: { labels: { pool: 'lb' } } });
  await cluster.hasTaints('w-1', [o.LB_EVICTING]);
  await cluster.runsOn(pod, []);
  await cluster.ready(policy);
  t.same(o.tolerationsOf(await api.get(daemonPod)), [o.tolerationFor(o.LB_EVICTING)]);
});

await story(t, cluster, 'plan warns of a wildcard for pods that are not per-node', async (t) => {
  const namespace = await cluster.addNamespace();
  async function warnings(taint, ...workloads) {
    const folder = folderWith({ 'p.json': JSON.stringify(o.policy('p', everywhere([taint], workloads))) });
    return (await cli(`plan -f ${folder} -o json`)).json.warnings.flatMap(({ kind, message }) =>
      kind === 'WildcardPassesCordons' ? message : [],
    );
  }
  t.match(await warnings(ANY, { namespace, kind: 'DaemonSet' }, { namespace }), [/workloads\[1\].* pass cordons/]);
  t.same(await warnings(ANY, { namespace, perNode: true }), []);
  t.same(await warnings({ ...ANY, effect: 'NoExecute' }, { namespace }), []);
});
