// The chart, installed by Helm into a real control plane. What needs a kubelet is in test/acceptance.
import { dirname, join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { RELEASE_VERSION } from '../../shared/version.ts';
import { ref } from '../support/api.ts';
import { CHART, helm, render } from '../support/chart.ts';
import { readPage, scriptUnder } from '../support/manual.ts';
import * as o from '../support/objects.ts';
import { run, scratchDirectory } from '../support/processes.ts';
import { clusterFor } from '../support/setup.ts';
import { ROOT, findTool } from '../support/tools.ts';

const cluster = await clusterFor(t);
const { api, mirror, plane } = cluster;
const HERE = `--kubeconfig=${plane.kubeconfig}`;
const SELF_MANAGED = { tls: { mode: 'selfManaged' } };
const OPENSHIFT = { tls: { mode: 'openshift' } };
const EVERY_OPTION = {
  image: { repository: 'example.com/taintkeeper', tag: '1.0', pullPolicy: 'Always', pullSecrets: ['registry'] },
  tls: { mode: 'secret', secretName: 'mine', caBundle: plane.ca },
  webhook: {
    hostNetwork: true,
    port: 10251,
    annotations: { a: 'true' },
    serviceAnnotations: { b: '1' },
    args: ['--watch-timeout=1m'],
  },
  priorityClassName: 'system-cluster-critical',
  podAnnotations: { a: '1' },
  podLabels: { team: 'platform', 'app.kubernetes.io/name': 'other' },
  affinity: {
    nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms: [{ matchExpressions: [{ key: 'a', operator: 'Exists' }] }] } },
  },
  topologySpreadConstraints: [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'ScheduleAnyway' }],
  extraEnv: [
    { name: 'A', value: '1' },
    { name: 'B', value: '1' },
  ],
  reconciler: { extraEnv: [{ name: 'B', value: '2' }] },
  exclusive: { enabled: true, failurePolicy: 'Fail' },
  fence: { allow: ["metadata.annotations.it's"] },
  metrics: { serviceMonitor: true, alerts: true, dashboard: true, labels: { release: 'monitoring' } },
  networkPolicy: { enabled: true, webhookFrom: [{ ipBlock: { cidr: '10.0.0.0/28' } }] },
};
const isBuiltIn = ({ apiVersion }) => !/cert-manager|coreos/.test(apiVersion);
const ourPods = () => mirror.all('Pod', 'taintkeeper').filter(({ metadata }) => !metadata.deletionTimestamp);
const placed = () => ourPods().map(({ metadata, spec }) => `${metadata.name.split('-')[1]} ${spec.nodeName}`);

// There is no kubelet to end a pod that is being deleted.
mirror.on('Pod', (pod) => pod?.metadata.deletionTimestamp && api.delete(pod, { gracePeriodSeconds: 0 }));
await cluster.addNamespace({ name: 'taintkeeper', optedIn: false });

await t.test('the chart lints, renders the same twice, and passes strict validation', async (t) => {
  for (const values of [{}, SELF_MANAGED, EVERY_OPTION, OPENSHIFT, { tls: { trustedCAs: plane.ca } }]) {
    const lint = ['lint', '--strict', '--kube-version=1.30.0', '--values=-', CHART];
    t.match(await run(findTool('helm'), lint, { input: JSON.stringify(values) }), { code: 0 });
    const objects = await render(values);
    t.same(await render(values), objects);
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects.filter(isBuiltIn) });
    const apply = ['apply', '--server-side', '--dry-run=server', '--validate=strict', '--filename=-'];
    t.same(await cluster.kubectl(apply, { input }).then(({ code, stderr }) => [code, stderr]), [0, '']);
  }
});

const named = (objects, kind, name) => objects.find((one) => one.kind === kind && one.metadata.name === name);

await t.test('the usual values reach the pods', async (t) => {
  const objects = await render(EVERY_OPTION);
  const { metadata, spec } = named(objects, 'Deployment', 'taintkeeper-reconciler').spec.template;
  const own = { 'app.kubernetes.io/name': 'taintkeeper', 'app.kubernetes.io/component': 'reconciler' };
  t.same(metadata.labels, { ...own, team: 'platform' });
  t.same(Object.keys(spec.affinity), ['nodeAffinity', 'podAntiAffinity']);
  t.same(spec.topologySpreadConstraints, [
    { ...EVERY_OPTION.topologySpreadConstraints[0], labelSelector: { matchLabels: own } },
  ]);
  t.same(
    spec.containers[0].env.map(({ name }) => name),
    ['A', 'B'],
  );
  t.equal(JSON.parse(named(objects, 'ConfigMap', 'taintkeeper-dashboard').data['taintkeeper.json']).uid, 'taintkeeper');
  const replaced = named(await render({ affinity: { podAntiAffinity: {} } }), 'Deployment', 'taintkeeper-webhook');
  t.same(replaced.spec.template.spec.affinity, { podAntiAffinity: {} });
});

await t.test("OpenShift's service CA is asked for the Secret that the webhook mounts", async (t) => {
  const objects = await render(OPENSHIFT);
  const { secretName } = named(objects, 'Deployment', 'taintkeeper-webhook').spec.template.spec.volumes[0].secret;
  t.same(named(objects, 'Service', 'taintkeeper-webhook').metadata.annotations, {
    'service.beta.openshift.io/serving-cert-secret-name': secretName,
  });
  t.same(named(objects, 'MutatingWebhookConfiguration', 'taintkeeper').metadata.annotations, {
    'service.beta.openshift.io/inject-cabundle': 'true',
  });
  t.ok(objects.every(isBuiltIn));
});

await t.test("cert-manager keeps the CA's key, and is given both CAs while that key is replaced", async (t) => {
  t.match(
    (await render())
      .filter(({ kind }) => kind === 'Certificate')
      .map(({ spec }) => [spec.isCA ?? false, spec.privateKey.rotationPolicy]),
    [
      [true, 'Never'],
      [false, 'Always'],
    ],
  );
  const objects = await render({ tls: { trustedCAs: plane.ca } });
  t.same(named(objects, 'MutatingWebhookConfiguration', 'taintkeeper').metadata.annotations, {
    'cert-manager.io/inject-ca-from-secret': 'taintkeeper/taintkeeper-trusted-cas',
  });
  t.match(named(objects, 'Secret', 'taintkeeper-trusted-cas'), {
    metadata: { annotations: { 'cert-manager.io/allow-direct-injection': 'true' } },
    data: { 'ca.crt': btoa(plane.ca) },
  });
});

await t.test(
  'the validating webhook is installed only when asked for, and gets its CA as the other does',
  async (t) => {
    const kinds = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'];
    // An upgrade with --reuse-values from a chart that had no such value leaves it unset.
    for (const values of [{}, { exclusive: null }]) t.notOk(named(await render(values), kinds[1], 'taintkeeper'));
    const trust = ({ metadata, webhooks }) => [
      metadata.annotations,
      ...new Set(webhooks.map((one) => one.clientConfig.caBundle)),
    ];
    for (const values of [{}, SELF_MANAGED, OPENSHIFT, { tls: { trustedCAs: plane.ca } }, { tls: EVERY_OPTION.tls }]) {
      const objects = await render({ ...values, exclusive: { enabled: true } });
      const [mutating, validating] = kinds.map((kind) => named(objects, kind, 'taintkeeper'));
      t.same(trust(validating), trust(mutating));
      t.match(
        validating.webhooks,
        Array(2).fill({ failurePolicy: 'Ignore', clientConfig: { service: { path: '/validate' } } }),
      );
    }
  },
);

await t.test('by default, no webhook sees a workload in a namespace that has not opted in', async (t) => {
  const entries = (await render()).flatMap(({ webhooks = [] }) => webhooks);
  for (const { name, namespaceSelector } of entries.filter(({ rules }) => rules[0].resources[0] !== 'nodes'))
    t.same(namespaceSelector.matchLabels, { 'taintkeeper.dev/inject': 'enabled' }, name);
});

await t.test('bad values are refused by name', async (t) => {
  for (const [values, message] of [
    [{ replicas: 3 }, /replicas/],
    [{ tls: { mode: 'selfmanaged' } }, /tls\W+mode.*selfManaged/],
    [{ tls: { mode: 'secret', caBundle: plane.ca } }, /needs tls\.secretName/],
    [{ tls: { mode: 'secret', secretName: 'mine' } }, /needs the CA/],
    [{ exclusive: { failurePolicy: 'fail' } }, /exclusive\W+failurePolicy/],
    [{ webhook: { port: 8080 } }, /must differ/],
    [{ webhook: { hostNetwork: true } }, /another webhook\.port/],
  ]) {
    await t.rejects(render(values), message);
  }
});

await t.test('without cert-manager, the install stops and names the alternative', async (t) => {
  t.match(await helm('install', {}, HERE), { code: 1, stderr: /cert-manager is not installed.*tls\.mode=selfManaged/ });
});

await t.test('its pods start on tainted nodes under Pod Security "restricted", and do not block a drain', async (t) => {
  const labels = { 'kubernetes.io/os': 'linux' };
  const taints = [o.LB, o.LB_EVICTING];
  const namespaceLabels = { 'pod-security.kubernetes.io/enforce': 'restricted', 'taintkeeper.dev/inject': 'enabled' };
  await api.patch(ref('Namespace', 'taintkeeper'), { metadata: { labels: namespaceLabels } });
  await cluster.refuses('a careless pod', () => api.create(o.pod('taintkeeper', 'careless'), DRY_RUN));
  await cluster.addPool(['a', 'b'], { labels, taints });

  t.match(await helm('install', SELF_MANAGED, HERE), { code: 0, stderr: /^$/ });
  const areOn = (...nodes) => {
    const wanted = ['reconciler', 'webhook'].flatMap((server) => nodes.map((node) => `${server} ${node}`));
    return cluster.until(`each server is on ${nodes}`, () => placed().sort().join() === wanted.join());
  };
  await areOn('a', 'b');

  const asViewer = (verb) => cluster.kubectl(['auth', 'can-i', verb, 'taintpolicies.taintkeeper.dev', '--as=viewer']);
  await cluster.kubectl(['create', 'clusterrolebinding', 'viewer', '--clusterrole=view', '--user=viewer']);
  await cluster.until('whoever has view may read policies', async () => (await asViewer('list')).code === 0);
  t.match(await asViewer('patch'), { code: 1 });

  await cluster.addPool(['c'], { labels, taints });
  // As with a kubelet, an evicted pod lingers while its successor is placed.
  const hold = (finalizers) => (pod) => api.patch(pod, { metadata: { finalizers } });
  const leaving = ourPods().filter(({ spec }) => spec.nodeName === 'a');
  await Promise.all(leaving.map(hold(['example.com/stopping'])));
  const drained = cluster.kubectl(['drain', 'a']);
  await areOn('b', 'c');
  await Promise.all(leaving.map(hold(null)));
  t.match(await drained, { code: 0 });
});

await t.test("the manual's narrower tolerations keep the pods off a node that is lost", async (t) => {
  const [yaml] = /^tolerations:[^`]+/m.exec(readPage('install.md'));
  const { template } = (await render({ ...SELF_MANAGED, ...parse(yaml) })).find(
    ({ kind }) => kind === 'Deployment',
  ).spec;
  const lost = ['NoSchedule', 'NoExecute'].map((effect) => ({ key: 'node.kubernetes.io/unreachable', effect }));
  const labels = { 'kubernetes.io/os': 'linux' };
  const nodes = await cluster.addPool(['lost'], { labels, taints: lost });
  const pod = await api.create({ ...ref('Pod', 'narrow', 'taintkeeper'), spec: template.spec });
  await cluster.isUnschedulable(pod);
  nodes.push(await cluster.addNode('tainted', { labels, taints: [o.LB] }));
  t.ok(await cluster.runsOn(pod, ['tainted']));
  for (const object of [pod, ...nodes]) await cluster.delete(object);
});

await t.test('the CRD is upgraded with the chart, and outlives it with its policies', async (t) => {
  const crd = ref('CustomResourceDefinition', 'taintpolicies.taintkeeper.dev');
  const policy = await api.create(o.policy('kept'));
  const { spec } = await api.get(crd);
  const older = await api.get(crd);
  delete older.spec.versions[0].additionalPrinterColumns;
  await api.replace(older, { query: { fieldManager: 'helm' } });

  t.match(await helm('upgrade', SELF_MANAGED, HERE, '--force-conflicts'), { code: 0 });
  t.same((await api.get(crd)).spec, spec);
  t.match(await run(findTool('helm'), ['uninstall', 'taintkeeper', '--namespace=taintkeeper', HERE]), { code: 0 });
  t.ok(await api.get(policy));
  t.notOk(await api.get(ref('MutatingWebhookConfiguration', 'taintkeeper')));
  await cluster.until('its pods are gone', () => mirror.all('Pod').length === 0);
});

await t.test('the plain YAML installs with one kubectl apply, and a second changes nothing', async (t) => {
  const apply = () => cluster.kubectl(['apply', `--kustomize=${join(ROOT, 'manifests', 'self-managed')}`]);
  t.match(await apply(), { code: 0 });
  await cluster.until('four pods are bound', () => ourPods().filter(({ spec }) => spec.nodeName).length === 4);
  t.match(await cluster.kubectl(['diff', `--kustomize=${join(ROOT, 'manifests', 'self-managed')}`]), { code: 0 });
  t.match(await cluster.kubectl(['kustomize', join(ROOT, 'manifests')]), { code: 0, stdout: /kind: Certificate/ });
});

await t.test("the manual's upgrade keeps the install's values, and its uninstall leaves nothing", async (t) => {
  await cluster.kubectl(['delete', `--kustomize=${join(ROOT, 'manifests', 'self-managed')}`]);
  const optedIn = await cluster.addNamespace();
  t.match(await helm('install', { ...SELF_MANAGED, image: { repository: 'mine' } }, HERE, '--create-namespace'), {
    code: 0,
  });
  const PATH = [findTool('helm'), findTool('kubectl')].map(dirname).concat(process.env.PATH).join(':');
  const env = { PATH, KUBECONFIG: plane.kubeconfig, HOME: scratchDirectory() };
  const follow = (heading) => run('sh', ['-ec', scriptUnder('install.md', heading)], { cwd: ROOT, env });

  t.match(await follow('Upgrade'), { code: 0 });
  const { spec } = await api.get(ref('Deployment', 'taintkeeper-reconciler', 'taintkeeper'));
  t.match(spec.template.spec.containers[0], { image: `mine:${RELEASE_VERSION}`, args: { 4: '--tls-secret' } });
  t.match(await follow('Uninstall'), { code: 0 });
  t.same(Object.keys((await api.get(ref('Namespace', optedIn))).metadata.labels), ['kubernetes.io/metadata.name']);
  const left = await cluster.kubectl([
    'get',
    'crd,ns,clusterroles,validatingadmissionpolicies,priorityclasses',
    '-o',
    'name',
  ]);
  t.notMatch(left.stdout, 'taintkeeper');
});
