// What maxTaintedNodes lets through, whatever the policy and the nodes.
import fc from 'fast-check';
import t from 'tap';
import { mayOpen } from '../../shared/decide/windows/permit.ts';
import * as any from '../support/arbitrary.ts';
import { clusterOf, namespace, settledOf, settledUnder, statusIn } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const pool = (count, taints) =>
  Array.from({ length: count }, (_, i) => o.node(`n-${i}`, { labels: { pool: 'lb' }, taints: taints?.(i) }));
const countOf = ({ state }, taint) =>
  state.nodes.values().filter(({ taints }) => taints.map(o.taintText).includes(o.taintText(taint))).length;
const limited = (maxTaintedNodes, spec) => o.policy('p', { limits: { maxTaintedNodes }, ...spec });

for (const [sentence, [expected, ...objects]] of Object.entries({
  'a number': [3, limited(3), ...pool(10)],
  'a percentage is rounded up': [3, limited('21%'), ...pool(10)],
  'it is a percentage of the selected nodes': [
    1,
    limited('50%'),
    ...pool(2),
    ...['a', 'b', 'c'].map((name) => o.node(name)),
  ],
  'zero taints nothing': [0, limited(0), ...pool(3)],
  "a node that has someone else's equal taint counts": [3, limited(3), ...pool(10, (i) => (i > 7 ? [o.LB] : []))],
  'a limit takes no taint off': [5, limited(1), ...pool(5, () => [o.LB])],
  'another policy that wants the same taint is not held up': [10, limited(3), o.policy('q'), ...pool(10)],
})) {
  t.equal(countOf(settledOf(objects), o.LB), expected, sentence);
}

await t.test('a limit holds back taints only, and all of them from the same nodes', async (t) => {
  const { state } = settledOf([limited(2, { taints: [o.LB, o.LB_EVICTING], nodeLabels: { a: 'b' } }), ...pool(4)]);
  t.same(
    state.nodes.values().map(({ taints, labels }) => `${taints.length}${labels.a}`),
    ['2b', '2b', '0b', '0b'],
  );
});

await t.test('no run of edits takes any taint past the limit', async (t) => {
  const holds = (limit, edits) => {
    let cluster = clusterOf(pool(6));
    return edits.every((taints) => {
      cluster = settledUnder(cluster, [limited(limit, { taints })]);
      const tainted = cluster.state.nodes.values().filter((node) => node.taints.length > 0);
      return tainted.length === limit && taints.every((taint) => countOf(cluster, taint) === limit);
    });
  };
  const property = fc.property(fc.nat(6), fc.array(any.taints({ minLength: 1 }), { maxLength: 4 }), holds);
  t.doesNotThrow(() => fc.assert(property, { seed: any.SEED, numRuns: 300 }));
});

const gate = (type) => o.policy('gate', { until: { mode: 'Continuous', conditions: [{ type, status: 'True' }] } });

await t.test("an open gate does not take a suspended policy's taint off", async (t) => {
  for (const taints of [[], [o.LB]]) {
    const before = settledOf([o.policy('p'), gate('Ready'), ...pool(3, () => taints)]);
    t.equal(countOf(settledUnder(before, [o.policy('p', { suspend: true }), gate('Ready')]), o.LB), 3);
  }
});

await t.test("another policy's limit holds up neither a gate nor a deletion", async (t) => {
  const rival = limited(1, { taints: [{ ...o.LB, value: 'other' }] });
  const closed = settledUnder(settledOf([gate('Never'), ...pool(3)]), [gate('Never'), rival]);
  t.equal(countOf(closed, o.LB), 3);
  t.equal(countOf(settledUnder(closed, [gate('Ready'), rival]), o.LB), 0);
  t.equal(countOf(settledUnder(closed, [rival]), o.LB), 0);
});

await t.test('a change that a limit holds back keeps no window from opening', async (t) => {
  const agent = o.daemonSet('ns', 'agent');
  const needy = o.policy('needy', { workloads: [o.entryFor(agent, { templateInjection: 'Disabled' })] });
  const other = limited(1, { taints: [{ key: 'other', effect: 'PreferNoSchedule' }] });
  const cluster = settledOf([needy, other, agent, namespace('ns'), ...pool(3)]);
  const [daemonSet] = cluster.state.daemonSets.values();
  t.same(
    cluster.state.nodes.values().map((node) => mayOpen(daemonSet, node, cluster).taints),
    [[o.LB], [o.LB], [o.LB]],
  );
});

await t.test('the status names an old taint that stays because its replacement is at the limit', async (t) => {
  const before = settledOf([o.policy('p', { taints: [o.LB_EVICTING] }), ...pool(3)]);
  t.match(statusIn(settledUnder(before, [limited(1)]), 'p').problems[0].message, /:NoExecute stays in its place/);
});
