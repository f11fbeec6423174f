// How each pod is moved, and which moves may go side by side.
import t from 'tap';
import { catalogOf } from '../../cli/cluster/catalog.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { knownPods } from '../../shared/decide/cluster/state.ts';
import { objectsOf } from '../../shared/decide/forecast/preview.ts';
import { misplacedAmong } from '../../shared/decide/placement/misplaced.ts';
import { planMoves, replacementFor } from '../../shared/decide/placement/moves.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { podsUnderWay } from '../../shared/decide/placement/under-way.ts';
import { CLAIMS, CONTROLLERS, VOLUMES } from '../../shared/kube/resources.ts';
import { versionOf } from '../support/api.ts';
import { clusterOf, namespace, statusIn, withMeta } from '../support/decide.ts';
import { planOf, podsOf } from '../support/dumps.ts';
import * as o from '../support/objects.ts';

const policy = o.policy('p', { workloads: [{ namespace: 'a', placement: 'Required' }] });
const poolNode = (name, cpu) => o.node(name, { labels: { pool: 'lb' }, taints: [o.LB], cpu });
const base = [namespace('a'), o.node('w-1'), policy];

function clusterWith(...objects) {
  const { state, policies } = clusterOf([...base, ...objects]);
  const all = (kind, { parse }) => objects.filter((one) => one.kind === kind).map(parse);
  const controllers = objects.flatMap((one) => CONTROLLERS[`${versionOf(one.kind)} ${one.kind}`]?.parse(one) ?? []);
  const catalog = catalogOf({
    claims: all('PersistentVolumeClaim', CLAIMS),
    volumes: all('PersistentVolume', VOLUMES),
    runtimeClasses: [],
    controllers,
  });
  return Cluster.of(objectsOf(state), policies, { catalog });
}

function movesAmong(objects, consent, probed) {
  const cluster = clusterWith(...objects);
  const stored = cluster.policies.get('p');
  const moves = planMoves(
    misplacedAmong(knownPods(cluster.state), stored, cluster),
    stored,
    new Room(cluster),
    consent,
    () => probed,
  );
  return moves.map(({ move }) => move.reason ?? move.how).join();
}

const web = ({ spec, status, ...pod } = {}) => [
  { ...o.deployment('a', 'web', { ...pod, spec }), status },
  ...podsOf('ReplicaSet', 'web-x', ['w-1'], { ...pod, labels: { 'pod-template-hash': 'x' } }),
];
const db = (name, pod) => podsOf('StatefulSet', name, ['w-1'], pod);
const CLAIMING = { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };
const disk = (mode, key) => [
  {
    kind: 'PersistentVolumeClaim',
    metadata: { namespace: 'a', name: 'data' },
    spec: { volumeName: 'disk', accessModes: [mode] },
  },
  {
    kind: 'PersistentVolume',
    metadata: { name: 'disk' },
    spec: {
      nodeAffinity: key && {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: ['w-1'] }] }] },
      },
    },
  },
];

await t.test('a Deployment surges only if it may', async (t) => {
  for (const [what, [expected, objects, probed]] of Object.entries({
    'by default': ['Surge', web()],
    'with Recreate': ['Evict', web({ spec: { strategy: { type: 'Recreate' } } })],
    'with maxSurge 0%': ['Evict', web({ spec: { strategy: { rollingUpdate: { maxSurge: '0%' } } } })],
    'with a volume for one node': ['Evict', [...web(CLAIMING), ...disk('ReadWriteOnce')]],
    'with a shared volume': ['Surge', [...web(CLAIMING), ...disk('ReadWriteMany')]],
    'in a rollout': ['in a rollout', web({ status: { replicas: 2, updatedReplicas: 1 } })],
    'with no right to patch': ['Evict', web(), { patchRefusal: 'no' }],
    'with no room, for the scheduler to decide': ['Surge', web({ cpu: '100' })],
    'but not if it would preempt': [
      'would preempt',
      [...web({ cpu: '4', priority: 10 }), ...podsOf('StatefulSet', 'low', ['lb-1'], { cpu: '4' })],
    ],
  }))
    t.match(movesAmong([poolNode('lb-1', '4'), ...objects], {}, probed), expected, what);
  t.equal(movesAmong(web()), 'Surge', 'into an empty pool, for an autoscaler to grow');
});

await t.test('any other pod is evicted only if the model finds it a node', async (t) => {
  const three = [poolNode('lb-1', '4'), ...['a', 'b', 'c'].flatMap((name) => db(name, { cpu: '2' }))];
  t.equal(movesAmong(three), 'Evict,Evict,no node would take it now, because of a lack of cpu');
  t.equal(movesAmong(three, { allowPending: true }), 'Evict,Evict,Evict');
  const claiming = [poolNode('lb-1', '4'), ...db('a', CLAIMING)];
  t.match(movesAmong(claiming), 'cannot be told');
  t.match(movesAmong([...claiming, ...disk('ReadWriteOnce', 'zone')]), 'nowhere else');
  t.match(
    movesAmong([...claiming, ...disk('ReadWriteOnce', 'kubernetes.io/hostname')], { allowPending: true }),
    'its volume ties it',
  );
});

await t.test("a Job's pod stays whenever its eviction could fail the Job or an index", async (t) => {
  const disruption = (action) => ({ action, onPodConditions: [{ type: 'DisruptionTarget' }] });
  const exit = (action) => ({ action, onExitCodes: { operator: 'In', values: [42] } });
  const ruled = (backoffLimit, ...rules) => ({ backoffLimit, podFailurePolicy: { rules } });
  for (const [expected, spec, status] of [
    ['Evict', { backoffLimit: 1 }],
    ['no retry left', { backoffLimit: 1 }, { failed: 1 }],
    ['no retry left', { backoffLimit: 1 }, { uncountedTerminatedPods: { failed: ['x'] } }],
    ['no retry left', ruled(0, exit('Ignore'))],
    ['no retry left', ruled(0, exit('Count'), disruption('Ignore'))],
    ['Evict', ruled(0, disruption('Ignore'), exit('FailJob'))],
    ['fatal failure', ruled(6, exit('FailJob'), disruption('Ignore'))],
    ['fatal failure', ruled(6, disruption('FailIndex'))],
    ['its index', { backoffLimitPerIndex: 0 }],
    ['deadline', { activeDeadlineSeconds: 60 }],
  ]) {
    const job = o.job('a', 'batch');
    const objects = [
      poolNode('lb-1'),
      { ...job, spec: { ...job.spec, ...spec }, status },
      ...podsOf('Job', 'batch', ['w-1'], { apiVersion: 'batch/v1' }),
    ];
    t.match(movesAmong(objects), expected, JSON.stringify(spec));
    t.equal(movesAmong(objects, { force: true }), 'Evict');
  }
});

await t.test('a move waits while it could take the room of a replacement that has no node yet', async (t) => {
  function allows(...nodes) {
    const [leaving] = db('big', { cpu: '3' });
    const controller = o.statefulSet('a', 'big', { cpu: '3', spec: { replicas: 1 } });
    const cluster = clusterWith(
      ...nodes,
      controller,
      withMeta(leaving, { deletionTimestamp: 'now' }),
      ...db('small', { cpu: '2' }),
    );
    const next = replacementFor(knownPods(cluster.state).at(-1), cluster);
    return new Room(cluster).allows(next, true, podsUnderWay(cluster));
  }
  t.same([allows(poolNode('x', '4'), poolNode('y', '2')), allows(poolNode('x', '5'))], [false, true]);
});

await t.test('the status and plan recommend relocate only for pods that it would move', async (t) => {
  const scratch = { volumes: [{ name: 'tmp', emptyDir: {} }] };
  for (const [pod, advice] of [
    [{}, 'run taintkeeper relocate p'],
    [{ cpu: '8' }, 'a lack of cpu'],
    [scratch, 'emptyDir'],
    [CLAIMING, 'taintkeeper status p says'],
  ]) {
    const objects = [...base, poolNode('lb-1', '4'), ...db('db', pod)];
    const { message } = statusIn(clusterOf(objects), 'p').conditions[1];
    const { said } = await planOf([policy], objects, '', 'text');
    t.match(message, advice);
    t.same(
      [message, said].map((text) => text.includes('relocate')),
      Array(2).fill(advice.includes('relocate')),
    );
  }
});

await t.test('a replacement is as large as its template, or as a dry run shows', async (t) => {
  const small = [poolNode('lb-1', '4'), ...db('a', { cpu: '1' })];
  t.match(movesAmong([...small, o.statefulSet('a', 'a', { cpu: '8' })]), 'a lack of cpu');
  t.match(movesAmong(small, {}, { requests: { cpu: 8 } }), 'a lack of cpu');
});

await t.test('what only --force moves', async (t) => {
  const zoned = (node) => withMeta(node, { labels: { ...node.metadata.labels, zone: 'z' } });
  const apart = { podAntiAffinity: { [o.REQUIRED]: [{ topologyKey: 'zone', labelSelector: {} }] } };
  const job = o.job('a', 'batch');
  for (const [reason, objects, probed] of [
    [
      'it runs once',
      podsOf('Workflow', 'etl', ['w-1'], { apiVersion: 'argoproj.io/v1alpha1', restartPolicy: 'Never' }),
    ],
    ['the pod itself keeps its replacement off', [zoned(o.node('w-1')), ...web({ affinity: apart })]],
    ['over quota', web(), { admission: { fault: 'Refused', message: 'over quota' } }],
    [
      /^Evict,.*no retry left/,
      [
        { ...job, spec: { ...job.spec, backoffLimit: 1 } },
        ...podsOf('Job', 'batch', ['w-1', 'w-1'], { apiVersion: 'batch/v1' }),
      ],
    ],
  ]) {
    const all = [zoned(poolNode('lb-1')), ...objects];
    t.match(movesAmong(all, {}, probed), reason);
    t.match(movesAmong(all, { force: true }, probed), /^Evict(,Evict)?$/);
  }
});

await t.test('the status shares the room among the workloads that it recommends moving', async (t) => {
  const { workloads } = statusIn(
    clusterOf([...base, poolNode('lb-1', '4'), ...['a', 'b'].flatMap((name) => db(name, { cpu: '3' }))]),
    'p',
  );
  t.match(workloads, [{ message: 'run taintkeeper relocate' }, { message: 'a lack of cpu' }]);
});

await t.test('a pod stays if evicting it frees a waiting pod that could keep its replacement out', async (t) => {
  const inZone = (node, zone) => withMeta(node, { labels: { ...node.metadata.labels, zone } });
  const avoiding = (app) => ({
    affinity: { podAntiAffinity: { [o.REQUIRED]: [{ topologyKey: 'zone', labelSelector: { matchLabels: { app } } }] } },
  });
  const status = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };
  const moveWith = (rival, poolZone = 'a') =>
    movesAmong([
      inZone(o.node('w-1'), 'a'),
      inZone(poolNode('lb-1'), poolZone),
      ...db('db'),
      { ...podsOf('StatefulSet', 'rival', [undefined], rival)[0], status },
    ]);
  t.match(moveWith(avoiding('db')), /frees the waiting pod a\/rival/);
  t.equal(moveWith(avoiding('db'), 'b'), 'Evict', 'the pool is in another zone');
  t.equal(moveWith(avoiding('other')), 'Evict', 'the waiting pod avoids another workload');
});
