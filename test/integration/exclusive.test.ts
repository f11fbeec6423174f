// Exclusive pools: what is reported, steered away and refused, and what the commands say of it.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import { commandsFor, folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const CONFIGURATION = ref('ValidatingWebhookConfiguration', 'taintkeeper');
const RESERVED = /are reserved for the workloads that TaintPolicy p lists/;
const ALL = o.TOLERATES_ALL;
const intruded = (policy) => cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'Intruders' });
const isSteered = ({ metadata }) => metadata.annotations?.[o.STEERED];
const plan = (spec, flags) => cli(`plan -f ${folderWith({ 'p.json': JSON.stringify(o.policy('p', spec)) })} ${flags}`);
const tried = (object) => api.create(object, DRY_RUN);
const kubectlCreate = (pod) =>
  cluster.kubectl(['create', '-f', '-'], { input: JSON.stringify({ apiVersion: 'v1', ...pod }) });

async function stage(nodes = ['lb-1']) {
  const [inside, outside] = await Promise.all([
    cluster.addNamespace(),
    cluster.addNamespace({ optedIn: false }),
    cluster.addPool(nodes),
    cluster.addNode('w-1', { labels: { role: 'general' } }),
  ]);
  return { inside, outside };
}

/** Returns a function that says by how much the webhook's counter has grown since. */
async function countRefusals(webhook, result) {
  const total = () => webhook.metric(`taintkeeper_pool_refusals_total{policy="p",result="${result}"}`);
  const before = await total();
  return async () => (await total()) - before;
}

async function enforce(outside, spec) {
  const policy = await cluster.addPolicy('p', { exclusive: 'Enforce', ...spec });
  await cluster.refuses('an intruder', () => tried(o.pod(outside, 'probe', ALL)));
  return policy;
}

await servedStory(
  t,
  kit,
  'Report names the intruders of every namespace, and only warns',
  async (t, { reconciler, webhook }) => {
    const { inside, outside } = await stage();
    const counted = await countRefusals(webhook, 'warned');
    const old = await api.create(o.pod(outside, 'old', o.ON_POOL));
    await cluster.runsOn(old, ['lb-1']);
    const mirror = o.pod(outside, 'static', { nodeName: 'lb-1' });
    mirror.metadata.annotations = { 'kubernetes.io/config.mirror': 'x' };
    const exempt = [mirror, ...['kube-system', 'taintkeeper'].map((name) => o.pod(name, 'own', { nodeName: 'lb-1' }))];
    for (const pod of exempt) await api.create(pod);
    cluster.deferred.push(() => Promise.all(exempt.map((pod) => api.delete(pod))));
    const policy = await cluster.addPolicy('p', { exclusive: 'Report' });
    t.match((await intruded(policy)).status.workloads, [{ name: 'old', message: /runs in the exclusive pool/ }]);

    const warned = await kubectlCreate(o.pod(inside, 'new', { ...ALL, ...o.ON_POOL }));
    t.match(warned, { code: 0, stderr: RESERVED });
    // An owner can be forged. Only the annotation makes a mirror pod, which no kubelet runs.
    const forged = o.pod(outside, 'forged', { nodeName: 'lb-1' });
    const { uid } = (await api.get(ref('Node', 'lb-1'))).metadata;
    forged.metadata.ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name: 'lb-1', uid, controller: true }];
    await api.create(forged);
    await cluster.status(policy, 'all three are named', ({ coverage }) => coverage.workloads === 3);
    t.equal(await reconciler.metric('taintkeeper_pool_intruders{policy="p"}'), 3);
    t.equal(await counted(), 2);
    const { code, json } = await cli('status p -o json');
    t.match(
      [code, json.policies[0].status.reason, json.policies[0].misplaced.filter(({ why }) => why === 'Intruder').length],
      [1, 'Intruders', 2],
    );

    // Another policy may list them, as long as it selects their node.
    const guests = (nodeSelector) => ({
      nodeSelector,
      taintManagement: 'External',
      workloads: [{ namespace: inside }, { namespace: outside }],
    });
    const other = await cluster.addPolicy('guests', guests({ matchLabels: { role: 'general' } }));
    t.equal((await cli('status p -o json')).json.policies[0].status.reason, 'Intruders');
    await cluster.editPolicy(other, guests({ matchLabels: { role: null, pool: 'lb' } }));
    await cluster.covered(policy);
  },
);

await servedStory(
  t,
  kit,
  'the pods of a node that joins the pool, by its labels or by an edit, are found',
  async (t) => {
    const { outside } = await stage();
    await cluster.addNode('w-2', { labels: { pool: 'other' } });
    const [first, second] = await Promise.all(
      ['w-1', 'w-2'].map((nodeName) => api.create(o.pod(outside, `on-${nodeName}`, { nodeName }))),
    );
    const policy = await cluster.covered(await cluster.addPolicy('p', { exclusive: 'Report' }));
    await api.patch(ref('Node', 'w-1'), { metadata: { labels: { pool: 'lb' } } });
    await intruded(policy);
    await api.delete(first);
    await cluster.covered(policy);
    const verdicts = cluster.record(t, 'TaintPolicy', ({ status }) => status.observedGeneration > 1);
    await intruded(await api.patch(policy, { spec: { nodeSelector: { matchLabels: { pool: 'other' } } } }));
    t.notOk(
      verdicts.some((one) => o.conditionOf(one, 'WorkloadsCovered').status === 'True'),
      `${second.metadata.name} was never overlooked`,
    );
  },
);

await servedStory(t, kit, 'Enforce steers away where it may, and refuses elsewhere', async (t, { webhook }) => {
  const { inside, outside } = await stage();
  const counted = await countRefusals(webhook, 'refused');
  const waiting = await api.create(
    o.pod(outside, 'waiting', { ...o.ON_POOL, schedulingGates: [{ name: 'example.com/x' }] }),
  );
  const policy = await enforce(outside, { workloads: [{ namespace: inside, kind: 'Deployment', name: 'listed' }] });
  await cluster.runsOn(await api.create(o.deployment(inside, 'listed', o.ON_POOL)), ['lb-1']);
  await cluster.runsOn(
    await api.create(o.deployment(inside, 'web', { ...ALL, spec: { replicas: 4 } })),
    Array(4).fill('w-1'),
  );
  await cluster.rolledOut(await api.create(o.daemonSet(inside, 'agent', ALL)), ['w-1']);
  t.match(
    (await cli(`explain deploy/web -n ${inside}`)).said,
    'it is steered away from the exclusive pool of policy p',
  );

  const refusal = await api.create(o.pod(outside, 'a', ALL)).catch((error) => error);
  t.match(refusal, {
    status: 403,
    message: new RegExp(
      `the nodes with pool=lb ${RESERVED.source}.*tolerates worker=load-balancer:NoSchedule.*add it to spec.workloads.*pool notin \\(lb\\)`,
    ),
  });
  await t.rejects(api.create(o.daemonSet(outside, 'agent', ALL)), RESERVED);
  await t.rejects(api.create(o.pod(inside, 'named', { nodeName: 'lb-1' })), /is made for one of them, lb-1/);
  await t.rejects(
    api.patch(waiting, { spec: { tolerations: [...waiting.spec.tolerations, ...ALL.tolerations] } }),
    RESERVED,
  );
  t.equal(await counted(), 4);
  await t.resolves(
    tried(o.pod(outside, 'a', { ...ALL, ...o.requiring([{ key: 'pool', operator: 'NotIn', values: ['lb'] }]) })),
  );
  await t.resolves(tried(o.pod('kube-system', 'a', ALL)));

  const calls = await webhook.metric('taintkeeper_validations_total');
  const plain = await api.create(o.pod(outside, 'plain'));
  await cluster.rolledOut(await api.create(o.daemonSet(outside, 'plain-agent')), ['w-1']);
  await api.patch(plain, { metadata: { labels: { a: 'b' } } });
  t.equal(await webhook.metric('taintkeeper_validations_total'), calls, 'ordinary pods cost no call');

  t.match(await kubectlCreate(o.pod(inside, 'eager', { ...ALL, ...o.ON_POOL })), {
    stderr: /kept off the nodes that TaintPolicy p/,
  });
  const { status } = await cluster.status(
    policy,
    'it is named',
    ({ workloads }) => workloads[0].reason === 'NoNodeLeft',
  );
  t.equal(o.conditionOf({ status }, 'WorkloadsCovered').status, 'True');

  await api.patch(policy, { spec: { suspend: true } });
  await t.resolves(
    cluster.admits(o.pod(outside, 'a', ALL), () => true),
    'a suspended policy refuses nothing',
  );
});

await servedStory(t, kit, 'intruders that run stay until someone moves them, and plan names each first', async (t) => {
  const { inside, outside } = await stage();
  await api.patch(ref('Node', 'w-1'), { spec: { unschedulable: true } });
  const tolerant = { tolerations: [o.tolerationFor(o.LB)] };
  const [web, stuck] = await Promise.all(
    [inside, outside].map((where) => api.create(o.deployment(where, 'web', tolerant))),
  );
  for (const one of [web, stuck]) await cluster.runsOn(one, ['lb-1']);
  await api.patch(ref('Node', 'w-1'), { spec: { unschedulable: false } });
  const agents = await Promise.all([inside, outside].map((where) => api.create(o.daemonSet(where, 'network', ALL))));
  for (const agent of agents) await cluster.rolledOut(agent, ['lb-1', 'w-1']);

  const { code, json } = await plan({ exclusive: 'Enforce' }, '--fail-on-warnings -o json');
  t.same(
    json.shutOut
      .map(({ workload, fate }) => `${workload} ${fate}`)
      .map((line) => line.replace(inside, 'in').replace(outside, 'out')),
    [
      ...[inside, outside].sort().map((name) => `DaemonSet ${name === inside ? 'in' : 'out'}/network Refused`),
      ...[inside, outside]
        .sort()
        .map((name) => (name === inside ? 'Deployment in/web SteeredAway' : 'Deployment out/web Refused')),
    ],
  );
  t.match([code, json.warnings[0], json.podsEvicted.length], [1, { kind: 'RefusedByPool', workload: /^DaemonSet/ }, 0]);

  const uids = () =>
    cluster.mirror
      .all('Pod')
      .map(({ metadata }) => metadata.uid)
      .sort();
  const before = uids();
  const policy = await enforce(outside);
  await cluster.status(policy, 'all four are named', ({ coverage }) => coverage.workloads - coverage.covered === 4);
  for (const agent of agents) t.notOk(isSteered(await api.patch(agent, { metadata: { labels: { a: 'b' } } })));
  t.same(uids(), before);
  t.match((await cli(`explain deploy/web -n ${outside}`)).said, 'the exclusive policy p refuses its pods');

  const { moved, left } = (await cli('relocate p --yes --force -o json')).json;
  t.match([moved, left.length], [[{ workload: `Deployment ${inside}/web`, why: 'Intruder' }], 3]);
  t.match(JSON.stringify(left), /would refuse its replacement/);
  t.same([cluster.nodesOf(web), cluster.nodesOf(stuck)], [['w-1'], ['lb-1']]);

  // A rollout replaces the pods in any case, and would stall on a node where they are refused.
  const newImage = { spec: { template: { spec: { containers: [{ name: 'main', image: 'example/app:2' }] } } } };
  await cluster.rolledOut(await api.patch(agents[0], newImage), ['w-1']);
  await t.resolves(api.patch(agents[1], newImage), 'an intruder can still be edited');
  await cluster.editPolicy(policy, { workloads: agents.map((agent) => o.entryFor(agent)) });
  for (const agent of agents) t.notOk(isSteered(await cluster.rolledOut(agent, ['lb-1', 'w-1'])));
});

await servedStory(t, kit, 'a DaemonSet with no pod in the pool is steered away, or else reported', async (t) => {
  const { inside, outside } = await stage([]);
  const choosy = { ...ALL, nodeSelector: { disk: 'ssd' } };
  const [early, refused] = await Promise.all(
    [inside, outside].map((where) => api.create(o.daemonSet(where, 'agent', ALL))),
  );
  const policy = await enforce(outside);
  const late = await api.create(o.daemonSet(inside, 'late', choosy));
  t.notOk(isSteered(late), 'nothing shows yet that it could get in');
  await cluster.addPool(['lb-1'], { labels: { disk: 'ssd' } });
  for (const agent of [early, late])
    await cluster.until('it is steered away', () => isSteered(cluster.mirror.get(agent)));
  const { status } = await cluster.status(policy, 'one is left', ({ coverage }) => coverage.workloads === 1);
  t.match(status, { reason: 'DaemonSetRefused', workloads: [{ namespace: outside, name: 'agent' }] });

  const files = folderWith({
    'all.json': JSON.stringify({
      apiVersion: 'v1',
      kind: 'List',
      items: [o.policy('p', { exclusive: 'Enforce' }), refused],
    }),
  });
  t.match(
    (await cli(`plan -f ${files} -o json`)).json.warnings,
    [{ kind: 'RefusedByPool' }],
    'applying it could roll it',
  );
  await api.delete(refused);
  await cluster.covered(policy);
});

await servedStory(
  t,
  kit,
  'a pool that grows keeps its exclusions, and evicts no daemon pod from its new nodes',
  async (t) => {
    const { inside, outside } = await stage();
    await cluster.addNode('lb-2', { labels: { pool: 'second' } });
    const policy = await enforce(outside);
    const onDelete = {
      ...ALL,
      ...o.requiring([{ key: 'pool', operator: 'NotIn', values: ['second'] }]),
      spec: { updateStrategy: { type: 'OnDelete' } },
    };
    const [patient, resident] = await Promise.all([
      api.create(o.daemonSet(inside, 'patient', onDelete)),
      api.create(o.daemonSet(inside, 'resident', ALL)),
    ]);
    await cluster.runsOn(resident, ['lb-2', 'w-1']);
    const matchExpressions = [{ key: 'pool', operator: 'In', values: ['lb', 'second'] }];
    await intruded(await api.patch(policy, { spec: { nodeSelector: { matchLabels: null, matchExpressions } } }));
    await cluster.until('it has the new exclusion', () => isSteered(cluster.mirror.get(patient))?.includes('second'));
    t.same([isSteered(await api.get(resident)), cluster.nodesOf(resident)], [isSteered(resident), ['lb-2', 'w-1']]);
  },
);

await servedStory(t, kit, "someone else's taint does not hide a pod that would wait for it to go", async (t) => {
  const { outside } = await stage();
  await enforce(outside);
  await cluster.setTaints(ref('Node', 'lb-1'), (taints) => [...taints, { key: 'maintenance', effect: 'NoSchedule' }]);
  const tolerations = [o.tolerationFor(o.LB)];
  await cluster.admits(o.pod(outside, 'free', { tolerations }), () => true);
  await t.rejects(tried(o.pod(outside, 'waiting', { tolerations, ...o.ON_POOL })), RESERVED);
});

await servedStory(t, kit, 'plan from a dump says whether it knows of the validating webhook', async (t) => {
  await stage();
  const from = async (kinds) => {
    const { stdout } = await cluster.kubectl(['get', `nodes,ns,pods${kinds}`, '-A', '-o', 'json']);
    const { warnings, unchecked } = (
      await plan({ exclusive: 'Enforce' }, `--state ${folderWith({ 's.json': stdout })} -o json`)
    ).json;
    return [
      warnings.map(({ kind }) => kind),
      unchecked.some(({ reason }) => reason.includes('webhook configurations')),
    ];
  };
  t.same(await from(''), [[], true]);
  t.same(await from(',mutatingwebhookconfigurations'), [['ExclusiveNotEnforced'], false]);
  t.same(await from(',mutatingwebhookconfigurations,validatingwebhookconfigurations'), [[], false]);
});

await servedStory(t, kit, 'a pool that is scaled to zero is kept for its workloads too', async (t) => {
  const { inside, outside } = await stage([]);
  await enforce(outside);
  const aimed = { tolerations: [o.tolerationFor(o.LB)], nodeSelector: { 'example.com/gpu-model': 'large' } };
  await t.rejects(tried(o.pod(outside, 'a', aimed)), RESERVED);
  await t.resolves(tried(o.pod(outside, 'a', { ...ALL, nodeSelector: { role: 'general' } })));
  await t.resolves(tried(o.pod(outside, 'a', { ...ALL, nodeSelector: { pool: 'other' } })));
  const eager = await api.create(o.deployment(inside, 'eager', { ...ALL, ...o.ON_POOL }));
  const agent = await cluster.rolledOut(await api.create(o.daemonSet(inside, 'agent', ALL)), ['w-1']);
  await cluster.isUnschedulable(eager);
  await cluster.addPool(['lb-1']);
  await cluster.runsOn(await api.create(o.pod('kube-system', 'later', { ...ALL, ...o.ON_POOL })), ['lb-1']);
  await api.delete(ref('Pod', 'later', 'kube-system'));
  t.same([cluster.nodesOf(eager), (await api.get(agent)).metadata.generation], [[], 1]);
});

await servedStory(
  t,
  kit,
  'without the validating webhook, or its answers, Enforce is not taken for done',
  async (t, { webhook }) => {
    const { outside } = await stage();
    const policy = await enforce(outside);
    t.match((await cli('doctor')).said, 'ok the validating webhook is live');
    await api.delete(CONFIGURATION);
    await cluster.condition(policy, 'Ready', { status: 'False', reason: 'ExclusiveNotEnforced' });
    t.match(
      (await cli('doctor')).said,
      /FAIL ValidatingWebhookConfiguration taintkeeper does not exist.*exclusive.enabled/,
    );
    t.match((await plan({ exclusive: 'Enforce' }, '-o json')).json.warnings, [{ kind: 'ExclusiveNotEnforced' }]);
    t.equal((await cli('status p -o json')).json.policies[0].status.reason, 'ExclusiveNotEnforced');
    await kit.pointAt(kit.port);
    await cluster.ready(policy);

    await webhook.stop();
    t.match((await cli('doctor')).said, 'FAIL the validating webhook is unreachable');
    await api.create(o.pod(outside, 'slipped', { ...ALL, ...o.ON_POOL }));
    await intruded(policy);
    await api.update(CONFIGURATION, ({ webhooks }) => webhooks.forEach((entry) => (entry.failurePolicy = 'Fail')));
    cluster.deferred.push(() => api.delete(CONFIGURATION).then(() => kit.pointAt(kit.port)));
    await cluster.refuses('a pod that tolerates a taint', () => tried(o.pod(outside, 'a', ALL)));
    for (const pod of [o.pod(outside, 'a'), o.pod('kube-system', 'a', ALL), o.pod('taintkeeper', 'a', ALL)])
      await t.resolves(tried(pod));
  },
);
