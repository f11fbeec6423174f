// Beside an autoscaler: taints that it must know of, and pods that it must find a place for.
import { join } from 'node:path';
import t from 'tap';
import { ref } from '../support/api.ts';
import { commandsFor, folderWith, taintkeeper } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';
import { addStandIn, launchNode, nodePool, runPatchIn } from '../support/stand-ins.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const command = commandsFor(cluster);

const plan = (objects, ...flags) =>
  command(['plan', '-f', '-', '-o', 'json', ...flags], { input: objects.map((one) => JSON.stringify(one)).join('\n') });
const kindsIn = ({ json }) => json.warnings.map(({ kind }) => kind);
const isUndeclared = (policy, message) =>
  cluster.condition(policy, 'Ready', { status: 'False', reason: 'TaintNotDeclared', message });
const hasToleration = (pod) => o.tolerationsOf(cluster.mirror.get(pod)).length > 0;

await servedStory(
  t,
  kit,
  'a NodePool that comes later and lacks the taint is named, with a patch that works',
  async (t, { reconciler }) => {
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', {});
    const other = { key: 'other', effect: 'NoSchedule' };
    const pool = await addStandIn(cluster, nodePool('lb', { taints: [other] }));
    await addStandIn(cluster, nodePool('general'));
    await isUndeclared(policy, /NodePool lb .* lacks worker=load-balancer:NoSchedule in its taints/);
    t.equal(await reconciler.metric('taintkeeper_policy_undeclared_node_pools{policy="p"}'), 1);

    const planned = await plan([o.policy('p', {})], '--fail-on-warnings');
    t.same([planned.code, kindsIn(planned)], [1, ['TaintNotDeclared']]);
    const doctor = await command('doctor');
    t.match(doctor.said, /NodePool lb .* makes Karpenter replace the NodePool's nodes/);
    t.equal((await api.get(pool)).metadata.resourceVersion, pool.metadata.resourceVersion, 'nothing has written it');

    t.match(await runPatchIn(cluster, doctor.stdout), { code: 0 });
    t.same((await api.get(pool)).spec.template.spec.taints, [other, o.LB]);
    await cluster.ready(policy);
    t.same(kindsIn(await plan([o.policy('p', {})])), []);
  },
);

await servedStory(t, kit, "a gate's taint belongs in startupTaints", async (t) => {
  const pool = await addStandIn(cluster, nodePool('lb', { taints: [o.LB] }));
  const gate = o.policy('p', { until: { mode: 'BootstrapOnly', allocatable: ['example.com/a'] } });
  const policy = await api.create(gate);
  await isUndeclared(policy, /in its startupTaints/);
  t.match(await runPatchIn(cluster, (await command('plan -f -', { input: JSON.stringify(gate) })).stdout), { code: 0 });
  t.same((await api.get(pool)).spec.template.spec, { taints: [], startupTaints: [o.LB] });
  await cluster.ready(policy);
});

await story(t, cluster, 'NodePools that the reconciler may not read are no error', async (t) => {
  await addStandIn(cluster, nodePool('lb'));
  const roles = await api.list('ClusterRole');
  const role = roles.find(({ rules }) => rules?.some(({ resources }) => resources?.includes('nodepools')));
  await api.patch(role, { rules: role.rules.filter(({ resources }) => !resources.includes('nodepools')) });
  cluster.deferred.push(() => api.patch(role, { rules: role.rules }));
  const kubeconfig = `--kubeconfig=${kit.kubeconfigOf('reconciler')}`;
  await cluster.until('the right is gone', async () => (await cluster.kubectl([kubeconfig, 'get', 'nodepools'])).code);
  const { reconciler } = await kit.startBoth();
  await cluster.addPool(['lb-1']);
  await cluster.addPolicy('p', {});
  t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
  t.notMatch(reconciler.lines.join('\n'), /nodepool/i);
  const { json } = await command('plan -f - -o json', {
    input: JSON.stringify(o.policy('p', {})),
    kubeconfig: kit.kubeconfigOf('reconciler'),
  });
  t.match(JSON.stringify(json.unchecked), /NodePools could not be listed/);
});

await story(t, cluster, 'a taint that the NodePool declares stays when the policy goes', async (t) => {
  const pool = await addStandIn(cluster, nodePool('lb', { taints: [o.LB] }));
  await kit.startBoth();
  const policy = await cluster.addPolicy('p', {});
  await cluster.admits(o.node('probe', { labels: { pool: 'lb' } }), ({ spec }) => spec.taints.length > 1);
  await launchNode(cluster, pool, 'bought');
  await cluster.addPool(['by-hand']);
  await cluster.status(policy, 'both are tainted', ({ nodes }) => nodes.tainted === 2);
  await cluster.delete(policy);
  await cluster.hasTaints('by-hand', []);
  const { spec, metadata } = await api.get(ref('Node', 'bought'));
  t.same([spec.taints, metadata.annotations?.[o.OWNED]], [[o.LB], undefined]);
});

await story(t, cluster, 'a pool that is scaled to zero is no mistake, if a NodePool can grow it', async (t) => {
  await cluster.addNode('w-1');
  const policy = o.policy('p', { workloads: [{ namespace: await cluster.addNamespace(), placement: 'Required' }] });
  const pool = await addStandIn(cluster, nodePool('lb', { taints: [o.LB], limits: { cpu: '0' } }));
  t.same(kindsIn(await plan([policy])), ['NoNodesSelected']);
  await api.patch(pool, { spec: { limits: null } });
  const { said, code } = await command('plan -f - --fail-on-warnings', { input: JSON.stringify(policy) });
  t.match([code, said], [0, /its pods wait for NodePool lb to add a node/]);
  const misspelt = o.policy('p', { nodeSelector: { matchLabels: { 'karpenter.sh/nodpool': 'lb' } } });
  t.same(kindsIn(await plan([misspelt])), ['NoNodesSelected']);
});

await story(t, cluster, 'plan counts a NodePool as room, in the cluster and in a dump', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { cpu: '1' });
  await cluster.addNode('w-1');
  const web = await api.create(o.deployment(namespace, 'web', { cpu: '1', spec: { replicas: 3 } }));
  await cluster.until('it runs', () => cluster.nodesOf(web).length === 3);
  const policy = o.policy('p', { workloads: [{ namespace, placement: 'Required' }] });
  t.same(kindsIn(await plan([policy])), ['NoRoom']);

  const pool = await addStandIn(cluster, nodePool('lb', { taints: [o.LB], limits: { cpu: '1' } }));
  t.same(kindsIn(await plan([policy])), ['NoRoom'], 'its limits leave room for one pod, and two are short');
  await api.patch(pool, { spec: { limits: null } });
  t.same(kindsIn(await plan([policy])), []);

  await api.patch(pool, { spec: { template: { spec: { taints: null } } } });
  const { stdout } = await cluster.kubectl(['get', 'nodes,ns,ds,deploy,pods,nodepools', '-A', '-o', 'json']);
  const folder = folderWith({ 'state.json': stdout, 'policy.json': JSON.stringify(policy) });
  const files = ['-f', join(folder, 'policy.json'), '--state', join(folder, 'state.json')];
  t.same(kindsIn(await taintkeeper(['plan', ...files, '-o', 'json'])), ['TaintNotDeclared']);
});

await servedStory(t, kit, 'the signs of another autoscaler get the advice to declare the taint', async (t) => {
  await cluster.addPolicy('p', {});
  const outsider = await api.create(o.deployment(await cluster.addNamespace(), 'outsider'));
  await cluster.isUnschedulable(outsider);
  await cluster.addPool(['lb-1', 'lb-2'], { taints: [o.LB] });
  t.notMatch((await command('audit')).said, /Declare the taint/, 'two nodes are no sign');
  await cluster.addPool(['lb-3'], { taints: [o.LB] });
  const { json } = await command('audit -o json');
  t.match(json.findings, [{ kind: 'NodesBoughtInVain' }]);
  t.notMatch(JSON.stringify(json.suggestions), /outsider/);
  for (const name of ['audit', 'doctor'])
    t.match((await command(name)).said, /Declare the taint .* Do not let the pod in/);
});

await story(t, cluster, "running pods on the policy's nodes get its NoSchedule toleration, as plan says", async (t) => {
  const [namespace, disabled] = [await cluster.addNamespace(), await cluster.addNamespace()];
  await Promise.all([cluster.addPool(['lb-1']), cluster.addNode('w-1')]);
  const podOn = (where, name, node) =>
    api.create(o.pod(where, name, { nodeSelector: { 'kubernetes.io/hostname': node } }));
  const others = [await podOn(disabled, 'a-disabled', 'lb-1'), await podOn(namespace, 'a-elsewhere', 'w-1')];
  const running = await podOn(namespace, 'running', 'lb-1');
  for (const pod of [...others, running]) await cluster.until('it is bound', () => cluster.nodesOf(pod).length);
  const workloads = [{ namespace }, { namespace: disabled, podInjection: 'Disabled' }];
  const patched = async (more) =>
    (await plan([o.policy('p', { workloads, ...more })])).json.podsRepaired.map(({ name }) => name);
  t.same(await patched({}), [`${namespace}/running`]);
  t.same(await patched({ suspend: true }), []);

  await kit.startBoth();
  await cluster.addPolicy('p', { workloads });
  await cluster.until('the pod has it', () => hasToleration(running));
  t.same(o.tolerationsOf(cluster.mirror.get(running)), [o.tolerationFor(o.LB)]);
  t.same(others.map(hasToleration), [false, false]);
});

await servedStory(t, kit, 'steering leaves out a requirement that every node meets', async (t) => {
  const namespace = await cluster.addNamespace();
  const matchExpressions = [{ key: 'kubernetes.io/hostname', operator: 'Exists' }];
  await cluster.addPolicy('p', {
    nodeSelector: { matchLabels: { pool: 'lb' }, matchExpressions },
    workloads: [{ namespace, placement: 'Required' }],
  });
  const { spec } = await cluster.admits(o.pod(namespace, 'a'), ({ spec }) => spec.affinity);
  t.same(spec.affinity.nodeAffinity[o.REQUIRED].nodeSelectorTerms, [
    { matchExpressions: [{ key: 'pool', operator: 'In', values: ['lb'] }] },
  ]);
});

await story(t, cluster, 'a pool that grows for its pods stays green, and one that cannot turns red', async (t) => {
  const pool = await addStandIn(cluster, nodePool('lb', { taints: [o.LB] }));
  await kit.startBoth();
  const namespace = await cluster.addNamespace();
  await launchNode(cluster, pool, 'lb-1');
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace, placement: 'Required' }, o.entryFor(agent)] });
  await cluster.admits(o.pod(namespace, 'probe'), ({ spec }) => spec.affinity);
  await cluster.rolledOut(agent, ['lb-1']);
  const web = await api.create(o.deployment(namespace, 'web', { cpu: '40' }));
  await cluster.runsOn(web, ['lb-1']);
  await cluster.condition(policy, 'WorkloadsCovered', { reason: 'AllCovered' });

  const versions = cluster.record(t, 'TaintPolicy');
  await api.patch(web, { spec: { replicas: 2 } });
  await cluster.isUnschedulable(web);
  await cluster.condition(policy, 'WorkloadsCovered', { status: 'True', reason: 'ScalingUp' });
  await launchNode(cluster, pool, 'lb-2');
  await Promise.all([cluster.runsOn(web, ['lb-1', 'lb-2']), cluster.rolledOut(agent, ['lb-1', 'lb-2'])]);
  await cluster.condition(policy, 'WorkloadsCovered', { reason: 'AllCovered' });
  t.same(
    versions.flatMap(({ status }) => status.conditions).filter(({ status }) => status !== 'True'),
    [],
  );

  await api.patch(pool, { spec: { limits: { cpu: '1' } } });
  await api.patch(web, { spec: { replicas: 3 } });
  await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'PodsMissing' });
});
