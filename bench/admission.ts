// What an install adds to requests through the API server.
import assert from 'node:assert/strict';
import { DRY_RUN, create } from '../shared/kube/requests.ts';
import { pathOf } from '../shared/kube/resources.ts';
import { ref } from '../test/support/api.ts';
import { shipped } from '../test/support/chart.ts';
import * as o from '../test/support/objects.ts';
import { post, review } from '../test/support/reviews.ts';
import { install } from '../test/support/servers.ts';
import { inParallel, limitRow, median, ratioRow, timed } from './measure.ts';
import { realPod, times } from './objects.ts';
import { startBaseline } from './rivals.ts';
import { policyNumber } from './webhook.ts';

const BETA = 'admissionregistration.k8s.io/v1beta1';
/** The first third only warms up. */
const CREATIONS = 4500;
const BINDINGS = 400;
const ROUNDS = 6;

const FLOOR = { 'example.com/inject': 'enabled' };
const inNamespace = (name) => ({ matchLabels: { 'kubernetes.io/metadata.name': name } });

export async function benchAdmission(cluster, { node }) {
  const { api } = cluster;
  const kit = await install(cluster);
  await cluster.addNamespace({ name: 'team-0' });
  await cluster.addNamespace({ name: 'floor', optedIn: false, labels: FLOOR });
  for (const name of ['none', 'policy']) await cluster.addNamespace({ name, optedIn: false });
  await inParallel(times(100, policyNumber), (policy) => api.create(policy));
  const webhook = await kit.startWebhook({ node });

  const sample = {
    ...(await api.create(realPod('none', 'router-1'), DRY_RUN)),
    metadata: realPod('team-0', 'a').metadata,
  };
  const { patch } = (await post(kit.port, kit.certificate.ca.cert, review(sample))).body.response;
  const floor = await startBaseline('bare', node, kit.files, patch);
  cluster.servers.push({ ...floor, lines: [] });
  const [ours] = (await api.get(ref('MutatingWebhookConfiguration', 'taintkeeper'))).webhooks;
  const clientConfig = { ...ours.clientConfig, url: `https://127.0.0.1:${floor.port}/mutate` };
  await api.create({
    ...ref('MutatingWebhookConfiguration', 'floor'),
    // It has our entry's object selector and reinvocation policy, and a namespace selector of the same form.
    webhooks: [{ ...ours, clientConfig, namespaceSelector: { matchLabels: FLOOR } }],
  });
  await addMutatingPolicy(cluster);

  const spent = { none: [], floor: [], policy: [], 'team-0': [] };
  const isInjected = (pod) => o.tolerationsOf(pod).length > 0;
  for (const name of ['floor', 'policy', 'team-0']) await cluster.admits(realPod(name, 'router-1'), isInjected);
  const calls = () => webhook.metric('taintkeeper_admissions_total');
  const before = await calls();
  for (let i = 0; i < CREATIONS; i++) {
    // In a new order each time, as a request is quicker after some than after others.
    for (const name of Object.keys(spent).sort(() => Math.random() - 0.5)) {
      const pod = realPod(name, 'router-1');
      spent[name].push(
        await timed(async () => assert.equal(isInjected(await api.create(pod, DRY_RUN)), name !== 'none')),
      );
    }
  }
  const added = (name) => median(spent[name].slice(CREATIONS / 3)) - median(spent.none.slice(CREATIONS / 3));
  return [
    ratioRow('Time added to a pod creation, p50', 'ms', added('team-0'), ['the bare webhook', added('floor')], {
      atMost: 1.1,
    }),
    ratioRow(
      'Time added to a pod creation, against an admission policy',
      'ms',
      added('team-0'),
      ['MutatingAdmissionPolicy', added('policy')],
      {},
    ),
    limitRow('Webhook calls for pods in other namespaces', '', (await calls()) - before - CREATIONS, 0),
    await bindingRow(cluster),
  ];
}

async function addMutatingPolicy({ plane }) {
  const toleration = "{'key': 'worker', 'operator': 'Equal', 'value': 'load-balancer', 'effect': 'NoSchedule'}";
  const expression = `[JSONPatch{op: 'add', path: '/spec/tolerations/-', value: ${toleration}}]`;
  const add = (plural, kind, spec) =>
    create(plane.client, pathOf(BETA, plural), { apiVersion: BETA, kind, metadata: { name: 'inject' }, spec });
  await add('mutatingadmissionpolicies', 'MutatingAdmissionPolicy', {
    matchConstraints: {
      namespaceSelector: inNamespace('policy'),
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    },
    reinvocationPolicy: 'Never',
    mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression } }],
  });
  await add('mutatingadmissionpolicybindings', 'MutatingAdmissionPolicyBinding', { policyName: 'inject' });
}

/** The guard is installed and removed in turns. A tenth is the noise of such a ratio. */
async function bindingRow(cluster) {
  const { api, plane } = cluster;
  const pod = await api.create(realPod('none', 'unbound'));
  const bind = (name) =>
    create(plane.client, `${api.path(pod)}/binding`, { metadata: { name: 'unbound' }, target: { name } }, DRY_RUN);
  const guard = shipped().filter(({ metadata }) => metadata.name === 'taintkeeper-guard');
  const marker = {
    kind: 'LimitRange',
    metadata: { namespace: 'taintkeeper', name: 'open', labels: { [o.WINDOW]: 'marker' } },
  };
  const rounds = { without: [], with: [] };
  for (let round = 0; round < 2 * ROUNDS; round++) {
    const isGuarded = round % 2 === 1;
    await api.create(marker);
    await Promise.all(guard.map((object) => (isGuarded ? api.apply(object) : api.delete(object))));
    await cluster.until('that applies', () =>
      bind('open').then(
        () => !isGuarded,
        () => isGuarded,
      ),
    );
    await api.delete(marker);
    const spent = [];
    for (let i = 0; i < BINDINGS; i++) spent.push(await timed(() => bind('any')));
    rounds[isGuarded ? 'with' : 'without'].push(median(spent));
  }
  return ratioRow(
    'A binding with no window open, p50',
    'ms',
    median(rounds.with),
    ['no guard', median(rounds.without)],
    { atMost: 1.1 },
  );
}
