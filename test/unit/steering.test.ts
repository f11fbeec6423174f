// What steering and time limits add to a new pod, and which pods the new kinds of entry match.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { asRequested } from '../../shared/decide/injection/new-pod.ts';
import { mismatchedField } from '../../shared/decide/kubernetes/filters/node-affinity.ts';
import { selects } from '../../shared/decide/kubernetes/selectors.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { mutate } from '../../webhook/mutate.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import { patched, review } from '../support/reviews.ts';
import * as any from '../support/arbitrary.ts';
import * as o from '../support/objects.ts';

function patchFor(policies, object, optedIn = true) {
  const cluster = clusterOf([namespace('ns', optedIn), ...policies]);
  return mutate(review(object).request, cluster.state.namespaces.get('ns'), cluster.policies).patch;
}
const admitted = (policies, object) => patched(object, patchFor(policies, object));
const property = (name, ...args) =>
  t.test(name, async (t) => t.doesNotThrow(() => fc.assert(fc.property(...args), { seed: any.SEED, numRuns: 2000 })));

const policies = fc
  .array(fc.tuple(any.selector, fc.constantFrom('Required', 'Required', 'Preferred', undefined)), { maxLength: 3 })
  .map((all) =>
    all.map(([nodeSelector, placement], i) =>
      o.policy(`p-${i}`, { nodeSelector, workloads: [{ namespace: 'ns', placement }] }),
    ),
  );
const pods = any.placement(['a', 'b']).map((spec) => o.pod('ns', 'a', spec));
const nodes = fc.array(fc.record({ name: fc.constantFrom('a', 'b'), labels: any.labels() }), {
  minLength: 8,
  maxLength: 8,
});
const fits = (pod, node) => !mismatchedField(PODS.parse(pod), node);
const requiring = (all) => all.filter(({ spec }) => spec.workloads[0].placement === 'Required');
const allows = (all, node) =>
  requiring(all).length === 0 || requiring(all).some(({ spec }) => selects(spec.nodeSelector, node.labels));

await property('steering is idempotent', policies, pods, (all, pod) => patchFor(all, admitted(all, pod)).length === 0);

await property('a pod fits exactly where both it and a policy allow', policies, pods, nodes, (all, pod, some) => {
  const after = admitted(all, pod);
  return some.every((node) => fits(after, node) === (fits(pod, node) && allows(all, node)));
});

await property(
  'a copy of a steered pod is steered afresh, and never loosened',
  policies,
  policies,
  pods,
  nodes,
  (old, all, pod, some) => {
    fc.pre(requiring(all).length > 0);
    const after = admitted(all, admitted(old, pod));
    return some.every((node) => fits(after, node) === (fits(pod, node) && allows(all, node)));
  },
);

await property('the record tells what the pod itself asked for', policies, pods, nodes, (all, pod, some) => {
  const own = asRequested(PODS.parse(admitted(all, pod)));
  return some.every((node) => !mismatchedField(own, node) === fits(pod, node));
});

const required = (entry) => [o.policy('p', { workloads: [{ namespace: 'ns', placement: 'Required', ...entry }] })];
const ownedBy = (apiVersion, kind, name, labels) =>
  withMeta(o.pod('ns', 'a', { labels }), { ownerReferences: [{ apiVersion, kind, name, controller: true }] });
const isSteered = (object) => (object.spec.template ?? object).spec.affinity !== undefined;

await t.test('the rest of the affinity stays as it is', async (t) => {
  const preference = { weight: 1, preference: { matchExpressions: [{ key: 'a', operator: 'Exists' }] } };
  const affinity = {
    podAntiAffinity: { future: 1 },
    nodeAffinity: { future: 2, preferredDuringSchedulingIgnoredDuringExecution: [preference] },
  };
  const after = admitted(required({ placement: 'Preferred' }), o.pod('ns', 'a', { affinity })).spec.affinity;
  t.has(after, affinity);
  t.same(
    after.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution.map(({ weight }) => weight),
    [1, 100],
  );
});

await t.test('what is never steered', async (t) => {
  t.ok(isSteered(admitted(required(), o.pod('ns', 'a'))));
  const perNode = o.policy('q', { workloads: [{ namespace: 'ns', perNode: true }] });
  for (const [what, [all, object]] of Object.entries({
    "a DaemonSet's template": [required(), o.daemonSet('ns', 'a')],
    'a daemon pod': [required(), ownedBy('apps/v1', 'DaemonSet', 'a')],
    "another group's daemon pod": [required(), ownedBy('apps.kruise.io/v1alpha1', 'DaemonSet', 'a')],
    'a mirror pod': [required(), ownedBy('v1', 'Node', 'a')],
    'a pod that names its node': [required(), o.pod('ns', 'a', { nodeName: 'a' })],
    'a pod that another policy calls per-node': [[...required(), perNode], o.pod('ns', 'a')],
    'a pod with podInjection Disabled': [required({ podInjection: 'Disabled' }), o.pod('ns', 'a')],
  })) {
    t.notOk(isSteered(admitted(all, object)), what);
  }
  t.same(patchFor(required(), o.pod('ns', 'a'), false), [], 'a pod in a namespace that has not opted in');
});

await t.test('which pods an entry matches', async (t) => {
  const hash = { 'pod-template-hash': '5d8f7b9c6d' };
  const cut = ownedBy('apps/v1', 'ReplicaSet', `${'a'.repeat(242)}-5d8f7b9c6d`, hash);
  const rollout = ownedBy('apps/v1', 'ReplicaSet', 'web-abc', { 'rollouts-pod-template-hash': 'abc' });
  const job = (name) => ownedBy('batch/v1', 'Job', name);
  const cron = { kind: 'CronJob', name: 'nightly' };
  for (const [what, [entry, pod, expected]] of Object.entries({
    "a CronJob's Job": [cron, job('nightly-29970720'), true],
    "a longer-named CronJob's Job": [cron, job('nightly-2-29970720'), false],
    'a Job that ends in a small number': [cron, job('nightly-2'), false],
    'a Job that ends in a date': [cron, job('nightly-20300101'), false],
    "a CronJob's Job, as a Job": [{ kind: 'Job', name: 'nightly-29970720' }, job('nightly-29970720'), true],
    'a Rollout': [{ kind: 'Rollout', name: 'web' }, rollout, true],
    'a Rollout, as a Deployment': [{ kind: 'Deployment', name: 'web' }, rollout, false],
    "another group's Rollout": [{ kind: 'Rollout', apiGroup: 'example.com' }, rollout, false],
    'a Deployment whose name was cut': [{ kind: 'Deployment', name: 'a'.repeat(250) }, cut, true],
    'a long name that differs before the cut': [{ kind: 'Deployment', name: `${'a'.repeat(241)}bb` }, cut, false],
    'a pod that asks for the pool': [
      { podNodeSelector: { matchLabels: { pool: 'lb' } } },
      o.pod('ns', 'a', o.ON_POOL),
      true,
    ],
    'a pod with that label only': [
      { podNodeSelector: { matchLabels: { pool: 'lb' } } },
      o.pod('ns', 'a', { labels: { pool: 'lb' } }),
      false,
    ],
  })) {
    t.equal(patchFor(required(entry), pod).length > 0, expected, what);
  }
});

const LOST = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' };
const DEFAULT = { ...LOST, operator: 'Exists', tolerationSeconds: 300 };
const external = (lists) =>
  lists.map((taints, i) =>
    o.policy(`p-${i}`, { taintManagement: 'External', taints, workloads: [{ namespace: 'ns' }] }),
  );
const stay = (taint, { spec }) =>
  spec.tolerations.find(({ key, effect }) => (!key || key === taint.key) && (!effect || effect === taint.effect))
    .tolerationSeconds;

await t.test('how long a new pod stays', async (t) => {
  const anyFor = (tolerationSeconds) => ({ operator: 'Exists', effect: 'NoExecute', tolerationSeconds });
  for (const [what, [lists, taint, seconds]] of Object.entries({
    'a shorter time wins over the default': [[[{ ...LOST, tolerationSeconds: 0 }]], LOST, 0],
    'so does a longer one': [[[{ ...LOST, tolerationSeconds: 900 }]], LOST, 900],
    'and so does none': [[[LOST]], LOST, undefined],
    'a wildcard with no time leaves the default': [[[{ operator: 'Exists' }]], LOST, 300],
    'of two policies, the longer time wins': [
      [[{ ...LOST, tolerationSeconds: 5 }], [{ ...LOST, tolerationSeconds: 9 }]],
      LOST,
      9,
    ],
    'a named taint wins over a wildcard': [[[anyFor(60), { ...LOST, tolerationSeconds: 5 }]], LOST, 5],
    "a wildcard's time spares a taint that is listed with none": [
      [[anyFor(60)], [o.LB_EVICTING]],
      o.LB_EVICTING,
      undefined,
    ],
  })) {
    const after = admitted(external(lists), o.pod('ns', 'a', { tolerations: [DEFAULT] }));
    t.equal(stay(taint, after), seconds, what);
    t.ok(
      after.spec.tolerations.some((one) => isDeepStrictEqual(one, DEFAULT)),
      'the default is not lost',
    );
    t.same(patchFor(external(lists), after), [], 'admitting it again adds nothing');
  }
});

await t.test('a DaemonSet and its pods take no time limit', async (t) => {
  const all = external([[LOST, o.LB_EVICTING].map((taint) => ({ ...taint, tolerationSeconds: 5 }))]);
  for (const object of [o.daemonSet('ns', 'a'), ownedBy('apps/v1', 'DaemonSet', 'a')]) {
    const after = admitted(all, object);
    t.same((after.spec.template ?? after).spec.tolerations, [o.tolerationFor(o.LB_EVICTING)]);
  }
});
