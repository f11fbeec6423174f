// Which windows open together, and how long a node rests between them.
import t from 'tap';
import { NodeRest } from '../../reconciler/windows/rest.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { batchesOf, nextBatchSize } from '../../shared/decide/windows/batches.ts';
import { chooseWindows } from '../../shared/decide/windows/candidates.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const poolNode = (name, more) => o.node(name, { labels: { pool: 'lb' }, taints: [o.LB], ...more });
const agent = (name, spec) => withMeta(o.daemonSet('ns', name, spec), { uid: name });
const windowsOf = (objects) =>
  complete(
    chooseWindows(clusterOf([namespace('ns', false), o.policy('p', { workloads: [{ namespace: 'ns' }] }), ...objects])),
  );
const batches = (...objects) =>
  batchesOf(windowsOf(objects)).map(({ windows }) => windows.map(({ node }) => node.name).join(''));
const [A, B, C] = ['a', 'b', 'c'].map((name) => poolNode(name));

t.same(batches(agent('x'), agent('y'), A, B, C), ['abc'], 'nodes that are alike share a batch');
t.same(
  batches(agent('x'), agent('y', { nodeSelector: { 'kubernetes.io/hostname': 'b' } }), A, B, C),
  ['ac', 'b'],
  'a pass is never extended to a node that does not need it',
);
t.same(
  batches(agent('x'), A, poolNode('b', { taints: [{ key: 's', effect: 'PreferNoSchedule' }, o.LB] }), C),
  ['ac', 'b'],
  "the marker's copy of the order must fit each node",
);
t.same(batches(agent('x', { cpu: '65' }), A), [], 'a pod that is larger than the node gets no window');
t.same(batches(agent('x', { schedulingGates: [{ name: 'a' }] }), A), [], 'nor one that the scheduler would not try');

await t.test('many waiting pods are spread over as few nodes as their markers allow', async (t) => {
  const status = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'taint' }] };
  const jobs = Array.from({ length: 70 }, (_, i) => ({ ...o.pod('ns', `job-${i}`), status }));
  t.same(
    windowsOf([...jobs, A, B, C]).map(({ candidates }) => candidates.length),
    [50, 20],
  );
});

await t.test('what a pod requests', async (t) => {
  const requests = (spec) => PODS.parse({ metadata: {}, spec }).requests;
  const container = (resources) => ({ resources });
  for (const [quantity, amount] of [
    ['500m', 0.5],
    [2, 2],
    ['1.5Gi', 1.5 * 2 ** 30],
    ['1G', 1e9],
    ['12e6', 12e6],
    ['1E', 1e18],
  ]) {
    t.equal(requests({ containers: [container({ requests: { a: quantity } })] }).a, amount, String(quantity));
  }
  const containers = [container({ requests: { cpu: '1' }, limits: { cpu: '9' } }), container({ limits: { cpu: '2' } })];
  t.same(requests({ containers, initContainers: [container({ requests: { cpu: '2', memory: '1' } })] }), {
    cpu: 3,
    memory: 1,
  });
});

for (const [sentence, [expected, size, planned, succeeded]] of Object.entries({
  'a full batch that succeeds doubles the next': [20, 10, 10, 10],
  'up to a hundred': [100, 80, 80, 80],
  'a small one that succeeds changes nothing': [80, 80, 1, 1],
  'a failure leaves only as many as succeeded': [7, 80, 80, 7],
  'and at least one': [1, 10, 10, 0],
})) {
  t.equal(nextBatchSize(size, { planned, succeeded }), expected, sentence);
}

await t.test('a node that always has a window due is guarded for less than half of the time', async (t) => {
  for (const guardMs of [2500, 10_000, 65_000]) {
    const rest = new NodeRest();
    let [now, longestRest] = [0, 0];
    for (let i = 0; i < 200; i++) {
      rest.guarded('n', now, (now += guardMs));
      longestRest = Math.max(longestRest, rest.notBefore('n') - now);
      now = Math.max(now, rest.notBefore('n'));
    }
    t.ok((200 * guardMs) / now < 0.5 && longestRest > 10_000, `with guards of ${guardMs} ms`);
    t.equal(rest.notBefore('other'), 0);
  }
  const rest = new NodeRest();
  rest.guarded('n', 0, 8000);
  t.equal(rest.notBefore('n'), 0, 'one ordinary batch needs no rest');
});
