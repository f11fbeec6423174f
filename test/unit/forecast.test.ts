// What `plan` foresees by placing pods. That the model agrees with the scheduler is tested on the real one.
import t from 'tap';
import { compareTrials } from '../../shared/decide/forecast/comparison.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { auditOf, planOf, podsOf } from '../support/dumps.ts';
import { namespace, settledOf, statusIn, withMeta } from '../support/decide.ts';
import { dryRunStatus } from '../../shared/decide/forecast/dry-run.ts';
import * as o from '../support/objects.ts';

const HOST = 'kubernetes.io/hostname';
const [worker, pool] = [o.node('w-1', { cpu: '4' }), o.node('lb-1', { cpu: '4', labels: { pool: 'lb' } })];
const tainted = { ...pool, spec: { taints: [o.LB] } };
const REQUIRED = { workloads: [{ namespace: 'a', placement: 'Required' }] };
const plan = (files, state, ...flags) => planOf(files, [namespace('a'), ...state], ...flags);
const warningsOf = async (...args) =>
  (await plan(...args)).json.warnings.map(({ kind, workload }) => [kind, workload].filter(Boolean).join(' '));
const spread = (more) => ({
  topologySpreadConstraints: [
    {
      maxSkew: 1,
      topologyKey: HOST,
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: { app: 'web' } },
      ...more,
    },
  ],
});
const claiming = { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };
const disk = [
  { kind: 'PersistentVolumeClaim', metadata: { namespace: 'a', name: 'data' }, spec: { volumeName: 'disk' } },
  {
    kind: 'PersistentVolume',
    metadata: { name: 'disk' },
    spec: {
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key: HOST, operator: 'In', values: ['lb-1'] }] }] },
      },
    },
  },
];

await t.test('a taint on one node harms workloads that no policy lists', async (t) => {
  const web = (spec, nodes = ['w-1', 'lb-1', 'w-1', 'lb-1']) => podsOf('Deployment', 'web', nodes, spec);
  const apart = {
    podAntiAffinity: { [o.REQUIRED]: [{ topologyKey: HOST, labelSelector: { matchLabels: { app: 'web' } } }] },
  };
  const listening = [{ name: 'main', ports: [{ containerPort: 80, hostPort: 80 }] }];
  for (const [what, [state, kind]] of Object.entries({
    'with room elsewhere': [web({ cpu: '1' })],
    'with none': [web({ cpu: '2' }), 'NoRoom'],
    'that spread': [web(spread()), 'WouldStayPending'],
    'that spread, and honor taints': [web(spread({ nodeTaintsPolicy: 'Honor' }))],
    'that keep apart': [web({ affinity: apart }, ['w-1', 'lb-1']), 'WouldStayPending'],
    'with a host port': [web({ containers: listening }, ['w-1', 'lb-1']), 'WouldStayPending'],
    'with a local volume': [[...web(claiming, ['lb-1']), ...disk], 'PoolTakenAway'],
    'that have no pods at the moment': [
      [o.deployment('a', 'web', { ...o.ON_POOL, spec: { replicas: 0 } })],
      'WouldStayPending',
    ],
    'that name their node': [[...web(o.ON_POOL, ['lb-1']), o.deployment('a', 'web', { nodeName: 'lb-1' })]],
  }))
    t.same(await warningsOf([o.policy('p')], [worker, pool, ...state]), kind ? [`${kind} Deployment a/web`] : [], what);
});

await t.test('the pods that an exclusive pool has been refusing take room once it lets them in', async (t) => {
  const open = { workloads: [{ namespace: 'a' }] };
  const tenant = podsOf('Deployment', 'web', ['lb-1', 'lb-1'], { ...o.ON_POOL, cpu: '1' });
  const warningsWith = (replicas, spec) => {
    const rival = o.deployment('b', 'rival', { ...o.ON_POOL, ...o.TOLERATES_ALL, cpu: '1', spec: { replicas } });
    const state = [worker, tainted, { kind: 'Namespace', metadata: { name: 'b' } }, ...tenant, rival];
    return warningsOf([o.policy('p', spec)], [...state, o.policy('p', { ...open, exclusive: 'Enforce' })]);
  };
  t.same(await warningsWith(3, open), ['NoRoom Deployment a/web']);
  t.same(await warningsWith(2, open), [], 'there is room for all');
  t.same(await warningsWith(3, { ...open, exclusive: 'Enforce' }), [], 'they are still refused');
});

await t.test('the scheduler spreads a workload, and so sends a pod to a small node beside a large one', async (t) => {
  const nodes = [
    o.node('small', { cpu: '2' }),
    o.node('large', { cpu: '64' }),
    o.node('lb-1', { cpu: '64', labels: { pool: 'lb' } }),
  ];
  const pinned = podsOf('Deployment', 'pinned', ['small'], { cpu: '1500m', nodeSelector: { [HOST]: 'small' } });
  const web = podsOf('Deployment', 'web', ['large', 'lb-1'], { cpu: '1' });
  t.same(await warningsOf([o.policy('p')], [...nodes, ...pinned, ...web]), ['NoRoom Deployment a/pinned']);
});

await t.test(
  'the scheduler spreads a workload over zones too, and so sends a pod to a zone of one small node',
  async (t) => {
    const ZONE = 'topology.kubernetes.io/zone';
    const nodes = [
      o.node('small', { cpu: '2', labels: { [ZONE]: 'b' } }),
      ...['large-1', 'large-2', 'large-3', 'large-4'].map((name) =>
        o.node(name, { cpu: '64', labels: { [ZONE]: 'a' } }),
      ),
      o.node('lb-1', { cpu: '64', labels: { pool: 'lb', [ZONE]: 'b' } }),
    ];
    const pinned = podsOf('Deployment', 'pinned', ['small'], { cpu: '1500m', nodeSelector: { [HOST]: 'small' } });
    const web = podsOf('Deployment', 'web', ['large-1', 'lb-1'], { cpu: '1' });
    t.same(await warningsOf([o.policy('p')], [...nodes, ...pinned, ...web]), ['NoRoom Deployment a/pinned']);
  },
);

await t.test('for a pod that honors taints, a window makes a domain of its own node and of no other', async (t) => {
  const nodes = [worker, pool, o.node('lb-2', { labels: { pool: 'lb' } })];
  const warningsWith = (minDomains) => {
    const spec = spread({ nodeTaintsPolicy: 'Honor', minDomains });
    const web = podsOf('Deployment', 'web', ['w-1', 'w-1', 'lb-1', 'lb-2'], spec);
    const policy = o.policy('p', { workloads: [{ namespace: 'a', podInjection: 'Disabled' }] });
    return warningsOf([policy], [...nodes, ...web]);
  };
  t.same(await warningsWith(3), ['WouldStayPending Deployment a/web']);
  t.same(await warningsWith(2), []);
});

await t.test('a lack of room can be accepted, and nothing else is with it', async (t) => {
  const flags = '--fail-on-warnings --ignore NoRoom';
  const crowded = [worker, pool, ...podsOf('Deployment', 'web', ['w-1', 'lb-1'], { cpu: '3' })];
  t.match(await plan([o.policy('p')], crowded, flags), {
    code: 0,
    json: { warnings: { length: 0 }, ignoredWarnings: [{ kind: 'NoRoom' }] },
  });
  const elsewhere = podsOf('Deployment', 'train', ['w-1'], { nodeSelector: { [HOST]: 'w-1' } });
  t.match(await plan([o.policy('p', REQUIRED)], [worker, pool, ...elsewhere], flags), {
    code: 1,
    json: { warnings: [{ kind: 'PoolTakenAway' }] },
  });
  t.match(await plan([o.policy('p')], crowded, '--ignore Room'), { code: 2, said: 'Allowed choices' });
});

await t.test('pods that are steered into a pool can take the room of those that are there', async (t) => {
  const resident = podsOf('Deployment', 'db', ['lb-1'], {
    cpu: '3',
    ...o.ON_POOL,
    tolerations: [o.tolerationFor(o.LB)],
  });
  const policy = o.policy('p', {
    workloads: [{ namespace: 'a', kind: 'Deployment', name: 'web', placement: 'Preferred' }],
  });
  const state = [worker, tainted, ...resident, ...podsOf('Deployment', 'web', ['w-1'], { cpu: '2' })];
  t.same(await warningsOf([policy], state), ['NoRoom Deployment a/db']);
});

await t.test('a DaemonSet that gets in by windows is stranded by the taint that no window lifts', async (t) => {
  const workloads = [{ namespace: 'a', kind: 'DaemonSet', name: 'agent', templateInjection: 'Disabled' }];
  const state = [tainted, o.policy('p', { workloads }), o.daemonSet('a', 'agent')];
  const { json } = await plan([o.policy('q', { taints: [{ key: 'z', effect: 'NoSchedule' }] })], state);
  t.match(json.warnings, [{ kind: 'StrandedDaemonSet', message: /because of the taint z:NoSchedule,/ }]);
});

await t.test('a DaemonSet is judged node by node', async (t) => {
  const workloads = [{ namespace: 'a', kind: 'DaemonSet', name: 'agent' }];
  const theirs = o.node('w-1', { taints: [{ key: 'theirs', effect: 'NoSchedule' }] });
  const running = [theirs, pool, ...podsOf('DaemonSet', 'agent', ['w-1', 'lb-1'])];
  const rolled = await plan([o.policy('p', { workloads })], [...running, o.daemonSet('a', 'agent')]);
  t.match(rolled.json.warnings.at(-1), {
    kind: 'StrandedDaemonSet',
    message: 'would be rolled by this change',
    nodes: ['w-1'],
  });
  const onDelete = o.daemonSet('a', 'agent', { spec: { updateStrategy: { type: 'OnDelete' } } });
  const { json } = await plan([o.policy('p', { workloads })], [...running, o.node('w-2'), onDelete]);
  t.same([json.warnings, json.daemonSetsRolled, json.daemonSetsPatched.length], [[], [], 1]);

  const everywhere = o.policy('p', { taintManagement: 'External', taints: [{ operator: 'Exists' }], workloads });
  for (const [what, [node, spec]] of Object.entries({
    'no pods allowed': [o.node('lb-1', { labels: { pool: 'lb' }, taints: [o.LB], pods: '0' })],
    'too small': [tainted, { cpu: '8' }],
    'another OS': [
      o.node('lb-1', { labels: { pool: 'lb', 'kubernetes.io/os': 'windows' }, taints: [o.LB] }),
      { os: { name: 'linux' } },
    ],
  }))
    t.same(
      await warningsOf([everywhere], [o.node('w-1'), node, o.daemonSet('a', 'agent', spec)]),
      ['DaemonPodPending DaemonSet a/agent'],
      what,
    );
});

await t.test('a gate counts as closed only if its agent cannot start', async (t) => {
  const gate = (name) =>
    o.policy('p', {
      workloads: [{ namespace: 'a', kind: 'DaemonSet', name }],
      until: { mode: 'Continuous', workloads: 'Ready' },
    });
  const state = (spec) => [
    worker,
    pool,
    o.daemonSet('a', 'agent', spec),
    ...podsOf('Deployment', 'web', ['lb-1'], o.ON_POOL),
  ];
  t.same(await warningsOf([gate('agent')], state()), []);
  t.same(await warningsOf([gate('agent')], state({ cpu: '8' })), ['PoolTakenAway Deployment a/web']);
  t.match(await warningsOf([gate('agnet')], state()), ['EntryMatchesNothing']);
});

await t.test('a gate that can close again makes an agent that may not come back a warning', async (t) => {
  const gate = (mode) =>
    o.policy('p', {
      workloads: [{ namespace: 'a', kind: 'DaemonSet', name: 'agent' }],
      until: { mode, workloads: 'Ready' },
    });
  const agent = { ...o.ON_POOL, cpu: '3' };
  const [pod] = podsOf('DaemonSet', 'agent', ['lb-1'], agent);
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  const state = [worker, pool, o.daemonSet('a', 'agent', agent), { ...pod, status }];
  // It takes the agent's room if it comes first.
  const rival = podsOf('Deployment', 'rival', [undefined], agent);

  const { json } = await plan([gate('Continuous')], [...state, ...rival]);
  t.match(json.warnings, [{ kind: 'DaemonPodPending', nodes: ['lb-1'], message: /lack of cpu; a gate waits for/ }]);
  t.same(await warningsOf([gate('Continuous')], state), [], 'not if it is sure to come back');
  t.same(await warningsOf([gate('BootstrapOnly')], [...state, ...rival]), [], 'nor if the gate stays open');
  const applied = [...state, ...rival, gate('Continuous')];
  t.same(await warningsOf([gate('Continuous')], applied), [], 'nor if the gate is there already');
});

await t.test('a gate that waits for a workload hides no rare loss that the change causes', async (t) => {
  const failingIn = (unlucky) =>
    function* (trial) {
      yield;
      return new Map(trial === unlucky ? [['agent', { count: 1, misfits: new Map() }]] : []);
    };
  const isLost = (unit) => {
    const units = new Map([['agent', { key: 'agent', spare: 0, ...unit }]]);
    return complete(compareTrials(units, failingIn(), failingIn(7), 60)).losses.has('agent');
  };
  t.ok(isLost({ stake: 'Direct', isAwaited: true }));
  t.notOk(isLost({ stake: 'Indirect', isAwaited: true }), 'one unlucky trial is not enough by itself');
});

await t.test('an entry that stops matching is a warning, and one for a workload to come is not', async (t) => {
  const naming = (...names) =>
    o.policy('p', { workloads: names.map((name) => ({ namespace: 'a', kind: 'Deployment', name })) });
  const state = [worker, tainted, naming('web'), ...podsOf('Deployment', 'web', ['w-1'])];
  t.same(
    [await warningsOf([naming('wbe')], state), await warningsOf([naming('web', 'next')], state)],
    [['EntryMatchesNothing'], []],
  );
});

await t.test('it names what it cannot check', async (t) => {
  for (const [reason, spec] of Object.entries({
    'the scheduler volcano': { schedulerName: 'volcano' },
    'resource claims': { resourceClaims: [{ name: 'gpu' }] },
    'no node lists the resource example.com/gpumem': {
      containers: [{ name: 'main', resources: { limits: { 'example.com/gpumem': '3' } } }],
    },
    'its PersistentVolume was not read': claiming,
    'even without this change': { nodeSelector: { gone: 'yes' } },
  }))
    t.match(
      await plan([o.policy('p')], [worker, pool, ...podsOf('Deployment', 'web', ['lb-1'], spec)], '--fail-on-warnings'),
      { code: 0, json: { unchecked: [{ reason, workloads: ['Deployment a/web'] }] } },
      reason,
    );
});

await t.test('it shows what changes for new pods, and the changed policies first', async (t) => {
  const failover = (tolerationSeconds) => ({
    taintManagement: 'External',
    taints: [{ key: 'node.kubernetes.io/unreachable', effect: 'NoExecute', tolerationSeconds }],
    workloads: [{ namespace: 'a' }],
  });
  const same = o.policy('a-same', { taints: [], nodeLabels: { a: 'b' } });
  for (const [before, after, said] of [
    [
      REQUIRED,
      { workloads: [{ namespace: 'a' }] },
      'will no longer run only on the nodes of policy p (pool=lb): Deployment a/web',
    ],
    [failover(30), failover(3), /no longer stay 30 s under \S+ Deployment a\/web \* will stay 3 s under/],
    [
      { workloads: [{ namespace: 'b' }] },
      { workloads: [{ namespaceSelector: { matchExpressions: [{ key: 'x', operator: 'DoesNotExist' }] } }] },
      'will pass worker=load-balancer:NoSchedule: Deployment a/web',
    ],
  ]) {
    const state = [worker, tainted, same, o.policy('p', before), ...podsOf('Deployment', 'web', ['lb-1'])];
    const shown = await plan([same, o.policy('p', after)], state, '', 'text');
    t.match(shown.said, said);
    t.match(
      shown.stdout,
      /^Policy p selects[^]*\n1 policy is unchanged: a-same\n[^]*What policy p gives new pods[^]*Not checked\n/,
    );
    t.notMatch(shown.said, 'Nothing would change');
  }
  t.match(
    (await plan([o.policy('p', REQUIRED)], [worker, tainted, o.policy('p', REQUIRED)], '', 'text')).said,
    'Nothing would change',
  );
});

await t.test('a dry run names a workload that it would leave short', async (t) => {
  const cluster = settledOf([
    namespace('a'),
    worker,
    pool,
    ...podsOf('Deployment', 'web', ['w-1', 'lb-1'], { cpu: '3' }),
    o.policy('p', { ...REQUIRED, mode: 'DryRun' }),
  ]);
  t.match(statusIn(cluster, 'p', dryRunStatus).conditions[0].message, 'Deployment a/web would be left with fewer pods');
});

await t.test('audit blames a taint whenever removing it would place the pod', async (t) => {
  const audit = async (...objects) => (await auditOf([namespace('a'), worker, tainted, ...objects], '-o json')).json;
  const blamed = { findings: [{ kind: 'PendingOnTaints', nodes: ['lb-1'] }] };
  t.match(await audit(...podsOf('Deployment', 'web', ['w-1', undefined], spread())), blamed);
  t.match(await audit(...podsOf('Deployment', 'web', [undefined], claiming), ...disk), blamed);
  t.same(
    (await audit(...podsOf('Deployment', 'web', ['w-1', undefined], spread({ nodeTaintsPolicy: 'Honor' })))).findings,
    [],
  );
  t.match(await audit(...podsOf('Deployment', 'web', ['w-1', undefined], { cpu: '3' })), {
    findings: { length: 0 },
    crowdedOut: [{ workload: 'Deployment a/web', nodes: ['lb-1'] }],
  });
});

await t.test('a manifest in the files is judged with what admission adds to its pods', async (t) => {
  const manifest = (replicas, spec) => o.deployment('a', 'web', { ...spec, spec: { replicas } });
  const state = [worker, pool, manifest(2), ...podsOf('Deployment', 'web', ['w-1', 'lb-1'], { cpu: '3' })];
  for (const file of [manifest(2), manifest(2, { labels: { new: 'yes' } })])
    t.same(
      await warningsOf([o.policy('p'), file], state),
      ['NoRoom Deployment a/web'],
      "a LimitRange's default request",
    );
  t.same(await warningsOf([o.policy('p'), manifest(2, { cpu: '1' })], state), []);

  const given = podsOf('Deployment', 'web', ['lb-1'], { ...o.ON_POOL, tolerations: [o.tolerationFor(o.LB)] });
  t.same(
    await warningsOf([o.policy('p'), manifest(2, o.ON_POOL)], [worker, pool, manifest(1, o.ON_POOL), ...given]),
    [],
  );
});

await t.test('a workload with no running pod must keep a node to start on', async (t) => {
  const large = o.node('lb-1', { cpu: '16', labels: { pool: 'lb' } });
  const idle = o.deployment('a', 'web', { cpu: '8', spec: { replicas: 0 } });
  t.same(await warningsOf([o.policy('p')], [worker, large, idle]), ['NoRoom Deployment a/web']);
  const waiting = podsOf('Deployment', 'web', [undefined], o.ON_POOL);
  t.same(await warningsOf([o.policy('p')], [worker, pool, ...waiting]), ['WouldStayPending Deployment a/web']);
  const db = o.statefulSet('a', 'db', {
    spec: { replicas: 0, volumeClaimTemplates: [{ metadata: { name: 'data' } }] },
  });
  const claim = withMeta(disk[0], { name: 'data-db-0' });
  t.same(await warningsOf([o.policy('p')], [worker, pool, db, claim, disk[1]]), ['WouldStayPending StatefulSet a/db']);
});

await t.test('ordinary changes to a full cluster give no warning', async (t) => {
  const full = [
    worker,
    o.node('w-2', { cpu: '4' }),
    ...podsOf('Deployment', 'big', ['w-1'], { cpu: '4' }),
    ...podsOf('Deployment', 'web', ['w-2', 'w-2'], { cpu: '1' }),
  ];
  t.same(
    await warningsOf([o.policy('p')], [...full, o.node('lb-1', { cpu: '500m', labels: { pool: 'lb' } })]),
    [],
    'tainting an unused node',
  );

  const lost = o.node('w-3', { taints: [{ key: 'node.kubernetes.io/unreachable', effect: 'NoSchedule' }] });
  const agent = [
    o.daemonSet('a', 'agent', { cpu: '1' }),
    ...podsOf('DaemonSet', 'agent', ['w-1', 'w-2', 'w-3'], { cpu: '1' }),
  ];
  const busy = [
    worker,
    o.node('w-2', { cpu: '4' }),
    lost,
    tainted,
    ...podsOf('Deployment', 'web', ['w-1', 'w-2', 'w-2'], { cpu: '1500m' }),
  ];
  const letIn = o.policy('p', { workloads: [o.entryFor(agent[0])] });
  t.same(await warningsOf([letIn], [...busy, ...agent]), [], 'letting an agent in, while a node is lost');

  const selective = o.daemonSet('a', 'agent', { nodeSelector: { [HOST]: 'w-1' } });
  t.same(
    await warningsOf([o.policy('p'), selective], [worker, pool, o.daemonSet('a', 'agent')]),
    [],
    'keeping an agent off by its selector',
  );
});

await t.test('it names the gaps of a dump, and the changes that it does not follow', async (t) => {
  const reasons = async (files, state) =>
    (await plan([o.policy('p'), ...files], [worker, pool, ...state])).json.unchecked.map(({ reason }) => reason).join();
  t.match(await reasons([], []), 'no pod was read');
  t.match(await reasons([], podsOf('DaemonSet', 'agent', ['lb-1'])), 'no DaemonSet was read');
  const sandbox = (tolerations) => ({
    kind: 'RuntimeClass',
    metadata: { name: 'sandbox' },
    scheduling: { tolerations },
  });
  t.match(await reasons([sandbox([])], [sandbox([o.tolerationFor(o.LB)])]), 'what RuntimeClass sandbox adds');
  const together = {
    podAffinity: { [o.REQUIRED]: [{ topologyKey: HOST, labelSelector: { matchLabels: { app: 'db' } } }] },
  };
  t.match(await reasons([], podsOf('StatefulSet', 'db', ['lb-1', 'lb-1'], { affinity: together })), 'stall a rollout');
});
