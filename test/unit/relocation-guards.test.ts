// Which pods `relocate` may evict, and when it may go on to the next.
import t from 'tap';
import { arrivalAmong, unfinishedMove } from '../../shared/decide/placement/arrival.ts';
import { misplacedAmong } from '../../shared/decide/placement/misplaced.ts';
import { moveOf } from '../../shared/decide/placement/moves.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const [EARLIER, NOW, LATER] = ['01', '02', '03'].map((day) => `2030-01-${day}T00:00:00Z`);
const FOREIGN = { key: 'theirs', effect: 'NoSchedule' };
const READY = { conditions: [{ type: 'Ready', status: 'True' }] };
const inside = o.node('inside', { labels: { pool: 'lb' }, taints: [o.LB] });
const outside = o.node('outside');
const protecting = (entry, spec, name = 'p') => o.policy(name, { workloads: [{ namespace: 'ns', ...entry }], ...spec });
const requiring = protecting({ placement: 'Required' });
const imposing = (selector) => withMeta(namespace('ns'), { annotations: { 'openshift.io/node-selector': selector } });
const ownedBy = (kind, apiVersion = 'apps/v1') => ({
  ownerReferences: [{ apiVersion, kind, name: 'web', controller: true }],
});

function podOn(nodeName, { status, metadata, ...spec } = {}) {
  const pod = o.pod('ns', `web-${nodeName}`, { nodeName, ...spec });
  return { ...withMeta(pod, { ...ownedBy('ReplicaSet'), creationTimestamp: NOW, ...metadata }), status };
}

await t.test('which pods are misplaced', async (t) => {
  const gpu = protecting({ placement: 'Required' }, { nodeSelector: { matchLabels: { pool: 'gpu' } } }, 'q');
  const lost = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' };
  const lostNode = o.node('inside', { labels: { pool: 'lb' }, taints: [lost] });
  for (const [sentence, [expected, pod, ...objects]] of Object.entries({
    'an outsider in the pool': ['Unprotected', podOn('inside'), o.policy('p')],
    'not one that another policy lets pass': [undefined, podOn('inside'), o.policy('p'), protecting({}, {}, 'q')],
    'nor a daemon pod': [undefined, podOn('inside', { metadata: ownedBy('DaemonSet') }), o.policy('p')],
    'nor one that has finished': [undefined, podOn('inside', { status: { phase: 'Succeeded' } }), o.policy('p')],
    "nor one under Kubernetes' own taint": [
      undefined,
      podOn('inside'),
      lostNode,
      o.policy('p', { taintManagement: 'External', taints: [lost] }),
    ],
    'nor one under a taint that is leaving': [
      undefined,
      podOn('inside', { tolerations: [o.tolerationFor(FOREIGN)] }),
      withMeta(inside, {
        annotations: { [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name: 'p', taints: [o.taintText(o.LB)] }] }) },
      }),
      { ...o.policy('p', { taints: [FOREIGN] }), status: { appliedTaints: [o.taintText(o.LB)] } },
    ],
    'a required pod outside the pool': ['OutsidePool', podOn('outside'), requiring],
    'not one inside': [undefined, podOn('inside'), requiring, o.policy('q')],
    'nor one in another pool that requires it': [
      undefined,
      podOn('gpu'),
      o.node('gpu', { labels: { pool: 'gpu' } }),
      requiring,
      gpu,
    ],
    'nor one that only prefers the pool': [undefined, podOn('outside'), protecting({ placement: 'Preferred' })],
  })) {
    const cluster = clusterOf([namespace('ns'), inside, outside, pod, ...objects]);
    t.equal(misplacedAmong([PODS.parse(pod)], cluster.policies.get('p'), cluster)[0]?.why, expected, sentence);
  }
});

function reasonAmong(pod, objects) {
  const cluster = clusterOf([namespace('ns'), pod, ...objects]);
  const policy = cluster.policies.get('p');
  const [misplaced] = misplacedAmong([PODS.parse(pod)], policy, cluster);
  return moveOf(misplaced, policy, new Room(cluster), {}).reason ?? 'it may go';
}

await t.test('an outsider is evicted only if its replacement has somewhere else to go', async (t) => {
  const zoned = { nodeSelectorTerms: [{ matchExpressions: [{ key: 'zone', operator: 'Exists' }] }] };
  for (const [sentence, [expected, spec, ...objects]] of Object.entries({
    'a free node': ['it may go', {}, outside],
    'a controller of the core group': ['it may go', { metadata: ownedBy('ReplicationController', 'v1') }, outside],
    'no other node': ['nowhere else', {}],
    'a cordoned node': ['nowhere else', {}, { ...outside, spec: { unschedulable: true } }],
    'a node that is being deleted': ['nowhere else', {}, withMeta(outside, { deletionTimestamp: NOW })],
    'a tainted node': ['nowhere else', {}, o.node('outside', { taints: [FOREIGN] })],
    'a node of the pool that is yet to be tainted': ['could come back', {}, o.node('next', { labels: { pool: 'lb' } })],
    'its selector': ['nowhere else', o.ON_POOL, outside],
    'its affinity': ['nowhere else', { affinity: { nodeAffinity: { [o.REQUIRED]: zoned } } }, outside],
    "its namespace's selector": ['nowhere else', {}, outside, imposing('pool=lb')],
    'steering to an empty pool': [
      'nowhere else',
      {},
      outside,
      protecting({ placement: 'Required' }, { taints: [FOREIGN], nodeSelector: { matchLabels: { pool: 'gpu' } } }, 'q'),
    ],
  })) {
    t.match(reasonAmong(podOn('inside', spec), [inside, o.policy('p'), ...objects]), expected, sentence);
  }
  const untainted = o.node('inside', { labels: { pool: 'lb' } });
  t.match(reasonAmong(podOn('inside'), [untainted, outside, o.policy('p')]), 'could come back');
});

await t.test('a pod outside its pool is evicted only if its replacement would get in', async (t) => {
  const second = o.node('second', { labels: { pool: 'lb', zone: 'x' }, taints: [o.LB] });
  const disabled = protecting({ podInjection: 'Disabled' }, {}, 'q');
  for (const [sentence, [expected, spec, ...objects]] of Object.entries({
    'it would': ['it may go', {}, inside],
    'its selector allows one node of the pool': ['it may go', { nodeSelector: { zone: 'x' } }, inside, second],
    "so does its namespace's": ['it may go', {}, inside, second, imposing('zone=x')],
    'the pool is empty': ['nowhere else', {}],
    'its namespace has not opted in': ['not steered', {}, inside, namespace('ns', false)],
    'another policy disables injection': ['not steered', {}, inside, disabled],
    'its selector rules the pool out': ['its own nodeSelector', { nodeSelector: { zone: 'y' } }, inside],
    "its namespace's does": ['on namespace ns', {}, inside, imposing('zone=y')],
  })) {
    t.match(reasonAmong(podOn('outside', spec), [outside, requiring, ...objects]), expected, sentence);
  }
});

await t.test('a move is over only when every replacement is up in a right place', async (t) => {
  const cluster = clusterOf([namespace('ns'), inside, outside, o.policy('p')]);
  const [up, starting] = [podOn('outside', { status: READY }), podOn('outside')];
  for (const [sentence, [expected, ...pods]] of Object.entries({
    'it is Ready': ['Arrived', up],
    'it has run to its end': ['Arrived', podOn('outside', { status: { phase: 'Succeeded' } })],
    'there is none': ['Awaited'],
    'it is not Ready': ['Awaited', starting],
    'the first of two is not Ready': ['Awaited', starting, up],
    'the second is not': ['Awaited', up, starting],
    'it has failed': ['Awaited', podOn('outside', { status: { phase: 'Failed' } })],
    'it is terminating': ['Awaited', podOn('outside', { status: READY, metadata: { deletionTimestamp: NOW } })],
    'its node is not known yet': ['Awaited', podOn('new', { status: READY })],
    'it is in the pool again': ['LandedWrongly', podOn('inside', { status: READY })],
  })) {
    const newcomers = pods.map((pod) => PODS.parse(pod));
    t.equal(arrivalAmong(newcomers, cluster.policies.get('p'), cluster).state, expected, sentence);
  }
});

await t.test('no pod is evicted while its workload is short of another', async (t) => {
  const [ready, unready] = [podOn('inside', { status: READY }), podOn('inside')];
  const placed = (node, creationTimestamp) => podOn(node, { metadata: { creationTimestamp } });
  const leaving = (kind) => podOn('outside', { status: READY, metadata: { ...ownedBy(kind), deletionTimestamp: NOW } });
  for (const [sentence, [waits, ...pods]] of Object.entries({
    'the other is Ready': [false, ready, podOn('outside', { status: READY })],
    'the other is not': [true, ready, placed('outside', EARLIER)],
    'the other has finished': [false, ready, podOn('outside', { status: { phase: 'Succeeded' } })],
    'a StatefulSet is yet to replace the other': [true, ready, leaving('StatefulSet')],
    'a ReplicaSet has replaced it already': [false, ready, leaving('ReplicaSet')],
    'an unready pod waits for a Pending replacement': [true, unready, placed('', EARLIER)],
    'and for one that is starting': [true, unready, placed('outside', LATER)],
    'but not for a pod that is no newer': [false, unready, placed('outside', NOW)],
    'nor for another misplaced one': [false, unready, placed('inside', LATER)],
  })) {
    const siblings = pods.map((pod) => PODS.parse(pod));
    t.equal(
      unfinishedMove(siblings[0], siblings, ({ nodeName }) => nodeName === 'inside') !== undefined,
      waits,
      sentence,
    );
  }
});

await t.test("a StatefulSet's pod waits for those before it, even if it is not Ready itself", async (t) => {
  const pods = [0, 1].map((n) =>
    PODS.parse(podOn('inside', { metadata: { ...ownedBy('StatefulSet'), name: `db-${n}` } })),
  );
  t.match(
    pods.map((pod) => unfinishedMove(pod, pods, () => true) ?? 'it may go'),
    ['it may go', 'db-0 is not Ready'],
  );
});
