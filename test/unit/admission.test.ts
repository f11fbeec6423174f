import fc from 'fast-check';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import t from 'tap';
import { isTolerated } from '../../shared/decide/kubernetes/tolerations.ts';
import { Clock } from '../../shared/time.ts';
import { answer } from '../../webhook/answer.ts';
import { webhookMetrics } from '../../webhook/metrics.ts';
import { mutate } from '../../webhook/mutate.ts';
import * as any from '../support/arbitrary.ts';
import { clusterOf, namespace } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { patchIn, patched, review } from '../support/reviews.ts';

const RUNS = { seed: any.SEED, numRuns: 1000 };
const protecting = (lists) =>
  lists.map((taints, i) => o.policy(`p-${i}`, { taints, workloads: [{ namespace: 'ns' }] }));

function patchFor(policies, object, old, optedIn = true) {
  const cluster = clusterOf([namespace('ns', optedIn), ...policies]);
  return mutate(review(object, old).request, cluster.state.namespaces.get('ns'), cluster.policies).patch;
}
const admitted = (policies, object, old) => patched(object, patchFor(policies, object, old));
const tolerationsAfter = (tolerations, taint = o.LB) =>
  admitted(protecting([[taint]]), o.pod('ns', 'a', { tolerations })).spec.tolerations;

const OURS = o.tolerationFor(o.LB);
for (const [situation, [theirs, added]] of Object.entries({
  'an absent list': [undefined, [OURS]],
  'a null list': [null, [OURS]],
  'an empty list': [[], [OURS]],
  'other entries, which stay in order': [[{ key: 'z' }, { key: 'a' }], [OURS]],
  'a wildcard': [[{ operator: 'Exists' }], []],
  'the same key with another value': [[{ ...OURS, value: 'other' }], [OURS]],
  'the same key with another effect': [[{ ...OURS, effect: 'NoExecute' }], [OURS]],
  'an operator and a field that we do not know': [[{ ...OURS, operator: 'Matches', future: 1 }], [OURS]],
})) {
  t.strictSame(tolerationsAfter(theirs), [...(theirs ?? []), ...added], `a pod with ${situation}`);
}

const policies = fc.array(any.taints({ minLength: 1 }), { maxLength: 3 }).map(protecting);
const workload = fc
  .record({
    make: fc.constantFrom(o.pod, o.daemonSet),
    tolerations: fc.option(fc.array(any.toleration, { maxLength: 4 })),
    annotations: fc.constantFrom(undefined, null, {}, { 'a/~b': 'c' }, { [o.INJECTED]: 'a=x:NoSchedule,,nonsense' }),
  })
  .map(({ make, tolerations, annotations }) => {
    const object = make('ns', 'a', { tolerations });
    return { ...object, metadata: { ...object.metadata, annotations } };
  });

const property = (name, ...args) =>
  t.test(name, async (t) => t.doesNotThrow(() => fc.assert(fc.property(...args), RUNS)));
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

await property(
  'the patch applies, keeps their tolerations in order, and tolerates every taint',
  policies,
  workload,
  (all, object) => {
    const [before, after] = [o.tolerationsOf(object), o.tolerationsOf(admitted(all, object))];
    const taints = all.flatMap(({ spec }) => spec.taints);
    return same(after.slice(0, before.length), before) && taints.every((taint) => isTolerated(taint, after));
  },
);

await property('admission is idempotent', policies, workload, (all, object) => {
  return patchFor(all, admitted(all, object)).length === 0;
});

await property('nothing is added outside an opted-in namespace', policies, workload, (all, object) => {
  return same(o.tolerationsOf(patched(object, patchFor(all, object, undefined, false))), o.tolerationsOf(object));
});

const daemonSet = fc
  .array(any.toleration, { maxLength: 4 })
  .map((tolerations) => o.daemonSet('ns', 'a', { tolerations }));

await property(
  'a revert yields the stored object, even from a replica with no policies',
  policies,
  daemonSet,
  (all, theirs) => {
    const stored = admitted(all, theirs);
    return same(admitted(all, theirs, stored), stored) && same(admitted([], theirs, stored), stored);
  },
);

await property('a release leaves exactly their tolerations', policies, daemonSet, (all, theirs) => {
  const stored = admitted(all, theirs);
  const annotations = {
    ...stored.metadata.annotations,
    'taintkeeper.dev/release': stored.metadata.annotations?.[o.INJECTED] ?? '',
  };
  const released = admitted([], { ...stored, metadata: { ...stored.metadata, annotations } }, stored);
  return same(released.spec, theirs.spec) && same(released.metadata.annotations, {});
});

await t.test('arbitrary JSON, in any part of a review, gets a 400 or is allowed', async (t) => {
  const cluster = clusterOf([namespace('ns'), ...protecting([[o.LB]])]);
  const answerer = {
    knowledge: { policies: () => cluster.policies, namespace: (name) => cluster.state.namespaces.get(name) },
    metrics: webhookMetrics(new Registry()),
    log: pino({ level: 'silent' }),
    clock: new Clock(),
    onUndoing: () => undefined,
  };
  const pathsOf = (value, path = '') => [
    path,
    ...(value && typeof value === 'object' ? Object.keys(value) : []).flatMap((key) =>
      pathsOf(value[key], `${path}/${key.replaceAll('/', '~1')}`),
    ),
  ];
  const stored = admitted(protecting([[o.LB]]), o.daemonSet('ns', 'a'));
  const reviews = [review(o.pod('ns', 'a')), review(stored, stored), review(o.node('a', { labels: { pool: 'lb' } }))];
  const places = reviews.flatMap((body) => pathsOf(body).map((path) => ({ body, path })));
  const statuses = new Set();

  const check = async ({ body, path }, value) => {
    const damaged = patched(body, [{ op: 'replace', path, value }]);
    const { status, body: reply } = await answer(damaged, answerer);
    statuses.add(status);
    if (status === 400) return true;
    if (reply.response.patch) patched(damaged.request.object, patchIn(reply));
    return reply.response.allowed;
  };
  await fc.assert(fc.asyncProperty(fc.constantFrom(...places), fc.jsonValue(), check), { ...RUNS, numRuns: 5000 });
  t.same([...statuses].sort(), [200, 400]);
});
