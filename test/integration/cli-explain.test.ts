// `explain`. What it says to do is done, word for word, and must work.
import { dirname } from 'node:path';
import t from 'tap';
import { ref } from '../support/api.ts';
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { run, scratchDirectory } from '../support/processes.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';
import { findTool } from '../support/tools.ts';

const cluster = await clusterFor(t);
const { api, plane } = cluster;
const cli = commandsFor(cluster);
let kit;

const explain = async ({ kind, metadata: { namespace, name } }, ...flags) =>
  (await cli(['explain', `${kind}/${name}`, '-n', namespace, '-o', 'json', ...flags])).json;

async function follow({ fixes }) {
  const env = {
    PATH: `${dirname(findTool('kubectl'))}:${process.env.PATH}`,
    KUBECONFIG: plane.kubeconfig,
    HOME: scratchDirectory(),
  };
  for (const { command } of fixes.filter((fix) => fix.command)) {
    const { code, stderr } = await run('sh', ['-c', command], { env });
    if (code !== 0) throw new Error(`${command}: ${stderr}`);
  }
}

await story(t, cluster, 'before the install, it names what keeps a DaemonSet off, and writes its policy', async (t) => {
  const names = ['lb-1', 'lb-2', 'lb-3', 'lb-4', 'lb-5'];
  await cluster.addPool(names, { taints: [o.LB] });
  await cluster.addNode('worker-1');
  await cluster.addNode('windows-1', { labels: { os: 'windows' } });
  const matchExpressions = [{ key: 'os', operator: 'NotIn', values: ['windows'] }];
  const nodeAffinity = {
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] },
  };
  const namespace = await cluster.addNamespace({ optedIn: false });
  const dns = await api.create(o.daemonSet(namespace, 'dns', { affinity: { nodeAffinity } }));
  await cluster.runsOn(dns, ['worker-1']);

  const { code, said, stdout } = await cli(`-n ${namespace} explain ds dns`);
  t.equal(code, 0);
  t.match(
    said,
    'Kept off 5 nodes: lb-1, lb-2, lb-3 and 2 more * taint worker=load-balancer:NoSchedule, from someone else',
  );
  t.match(said, 'Runs on 1 node: worker-1 Ruled out of 1 node: windows-1 * its node affinity wants os NotIn (windows)');
  t.match(said, 'not installed');
  t.notMatch(stdout, /.{81}/, 'it fits 80 columns');
  const report = await explain(dns);

  kit = await install(cluster);
  await kit.startBoth();
  await follow(report);
  await cluster.rolledOut(dns, [...names, 'worker-1']);
  t.match(await explain(dns, '--node=lb-1'), {
    groups: [{ verdict: 'Allowed', hasPod: true, reasons: [/tolerated by injection/], nodes: ['lb-1'] }],
    fixes: { length: 0 },
  });
});

await servedStory(t, kit, "a Deployment behind a policy's taint and a cordon gets both fixes", async (t) => {
  const [node] = await cluster.addPool(['lb-1']);
  await cluster.addNode('worker-1');
  await cluster.addPolicy('p', {});
  await api.patch(node, { spec: { unschedulable: true } });
  const router = await api.create(o.deployment(await cluster.addNamespace({ optedIn: false }), 'router', o.ON_POOL));
  await cluster.isUnschedulable(router);

  const report = await explain(router);
  t.match(report, {
    pods: { bound: 0, waiting: 1 },
    notes: [/The scheduler says: 0\/2 nodes/],
    groups: [
      { verdict: 'KeptOff', nodes: ['lb-1'], reasons: [/from policy p.*does not protect/, /the cordon/] },
      { verdict: 'RuledOut', nodes: ['worker-1'], reasons: [/nodeSelector wants the label pool=lb/] },
    ],
  });
  await follow(report);
  await cluster.runsOn(router, ['lb-1']);
});

await servedStory(
  t,
  kit,
  "a CronJob, and a pod whose owner's name is shell, get entries that match them",
  async (t) => {
    await cluster.addPool(['lb-1']);
    await cluster.addPolicy('p', {});
    const namespace = await cluster.addNamespace();
    const { template } = o.job(namespace, 'backup', o.ON_POOL).spec;
    const spec = { schedule: '0 0 1 1 *', suspend: true, jobTemplate: { spec: { template } } };
    const cronJob = await api.create({ ...ref('CronJob', 'backup', namespace), spec });
    const odd = o.pod(namespace, 'odd', { ...o.ON_POOL, labels: { app: 'odd' } });
    const owner = {
      apiVersion: 'example.com/v1',
      kind: "It's",
      name: "'; exit 1; '\u001b[2J",
      uid: '1',
      controller: true,
    };
    await api.create({ ...odd, metadata: { ...odd.metadata, ownerReferences: [owner] } });

    for (const workload of [cronJob, odd]) await follow(await explain(workload));
    await cluster.kubectl(['create', 'job', 'backup-29970720', '--from=cronjob/backup', `--namespace=${namespace}`]);
    await cluster.runsOn(cronJob, ['lb-1']);
    await cluster.runsOn(odd, ['lb-1']);
    t.match((await explain(cronJob)).pods, { bound: 1 });
    t.notMatch((await cli('status')).stdout, '\u001b', "the owner's name stays text");
  },
);

await story(t, cluster, 'it tells of an unreachable webhook, and of windows that back off', async (t) => {
  await kit.expireLease();
  await kit.startReconciler({ flags: ['--webhook-grace=0s'] });
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const agent = await api.create(o.daemonSet(await cluster.addNamespace(), 'agent', { serviceAccountName: 'never' }));
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { timeoutSeconds: 1 } });
  await cluster.condition(policy, 'WorkloadsCovered', { reason: 'WindowTimedOut' });

  t.match(await explain(agent), {
    notes: [/webhook is unreachable/],
    groups: [{ verdict: 'KeptOff', reasons: [/webhook is unreachable/, /the next backs off: no pod was bound/] }],
    fixes: [{ command: 'taintkeeper doctor' }],
  });
});

await servedStory(t, kit, 'a namespace that has not opted in, and a dry run, are named with their fixes', async (t) => {
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const agent = await api.create(o.daemonSet(await cluster.addNamespace({ optedIn: false }), 'agent'));
  await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], mode: 'DryRun', fallback: { mode: 'None' } });
  const staged = await explain(agent);
  t.match(staged.groups, [{ verdict: 'KeptOff', reasons: [/policy p is a dry run/] }]);
  await follow({ fixes: staged.fixes.slice(1) });

  const shut = await explain(agent);
  t.match(shut.groups, [{ verdict: 'KeptOff', reasons: [/has not opted in/, /fallback.mode None/] }]);
  await follow({ fixes: shut.fixes.slice(1) });
  await cluster.runsOn(agent, ['lb-1']);
  t.match((await explain(agent)).groups, [
    { verdict: 'Entering', hasPod: true, reasons: [/opted in/, /needs a window/] },
  ]);
});

await story(t, cluster, "a template that names its node, and the control plane's taint, need no fix", async (t) => {
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  await cluster.addNode('cp-1', { taints: [{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }] });
  const namespace = await cluster.addNamespace({ optedIn: false });
  const pinned = await api.create(o.deployment(namespace, 'pinned', { nodeName: 'lb-1' }));
  await cluster.runsOn(pinned, ['lb-1']);
  const groups = [
    { verdict: 'Allowed', nodes: ['lb-1'] },
    { verdict: 'RuledOut', nodes: ['cp-1'] },
  ];
  t.match(await explain(pinned), { groups, fixes: { length: 0 } });

  const dns = await api.create(o.daemonSet(namespace, 'dns'));
  t.notMatch(JSON.stringify((await explain(dns)).fixes), 'control-plane');
  t.match(JSON.stringify((await explain(dns, '--node=cp-1')).fixes), 'control-plane');
});

await servedStory(t, kit, 'a pod that lacks CPU is told so first, and is offered no pool', async (t) => {
  await Promise.all([
    cluster.addPool(['lb-1']),
    cluster.addNode('w-1', { cpu: '2' }),
    cluster.addNode('cp-1', { taints: [o.CONTROL_PLANE] }),
  ]);
  await cluster.addPolicy('p', { taints: [o.LB, { key: 'extra', effect: 'NoSchedule' }] });
  const namespace = await cluster.addNamespace();
  const big = await api.create(o.deployment(namespace, 'big', { cpu: '8' }));
  await cluster.isUnschedulable(big);
  t.match(await explain(big), { cause: 'It waits for lack of cpu', fixes: { length: 0 } });
  t.match((await cli(`explain deploy/big -n ${namespace}`)).said, /1 waiting It waits for lack of cpu/);

  const misspelt = await api.create(o.deployment(namespace, 'misspelt', { nodeSelector: { pool: 'lbb' } }));
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'missing' } }];
  const claimant = await api.create(o.deployment(namespace, 'claimant', { ...o.ON_POOL, volumes }));
  await Promise.all([cluster.isUnschedulable(misspelt), cluster.isUnschedulable(claimant)]);
  t.match(await explain(misspelt), { cause: 'No node matches', fixes: { length: 0 } });
  t.match(await explain(claimant), {
    cause: 'other than a taint',
    notes: [/"missing" not found/],
    fixes: { length: 0 },
  });
  t.same((await cli('audit -o json')).json.findings, []);

  const once = await api.create(o.job(namespace, 'migrate-v2', { ...o.ON_POOL, labels: { app: 'migrate' } }));
  await cluster.isUnschedulable(ref('Job', 'migrate', namespace));
  const report = await explain(once);
  t.match(report, {
    cause: 'Taints keep it off',
    fixes: [
      {
        advice:
          'every pod of a Job in the namespace that has those labels pass worker=load-balancer:NoSchedule and extra:NoSchedule on any node',
      },
    ],
  });
  await follow(report);
  await api.create(o.job(namespace, 'migrate-v3', { ...o.ON_POOL, labels: { app: 'migrate' } }));
  await cluster.runsOn(ref('Job', 'migrate', namespace), ['lb-1', 'lb-1']);
});

await story(
  t,
  cluster,
  'someone with rights in one namespace is told what can be known, and what cannot',
  async (t) => {
    await cluster.addPool(['lb-1'], { taints: [o.LB] });
    const namespace = await cluster.addNamespace({ optedIn: false });
    const web = await api.create(o.deployment(namespace, 'web', { cpu: '100', tolerations: [{ operator: 'Exists' }] }));
    await cluster.isUnschedulable(web);
    t.match((await explain(web)).groups, [{ reasons: ['by its own toleration, a wildcard for any taint'] }]);
    await cluster.kubectl([
      'create',
      'rolebinding',
      'dev',
      '--clusterrole=view',
      '--user=dev',
      `--namespace=${namespace}`,
    ]);
    const report = await cluster.until('the rights apply', () => explain(web, '--as=dev'));
    t.match(report, {
      cause: 'lack of cpu',
      unread: ['nodes', 'policies'],
      notes: [/The scheduler says/, /a wildcard/],
      fixes: { length: 0 },
    });
    const { said } = await cli(`explain deploy/web -n ${namespace} --as dev`);
    t.match(said, 'You may not list nodes, policies');
    t.notMatch(said, /No policy protects|not installed/);
  },
);

await servedStory(
  t,
  kit,
  'a taint that jams a spread constraint is the cause, and a misspelt entry is named',
  async (t) => {
    await Promise.all([cluster.addPool(['lb-1']), cluster.addNode('w-1')]);
    const namespace = await cluster.addNamespace();
    await cluster.addPolicy('p', { workloads: [{ namespace, kind: 'Deployment', name: 'wbe' }] });
    const spread = {
      maxSkew: 1,
      topologyKey: 'kubernetes.io/hostname',
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: { app: 'web' } },
    };
    const web = await api.create(
      o.deployment(namespace, 'web', { topologySpreadConstraints: [spread], spec: { replicas: 2 } }),
    );
    await Promise.all([cluster.runsOn(web, ['w-1']), cluster.isUnschedulable(web)]);

    const report = await explain(web);
    t.match(report, {
      cause: 'It would fit on lb-1, but for worker=load-balancer:NoSchedule',
      notes: [/The scheduler says/, /workloads\[0\] of policy p, but its name is wbe, not web/],
      groups: [{ verdict: 'KeptOff' }, { verdict: 'Allowed', reasons: [/topology spread constraint/] }],
    });
    await follow(report);
    await cluster.runsOn(web, ['lb-1', 'w-1']);
  },
);

await t.test('a workload that it cannot find is one line', async (t) => {
  for (const [args, code, message] of [
    ['explain deployments.v1.apps/gone', 1, 'there is no Deployment gone in namespace default'],
    ['explain svc/a', 2, 'cannot explain a svc'],
    ['explain dns', 2, 'give KIND/NAME, as in ds/dns'],
    ['explain po/../../secrets', 2, "cannot be a Pod's name"],
  ]) {
    t.match(await cli(args), { code, said: message, stderr: /^[^\n]+\n$/ });
  }
});
