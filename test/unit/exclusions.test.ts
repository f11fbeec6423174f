// Exclusions, for random selectors and random affinity of the owner's. The scheduler judges the same in exclusive-model.test.ts.
import fc from 'fast-check';
import t from 'tap';
import { mismatchedField } from '../../shared/decide/kubernetes/filters/node-affinity.ts';
import { selects } from '../../shared/decide/kubernetes/selectors.ts';
import { DAEMON_SETS } from '../../shared/kube/resources.ts';
import { mutate } from '../../webhook/mutate.ts';
import { SEED } from '../support/arbitrary.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { patched, review } from '../support/reviews.ts';

const RUNS = { seed: SEED, numRuns: 300 };
const [key, value] = [fc.constantFrom('a', 'b', 'constructor'), fc.constantFrom('1', '2', '')];
const requirement = fc.oneof(
  fc.record({
    key,
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.uniqueArray(value, { minLength: 1, maxLength: 2 }),
  }),
  fc.record({ key, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
);
const some = (item, maxLength) => fc.array(item, { minLength: 1, maxLength });
const plain = (arbitrary) => arbitrary.map((one) => JSON.parse(JSON.stringify(one)));
const selectors = plain(
  some(
    some(requirement, 3).map((matchExpressions) => ({ matchExpressions })),
    2,
  ),
);
const ownSpec = plain(fc.option(some(some(requirement, 2), 3), { nil: null })).map((terms) =>
  terms ? o.requiring(...terms) : {},
);
const VALUES = [undefined, '1', '2', '', 'other'];
const NODES = VALUES.flatMap((a) =>
  VALUES.flatMap((b) => VALUES.map((constructor) => JSON.parse(JSON.stringify({ a, b, constructor })))),
);

const banning = (all) =>
  clusterOf([
    namespace('ns'),
    ...all.map((nodeSelector, i) =>
      o.policy(`p${i}`, { nodeSelector, taints: undefined, workloads: [{ namespace: 'ns', placement: 'Never' }] }),
    ),
  ]);

function admitted({ state, policies }, object, old) {
  const sent = JSON.parse(JSON.stringify(object));
  return patched(sent, mutate(review(sent, old).request, state.namespaces.get('ns'), policies).patch);
}

const allows = (daemonSet, labels) => !mismatchedField(DAEMON_SETS.parse(daemonSet), { name: 'n', labels });
const holds = (t, ...args) => t.doesNotThrow(() => fc.assert(fc.property(...args), RUNS));
const isSame = (a, b) =>
  JSON.stringify([o.termsOf(a), a.metadata.annotations?.[o.STEERED]]) ===
  JSON.stringify([o.termsOf(b), b.metadata.annotations?.[o.STEERED]]);

await t.test('a template allows exactly the nodes that its owner does, less those of each policy', async (t) =>
  holds(t, selectors, ownSpec, (all, spec) => {
    const own = o.daemonSet('ns', 'a', spec);
    const after = admitted(banning(all), own);
    return NODES.every(
      (labels) => allows(after, labels) === (allows(own, labels) && !all.some((one) => selects(one, labels))),
    );
  }),
);

await t.test('a pod is given the same terms, once, and can be applied again', async (t) =>
  holds(t, selectors, ownSpec, (all, spec) => {
    const [cluster, own] = [banning(all), o.pod('ns', 'a', spec)];
    const pod = admitted(cluster, own);
    const template = admitted(cluster, o.daemonSet('ns', 'a', spec));
    return isSame(pod, template) && isSame(admitted(cluster, pod), pod) && isSame(admitted(banning([]), own, pod), pod);
  }),
);

await t.test('a revert stores nothing, also at a replica that has not seen the policy', async (t) =>
  holds(t, selectors, ownSpec, (all, spec) => {
    const own = o.daemonSet('ns', 'a', spec);
    const stored = admitted(banning(all), own);
    const requests = [
      own,
      stored,
      withMeta(own, { annotations: stored.metadata.annotations }),
      withMeta(stored, { annotations: {} }),
    ];
    return requests.every((request) =>
      [all, []].every((known) => isSame(admitted(banning(known), request, stored), stored)),
    );
  }),
);

await t.test("a release leaves the owner's affinity, and the exclusions that are still wanted", async (t) =>
  holds(t, selectors, ownSpec, (all, spec) => {
    const own = o.daemonSet('ns', 'a', spec);
    const stored = admitted(banning(all), own);
    const ask = withMeta(stored, {
      annotations: { ...stored.metadata.annotations, 'taintkeeper.dev/release': 'affinity/p0,affinity/p1' },
    });
    const [none, first] = [banning([]), banning(all.slice(0, 1))];
    return isSame(admitted(none, ask, stored), own) && isSame(admitted(first, ask, stored), admitted(first, own));
  }),
);

await t.test(
  "an owner's new affinity is kept whole, even where it has a requirement that equals one of ours",
  async (t) => {
    const [offPool, inA, inB] = [
      ['pool', 'NotIn', 'lb'],
      ['zone', 'In', 'a'],
      ['zone', 'In', 'b'],
    ].map(([key, operator, value]) => ({ key, operator, values: [value] }));
    for (const [matchLabels, before, after] of [
      [{ pool: 'lb', tier: 'x' }, [[inA]], [[inA, offPool]]],
      [{ pool: 'lb' }, [[inA, offPool], [inB]], [[inB, offPool], [inA]]],
    ]) {
      const cluster = banning([{ matchLabels }]);
      const stored = admitted(cluster, o.daemonSet('ns', 'a', o.requiring(...before)));
      const edited = admitted(
        cluster,
        withMeta(o.daemonSet('ns', 'a', o.requiring(...after)), stored.metadata),
        stored,
      );
      const ask = withMeta(edited, {
        annotations: { ...edited.metadata.annotations, 'taintkeeper.dev/release': 'affinity/p0' },
      });
      t.same(o.termsOf(admitted(banning([]), ask, edited)), after);
    }
  },
);

await t.test('a selector with very many values is left out, so that the pod can still be stored', async (t) => {
  const values = Array.from({ length: 256 }, (_, i) => `${i}`.padStart(63, 'x'));
  const matchExpressions = Array.from({ length: 16 }, (_, i) => ({ key: `k${i}`, operator: 'In', values }));
  const { state, policies } = banning([{ matchExpressions }]);
  t.match(mutate(review(o.pod('ns', 'a')).request, state.namespaces.get('ns'), policies), {
    patch: { length: 0 },
    warnings: [/for TaintPolicy p0, .* 64 KiB/],
  });
});
