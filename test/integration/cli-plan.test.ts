// `plan` and `import`, held against the reconciler and the API server.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parseAllDocuments } from 'yaml';
import { readPolicies } from '../../cli/input/policies.ts';
import { commandsFor, folderWith, quickly as offline } from '../support/cli.ts';
import { follow } from '../support/manual.ts';
import * as o from '../support/objects.ts';
import { ACCEPTED, REFUSED } from '../support/policy-cases.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { ROOT } from '../support/tools.ts';

const cluster = await clusterFor(t, { evictions: true });
const { api, mirror } = cluster;
const cli = commandsFor(cluster);
const kit = await install(cluster);
await Promise.all([kit.startWebhook(), kit.startReconciler()]);

const STRICT = { query: { dryRun: 'All', fieldValidation: 'Strict' } };
const keyOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;
const facts = ({ metadata: { name, labels }, spec }) => [
  ...(spec.taints ?? []).map((taint) => `${name} taints ${o.taintText(taint)}`),
  ...Object.entries(labels).map((pair) => `${name} labels ${pair.join('=')}`),
];

/** Plans the policies three ways, applies them, and holds what happens against the plan. */
async function planAndApply(t, policies) {
  const input = JSON.stringify(policies);
  const { json: plan } = await cli('plan -f - -o json', { input });
  for (const format of ['yaml', 'json']) {
    const dump = await cluster.kubectl([
      'get',
      'nodes,ns,ds,deploy,sts,job,cj,pods,pv,pvc,runtimeclass,taintpolicies',
      '-A',
      '-o',
      format,
    ]);
    const state = folderWith({ [`state.${format}`]: dump.stdout });
    t.same((await offline(`plan -f - --state ${state} -o json`, { input })).json, plan, `the same from ${format}`);
  }

  const before = { nodes: mirror.all('Node').flatMap(facts), daemonSets: mirror.all('DaemonSet') };
  const isEvicted = (pod) => o.conditionOf(pod, 'DisruptionTarget')?.reason === 'DeletionByTaintManager';
  const [evicted, markers] = [cluster.record(t, 'Pod', isEvicted), cluster.record(t, 'LimitRange')];
  const applied = await Promise.all(policies.map((policy) => api.apply(policy)));
  for (const policy of applied) await cluster.covered(policy);
  await cluster.until('nothing is left to do', async () => {
    const { nodes, daemonSetsRolled } = (await cli('plan -f - -o json', { input })).json;
    return nodes.length + daemonSetsRolled.length === 0 && evicted.length >= plan.podsEvicted.length;
  });
  await cluster.windowsAreOver();

  const after = (await api.list('Node')).flatMap(facts);
  const same = (planned, happened, what) => t.same([...new Set(happened)].sort(), planned.sort(), what);
  const onNodes = (wanted) =>
    plan.nodes.filter(({ action }) => action === wanted).map(({ node, field, text }) => `${node} ${field} ${text}`);
  same(
    onNodes('add'),
    after.filter((fact) => !before.nodes.includes(fact)),
    'added',
  );
  same(
    onNodes('remove'),
    before.nodes.filter((fact) => !after.includes(fact)),
    'removed',
  );
  const rolled = before.daemonSets.filter((one) => mirror.get(one).metadata.generation > one.metadata.generation);
  same(
    plan.daemonSetsRolled.map(({ name }) => name),
    rolled.map(keyOf),
    'rolled',
  );
  same(
    plan.podsEvicted.map(({ name }) => name),
    evicted.map(keyOf),
    'evicted',
  );
  same(
    plan.windows.map(({ node }) => node),
    markers.flatMap(({ metadata }) => metadata.annotations['taintkeeper.dev/nodes'].split(',')),
    'windows',
  );
  const problems = await cluster.until('the status has caught up with the nodes', async () => {
    const reported = (await api.list('TaintPolicy')).flatMap(({ status }) => status.problems ?? []);
    return reported.every(({ reason }) => reason !== 'Progressing') && reported;
  });
  const describe = ({ node, reason, message }) => `${node} ${reason} ${message}`;
  same(plan.problems.map(describe), problems.map(describe), 'problems');
  return plan;
}

await story(t, cluster, 'the plan is what the reconciler then does, for new policies and for an edit', async (t) => {
  const [namespace, hidden] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
  const edge = { key: 'edge', effect: 'NoSchedule' };
  await cluster.addPool(['lb-1', 'lb-2']);
  await cluster.addPool(['lb-3'], { labels: { tier: 'theirs' } });
  await cluster.addNode('edge-1', { labels: { pool: 'edge' }, taints: [edge] });
  const dns = await api.create(o.daemonSet(namespace, 'dns', o.ON_POOL));
  const agent = await api.create(o.daemonSet(hidden, 'agent', { nodeSelector: { pool: 'edge' } }));
  const kept = await api.create(o.pod(namespace, 'kept', { nodeName: 'lb-1' }));
  await api.create(o.pod(await cluster.addNamespace(), 'tenant', { nodeName: 'lb-2' }));
  await cluster.rolledOut(dns, ['lb-1', 'lb-2', 'lb-3']);
  const workloads = [o.entryFor(dns), o.entryFor(kept)];
  const pool = o.policy('pool', { taints: [o.LB_EVICTING], nodeLabels: { tier: 'lb' }, workloads });
  const nodeSelector = { matchLabels: { pool: 'edge' } };
  const policies = [pool, o.policy('edge', { nodeSelector, taints: [edge], workloads: [o.entryFor(agent)] })];

  const shown = await cli('plan -f - --strict', { input: JSON.stringify(policies) });
  t.match(shown, { code: 1, said: /3 nodes changed.*1 DaemonSet rolled.*1 pod evicted.*1 window opened.*tier=theirs/ });
  const first = await planAndApply(t, policies);
  t.match(first, { podsRepaired: { 3: { name: keyOf(kept) } }, problems: [{ reason: 'ValueConflict' }] });

  const edited = o.policy('pool', { taints: [{ ...o.LB, value: 'new' }], workloads });
  const second = await planAndApply(t, [edited, o.policy('rival', {})]);
  t.match(second.problems, [{ policy: 'rival', reason: 'PolicyConflict' }]);
  const back = JSON.stringify(o.policy('pool', { mode: 'DryRun' }));
  t.match(await cli('plan -f -', { input: back }), { code: 2, said: 'cannot go back to DryRun' });
});

await story(
  t,
  cluster,
  'the plan names daemon pods that lose their toleration, or the label that they need',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const dropped = await api.create(o.daemonSet(namespace, 'dropped'));
    const choosy = await api.create(o.daemonSet(namespace, 'choosy', { nodeSelector: { tier: 'a' } }));
    const spec = (tier, ...kept) => ({
      taints: [o.LB_EVICTING],
      nodeLabels: { tier },
      workloads: kept.map((one) => o.entryFor(one)),
    });
    const policy = await cluster.addPolicy('p', spec('a', dropped, choosy));
    for (const daemonSet of [dropped, choosy]) await cluster.rolledOut(daemonSet, ['lb-1']);

    const edited = spec('b', choosy);
    t.match(await cli('plan -f - --strict -o json', { input: JSON.stringify(o.policy('p', edited)) }), {
      code: 1,
      json: {
        podsEvicted: [
          { name: /choosy/, cause: /nodeSelector/ },
          { name: /dropped/, cause: /NoExecute/ },
        ],
      },
    });
    await cluster.editPolicy(policy, edited);
    for (const daemonSet of [dropped, choosy]) await cluster.runsOn(daemonSet, []);
  },
);

await story(t, cluster, 'a workload that no policy lists is seen to lose the label that it selects', async (t) => {
  await cluster.addPool(['lb-1']);
  await cluster.addPolicy('p', { nodeLabels: { tier: 'db' } });
  const spec = { nodeSelector: { tier: 'db' }, tolerations: [o.tolerationFor(o.LB)] };
  await cluster.runsOn(await api.create(o.deployment(await cluster.addNamespace(), 'web', spec)), ['lb-1']);
  t.match(await cli('plan -f - --prune --fail-on-warnings -o json', { input: '[]' }), {
    code: 1,
    json: { warnings: [{ kind: 'PoolTakenAway', nodes: ['lb-1'] }] },
  });
});

await t.test('a policy is accepted offline exactly when kubectl apply has it accepted', async (t) => {
  const head = 'apiVersion: taintkeeper.dev/v1alpha1\nkind: TaintPolicy\n';
  const valid = 'spec:\n  nodeSelector: {matchLabels: {a: b}}\n  taints: [{key: k, effect: NoSchedule}]\n';
  const spec = (more) => `${head}metadata: {name: p}\n${valid}  ${more}\n`;
  const metadata = (fields) => `${head}metadata: {${fields}}\n${valid}`;
  const scalars = 'yes n On 1 1.0 1e3 1_0 0x1f 0o7 09 1.2.3 2026-01-01 1e 0x ~ Yess 1:30 "1" !!str\t1'.split(' ');
  const cases = [
    ...[...Object.values(ACCEPTED), ...Object.values(REFUSED).map(([one]) => one)].map((one) =>
      JSON.stringify({ ...o.policy('p'), spec: one }),
    ),
    ...scalars.map((scalar) => spec(`nodeLabels:\n    a: ${scalar}`)),
    ...['5.0', '"5"', '5.5', '5s', '0400', '~'].map((seconds) => spec(`fallback: {timeoutSeconds: ${seconds}}`)),
    ...['workloads:', 'workloads: [~]', 'workloads: {namespace: a}', 'tolerations: []', 'mode:'].map(spec),
    ...['nodeLabels: {1: a, on: b}', 'nodeLabels: {<<: {a: b}}', 'nodeLabels: {__proto__: a}'].map(spec),
    ...['name: P', 'name: 1', 'name: a.b, namespace: c', 'name: p, label: {}', 'generateName: p'].map(metadata),
    ...['labels: {a: 1}', 'labels: {a b: c}', 'labels: {a: ~}', 'annotations: {A.b/c: d}', 'annotations: {a: yes}'].map(
      (more) => metadata(`name: p, ${more}`),
    ),
    `${metadata('name: p')}status: {observedGeneration: 1}\n`,
    `${metadata('name: p')}workloads: []\n`,
    metadata('name: p').replace('v1alpha1', 'v1'),
  ];
  const folder = folderWith(Object.fromEntries(cases.map((text, i) => [`${i}.yaml`, text])));
  const verdicts = new Set();
  for (const [i, text] of cases.entries()) {
    const file = join(folder, `${i}.yaml`);
    const server = text.startsWith('{')
      ? await api.create(JSON.parse(text), STRICT).then(
          () => ({ code: 0, stderr: '' }),
          ({ message }) => ({ code: 1, stderr: message }),
        )
      : await cluster.kubectl(['apply', '--dry-run=server', '--filename', file]);
    const ours = await readPolicies([file], () => undefined).then(
      () => '',
      ({ message }) => message,
    );
    verdicts.add(server.code);
    t.equal(ours === '', server.code === 0, `${text.slice(-70)} ${server.stderr.slice(-100)} ${ours}`);
  }
  t.same([...verdicts].sort(), [0, 1]);
});

await story(t, cluster, 'imported policies are accepted, and do what their sources did', async (t) => {
  const fixtures = join(ROOT, 'test', 'fixtures');
  const labels = { 'node-role.kubernetes.io/load-balancer': '' };
  await cluster.addNode('tainted', { labels, taints: [o.LB] });
  await cluster.addNode('bare', { labels });
  const dns = await api.create(
    o.daemonSet(await cluster.addNamespace({ name: 'openshift-dns', optedIn: false }), 'dns'),
  );
  await cluster.runsOn(dns, ['bare']);
  const imported = await offline(`import ${join(fixtures, 'node-tainter.yaml')}`);
  t.match(await cluster.kubectl(['apply', '--filename=-'], { input: imported.stdout }), { code: 0 });
  await cluster.runsOn(dns, ['bare', 'tainted']);
  await cluster.windowsAreOver();
  t.same([cluster.taintsOn('bare'), cluster.taintsOn('tainted')], [[], [o.taintText(o.LB)]]);

  const input = readFileSync(join(fixtures, 'readiness-rule.yaml'), 'utf8').replace('dryRun: true', 'dryRun: false');
  const degraded = { type: 'example.com/Degraded', status: 'True' };
  const [node] = await cluster.addPool(['lb-1'], { conditions: [degraded] });
  const [gate] = parseAllDocuments((await offline('import -', { input })).stdout, { version: '1.1' });
  await api.create(gate.toJS());
  await cluster.hasTaints('lb-1', [{ key: 'readiness.k8s.io/network', value: 'pending', effect: 'NoSchedule' }]);
  await api.patchStatus(node, { conditions: [{ type: 'example.com/CNIReady', status: 'True' }] });
  await cluster.hasTaints('lb-1', []);
});

await story(t, cluster, "the manual's role for a pipeline lets plan see all that an admin's does", async (t) => {
  await cluster.addPool(['lb-1']);
  const agent = await api.create(o.daemonSet(await cluster.addNamespace(), 'agent'));
  await cluster.rolledOut(agent, ['lb-1']);
  t.match(await follow(cluster, 'Check a pull request'), { code: 0 });
  const input = JSON.stringify(o.policy('p', { workloads: [o.entryFor(agent)] }));
  const plan = (flags) => cli(`plan -f - --prune --strict --fail-on-warnings${flags}`, { input });
  const { code, stdout, stderr } = await plan('');
  const limited = await cluster.until('the role is in force', async () => {
    const result = await plan(' --as system:serviceaccount:ci:plan');
    return result.code === code && result;
  });
  t.same([limited.stdout, limited.stderr], [stdout, stderr]);
  t.match(stdout, /DaemonSet/);
});
