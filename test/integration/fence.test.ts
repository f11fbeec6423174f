// What the shipped accounts can do. Every test that uses `install` shows that it is enough.
import t from 'tap';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { DRY_RUN, create, jsonPatch } from '../../shared/kube/requests.ts';
import { apiFor, ref } from '../support/api.ts';
import { grantAccounts, render, shipped } from '../support/chart.ts';
import * as o from '../support/objects.ts';
import { otherWebhook } from '../support/other-webhook.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api, plane } = cluster;
const kit = await install(cluster, shipped('self-managed/install.yaml'));
const client = connect(loadConfig({ kubeconfig: kit.kubeconfigOf('reconciler') }, {}));
t.teardown(() => client.close());

const CONFIGURATION = ref('MutatingWebhookConfiguration', 'taintkeeper');
const THEIRS = { key: 'theirs', operator: 'Equal', effect: 'NoSchedule' };
const OURS = o.tolerationFor(o.LB);
const attempt = (object, patch) =>
  Array.isArray(patch)
    ? jsonPatch(client, api.path(object), patch, DRY_RUN)
    : apiFor(client).patch(object, patch, DRY_RUN);
const setImage = (spec) => [{ op: 'replace', path: `${spec}/containers/0/image`, value: 'example/other:1' }];
const tolerate = (tolerations, record) => ({
  metadata: { annotations: { [o.INJECTED]: record } },
  spec: { template: { spec: { tolerations } } },
});

await t.test('neither account may create, delete or bind pods, or read other Secrets', async (t) => {
  async function may(server, line) {
    const [verb, resource, name] = line.split(' ');
    const [, plural, group = '', subresource] = /^(\w+)(?:\.([\w.]+))?(?:\/(\w+))?$/.exec(resource);
    const resourceAttributes = { verb, resource: plural, group, subresource, name, namespace: 'taintkeeper' };
    const spec = { user: `system:serviceaccount:taintkeeper:taintkeeper-${server}`, resourceAttributes };
    return (await create(plane.client, '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed;
  }
  const configurations = 'mutatingwebhookconfigurations.admissionregistration.k8s.io';
  const reconcilerOnly = [
    ...['pods', 'nodes', 'daemonsets.apps', 'taintpolicies.taintkeeper.dev'].map((resource) => `patch ${resource}`),
    `patch ${configurations} taintkeeper`,
    'list secrets taintkeeper-self-managed-tls',
  ];
  const nobody = [
    ...['pods', 'pods/binding', 'bindings', 'pods/exec', 'pods/eviction', 'secrets'].map((one) => `create ${one}`),
    ...['pods/status', 'pods/ephemeralcontainers', 'nodes/status', 'namespaces'].map((one) => `patch ${one}`),
    ...['pods', 'nodes', 'daemonsets.apps'].map((resource) => `delete ${resource}`),
    ...['get secrets other', 'list secrets', `patch ${configurations} other`],
    'patch validatingadmissionpolicies.admissionregistration.k8s.io taintkeeper-fence',
  ];
  for (const line of [...reconcilerOnly, ...nobody]) {
    t.same([await may('reconciler', line), await may('webhook', line)], [reconcilerOnly.includes(line), false], line);
  }
});

await story(t, cluster, "the reconciler's account can make its own changes, and no other", async (t) => {
  const [open, closed] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
  const pod = await api.create(o.pod(open, 'a'));
  const agent = await api.create(o.daemonSet(open, 'agent', { tolerations: [THEIRS] }));
  const outside = await api.patch(await api.create(o.daemonSet(closed, 'agent')), tolerate([OURS], o.taintText(o.LB)));
  const node = await api.create(o.node('a'));
  const policy = await api.create(o.policy('p'));
  await cluster.refuses('an image change', () => attempt(pod, setImage('/spec')));

  const allowed = {
    'a recorded toleration': [agent, tolerate([THEIRS, OURS], o.taintText(o.LB))],
    'a recorded wildcard': [agent, tolerate([THEIRS, { operator: 'Exists' }], '*=*:*')],
    'a release outside the opted-in namespaces': [outside, tolerate(null, null)],
    'taints, labels and its record': [
      node,
      {
        metadata: { labels: { a: 'b' }, annotations: { [o.OWNED]: '{}' } },
        spec: { taints: [...node.spec.taints, o.LB] },
      },
    ],
    'its finalizer': [policy, { metadata: { finalizers: ['taintkeeper.dev/release'] } }],
    'a CA bundle': [CONFIGURATION, [{ op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: '' }]],
  };
  for (const [sentence, [object, patch]] of Object.entries(allowed)) await t.resolves(attempt(object, patch), sentence);

  const template = (fields) => ({ spec: { template: fields } });
  const entry = (path, value) => [{ op: 'add', path: `/webhooks/0/${path}`, value }];
  const refused = {
    "a pod's image": [pod, setImage('/spec'), 'spec.containers'],
    "a pod's label": [pod, { metadata: { labels: { app: 'db' } } }, 'metadata.labels.app'],
    "a pod's owner": [
      pod,
      { metadata: { ownerReferences: [{ apiVersion: 'v1', kind: 'Node', name: 'a', uid: 'x' }] } },
      'ownerReferences',
    ],
    "a DaemonSet's image": [agent, setImage('/spec/template/spec'), 'spec.template.spec.containers'],
    "a DaemonSet's account": [agent, template({ spec: { serviceAccountName: 'admin' } }), 'serviceAccount'],
    'an annotation of its template': [agent, template({ metadata: { annotations: { a: 'b' } } }), 'annotations.a'],
    'its update strategy': [agent, { spec: { updateStrategy: { type: 'OnDelete' } } }, 'spec.updateStrategy'],
    'a toleration of everything, recorded as another': [
      agent,
      tolerate([THEIRS, { operator: 'Exists' }], 'a=*:NoSchedule'),
      'that it records',
    ],
    'a toleration with no record': [agent, tolerate([THEIRS, OURS]), 'that it records'],
    "removing someone else's toleration": [agent, tolerate(null), 'that it records'],
    "recording someone else's toleration": [agent, tolerate([THEIRS], 'theirs:NoSchedule'), 'that it adds', 422],
    'a toleration outside the opted-in namespaces': [outside, tolerate([THEIRS], 'theirs:NoSchedule'), 'opted in'],
    'a cordon': [node, { spec: { unschedulable: true } }, 'spec.unschedulable'],
    "a node's other annotations": [node, { metadata: { annotations: { a: 'b' } } }, 'metadata.annotations.a'],
    "Kubernetes' own labels": [node, { metadata: { labels: { 'node.kubernetes.io/a': '' } } }, 'node.kubernetes.io/a'],
    "Kubernetes' own taints": [node, { spec: { taints: null } }, 'own taints'],
    "a policy's spec": [policy, { spec: { workloads: [{ namespace: 'a' }] } }, 'spec.workloads'],
    "someone else's finalizer": [policy, { metadata: { finalizers: ['example.com/hold'] } }, 'own finalizer'],
    "the webhook's address": [CONFIGURATION, entry('clientConfig/url', 'https://127.0.0.1:1/'), 'CA bundles'],
    "the webhook's namespaces": [CONFIGURATION, entry('namespaceSelector', {}), 'CA bundles'],
    "one of the webhook's entries": [CONFIGURATION, [{ op: 'remove', path: '/webhooks/3' }], 'CA bundles'],
  };
  for (const [sentence, [object, patch, cause, status = 403]] of Object.entries(refused)) {
    await t.rejects(attempt(object, patch), { status, message: new RegExp(`taintkeeper-fence.*${cause}`) }, sentence);
  }
  await t.resolves(api.patch(pod, { metadata: { labels: { app: 'db' } } }), 'nobody else is fenced');
});

await story(t, cluster, "another webhook's change is named in status, and fence.allow lets it pass", async (t) => {
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const agent = await api.create(o.daemonSet(await cluster.addNamespace(), 'agent'));
  await otherWebhook(cluster, kit.certificate, agent, ({ uid }) => [
    { op: 'add', path: '/metadata/annotations/example.com~1stamp', value: uid },
  ]);
  await cluster.refuses('an empty patch', () => attempt(agent, {}));
  await kit.startWebhook();
  await kit.startReconciler();
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { mode: 'None' } });
  const { status } = await cluster.condition(policy, 'WorkloadsCovered', { reason: 'TolerationRefused' });
  const [, path] = /may not change (\S+);.*fence\.allow/.exec(status.workloads[0].message);
  t.equal(path, 'metadata.annotations.example.com/stamp');

  await grantAccounts(cluster, await render({ fence: { allow: [path] } }));
  await cluster.runsOn(agent, ['lb-1']);
  await t.rejects(attempt(agent, setImage('/spec/template/spec')), /may not change/, 'the rest of the fence stands');
});

// An API server that has just started denies everything in the same words.
await story(t, cluster, "the authorizer's denial is not taken for a rule that refuses the toleration", async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const markers = cluster.record(t, 'LimitRange');
  await api.update(ref('ClusterRole', 'taintkeeper-reconciler'), ({ rules }) => {
    rules.find(({ resources }) => resources.includes('daemonsets')).verbs = ['get', 'list', 'watch'];
  });
  await cluster.refuses('a patch', () => attempt(agent, {}));
  await kit.startWebhook();
  const reconciler = await kit.startReconciler();
  await api.create(o.policy('p', { workloads: [o.entryFor(agent)] }));
  t.match(await reconciler.logged('will try again', 5), { error: /cannot patch resource "daemonsets"/ });

  await grantAccounts(cluster);
  await cluster.runsOn(agent, ['lb-1']);
  t.same(markers, [], 'no window was opened');
});
