// `plan` for a pull request, and `audit`, on saved state. Each runs as a real process.
import t from 'tap';
import { stringify } from 'yaml';
import { folderWith, quickly, taintkeeper } from '../support/cli.ts';
import { namespace, withMeta } from '../support/decide.ts';
import { saved } from '../support/dumps.ts';
import * as o from '../support/objects.ts';
import { run } from '../support/processes.ts';
import { BIN } from '../support/servers.ts';

const plan = (files, state, flags = '-o json') =>
  quickly(`plan -f ${saved(files)} --state ${saved(state)} ${flags}`.trim());
const kindsIn = ({ json }) => json.warnings.map(({ kind, workload }) => [kind, workload].filter(Boolean).join(' '));

const podOf = (kind, name, options) =>
  withMeta(o.pod('a', `${name}-1`, options), {
    ownerReferences: [{ apiVersion: 'apps/v1', kind, name, controller: true }],
  });

const PROTECTS = { workloads: [{ namespace: 'a' }] };
const owned = JSON.stringify({ v: 1, policies: [{ name: 'p', taints: [o.taintText(o.LB)] }] });
const [worker, bare] = [o.node('w-1'), o.node('lb-1', { labels: { pool: 'lb' } })];
const tainted = o.node('lb-1', { labels: { pool: 'lb' }, taints: [o.LB], annotations: { [o.OWNED]: owned } });
const web = withMeta(o.pod('a', 'web', { ...o.ON_POOL, nodeName: 'lb-1', tolerations: [o.tolerationFor(o.LB)] }), {
  annotations: { [o.INJECTED]: o.taintText(o.LB) },
});
const live = [namespace('a'), worker, tainted, web, o.policy('p', PROTECTS)];

await t.test('each mistake is a warning, which only --fail-on-warnings turns into a failure', async (t) => {
  const network = o.daemonSet('a', 'network');
  for (const [what, [files, state, kinds]] of Object.entries({
    'no change': [[o.policy('p', PROTECTS)], live, []],
    'a DaemonSet that is protected': [[o.policy('p', PROTECTS)], [namespace('a'), worker, bare, network], []],
    'a stranded DaemonSet': [
      [o.policy('p')],
      [namespace('a'), worker, bare, network],
      ['StrandedDaemonSet DaemonSet a/network'],
    ],
    'one that was kept off before': [[o.policy('p')], [namespace('a'), worker, tainted, network, o.policy('p')], []],
    'a misspelt selector': [
      [o.policy('p', { ...PROTECTS, nodeSelector: { matchLabels: { pool: 'lbb' } } })],
      live,
      ['NoNodesSelected'],
    ],
    'a misspelt namespace': [
      [o.policy('p', { workloads: [{ namespace: 'aa' }] })],
      live,
      ['NoSuchNamespace', 'PoolTakenAway Pod a/web'],
    ],
    'a pod that can run elsewhere': [
      [o.policy('p')],
      [namespace('a'), worker, bare, o.pod('a', 'x', { nodeName: 'lb-1' })],
      [],
    ],
    'no untainted node': [[o.policy('p')], [namespace('a'), bare], ['NoUntaintedNode']],
  })) {
    const result = await plan(files, state, '-o json --fail-on-warnings');
    t.same([kindsIn(result), result.code], [kinds, Number(kinds.length > 0)], what);
  }
  t.match(await plan([o.policy('p')], [namespace('a'), bare], '--strict'), {
    code: 0,
    said: '1 warning * no node is left',
  });
});

await t.test('--prune plans the deletion of a policy that the files lack', async (t) => {
  t.match(await plan([], live, ''), { code: 2, said: 'there is no TaintPolicy' });
  t.match((await plan([], live, '--prune -o json')).json, {
    policiesDeleted: ['p'],
    nodes: [{ node: 'lb-1', action: 'remove' }],
  });
  const orphaning = [...live.slice(0, -1), o.policy('p', { deletionPolicy: 'Orphan' })];
  t.same((await plan([], orphaning, '--prune -o json')).json.nodes, []);
});

await t.test('namespaces and workloads in the same files count as applied', async (t) => {
  const [agent, router] = [o.daemonSet('new', 'agent'), o.deployment('new', 'router')];
  const policy = o.policy('p', { workloads: [o.entryFor(agent), o.entryFor(router, { placement: 'Required' })] });
  const { json } = await plan([policy, namespace('new'), agent, router], [namespace('a'), worker, bare]);
  t.same(
    json.policies[0].workloads.map(({ wayIn, reason }) => reason ?? wayIn),
    ['Injection', 'Injection'],
  );
  t.same([json.warnings, json.daemonSetsRolled, json.podsRepaired], [[], [], []]);
  t.same(kindsIn(await plan([o.policy('p'), agent, namespace('new')], live.slice(0, 3))), [
    'StrandedDaemonSet DaemonSet new/agent',
  ]);
});

await t.test("the files' version of a workload or namespace is the one that is judged", async (t) => {
  const tolerant = { ...o.ON_POOL, tolerations: [o.tolerationFor(o.LB)] };
  const warningsFor = async (file, state) =>
    kindsIn(await plan([o.policy('p'), file], [namespace('a'), worker, ...state]));
  const running = (spec) => podOf('Deployment', 'web', { ...spec, nodeName: 'lb-1' });
  const guarded = [tainted, o.policy('p'), running(tolerant)];
  t.same(
    await warningsFor(o.deployment('a', 'web', tolerant), [bare, running(o.ON_POOL)]),
    [],
    'it gains a toleration',
  );
  t.same(await warningsFor(o.deployment('a', 'web', o.ON_POOL), guarded), ['PoolTakenAway Deployment a/web']);
  t.same(await warningsFor(o.deployment('a', 'web', o.ON_POOL), [bare]), ['WouldStayPending Deployment a/web']);
  const patch = o.deployment('a', 'web', { ...o.ON_POOL, spec: { selector: undefined } });
  t.same(await warningsFor(patch, guarded), [], 'a kustomize patch is not the workload');

  const policy = o.policy('p', { workloads: [{ namespaceSelector: { matchLabels: { team: 'x' } } }] });
  const byHand = withMeta(namespace('a'), { labels: { team: 'x', 'taintkeeper.dev/inject': 'enabled' } });
  const applied = withMeta(byHand, {
    annotations: { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(byHand) },
  });
  const withoutTeam = async (stored) =>
    kindsIn(await plan([policy, namespace('a')], [stored, worker, tainted, web, policy]));
  t.same([await withoutTeam(byHand), await withoutTeam(applied)], [[], ['NoSuchNamespace', 'PoolTakenAway Pod a/web']]);
});

await t.test('a pod behind a gate that is closed is not one to move', async (t) => {
  const misplacedBy = async (spec) =>
    (await plan([o.policy('p', spec)], [namespace('a'), worker, bare, o.pod('a', 'x', { nodeName: 'lb-1' })])).json
      .policies[0].misplaced.length;
  const until = { mode: 'BootstrapOnly', conditions: [{ type: 'Absent', status: 'True' }] };
  t.same([await misplacedBy({}), await misplacedBy({ until })], [1, 0]);
});

await t.test("a toleration that another policy injects is not called the workload's own", async (t) => {
  const agent = o.daemonSet('a', 'agent');
  const workloads = [o.entryFor(agent)];
  const wide = o.policy('wide', { taintManagement: 'External', taints: [{ operator: 'Exists' }], workloads });
  const injected = withMeta(o.daemonSet('a', 'agent', { tolerations: [{ operator: 'Exists' }] }), {
    annotations: { [o.INJECTED]: '*=*:*' },
  });
  const { json } = await plan([o.policy('p', { workloads })], [namespace('a'), worker, bare, wide, injected]);
  t.same([json.policies[0].workloads[0].wayIn, json.daemonSetsRolled], ['Injection', []]);
});

await t.test('audit offers only what would help, and no more than was asked for', async (t) => {
  const audit = async (...objects) =>
    (await quickly(`audit --suggest -o json --state ${saved([namespace('a'), ...objects])}`)).json;
  const closed = (name, key, more) => o.node(name, { taints: [{ key, effect: 'NoSchedule' }], ...more });
  const controlPlane = o.node('cp-1', { taints: [o.CONTROL_PLANE] });

  t.match(await audit(closed('x-1', 'x'), closed('y-1', 'y'), o.pod('a', 'any')), {
    findings: [{ message: 'has one of x:NoSchedule, y:NoSchedule', fixes: [{ advice: 'asks for no pool' }] }],
    suggestions: { length: 0 },
  });
  const big = o.pod('a', 'big', { cpu: '8' });
  t.same((await audit(closed('x-1', 'x', { cpu: '2' }), controlPlane, big)).findings, [], 'its pool has no room');
  t.match((await audit(controlPlane, big)).findings, [{ kind: 'PendingOnTaints' }], 'there is only a control plane');

  const both = o.policy('p', { taintManagement: 'External', taints: [o.LB, o.CONTROL_PLANE] });
  const pool = o.node('lb-1', { labels: { pool: 'lb' }, taints: [o.LB] });
  const narrow = await audit(pool, controlPlane, both, o.pod('a', 'web', o.ON_POOL));
  t.notMatch(JSON.stringify(narrow.findings), 'control-plane');
  t.same(
    narrow.suggestions.map(({ spec }) => spec.taints),
    [[o.LB]],
  );

  const labelled = { ...o.ON_POOL, labels: { app: 'etl' } };
  const { suggestions } = await audit(
    pool,
    o.pod('a', 'runner-abc12', labelled),
    podOf('Workflow', 'etl-x7k2p', labelled),
  );
  t.same(
    suggestions[0].spec.workloads.map(({ name, podSelector }) => name ?? podSelector),
    [{ matchLabels: { app: 'etl' } }, { matchLabels: { app: 'etl' } }],
  );

  const fargate = closed('f-1', 'f', { labels: { 'eks.amazonaws.com/compute-type': 'fargate' } });
  const leaving = closed('s-1', 'aws-node-termination-handler/spot-itn');
  t.same((await audit(worker, fargate, leaving, o.daemonSet('a', 'agent'))).findings, []);
});

await t.test("in Markdown, users' text stays text", async (t) => {
  const owner = {
    apiVersion: 'example.com/v1',
    kind: 'App',
    name: '[x](http://y) <img> @team #1 `\n# z',
    controller: true,
  };
  const { stdout } = await plan(
    [o.policy('p', PROTECTS)],
    [namespace('a'), worker, bare, withMeta(web, { ownerReferences: [owner] })],
    '-o markdown',
  );
  t.match(stdout, /^#### Policy p selects 1 node\n- App a.*\n\n#### 1 node changed\n- add taint worker=/);
  t.match(stdout, '\\[x\\](http:&#8203;//y) \\<img\\> @&#8203;team #&#8203;1 \\` #&#8203; z');
});

await t.test('an unrelated file in a folder is passed over with a note, and a damaged dump is not', async (t) => {
  const state = stringify({ apiVersion: 'v1', items: live.map((one) => ({ apiVersion: 'v1', ...one })), kind: 'List' });
  const others = {
    'crds.json': '{"items":[{"spec":{"names":{"kind":"Widget"}}}]}',
    'notes.yaml': '{{ not: [yaml',
    'template.yaml': 'apiVersion: apps/v1\nkind: DaemonSet\nmetadata:\n  name: {{ .Release.Name }}-agent\n',
    'values.yaml': 'kind: DaemonSet\nmonitor:\n  apiVersion: v1\n',
  };
  const audit = (files) => taintkeeper(`audit --state ${folderWith({ ...others, ...files })}`);
  t.match(await audit({ 'state.yaml': state }), { code: 0, said: /note: passed over .*crds.json, .*notes.yaml/ });
  t.match(await audit({ 'state.yaml': state.replace('kind: List', '') }), { code: 2, said: 'is it whole?' });
});

await t.test('a dump that needs too much memory is a clear error', async (t) => {
  const env = { NODE_OPTIONS: '--max-old-space-size=64' };
  const result = await taintkeeper('audit --state -', { env, input: `[${'{},'.repeat(4e6)}{}]` });
  t.match(result, { code: 2, stderr: /^taintkeeper: there is not enough memory to read -; split it[^\n]*\n$/ });
});

await t.test('audit shows its progress through many pods, and reports by workload', async (t) => {
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', controller: true }];
  const pods = Array.from({ length: 10_000 }, (_, i) =>
    withMeta(o.pod('a', `db-${i}`, { nodeName: 'lb-1' }), { ownerReferences }),
  );
  const { stderr, json } = await taintkeeper(`audit -o json --state ${saved([namespace('a'), tainted, ...pods])}`);
  t.match(stderr, 'reading: 10,000 pods so far');
  t.match(json.findings, { length: 1, 0: { workload: 'StatefulSet a/db', pods: { length: 10_000 } } });
});

await t.test('so is any other command that runs out, and an allocation that fails outside the heap', async (t) => {
  const input = `[${'{},'.repeat(4e6)}{}]`;
  t.match(await taintkeeper('import -', { env: { NODE_OPTIONS: '--max-old-space-size=64' }, input }), {
    code: 2,
    stderr: /^taintkeeper: there is not enough memory[^\n]*\n$/,
  });
  const limited = await run(
    'sh',
    ['-c', 'ulimit -d 300000; exec "$@"', 'sh', process.execPath, BIN, 'audit', '--state', '-'],
    { input },
  );
  t.match(limited, { code: 2, stderr: /^taintkeeper: there is not enough memory[^\n]*\n$/ });
});
