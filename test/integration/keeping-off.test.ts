// `placement: Never`, against the real DaemonSet controller and scheduler, under the shipped accounts and the fence.
import t from 'tap';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { apiFor, ref } from '../support/api.ts';
import { commandsFor, folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const OFF = { key: 'pool', operator: 'NotIn', values: ['lb'] };
const IN_A = { key: 'zone', operator: 'In', values: ['a'] };
const IN_B = { key: 'zone', operator: 'In', values: ['b'] };
const never = (namespace, entry, more) => ({
  taints: undefined,
  workloads: [{ namespace, placement: 'Never', ...entry }],
  ...more,
});
const uncovered = (policy, reason) => cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason });
const messageOf = (policy) => o.conditionOf(policy, 'WorkloadsCovered').message;
const isSteered = ({ metadata }) => metadata.annotations?.[o.STEERED];
const plan = (spec, flags) => cli(`plan -f ${folderWith({ 'p.json': JSON.stringify(o.policy('p', spec)) })} ${flags}`);

async function stage(options) {
  const [namespace] = await Promise.all([
    cluster.addNamespace(options),
    cluster.addPool(['lb-1'], { labels: { zone: 'a' } }),
    cluster.addNode('w-1', { labels: { zone: 'a' } }),
    cluster.addNode('w-2', { labels: { zone: 'b' } }),
  ]);
  return namespace;
}

for (const by of ['update', 'apply']) {
  await servedStory(
    t,
    kit,
    `a DaemonSet stays off against an operator's ${by}, quietly, and is released`,
    async (t) => {
      const namespace = await stage();
      const agent = o.daemonSet(namespace, 'agent', { ...o.TOLERATES_ALL, ...o.requiring([IN_A], [IN_B]) });
      const operator = await startOperator(cluster, agent, by);
      await cluster.rolledOut(agent, ['lb-1', 'w-1', 'w-2']);
      const { code, json } = await plan(never(namespace), '--fail-on-warnings -o json');
      t.match([code, json.warnings], [1, [{ kind: 'DaemonSetKeptOff', nodes: ['lb-1'] }]]);
      t.match([json.daemonSetsRolled, json.podsEvicted], [[{ keptOff: ['p'] }], [{ node: 'lb-1' }]]);

      const policy = await cluster.addPolicy('p', never(namespace));
      t.same(o.termsOf(await cluster.rolledOut(agent, ['w-1', 'w-2'])), [
        [IN_A, OFF],
        [IN_B, OFF],
      ]);
      await cluster.covered(policy);
      const [before, after] = await operator.revertAlone();
      t.equal(after.metadata.resourceVersion, before.metadata.resourceVersion, 'a revert stores nothing');
      t.match(
        (await cli(`explain ds/agent -n ${namespace}`)).said,
        'it is kept off the nodes of policy p, by placement Never',
      );
      t.match((await plan(never(namespace), '--fail-on-warnings')).said, 'Nothing would change');

      await cluster.delete(policy);
      const released = await cluster.rolledOut(agent, ['lb-1', 'w-1', 'w-2']);
      t.same([o.termsOf(released), isSteered(released), operator.errors], [[[IN_A], [IN_B]], undefined, []]);
      operator.stop();
    },
  );
}

await servedStory(t, kit, 'with the webhook down a revert waits, and other updates pass', async (t, { webhook }) => {
  const namespace = await stage();
  await cluster.addPolicy('p', never(namespace));
  const agent = await cluster.rolledOut(await api.create(o.daemonSet(namespace, 'agent')), ['w-1', 'w-2']);
  await webhook.stop();
  const inTemplate = (spec) => ({ spec: { template: { spec } } });
  await t.rejects(api.patch(agent, inTemplate({ affinity: null })), /reverts.taintkeeper.dev/);
  await t.rejects(api.patch(agent, { metadata: { annotations: { [o.STEERED]: null } } }), /reverts.taintkeeper.dev/);
  await t.resolves(api.patch(agent, inTemplate({ containers: [{ name: 'main', image: 'example/app:2' }] })));
  await t.resolves(cluster.delete(agent));
});

await servedStory(
  t,
  kit,
  'a new selector rolls the DaemonSet once, and a misspelt entry releases nothing',
  async (t) => {
    const namespace = await stage();
    const agent = await api.create(o.daemonSet(namespace, 'agent'));
    const named = (name) => never(namespace, { kind: 'DaemonSet', name });
    const policy = await cluster.addPolicy('p', named('agent'));
    const { metadata } = await cluster.rolledOut(agent, ['w-1', 'w-2']);
    await cluster.editPolicy(policy, { nodeSelector: { matchLabels: { pool: null, zone: 'b' } } });
    t.equal((await cluster.rolledOut(agent, ['lb-1', 'w-1'])).metadata.generation, metadata.generation + 1);

    t.match(
      (await plan({ ...named('agnet'), nodeSelector: { matchLabels: { zone: 'b' } } }, '-o json')).json.warnings,
      [{ kind: 'EntryMatchesNothing' }],
    );
    const { status } = await uncovered(await api.patch(policy, { spec: named('agnet') }), 'WorkloadNotFound');
    t.match(status.workloads[1], { reason: 'ReleaseHeld', message: 'its node affinity against the nodes of policy p' });
    t.ok(isSteered(await api.get(agent)));
  },
);

await servedStory(t, kit, "an owner's edits in place are kept, and only ours is released", async (t) => {
  const namespace = await stage();
  const policy = await cluster.addPolicy('p', never(namespace));
  await cluster.admits(o.pod(namespace, 'probe'), isSteered);
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const edited = await api.patch(agent, { spec: { template: { spec: o.requiring([OFF, IN_A]) } } });
  t.same(o.termsOf(edited), [[IN_A, OFF]]);
  const careful = await api.create(o.daemonSet(namespace, 'careful', o.requiring([OFF])));
  t.same([o.termsOf(careful), isSteered(careful)], [[[OFF]], undefined], 'one that stays off by itself is left alone');
  const mixed = await api.create(o.daemonSet(namespace, 'mixed', o.requiring([OFF], [IN_A])));
  await cluster.delete(policy);
  const terms = await Promise.all([agent, careful, mixed].map(async (one) => o.termsOf(await api.get(one))));
  t.same(terms, [[[IN_A]], [[OFF]], [[OFF], [IN_A]]]);
});

await servedStory(
  t,
  kit,
  'affinity is left by Orphan and by a hand-over, and taken off without the webhook',
  async (t, { reconciler }) => {
    const namespace = await stage();
    const [left, handed, optedOut, cleaned] = await Promise.all(
      ['left', 'handed', 'opted-out', 'cleaned'].map(async (name) => {
        const where = name === 'opted-out' ? await cluster.addNamespace() : namespace;
        const agent = await api.create(o.daemonSet(where, name));
        const spec = never(where, { kind: 'DaemonSet', name }, name === 'left' && { deletionPolicy: 'Orphan' });
        return { agent, policy: await cluster.addPolicy(name, spec), where };
      }),
    );
    for (const { agent } of [left, handed, optedOut, cleaned]) await cluster.rolledOut(agent, ['w-1', 'w-2']);
    await api.patch(handed.agent, { metadata: { annotations: { 'taintkeeper.dev/hand-over': 'all' } } });
    await api.patch(ref('Namespace', optedOut.where), { metadata: { labels: { 'taintkeeper.dev/inject': null } } });
    for (const { policy } of [left, handed, optedOut]) await cluster.delete(policy);
    await reconciler.stop();
    const { code, said } = await cli('cleanup --yes');
    t.match([code, said], [0, /no longer stay off the nodes of policy cleaned.*Remove ValidatingWebhookConfiguration/]);
    t.notOk(await api.get(ref('ValidatingWebhookConfiguration', 'taintkeeper')));
    await kit.pointAt(kit.port);
    const stateOf = async ({ agent }) => {
      const stored = await api.get(agent);
      return [stored.spec.template.spec.affinity, isSteered(stored)];
    };
    const kept = [o.requiring([OFF]).affinity, undefined];
    const gone = [undefined, undefined];
    t.same(await Promise.all([left, handed, optedOut, cleaned].map(stateOf)), [kept, kept, gone, gone]);
  },
);

await servedStory(t, kit, 'pods are steered off, reported, moved, and can be applied again', async (t) => {
  const namespace = await stage();
  const onlyInPool = o.deployment(namespace, 'pinned', o.ON_POOL);
  await Promise.all(['w-1', 'w-2'].map((name) => api.patch(ref('Node', name), { spec: { unschedulable: true } })));
  const web = await api.create(o.deployment(namespace, 'web'));
  await cluster.runsOn(web, ['lb-1']);
  await api.patch(ref('Node', 'w-1'), { spec: { unschedulable: false } });
  // Never wins over an entry of the same policy, and over another policy's.
  await cluster.addPolicy('other', { taints: undefined, workloads: [{ namespace, placement: 'Preferred' }] });
  const policy = await cluster.addPolicy('p', {
    taints: undefined,
    workloads: [{ namespace }, { namespace, placement: 'Never' }],
  });
  t.match(messageOf(await uncovered(policy, 'Misplaced')), /web: 1 of its pods is on the policy's nodes.* lb-1; /);
  await cluster.admits(o.pod(namespace, 'probe'), (pod) => o.termsOf(pod));
  t.match((await cli('relocate p --yes -o json')).json, { moved: [{ why: 'Banned' }], left: [] });
  await cluster.runsOn(web, ['w-1']);
  await cluster.covered(policy);

  const bare = { apiVersion: 'v1', ...o.pod(namespace, 'bare', o.requiring([IN_A], [IN_B])) };
  await api.apply(bare);
  t.same(o.termsOf(await api.apply(bare)), [
    [IN_A, OFF],
    [IN_B, OFF],
  ]);

  await api.create(onlyInPool);
  t.match(
    messageOf(await uncovered(policy, 'NoNodeLeft')),
    "pinned: it is kept off the policy's nodes, and can run on no other",
  );
  t.match((await cli(`explain deploy/pinned -n ${namespace}`)).said, 'Policy p keeps it off its nodes');
  await cluster.delete(policy);
  t.match((await cli('relocate p --yes -o json')).json, { moved: [{ why: 'SteeredElsewhere' }], left: [] });
  await cluster.runsOn(onlyInPool, ['lb-1']);
});

for (const [wayIn, optedIn] of Object.entries({ toleration: true, window: false })) {
  await servedStory(
    t,
    kit,
    `a ban that takes away a workload's only node, and its ${wayIn}, is reported`,
    async (t) => {
      const namespace = await stage({ optedIn });
      const policy = await cluster.addPolicy('p', { workloads: [{ namespace }, { namespace, placement: 'Never' }] });
      await cluster.hasTaints('lb-1', [o.LB]);
      await api.create(o.deployment(namespace, 'pinned', o.ON_POOL));
      await api.create(o.daemonSet(namespace, 'agent', o.ON_POOL));
      // The policy takes nothing from this one.
      await api.create(o.deployment(namespace, 'lost', { nodeSelector: { pool: 'absent' } }));
      const { status } = await cluster.status(
        policy,
        'both are reported',
        ({ workloads = [] }) =>
          workloads.length === 3 && workloads.filter(({ reason }) => reason === 'NoNodeLeft').length === 2,
      );
      t.same(status.coverage, { covered: 1, workloads: 3 });
      await uncovered(policy, 'NoNodeLeft');
      t.match((await cli(`explain deploy/pinned -n ${namespace}`)).said, 'Policy p keeps it off its nodes');
    },
  );
}

await servedStory(t, kit, 'what cannot be kept off is said, and never counts as done', async (t) => {
  const namespace = await stage({ optedIn: false });
  await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.addPolicy('p', never(namespace));
  await uncovered(policy, 'NamespaceNotOptedIn');
  await api.patch(policy, { spec: never(namespace, { templateInjection: 'Disabled' }) });
  await api.patch(ref('Namespace', namespace), { metadata: { labels: { 'taintkeeper.dev/inject': 'enabled' } } });
  await uncovered(policy, 'TemplateInjectionDisabled');
  await cluster.covered(await api.patch(policy, { spec: never(namespace) }));

  const terms = Array.from({ length: 33 }, (_, i) => [{ key: 'zone', operator: 'NotIn', values: [`z${i}`] }]);
  const wide = { nodeSelector: { matchLabels: { pool: 'lb', zone: 'a' } } };
  const many = await api.create(o.daemonSet(namespace, 'many', o.requiring(...terms)));
  t.match((await plan(never(namespace, {}, wide), '-o json')).json.warnings, [{ kind: 'TooManyTerms' }]);
  t.match(messageOf(await uncovered(await api.patch(policy, { spec: wide }), 'TooManyTerms')), 'more than 64 terms');
  await cluster.until('it has its own terms again', async () => !isSteered(await api.get(many)));
  const input = JSON.stringify({ apiVersion: 'v1', ...o.pod(namespace, 'many', o.requiring(...terms)) });
  t.match(await cluster.kubectl(['create', '-f', '-'], { input }), { code: 0, stderr: /Warning: for TaintPolicy p/ });
});

await servedStory(t, kit, 'a suspended policy takes no DaemonSet off its nodes', async (t) => {
  const namespace = await stage();
  const agent = await cluster.rolledOut(await api.create(o.daemonSet(namespace, 'agent')), ['lb-1', 'w-1', 'w-2']);
  const policy = await uncovered(await api.create(o.policy('p', never(namespace, {}, { suspend: true }))), 'Suspended');
  t.equal((await api.get(agent)).metadata.generation, 1);
  await cluster.editPolicy(policy, { suspend: false });
  await cluster.rolledOut(agent, ['w-1', 'w-2']);
});

await servedStory(t, kit, 'the fence lets the reconciler change only the node affinity that it records', async (t) => {
  const namespace = await stage();
  const client = connect(loadConfig({ kubeconfig: kit.kubeconfigOf('reconciler') }, {}));
  t.teardown(() => client.close());
  const outside = await cluster.addNamespace({ optedIn: false });
  const record = JSON.stringify({ v: 1, away: [{ policy: 'p', terms: [[OFF]] }] });
  const [inner, outer] = await Promise.all(
    [namespace, outside].map((where) => api.create(o.daemonSet(where, 'agent', o.requiring([IN_A])))),
  );
  const attempt = (agent, spec, steered) =>
    apiFor(client).patch(
      agent,
      { metadata: { annotations: { [o.STEERED]: steered } }, spec: { template: { spec } } },
      DRY_RUN,
    );
  const apart = { [o.REQUIRED]: [{ topologyKey: 'zone', labelSelector: {} }] };
  await t.resolves(attempt(inner, o.requiring([IN_A, OFF]), record));
  await t.rejects(attempt(inner, o.requiring([IN_A, OFF])), /only the node affinity that it records/);
  await t.rejects(attempt(inner, { affinity: null }), /only the node affinity that it records/);
  await t.rejects(attempt(inner, o.requiring([OFF]), record), /only the node affinity that it records/);
  await t.rejects(
    attempt(inner, { affinity: { ...o.requiring([IN_A, OFF]).affinity, podAntiAffinity: apart } }, record),
    /only the node affinity that it records/,
  );
  await t.rejects(attempt(outer, o.requiring([IN_A, OFF]), record), /only in namespaces that have opted in/);
});

await servedStory(
  t,
  kit,
  'a namespace that fails closed gets no pod while the webhook is down',
  async (t, { webhook }) => {
    const labels = { 'taintkeeper.dev/fail-closed': 'true' };
    const namespace = await stage({ labels });
    const others = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false, labels })];
    await cluster.addPolicy('p', { workloads: [{ namespace, placement: 'Required' }] });
    await cluster.admits(o.pod(namespace, 'probe'), isSteered);
    await webhook.stop();
    await t.rejects(api.create(o.pod(namespace, 'a')), /fail-closed-pods.taintkeeper.dev/);
    for (const other of others) await t.resolves(api.create(o.pod(other, 'a')));
    const web = await api.create(o.deployment(namespace, 'web', { spec: { replicas: 3 } }));
    await kit.startWebhook();
    await cluster.runsOn(web, Array(3).fill('lb-1'));
  },
);
