// What `plan` foresees for the pods that are replaced while a `Continuous` gate is closed for the replacement of its agent.
import t from 'tap';
import { namespace } from '../support/decide.ts';
import { planOf, podsOf } from '../support/dumps.ts';
import * as o from '../support/objects.ts';

const GATE = { key: 'gate', effect: 'NoSchedule' };
const [GATED, POOL] = [{ gated: 'yes' }, { pool: 'lb' }];
const READY = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
const on = (name) => ({ nodeSelector: { 'kubernetes.io/hostname': name } });
const daemons = (name, nodes, spec) => [
  o.daemonSet('a', name, spec),
  ...podsOf('DaemonSet', name, nodes, spec).map((pod) => ({ ...pod, status: READY })),
];

/** An open gate, with its agent on those nodes. */
const gateOn = (nodes, spec) => [
  o.policy('gate', {
    nodeSelector: { matchLabels: GATED },
    taints: [GATE],
    workloads: [{ namespace: 'a', kind: 'DaemonSet', name: 'agent' }],
    until: { mode: 'Continuous', workloads: 'Ready' },
    ...spec,
  }),
  ...daemons('agent', nodes, { nodeSelector: GATED, ...o.TOLERATES_ALL }),
];

const plan = async (state, change = o.policy('p')) => (await planOf([change], [namespace('a'), ...state])).json;
const kinds = ({ warnings }) => warnings.map(({ kind, workload }) => `${kind} ${workload}`);

/** Both pods of `web` fit on the small node, but not beside the database. The change takes their node away. */
const crowd = ({ small, web } = {}) => [
  o.node('large', { cpu: '16', labels: GATED }),
  o.node('small', { cpu: '4', labels: small }),
  o.node('lb-1', { cpu: '16', labels: POOL }),
  ...podsOf('Deployment', 'web', ['lb-1', 'lb-1'], { cpu: '2', ...web }),
  ...podsOf('StatefulSet', 'db', ['small'], { cpu: '1', ...on('small') }),
];

await t.test('pods crowd another node while a gate is closed', async (t) => {
  for (const [what, gate] of Object.entries({
    'the gate waits for the agent': {},
    'it waits for a resource, from an agent that it does not list': {
      until: { mode: 'Continuous', allocatable: ['cpu'] },
      workloads: [],
    },
    'its taint is only a preference': { taints: [{ ...GATE, effect: 'PreferNoSchedule' }] },
  }))
    t.same(kinds(await plan([...crowd(), ...gateOn(['large'], gate)])), ['NoRoom StatefulSet a/db'], what);
  t.same(
    kinds(await plan([...crowd({ small: GATED }), ...gateOn(['large', 'small'])])),
    ['NoRoom StatefulSet a/db'],
    'both nodes have the gate, and it closes on one at a time',
  );
});

await t.test('a gate harms nothing if it sends no pod elsewhere', async (t) => {
  for (const [what, [gate, web]] of Object.entries({
    'it stays open': [{ until: { mode: 'BootstrapOnly', workloads: 'Ready' } }],
    'it is suspended': [{ suspend: true }],
    'the pods tolerate its taint': [{}, { tolerations: [o.tolerationFor(GATE)] }],
    'they fit nowhere else, and wait for it to open': [{}, { cpu: '5' }],
  }))
    t.same(kinds(await plan([...crowd({ web }), ...gateOn(['large'], gate)])), [], what);
});

await t.test('the warning names the gate as the cause, and is no certainty', async (t) => {
  const logs = daemons('logs', ['small'], { cpu: '1', ...on('small') });
  const { warnings } = await plan([...crowd(), ...gateOn(['large']), ...logs]);
  t.match(warnings, [
    { message: /^DaemonSet a\/logs could have a pod that stays Pending, .* while a Continuous gate is closed/ },
    { message: /^StatefulSet a\/db could be left with 0 of its 1 pods, .* while a Continuous gate is closed/ },
  ]);
});

await t.test('a pod that waits for a gate may go through a window first', async (t) => {
  const state = [
    o.node('large', { cpu: '16', labels: GATED }),
    o.node('lb-1', { cpu: '4', labels: POOL, taints: [o.LB] }),
    ...gateOn(['large']),
    ...podsOf('Deployment', 'web', ['large', 'large'], { cpu: '2' }),
    ...podsOf('StatefulSet', 'db', ['lb-1'], { cpu: '1', ...o.ON_POOL }),
  ];
  const byWindow = (...names) =>
    o.policy('p', {
      workloads: names.map(([kind, name]) => ({ namespace: 'a', kind, name, podInjection: 'Disabled' })),
    });
  const [db, web] = [
    ['StatefulSet', 'db'],
    ['Deployment', 'web'],
  ];
  t.same(kinds(await plan([...state, byWindow(db)], byWindow(db, web))), ['NoRoom StatefulSet a/db']);
});

await t.test('a loss that a closed gate would cause anyway hides none that the change causes', async (t) => {
  const state = [
    ...[{ ...GATED, ...POOL }, GATED, {}, {}].map((labels, i) => o.node(`n${i}`, { cpu: '4', labels })),
    ...gateOn(['n0', 'n1']),
    ...podsOf('StatefulSet', 'w0', ['n2'], { cpu: '0.5', ...on('n2') }),
    ...podsOf('Deployment', 'w1', ['n0', 'n3', 'n0', 'n1'], { cpu: '2' }),
    ...podsOf('Deployment', 'w2', ['n2'], { cpu: '0.5' }),
  ];
  t.same(kinds(await plan(state)), ['NoRoom StatefulSet a/w0']);
});

await t.test('a small change is not blamed for the nodes that a large closed pool fills anyway', async (t) => {
  const names = Array.from({ length: 200 }, (_, i) => `n${i}`);
  const labelsOf = (i) => (i === 0 ? POOL : i % 2 === 1 ? GATED : {});
  const homesOf = (app) => Array.from({ length: 20 }, (_, i) => names[(app * 20 + i) % names.length]);
  const result = await plan([
    ...names.map((name, i) => o.node(name, { cpu: '8', labels: labelsOf(i) })),
    ...gateOn(names.filter((_, i) => i % 2 === 1)),
    ...daemons('logs', names, { cpu: '100m', tolerations: [o.tolerationFor(o.LB)] }),
    ...Array.from({ length: 100 }, (_, app) =>
      podsOf('Deployment', `app${app}`, homesOf(app), { cpu: `${400 + 4 * app}m` }),
    ).flat(),
  ]);
  t.same(kinds(result), []);
  t.match(result.unchecked, [{ workloads: ['DaemonSet a/logs'] }]);
});
