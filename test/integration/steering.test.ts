// `placement`, against the real scheduler, and what the status and the commands say when it cannot work.
import fc from 'fast-check';
import pMap from 'p-map';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as any from '../support/arbitrary.ts';
import { commandsFor, folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';
import t from 'tap';

const cluster = await ownClusterFor(t, { apiServerFlags: ['--enable-admission-plugins=PodNodeSelector'] });
const { api } = cluster;
const kit = await install(cluster);
await kit.startBoth();
const cli = commandsFor(cluster);

const isSteered = ({ metadata }) => metadata.annotations?.[o.STEERED];
const replicas = (count, more) => ({ spec: { replicas: count }, ...more });
const uncovered = (policy, reason) => cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason });
const messageOf = (policy) => o.conditionOf(policy, 'WorkloadsCovered').message;
const plan = (spec, flags = '') =>
  cli(`plan -f ${folderWith({ 'p.json': JSON.stringify(o.policy('p', spec)) })} ${flags}`.trim());

async function pool() {
  await Promise.all([cluster.addPool(['lb-1']), ...['w-1', 'w-2', 'w-3'].map((name) => cluster.addNode(name))]);
  return cluster.addNamespace();
}

async function steering(namespace, placement, entry) {
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace, placement, ...entry }] });
  await cluster.admits(o.pod(namespace, 'probe'), isSteered);
  return policy;
}

await story(t, cluster, 'required pods all run in the pool, and a DaemonSet beside them everywhere', async (t) => {
  const namespace = await pool();
  const policy = await steering(namespace, 'Required');
  const web = await api.create(o.deployment(namespace, 'web', replicas(6)));
  await cluster.runsOn(web, Array(6).fill('lb-1'));
  await cluster.runsOn(await api.create(o.daemonSet(namespace, 'agent')), ['lb-1', 'w-1', 'w-2', 'w-3']);
  await cluster.status(policy, 'both are covered', ({ coverage }) => coverage.covered === 2);
  const { json } = await cli(`explain deploy/web -n ${namespace} -o json`);
  t.match(json.groups, [
    { verdict: 'Allowed', nodes: ['lb-1'] },
    { verdict: 'RuledOut', reasons: ['it is steered to the nodes of policy p'] },
  ]);
  t.match((await cli('doctor')).said, `injection works in namespace ${namespace}`);
});

await story(t, cluster, 'preferred pods fill the pool first, and the rest are no fault', async (t) => {
  const namespace = await cluster.addNamespace();
  await Promise.all([cluster.addPool(['lb-1'], { pods: '4' }), cluster.addNode('w-1')]);
  const policy = await steering(namespace, 'Preferred');
  await cluster.runsOn(await api.create(o.job(namespace, 'first')), ['lb-1']);
  await cluster.runsOn(await api.create(o.deployment(namespace, 'web', replicas(4))), ['lb-1', 'lb-1', 'lb-1', 'w-1']);
  const { status } = await cluster.status(policy, 'all are placed', ({ workloads }) => workloads[0].placed === 4);
  t.equal(o.conditionOf({ status }, 'WorkloadsCovered').status, 'True');
});

await story(t, cluster, 'the scheduler places a pod exactly where both it and a policy allow', async (t) => {
  const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { numRuns, seed: any.SEED, unbiased: true });
  const names = Array.from({ length: 8 }, (_, i) => `node-${i}`);
  const labels = sample(any.labels(), names.length);
  await Promise.all(names.map((name, i) => cluster.addNode(name, { labels: labels[i], pods: '500' })));
  const [namespace, plain] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];

  // Each pod is held to one node by its nodeSelector, so that being bound or not is the scheduler's whole answer.
  let made = 0;
  async function isPlaced(where, node, { nodeSelector, ...spec }) {
    const pinned = { ...nodeSelector, 'kubernetes.io/hostname': node };
    const pod = await api.create(o.pod(where, `p-${made++}`, { ...spec, nodeSelector: pinned }));
    const verdict = await cluster.until('it has been tried', () =>
      o.conditionOf(cluster.mirror.get(pod), 'PodScheduled'),
    );
    return verdict.status === 'True';
  }
  const selectors = sample(any.selector, 6);
  const selected = [];
  for (const [i, nodeSelector] of selectors.entries()) {
    const labels = { [`policy-${i}`]: 'yes' };
    const workloads = [{ namespace, podSelector: { matchLabels: labels }, placement: 'Required' }];
    await cluster.addPolicy(`p-${i}`, { nodeSelector, taints: undefined, workloads });
    await cluster.admits(o.pod(namespace, 'probe', { labels }), isSteered);
    // The API server says which nodes the policy selects.
    const text = [
      ...Object.entries(nodeSelector.matchLabels ?? {}).map((pair) => pair.join('=')),
      ...(nodeSelector.matchExpressions ?? []).map(({ key, operator, values }) =>
        values
          ? `${key} ${operator.toLowerCase()} (${[...new Set(values)].sort()})`
          : `${operator === 'Exists' ? '' : '!'}${key}`,
      ),
    ];
    selected.push(
      (await api.list('Node', undefined, { labelSelector: text.join() })).map(({ metadata }) => metadata.name),
    );
  }

  const shape = fc.record({
    spec: any.placement(names).map(({ nodeSelector, affinity }) => ({ nodeSelector, affinity })),
    node: fc.constantFrom(...names),
    policies: fc.subarray([...selectors.keys()], { minLength: 1, maxLength: 2 }),
  });
  const cases = await pMap(
    sample(shape, 240),
    async (one) => {
      const labels = Object.fromEntries(one.policies.map((i) => [`policy-${i}`, 'yes']));
      const [byItself, steered] = await Promise.all(
        [plain, namespace].map((where) => isPlaced(where, one.node, { ...one.spec, labels })),
      );
      return { ...one, byItself, steered, byPolicy: one.policies.some((i) => selected[i].includes(one.node)) };
    },
    { concurrency: 16 },
  );
  t.same(
    cases.filter(({ byItself, byPolicy, steered }) => steered !== (byItself && byPolicy)),
    [],
  );
  const kinds = new Set(cases.map(({ byItself, byPolicy, policies }) => [byItself, byPolicy, policies.length].join()));
  t.equal(kinds.size, 8, 'every mix of answers occurs, under one policy and under two');
});

await story(t, cluster, 'a required pod that runs elsewhere is not green', async (t) => {
  const namespace = await cluster.addNamespace();
  const node = await cluster.addNode('w-1');
  await cluster.runsOn(await api.create(o.deployment(namespace, 'web', replicas(2))), ['w-1', 'w-1']);
  await cluster.addPool(['lb-1']);
  const workloads = [{ namespace, placement: 'Required' }];
  t.match((await plan({ workloads }, '-o json')).json.policies[0].misplaced, [{ why: 'OutsidePool' }, { node: 'w-1' }]);
  const policy = await uncovered(await steering(namespace, 'Required'), 'Misplaced');
  t.match(policy.status.workloads, [{ desired: 2, placed: 0, message: 'taintkeeper relocate p' }]);
  t.match((await cli(`explain deploy/web -n ${namespace}`)).said, 'It has 2 pods elsewhere; taintkeeper relocate p');

  await cluster.addPolicy('other', { nodeSelector: { matchLabels: { pool: 'other' } }, taints: undefined, workloads });
  await api.patch(node, { metadata: { labels: { pool: 'other' } } });
  await t.resolves(cluster.covered(policy), 'the nodes of another policy that requires it are right too');
});

await story(t, cluster, "a pod's own selector or affinity rules out the pool", async (t) => {
  const namespace = await pool();
  const policy = await steering(namespace, 'Required');
  const matchExpressions = [{ key: 'pool', operator: 'DoesNotExist' }];
  for (const [field, spec] of Object.entries({
    nodeSelector: { nodeSelector: { 'kubernetes.io/hostname': 'w-1' } },
    'node affinity': { affinity: { nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms: [{ matchExpressions }] } } } },
  })) {
    const web = await api.create(o.deployment(namespace, 'web', spec));
    const words = `its own ${field} rules out every node of policy p`;
    await cluster.condition(policy, 'WorkloadsCovered', {
      status: 'False',
      reason: 'PoolRuledOut',
      message: new RegExp(words),
    });
    t.match((await cli(`explain deploy/web -n ${namespace}`)).said, words);
    await cluster.delete(web);
    await uncovered(policy, 'WorkloadNotFound');
  }
});

await story(t, cluster, "a namespace's node selector rules out the pool", async (t) => {
  await pool();
  const annotation = 'scheduler.alpha.kubernetes.io/node-selector';
  const namespace = await cluster.addNamespace({ annotations: { [annotation]: 'kubernetes.io/hostname=w-1' } });
  const words = `the annotation ${annotation} on namespace ${namespace} rules out every node of policy p`;
  t.match((await plan({ workloads: [{ namespace, placement: 'Required' }] })).said, words);
  const policy = await steering(namespace, 'Required');
  await cluster.isUnschedulable(await api.create(o.deployment(namespace, 'web')));
  t.match(messageOf(await uncovered(policy, 'PoolRuledOut')), words);
  t.match((await cli(`explain deploy/web -n ${namespace}`)).said, words);
});

await story(t, cluster, 'a namespace that has not opted in, even if its pods are in the pool by chance', async (t) => {
  const namespace = await cluster.addNamespace({ optedIn: false });
  await cluster.addPool(['lb-1']);
  await cluster.runsOn(await api.create(o.deployment(namespace, 'web')), ['lb-1']);
  const spec = { workloads: [{ namespace, placement: 'Required' }] };
  t.match((await plan(spec)).said, 'its pods are not steered, because namespace');
  t.match(
    messageOf(await uncovered(await cluster.addPolicy('p', spec), 'NamespaceNotOptedIn')),
    'kubectl label namespace',
  );
  t.notOk(isSteered(await api.create(o.pod(namespace, 'a'), DRY_RUN)));
});

await story(t, cluster, 'a pool with no node is reported, and its pods wait for one', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addNode('w-1');
  const workloads = [{ namespace, placement: 'Required', optional: true }];
  t.match((await plan({ workloads })).said, 'its pods have nowhere to run, because policy p selects no node');
  const policy = await steering(namespace, 'Required', { optional: true });
  t.match((await cluster.covered(policy)).status.workloads, [{ reason: 'NoNodesSelected' }]);
  const web = await api.create(o.deployment(namespace, 'web'));
  await uncovered(policy, 'NoNodesSelected');
  await cluster.addPool(['lb-1']);
  await cluster.runsOn(web, ['lb-1']);
  await cluster.covered(policy);
});

await story(t, cluster, 'a CronJob, a Rollout, a long name, and pods that ask for the pool', async (t) => {
  const namespace = await pool();
  const long = 'a'.repeat(250);
  const { spec } = o.job(namespace, 'nightly');
  const nightly = {
    kind: 'CronJob',
    metadata: { namespace, name: 'nightly' },
    spec: { schedule: '* * * * *', suspend: true, jobTemplate: { spec } },
  };
  await api.create(nightly);
  const placement = 'Required';
  const policy = await cluster.addPolicy('p', {
    workloads: [
      o.entryFor(nightly, { placement }),
      { namespace, kind: 'Rollout', name: 'canary', placement },
      { namespace, kind: 'Deployment', name: long, placement },
      { namespace, podNodeSelector: { matchLabels: { pool: 'lb' } } },
    ],
  });
  await cluster.admits(o.pod(namespace, 'probe', o.ON_POOL), (pod) => o.tolerationsOf(pod).length > 0);
  t.match(policy.status.coverage, { covered: 1 }, 'a CronJob that exists needs no pods');

  // A run that seems to have been missed starts at once.
  await api.patchStatus(nightly, {
    lastScheduleTime: new Date(Date.now() - 120_000).toISOString().replace(/\.\d+/, ''),
  });
  await api.patch(nightly, { spec: { suspend: false, concurrencyPolicy: 'Forbid' } });
  const canary = {
    ...o.deployment(namespace, 'canary', { labels: { 'rollouts-pod-template-hash': 'abc' } }),
    kind: 'ReplicaSet',
  };
  await api.create({ ...canary, metadata: { namespace, name: 'canary-abc' } });
  await api.create({ ...o.deployment(namespace, 'long'), metadata: { namespace, name: long } });
  const asking = await api.create(o.pod(namespace, 'asking', o.ON_POOL));
  for (const workload of [nightly, canary, ref('Deployment', 'long', namespace), asking])
    await cluster.runsOn(workload, ['lb-1']);
  const { status } = await cluster.status(policy, 'all are placed', ({ workloads }) =>
    workloads.every(({ placed }) => placed),
  );
  t.same(
    status.workloads.map(({ kind }) => kind),
    ['CronJob', 'Deployment', 'Pod', 'Rollout'],
  );
  t.match((await cli(`explain cj/nightly -n ${namespace}`)).said, '1 pod bound, 0 waiting Protected by policy p');
});
