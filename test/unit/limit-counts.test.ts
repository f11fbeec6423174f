// What counts against a policy's limits, and what they never hold up.
import t from 'tap';
import { TaintCounts, movesOf } from '../../shared/decide/nodes/limits.ts';
import { clusterOf, settledOf, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const SECOND = { key: 'second', effect: 'NoSchedule' };
const limited = (spec, name = 'p') => o.policy(name, { limits: { maxTaintedNodes: 1 }, ...spec });
const recorded = (taint, name = 'p') => ({
  [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name, taints: [o.taintText(taint)] }] }),
});
const poolNode = (name, more) => o.node(name, { labels: { pool: 'lb' }, ...more });
const taintsOn = (name, ...objects) => settledOf(objects).state.nodes.get(name).taints;

await t.test("a node uses up the limit by any of the policy's taints, and by no other", async (t) => {
  const first = (...objects) => taintsOn('a', poolNode('a'), ...objects);
  t.same(first(poolNode('b', { annotations: recorded(o.LB) }), limited()), [], 'a taint that is about to be put back');
  t.same(first(poolNode('b', { taints: [SECOND] }), limited()), [o.LB], "someone else's taint");
  const other = o.policy('q', { taints: [SECOND], nodeSelector: { matchLabels: { pool: 'other' } } });
  const elsewhere = o.node('b', { labels: { pool: 'other' }, taints: [SECOND], annotations: recorded(SECOND, 'q') });
  t.same(first(elsewhere, other, limited()), [o.LB], "another policy's taint");
  const swapping = poolNode('b', { taints: [SECOND], annotations: recorded(SECOND) });
  t.same(first(swapping, limited()), [], 'a former taint');
});

await t.test('the limits of two policies both hold', async (t) => {
  t.same(taintsOn('b', poolNode('a'), poolNode('b'), limited(), limited({ taints: [SECOND] }, 'q')), []);
});

await t.test("a limit stops no other policy's taint, and a record is no way round it", async (t) => {
  const none = limited({ limits: { maxTaintedNodes: 0 } });
  t.same(taintsOn('a', poolNode('a'), none, o.policy('q', { taints: [SECOND] })), [SECOND]);
  t.same(taintsOn('a', poolNode('a', { annotations: recorded(o.LB) }), none), []);
  t.same(taintsOn('a', poolNode('a'), limited({ limits: { nodesPerMinute: 1 } })), [o.LB]);
});

await t.test('which changes wait for their turn under nodesPerMinute', async (t) => {
  const paced = (spec) => limited({ limits: { nodesPerMinute: 1 }, ...spec });
  function moves(node, objects, before) {
    const cluster = clusterOf([node, ...objects]);
    const settled = before && clusterOf([before]).state.nodes.get('a');
    return movesOf(cluster.state.nodes.get('a'), cluster, settled).map(({ gains, losses }) => ({ gains, losses }));
  }
  const [old, second] = [o.LB, SECOND].map(o.taintText);
  const tainted = poolNode('a', { taints: [o.LB], annotations: recorded(o.LB) });
  const until = { mode: 'Continuous', conditions: [{ type: 'Ready', status: 'True' }] };
  t.same(moves(tainted, [paced({ taints: [SECOND] })]), [{ gains: [second], losses: [old] }], 'a swap does');
  t.same(moves(tainted, [paced({ taints: [o.LB, SECOND], until })]), [], 'a gate that opens does not');
  t.same(
    moves(tainted, [paced({ nodeLabels: { a: 'b' } }), o.policy('q', { taints: [SECOND] })]),
    [],
    "nor a label, nor another policy's taint",
  );
  t.same(moves(poolNode('a'), [paced()], poolNode('a', { taints: [o.LB] })), [], 'nor a taint that someone removed');
  const untainted = poolNode('a', { annotations: recorded(o.LB) });
  t.same(
    moves(untainted, [paced()], untainted),
    [{ gains: [old], losses: [] }],
    'one that went during a suspension does',
  );
  t.same(
    moves(poolNode('a'), [paced()], withMeta(tainted, { uid: 'earlier' })),
    [{ gains: [old], losses: [] }],
    'a new node with an old name does',
  );
});

await t.test('nodes that wait for room are woken when a taint goes, or the pool grows', async (t) => {
  const cluster = clusterOf([poolNode('a', { taints: [o.LB] }), limited({ limits: { maxTaintedNodes: '50%' } })]);
  const counts = new TaintCounts(cluster);
  const makesRoom = (node) => counts.note(node.metadata.name, clusterOf([node]).state.nodes.values());
  t.same([poolNode('b'), poolNode('b'), poolNode('a')].map(makesRoom), [true, false, true]);
});
