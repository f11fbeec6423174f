// What is concluded from NodePools and ResourceFlavors. The stories on a control plane are in autoscalers.test.ts and queues.test.ts.
import t from 'tap';
import { NOTHING_OBSERVED } from '../../shared/decide/cluster/observations.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { statusOf } from '../../shared/decide/status/status.ts';
import { undeclaredTaints } from '../../shared/decide/status/undeclared-taints.ts';
import { readNeighbours } from '../../shared/kube/neighbours.ts';
import { clusterOf, namespace, statusIn } from '../support/decide.ts';
import { planOf, podsOf } from '../support/dumps.ts';
import * as o from '../support/objects.ts';
import { flavor, nodePool, queued } from '../support/stand-ins.ts';

const lb = o.node('lb-1', { labels: { pool: 'lb' } });
const warningsOf = async (files, state) =>
  (await planOf(files, [namespace('a'), ...state])).json.warnings.filter(({ kind }) => kind !== 'NoUntaintedNode');
const undeclaredIn = (objects) => {
  const cluster = clusterOf(objects);
  return cluster.policies.enforced.flatMap((policy) => undeclaredTaints(policy, cluster));
};

await t.test('a NodePool that also makes other nodes is to be split before it is patched', async (t) => {
  const key = 'karpenter.sh/capacity-type';
  const policy = o.policy('p', { nodeSelector: { matchLabels: { [key]: 'spot' } } });
  const about = (...values) =>
    undeclaredIn([policy, nodePool('any', { requirements: [{ key, operator: 'In', values }] })]);
  t.match(about('spot', 'on-demand')[0].message, /split the NodePool/);
  t.notMatch(about('spot')[0].message, /split/);
  t.same(about('on-demand'), []);
});

await t.test('one patch declares the taints of all policies', async (t) => {
  const other = { key: 'other', effect: 'NoSchedule' };
  const [first, second] = undeclaredIn([o.policy('p', {}), o.policy('q', { taints: [other] }), nodePool('lb')]);
  t.equal(first.command, second.command);
  t.same(JSON.parse(/'(.*)'/.exec(first.command)[1]).spec.template.spec, { taints: [o.LB, other] });
});

await t.test("a NodePool is room only within its limits, and if no policy's taint is in the way", async (t) => {
  const running = ['x', 'y', 'z'].flatMap((name) => podsOf('ReplicaSet', name, ['lb-1'], { cpu: '4' }));
  const short = async (...more) =>
    (await warningsOf([o.policy('p', {})], [lb, o.node('w-1', { cpu: '1' }), ...running, ...more])).length;
  t.equal(await short(), 3);
  t.equal(await short(nodePool('general')), 0);
  t.equal(await short(nodePool('general', { limits: { cpu: '5' } })), 2);
  const closing = o.policy('q', { nodeSelector: { matchLabels: { pool: 'general' } } });
  t.equal(await short(nodePool('general'), closing), 3);
});

await t.test('a GPU pool that grows from zero is scaling up for five minutes', async (t) => {
  const pod = o.pod('a', 'train', { tolerations: [o.tolerationFor(o.LB)], ...o.ON_POOL });
  pod.spec.containers[0].resources = { requests: { 'nvidia.com/gpu': '1' } };
  pod.metadata.creationTimestamp = '2030-01-01T00:00:00Z';
  const message = '0/1 nodes are available: 1 Insufficient nvidia.com/gpu.';
  pod.status = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }] };
  const policy = o.policy('p', { workloads: [{ namespace: 'a' }] });
  const cluster = clusterOf([namespace('a'), o.node('w-1'), pod, policy, nodePool('lb', { taints: [o.LB] })]);
  const parsed = cluster.policies.get('p');
  const before = statusIn(clusterOf([namespace('a'), o.policy('p', {})]), 'p');
  const at = (now) => complete(statusOf(parsed, cluster, { observed: NOTHING_OBSERVED, before, now })).conditions[1];
  t.match(at('2030-01-01T00:04:00Z'), { status: 'True', reason: 'ScalingUp' });
  t.match(at('2030-01-01T00:06:00Z'), { status: 'False' });
});

await t.test("only the flavors that are for the policy's nodes are blamed", async (t) => {
  const job = queued(o.job('a', 'train'));
  const blamed = async (...flavors) =>
    (await warningsOf([o.policy('p', { workloads: [o.entryFor(job)] })], [lb, job, ...flavors])).map(
      ({ message }) => /ResourceFlavor (\w+)/.exec(message)?.[1],
    );
  const anywhere = flavor('anywhere', { nodeLabels: {}, topologyName: 'racks' });
  t.same(await blamed(flavor('spot', { nodeLabels: { pool: 'lb', capacity: 'spot' }, nodeTaints: [o.LB] })), ['spot']);
  t.same(await blamed(anywhere), ['anywhere']);
  t.same(await blamed(anywhere, flavor('lb', { nodeTaints: [o.LB], tolerations: [o.tolerationFor(o.LB)] })), []);
});

await t.test('a list that fails keeps what was known, and is named', async (t) => {
  const last = { nodePools: ['known'], flavors: [], queues: [], queued: [], unread: [] };
  t.same(await readNeighbours({ open: () => Promise.reject(new Error('no answer')) }, last), {
    ...last,
    unread: ['NodePools', 'ResourceFlavors'].map((kinds) => ({ kinds, isDenied: false })),
  });
});
