// A live pod may lose no toleration and no required affinity. A pod whose updates would lose one is frozen.
import t from 'tap';
import { commandToFree, mayBeFrozen } from '../../shared/decide/injection/frozen-pods.ts';
import { MEMORY_PRESSURE, lostInMerge, merged, secondsOf } from '../../shared/decide/kubernetes/toleration-merge.ts';
import { tolerates } from '../../shared/decide/kubernetes/tolerations.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { mutate } from '../../webhook/mutate.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { patched, review } from '../support/reviews.ts';

const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';
const LOST = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' };
const OWN = { key: 'own', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 5 };
const ANY_VALUE = { key: o.LB.key, operator: 'Exists', effect: 'NoExecute' };
const [OURS, EVICTING] = [o.LB, o.LB_EVICTING].map(o.tolerationFor);
const timed = (one, tolerationSeconds) => ({ ...one, tolerationSeconds });
const DEFAULT = timed({ ...LOST, operator: 'Exists' }, 300);

const external = (...taints) =>
  o.policy('p', { taintManagement: 'External', taints, workloads: [{ namespace: 'ns' }] });
const podWith = (...tolerations) => o.pod('ns', 'web', { cpu: '1', tolerations });
const withSpec = (pod, spec) => ({ ...pod, spec: { ...pod.spec, ...spec } });

function admitted(policies, pod, old) {
  const cluster = clusterOf([namespace('ns'), ...policies]);
  return patched(pod, mutate(review(pod, old).request, cluster.state.namespaces.get('ns'), cluster.policies).patch);
}

/** The pod after an update, by which time the policies may be gone. */
const updated = (stored, requested) => admitted([], requested, stored);

const plugin = (pod) => withSpec(pod, { tolerations: merged([...pod.spec.tolerations, MEMORY_PRESSURE]) });

/** The API server runs PodTolerationRestriction before each of its two calls to the webhook. */
function admittedUnderPlugin(policies, pod) {
  return admitted(policies, plugin(admitted(policies, plugin(pod))));
}

await t.test("an update gets back our toleration, and none of the pod's own", async (t) => {
  const stored = admitted([external(o.LB, { key: 'b', effect: 'NoSchedule' })], podWith(OWN));
  const [, ...ours] = stored.spec.tolerations;
  const after = (...tolerations) => updated(stored, podWith(...tolerations)).spec.tolerations;
  t.same(after(OWN), [OWN, ...ours]);
  t.same(after(OURS, OWN), [OWN, ...ours]);
  t.same(after(timed(OWN, 9)), [timed(OWN, 9), ...ours], 'a new time stays');
  t.same(after(EVICTING, OWN), [OWN, ...ours, EVICTING], 'so does a new toleration');
  t.same(after(OWN, timed(OWN, 9)), [OWN, ...ours, timed(OWN, 9)]);
  t.same(after(), ours);
});

await t.test("our time limit stays in front of the pod's own toleration for that taint", async (t) => {
  const stored = admitted([external(timed(o.LB_EVICTING, 60))], podWith(timed(EVICTING, 90)));
  const after = (...times) =>
    updated(stored, podWith(...times.map((time) => timed(EVICTING, time)))).spec.tolerations.map(
      (one) => one.tolerationSeconds,
    );
  t.same(
    [after(90), after(120), after(60, 90), after(60, 120)],
    [
      [60, 90],
      [60, 120],
      [60, 90],
      [60, 120],
    ],
  );
});

const isIn = (key, value) => ({ key, operator: 'In', values: [value] });
const term = (...matchExpressions) => ({ matchExpressions });
const [X, Y, LB, GPU] = [isIn('zone', 'x'), isIn('zone', 'y'), isIn('pool', 'lb'), isIn('pool', 'gpu')];
const steering = (pool, placement = 'Required') =>
  o.policy(pool, { nodeSelector: { matchLabels: { pool } }, workloads: [{ namespace: 'ns', placement }] });
const requiring = (...nodeSelectorTerms) =>
  o.pod('ns', 'web', { affinity: { nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms } } } });
const termsOf = ({ spec }) => spec.affinity.nodeAffinity[o.REQUIRED].nodeSelectorTerms;

await t.test("applying a steered pod's manifest again changes nothing", async (t) => {
  const preference = { weight: 1, preference: term(X) };
  for (const [what, manifest] of Object.entries({
    'no affinity': o.pod('ns', 'web'),
    'two terms': requiring(term(X), term(Y, X)),
    'an empty term among them': requiring({}, term(X)),
    'a term for a field': requiring({ matchFields: [isIn('metadata.name', 'a')] }),
    'a preference': o.pod('ns', 'web', { affinity: { nodeAffinity: { [PREFERRED]: [preference] } } }),
  })) {
    for (const policies of [
      [steering('lb')],
      [steering('lb'), steering('gpu')],
      [steering('lb', 'Preferred'), steering('gpu', 'Preferred')],
    ]) {
      const stored = admitted(policies, manifest);
      t.strictSame(updated(stored, manifest).spec, stored.spec, what);
      t.strictSame(updated(stored, stored).spec, stored.spec, `${what}, as stored`);
      t.strictSame(admitted(policies, stored).spec, stored.spec, `${what}, as a copy`);
    }
  }
});

await t.test(
  'a gated pod may narrow its affinity, and any other change is left for the API server to refuse',
  async (t) => {
    const stored = admitted([steering('lb')], requiring(term(X), term(Y)));
    const after = (...terms) => termsOf(updated(stored, requiring(...terms)));
    t.same(after(term(X, GPU), term(Y)), [term(X, LB, GPU), term(Y, LB)]);
    for (const terms of [
      [term(X, LB, GPU), term(Y, LB)],
      [term(X)],
      [term(X), term(GPU)],
      [term(X), term(Y), term(GPU)],
    ])
      t.same(after(...terms), terms);
  },
);

await t.test("no pod is given another pod's affinity", async (t) => {
  const onlyBig = {
    ...steering('gpu'),
    spec: {
      ...steering('gpu').spec,
      workloads: [{ namespace: 'ns', kind: 'Pod', name: 'big', placement: 'Required' }],
    },
  };
  const { state, policies } = clusterOf([namespace('ns'), withMeta(steering('lb'), { name: 'a' }), onlyBig]);
  const steered = (pod) =>
    termsOf(patched(pod, mutate(review(pod).request, state.namespaces.get('ns'), policies).patch));
  t.same(
    [o.pod('ns', 'web'), requiring(term(X)), requiring(term(Y)), o.pod('ns', 'big'), o.pod('ns', 'web')].map(steered),
    [[term(LB)], [term(X, LB)], [term(Y, LB)], [term(LB), term(GPU)], [term(LB)]],
  );
});

await t.test('a preference names the pool', async (t) => {
  const { nodeAffinity } = admitted([steering('lb', 'Preferred')], o.pod('ns', 'web')).spec.affinity;
  t.same(nodeAffinity, { [PREFERRED]: [{ weight: 100, preference: term(LB) }] });
});

await t.test('a pod that asks for half of the selector is still steered', async (t) => {
  const policy = o.policy('p', { ...steering('lb').spec, nodeSelector: { matchLabels: { pool: 'lb', zone: 'x' } } });
  t.same(termsOf(admitted([policy], requiring(term(X)))), [term(X, LB, X)]);
});

await t.test('a copy of a pod that two policies steered loses the pool that no longer wants it', async (t) => {
  const old = admitted([steering('lb'), steering('gpu')], requiring(term(X), term(Y)));
  t.same(termsOf(admitted([steering('lb')], old)), [term(X, LB), term(Y, LB)]);
});

await t.test(
  'under PodTolerationRestriction, a new pod gets its time limit where it can and is never frozen',
  async (t) => {
    const everything = { operator: 'Exists' };
    const anyEffect = { ...EVICTING, effect: '' };
    const hiding = { operator: 'Exists', effect: 'NoSchedule' };
    const wildcard = { operator: 'Exists', effect: 'NoExecute' };
    for (const [sentence, [taints, own, expected]] of Object.entries({
      'a shorter time than the default': [[timed(LOST, 5)], [DEFAULT], [timed(DEFAULT, 5)]],
      'a time in place of two': [[timed(LOST, 5)], [timed(o.tolerationFor(LOST), 600), DEFAULT], [timed(DEFAULT, 5)]],
      'a time for any value': [[timed(ANY_VALUE, 5)], [ANY_VALUE], [timed(ANY_VALUE, 5)]],
      'a longer one': [[timed(LOST, 900)], [DEFAULT], [timed(o.tolerationFor(LOST), 900), DEFAULT]],
      "a time in place of the pod's own": [[timed(o.LB_EVICTING, 5)], [OWN, EVICTING], [timed(EVICTING, 5), OWN]],
      'a time that the pod has already': [
        [timed(o.LB_EVICTING, 5)],
        [OWN, timed(EVICTING, 5)],
        [OWN, timed(EVICTING, 5)],
      ],
      'a time for one of two taints': [
        [timed(LOST, 300), timed(o.LB_EVICTING, 5)],
        [DEFAULT],
        [DEFAULT, timed(EVICTING, 5)],
      ],
      'a time, and a taint that needs none': [[timed(o.LB_EVICTING, 5), o.LB], [], [timed(EVICTING, 5), OURS]],
      'a toleration of any value stays': [[timed(o.LB_EVICTING, 5)], [ANY_VALUE], [ANY_VALUE]],
      'so does one of any effect': [[timed(o.LB_EVICTING, 5)], [anyEffect], [anyEffect]],
      'so does one of any key': [[timed(LOST, 5)], [wildcard], [wildcard]],
      'and one of everything': [[timed(o.LB_EVICTING, 5)], [everything], [everything]],
      "a wildcard's time does not apply in place of one left out": [
        [timed(o.LB_EVICTING, 5), timed(wildcard, 1)],
        [anyEffect],
        [anyEffect, wildcard],
      ],
      'a wide toleration takes the place of a narrow one': [[ANY_VALUE], [EVICTING], [ANY_VALUE]],
      "a longer time, where the pod hides the plugin's mark": [
        [timed(o.LB_EVICTING, 90)],
        [hiding, timed(EVICTING, 5)],
        [timed(EVICTING, 90), hiding],
      ],
      'two times, where the pod hides the mark': [
        [timed(o.LB_EVICTING, 90), timed(LOST, 900)],
        [hiding, timed(EVICTING, 5)],
        [timed(o.tolerationFor(LOST), 900), timed(EVICTING, 90), hiding],
      ],
      "a shorter time, where the pod hides the plugin's mark": [
        [timed(o.LB_EVICTING, 1)],
        [hiding, timed(EVICTING, 5)],
        [timed(EVICTING, 1), hiding],
      ],
    })) {
      const policies = [external(...taints)];
      const stored = admittedUnderPlugin(policies, podWith(...own));
      const { tolerations } = stored.spec;
      t.same(
        tolerations.filter(({ key }) => key !== MEMORY_PRESSURE.key),
        expected,
        sentence,
      );
      t.same(lostInMerge(tolerations), [], 'it is not frozen');
      t.same(
        plugin(updated(stored, plugin(podWith(...own)))).spec,
        plugin(stored).spec,
        'applying its manifest changes nothing',
      );
      t.same(admitted(policies, stored).spec, stored.spec, 'admitting it again changes nothing');
    }
  },
);

await t.test('a pod is not frozen if only the last call to the webhook adds to it', async (t) => {
  t.same(admitted([external(ANY_VALUE)], plugin(podWith(EVICTING))).spec.tolerations, [MEMORY_PRESSURE, ANY_VALUE]);
});

await t.test('a toleration that gave way to a time limit does not come back with the manifest', async (t) => {
  const manifest = podWith(DEFAULT, OWN, MEMORY_PRESSURE);
  const stored = admittedUnderPlugin([external(timed(LOST, 5))], manifest);
  t.same(updated(stored, manifest).spec, stored.spec);
});

await t.test("a pod's own toleration that ours has merged away still rules a time limit out", async (t) => {
  const policies = [external(timed(o.LB_EVICTING, 5), timed({ operator: 'Exists', effect: 'NoExecute' }, 1))];
  const first = admitted(policies, plugin(podWith(ANY_VALUE)));
  t.same(admitted(policies, plugin(first)), first);
  t.equal(first.spec.tolerations.find((one) => tolerates(one, o.LB_EVICTING)).tolerationSeconds, undefined);
});

await t.test('a pod that the plugin does not merge keeps all of its own tolerations', async (t) => {
  const policies = [external(timed(o.LB_EVICTING, 5))];
  const bestEffort = o.pod('ns', 'web', { tolerations: [EVICTING, MEMORY_PRESSURE] });
  t.same(admitted(policies, bestEffort).spec.tolerations, [timed(EVICTING, 5), EVICTING, MEMORY_PRESSURE]);
  t.same(admitted(policies, podWith(timed(EVICTING, 1))).spec.tolerations, [timed(EVICTING, 5), timed(EVICTING, 1)]);
  const own = [timed(OWN, 1), { operator: 'Exists' }];
  t.same(admitted(policies, podWith(...own)).spec.tolerations, [timed(EVICTING, 5), ...own]);
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', controller: true }];
  const daemon = withMeta(podWith(EVICTING, MEMORY_PRESSURE), { ownerReferences });
  t.same(admitted([external(ANY_VALUE)], daemon).spec.tolerations, [EVICTING, MEMORY_PRESSURE, ANY_VALUE]);
});

const YEAR = 365 * 24 * 3600;

function stayUnder(taint, tolerations) {
  const first = tolerations.find((one) => tolerates(one, taint));
  return first ? secondsOf(first) : 0;
}

await t.test('a pod that we froze is found, and the command frees it without shortening its stay', async (t) => {
  const frozen = (entry, ...tolerations) =>
    PODS.parse(withMeta(podWith(...tolerations, MEMORY_PRESSURE), { annotations: { [o.INJECTED]: entry } }));
  for (const pod of [
    frozen(o.taintText(LOST), timed(o.tolerationFor(LOST), 5), DEFAULT),
    frozen(o.taintText(o.LB_EVICTING), timed(EVICTING, 5), ANY_VALUE),
    frozen('worker=*:NoExecute', EVICTING, OWN, ANY_VALUE),
  ]) {
    t.ok(mayBeFrozen(pod));
    const { tolerations } = patched({ spec: pod }, JSON.parse(commandToFree(pod).split("'")[1])).spec;
    t.same(lostInMerge(tolerations), []);
    for (const taint of [LOST, o.LB_EVICTING, { ...o.LB_EVICTING, value: 'other' }])
      t.ok(stayUnder(taint, tolerations) >= Math.min(stayUnder(taint, pod.tolerations), YEAR));
  }
  t.notOk(mayBeFrozen(frozen(o.taintText(o.LB), EVICTING, ANY_VALUE, OURS)), 'the pod has frozen itself');
  t.match(commandToFree(frozen('*', OURS, { operator: 'Exists' })), 'kubectl delete pod web -n ns', 'no time can help');
});

await t.test('a time limit goes to the taint that has one, whatever else is listed', async (t) => {
  const other = { key: 'other', effect: 'NoExecute' };
  const given = (policies, ...own) => admitted(policies, podWith(...own)).spec.tolerations;
  const second = (...taints) => withMeta(external(...taints), { name: 'q' });
  t.same(given([external(timed(o.LB_EVICTING, 5)), second(o.LB)]), [timed(EVICTING, 5), OURS]);
  t.same(
    given([external(timed(o.LB_EVICTING, 5), timed(other, 9))], timed(EVICTING, 5))[0],
    timed(o.tolerationFor(other), 9),
  );
  t.same(given([external(timed(ANY_VALUE, 9)), second(timed(o.LB_EVICTING, 5))]), [
    timed(EVICTING, 5),
    timed(ANY_VALUE, 9),
  ]);
  t.same(
    given([external(timed(o.LB_EVICTING, 5), other)], timed(o.tolerationFor(other), 7)),
    [timed(EVICTING, 5), timed(o.tolerationFor(other), 7)],
    "the pod's own time for another taint holds",
  );
});
