// What `explain` and `audit --suggest` offer must be safe, and must last.
import t from 'tap';
import { parseAllDocuments } from 'yaml';
import { entryFor } from '../../cli/explain/drafts.ts';
import { describeNearestEntry } from '../../shared/decide/advice/nearest-entry.ts';
import { matches } from '../../shared/decide/cluster/matching.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import { auditOf, podsOf } from '../support/dumps.ts';
import * as o from '../support/objects.ts';

function ownedPod(name, owner, labels) {
  const [apiVersion, kind, ownerName] = owner?.split(' ') ?? [];
  const ownerReferences = owner ? [{ apiVersion, kind, name: ownerName, controller: true }] : [];
  return PODS.parse(withMeta(o.pod('a', name, { labels }), { ownerReferences }));
}

await t.test("an entry matches the next run, and not the namespace's other workloads", async (t) => {
  const runs = {
    'a Spark executor': (id, n) =>
      ownedPod(`report-${id}-exec-${n}`, `v1 Pod report-${id}-driver`, {
        'spark-role': 'executor',
        'spark-app-selector': `spark-${id}`,
        'spark-exec-id': `${n}`,
      }),
    'a Spark driver': (id) =>
      ownedPod(`report-${id}-driver`, `sparkoperator.k8s.io/v1beta2 SparkApplication report-${id}`, {
        'spark-role': 'driver',
        'sparkoperator.k8s.io/app-name': `report-${id}`,
      }),
    'a Knative revision': (id, n) =>
      ownedPod(`hello-${id}`, `apps/v1 ReplicaSet hello-0000${n}-deployment-${id}`, {
        app: `hello-0000${n}`,
        'pod-template-hash': id,
        'serving.knative.dev/revision': `hello-0000${n}`,
        'serving.knative.dev/configurationGeneration': `${n}`,
        'serving.knative.dev/service': 'hello',
      }),
    'a GitHub runner': (id) =>
      ownedPod(`linux-runner-${id}`, `actions.github.com/v1alpha1 EphemeralRunner linux-runner-${id}`, {
        'actions.github.com/scale-set-name': 'linux',
      }),
    'a GitLab runner': (id, n) =>
      ownedPod(`runner-${id}-${n}`, undefined, {
        pod: `runner-${id}`,
        'job.runner.gitlab.com/pod': `runner-${id}`,
        'job.runner.gitlab.com/ref': n > 1 ? 'main' : 'fix-login',
        'manager.runner.gitlab.com/name': 'shared',
      }),
  };
  for (const [what, run] of Object.entries(runs)) {
    const [first, next] = [run('xkcdq', 1), run('7f9b2', 2)];
    const entry = entryFor(first);
    t.same(
      [first, next, { ...next, labels: { 'pod-template-hash': '7f9b2' } }].map((pod) => matches(entry, pod)),
      [true, true, false],
      what,
    );
  }
  t.equal(entryFor(ownedPod('db-1', 'postgresql.cnpg.io/v1 Cluster db', { role: 'primary' })).name, 'db');
  t.same(entryFor(ownedPod('tune-x', 'batch/v1 Job tune', { app: 'llama3' })).podSelector, {
    matchLabels: { app: 'llama3' },
  });
  const named = { 'serving.knative.dev/revision': 'hello-blue', 'serving.knative.dev/service': 'hello' };
  t.same(
    Object.values(entryFor(ownedPod('x', 'apps/v1 Deployment hello-blue-deployment', named)).podSelector.matchLabels),
    ['hello'],
  );
  t.equal(entryFor(ownedPod('web-1', 'apps/v1 StatefulSet web-2', { app: 'web' })).name, 'web-2');
});

await t.test('explain says which test of the nearest entry a pod fails', async (t) => {
  const pod = ownedPod('web-0', 'apps/v1 StatefulSet web', { app: 'web' });
  const entry = { namespace: 'a', kind: 'StatefulSet', name: 'web' };
  const far = { namespace: 'a', kind: 'StatefulSet', name: 'database' };
  for (const [change, said] of [
    [{ name: 'wbe' }, 'its name is wbe, not web'],
    [{ namespace: 'aa' }, 'its namespace is aa, not a'],
    [{ kind: 'Deployment' }, 'its kind is Deployment, not StatefulSet'],
    [
      { apiGroup: 'apps.kruise.io' },
      'StatefulSet in the API group "apps.kruise.io", not StatefulSet in the API group "apps"',
    ],
    [{ podSelector: { matchLabels: { app: 'api' } } }, "(app=api) does not match the pod's labels (app=web)"],
  ]) {
    const cluster = clusterOf([namespace('a'), o.policy('p', { workloads: [far, { ...entry, ...change }] })]);
    const note = describeNearestEntry(pod, cluster.policies.valid, cluster);
    t.match(note, 'workloads[1] of policy p');
    t.match(note, said);
  }
});

const closed = (name, key, labels) =>
  o.node(name, { labels: { pool: name, ...labels }, taints: [{ key, effect: 'NoSchedule' }] });
const WINDOWS = { 'kubernetes.io/os': 'windows' };
const suggested = async (state) =>
  parseAllDocuments((await auditOf(state, '--suggest')).stdout, { version: '1.1' }).flatMap(
    (document) => document.toJS() ?? [],
  );

await t.test('--suggest sends nothing to another operating system', async (t) => {
  const keysFor = async (spec, ...nodes) =>
    (await suggested([namespace('a'), o.node('w-1'), ...nodes, o.daemonSet('a', 'agent', spec)])).map(
      ({ spec }) => spec.taints[0].key,
    );
  const nodes = [closed('gpu', 'gpu'), closed('win', 'os', WINDOWS)];
  t.same([await keysFor({ os: { name: 'linux' } }, ...nodes), await keysFor({}, ...nodes)], [['gpu'], ['gpu']]);
  const small = { ...closed('small', 'gpu'), status: o.node('small', { cpu: '1' }).status };
  t.same(await keysFor({ cpu: '2' }, closed('gpu', 'gpu'), small), [], 'or to a node where its pod would stay Pending');
  t.same(await keysFor({ nodeSelector: WINDOWS }, ...nodes), ['os']);
  t.same(
    await keysFor({}, closed('gpu', 'gpu'), closed('win', 'gpu', WINDOWS)),
    [],
    'nor by a taint that both kinds of node have',
  );
});

await t.test('--suggest opens no pool unasked, and leaves fewer findings', async (t) => {
  const tolerant = { tolerations: [{ key: 'gpu', operator: 'Exists' }] };
  const state = [
    namespace('a'),
    o.node('w-1'),
    closed('gpu', 'gpu'),
    closed('db', 'db'),
    o.node('cp-1', { taints: [o.CONTROL_PLANE] }),
    o.daemonSet('a', 'agent', { tolerations: [{ key: 'db', operator: 'Exists' }] }),
    ...['train', 'tune'].flatMap((name) => podsOf('Deployment', name, ['gpu'], tolerant)),
    ...['gpu', 'db'].flatMap((pool) => podsOf('Deployment', `on-${pool}`, [undefined], { nodeSelector: { pool } })),
  ];
  const policies = await suggested(state);
  t.same(
    policies.flatMap(({ spec }) => spec.workloads.map(({ name }) => name)),
    ['agent'],
  );
  const findingsWith = async (more) =>
    (await auditOf([...state, ...more], '-o json')).json.findings.map(({ workload }) => workload.split('/')[1]);
  t.same(await findingsWith([]), ['agent', 'on-db', 'on-gpu']);
  t.same(await findingsWith(policies.map((one) => ({ ...one, spec: { ...one.spec, mode: 'Enforce' } }))), [
    'on-db',
    'on-gpu',
  ]);
});
