// Which pods `relocate` moves, which it leaves, and what `status` and `plan` say of them.
import { folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { relocationKit } from '../support/relocation.ts';
import { clusterFor, story } from '../support/setup.ts';
import t from 'tap';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await relocationKit(cluster);
const { cli } = kit;
const replicas = (count, more) => ({ spec: { replicas: count }, ...more });
await kit.startBoth();

const workloadsIn = (pods) => [...new Set(pods.map(({ workload }) => workload.split('/')[1]))].sort();

await story(t, cluster, 'it lists, asks, moves the unprotected off, and leaves what drain would', async (t) => {
  const namespace = await cluster.addNamespace();
  const [web, db, cache, bare, agent, tolerant, guest] = [
    o.deployment(namespace, 'web', replicas(2)),
    o.statefulSet(namespace, 'db', replicas(2)),
    o.deployment(namespace, 'cache', { volumes: [{ name: 'scratch', emptyDir: {} }] }),
    o.pod(namespace, 'bare'),
    o.daemonSet(namespace, 'agent'),
    o.deployment(namespace, 'tolerant', { tolerations: [o.tolerationFor(o.LB)] }),
    o.deployment(namespace, 'guest'),
  ];
  const perNode = o.deployment(namespace, 'per-node');
  const mirror = o.pod(namespace, 'static', { nodeName: 'lb-1' });
  mirror.metadata.annotations = { 'kubernetes.io/config.mirror': 'x' };
  await kit.squatting([web, db, cache, bare, agent, tolerant, guest, mirror, perNode], {
    workloads: [o.entryFor(guest)],
  });

  await cluster.addPolicy('agents', {
    taints: [{ key: 'other', effect: 'PreferNoSchedule' }],
    workloads: [o.entryFor(perNode, { perNode: true })],
  });

  const status = await cli('status p -o json');
  t.same(workloadsIn(status.json.policies[0].misplaced), ['bare', 'cache', 'db', 'web']);
  t.match(
    (await cli('status')).said,
    /4 pods on the wrong side of policy p; taintkeeper relocate p moves them.* 2 pods .* cannot simply be moved/,
  );
  const dry = await cli('relocate p --dry-run -o json');
  t.same([dry.code, workloadsIn(dry.json.planned), workloadsIn(dry.json.left)], [0, ['db', 'web'], ['bare', 'cache']]);
  t.match(await cli('relocate p', { input: 'n\n' }), { code: 1, said: /Move 4 pods on .* nothing has been changed/ });
  t.match(await cli('relocate p'), { code: 2, said: 'pass --yes' });
  t.same(
    [web, db].flatMap((one) => cluster.nodesOf(one)),
    Array(4).fill('lb-1'),
  );

  const first = await cli('relocate p', { input: 'y\n' });
  t.match(first, { code: 1, said: /\[4\/4\] moved .* 2 pods left .*--force.*--delete-emptydir-data.* Moved 4 pods/ });
  await Promise.all([web, db].map((one) => cluster.runsOn(one, ['w-1', 'w-1'])));

  const second = await cli('relocate p -y --force --delete-emptydir-data -o json');
  t.same([second.code, workloadsIn(second.json.moved), second.json.left], [0, ['bare', 'cache'], []]);
  t.same(
    [agent, tolerant, guest, mirror].map((one) => cluster.nodesOf(one)[0]),
    Array(4).fill('lb-1'),
  );
  t.match(await cli('relocate p'), { code: 0, said: 'There is nothing to move.' });
});

await story(t, cluster, 'required pods move onto the pool, and on again when the policy selects another', async (t) => {
  const web = o.deployment(await cluster.addNamespace(), 'web', replicas(2));
  const policy = await kit.straying([web]);
  t.match(await cli('relocate p -y -o json'), { code: 0, json: { moved: [{ to: 'lb-1' }, { why: 'OutsidePool' }] } });
  await cluster.covered(policy);

  await cluster.addNode('new-1', { labels: { pool: 'new' } });
  const edited = await cluster.editPolicy(policy, { nodeSelector: { matchLabels: { pool: 'new' } } });
  await cluster.condition(edited, 'WorkloadsCovered', { reason: 'Misplaced' });
  await cluster.admits(o.pod(web.metadata.namespace, 'probe'), ({ spec }) =>
    JSON.stringify(spec.affinity).includes('new'),
  );
  t.match(await cli('relocate p -y'), { code: 0 });
  await cluster.runsOn(web, ['new-1', 'new-1']);
});

await story(t, cluster, 'a pod with nowhere else to go is not evicted', async (t) => {
  const namespace = await cluster.addNamespace();
  const [pinned, web] = [o.deployment(namespace, 'pinned', o.ON_POOL), o.deployment(namespace, 'web')];
  await kit.squatting([pinned, web], {}, { taints: [{ key: 'gpu', effect: 'NoSchedule' }] });
  const nowhere = { reason: /^it has nowhere else to go/ };
  t.match(await cli('relocate p -y -o json'), { code: 1, json: { left: [nowhere, nowhere] } });
  const cordoned = await cluster.addNode('w-2');
  await api.patch(cordoned, { spec: { unschedulable: true } });
  t.same((await cli('relocate p --dry-run -o json')).json.planned, []);
  await api.patch(cordoned, { spec: { unschedulable: false } });
  t.match(await cli('relocate p -y -o json'), { code: 1, json: { moved: [{ to: 'w-2' }], left: [nowhere] } });
  t.same(cluster.nodesOf(pinned), ['lb-1']);
});

await story(
  t,
  cluster,
  'pods that wait for a pool that has changed, or for a policy that is gone, are replaced',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const steering = (pool) => ({
      nodeSelector: { matchLabels: { pool } },
      workloads: [{ namespace, placement: 'Required' }],
    });
    const steersTo = (pool) =>
      cluster.admits(o.pod(namespace, 'probe'), ({ spec }) =>
        JSON.stringify(spec.affinity ?? 'nowhere').includes(`"${pool}"`),
      );
    const policy = await cluster.addPolicy('p', steering('typo'));
    await steersTo('typo');
    const web = await api.create(o.deployment(namespace, 'web', replicas(2)));
    await cluster.isUnschedulable(web, 2);
    t.match(await cli('relocate p -y'), { code: 0, said: 'There is nothing to move' });

    const edited = await cluster.editPolicy(policy, steering('other'));
    await cluster.condition(edited, 'WorkloadsCovered', {
      reason: 'Misplaced',
      message: /2 of its pods wait for a pool that has changed.*relocate p/,
    });
    await steersTo('other');
    t.match(await cli('relocate p -y -o json'), { code: 0, json: { moved: [{ why: 'SteeredElsewhere' }, {}] } });
    await cluster.condition(edited, 'WorkloadsCovered', { reason: 'NoNodesSelected' });

    await cluster.delete(policy);
    await steersTo('nowhere');
    t.match((await cli(`explain deploy/web -n ${namespace}`)).said, /that policy is gone.*taintkeeper relocate p/);
    t.match((await cli('status')).said, '2 pods on the wrong side of policy p; taintkeeper relocate p');
    t.match(await cli('relocate p -y'), { code: 0, said: 'Moved 2 pods' });
    await cluster.runsOn(web, ['lb-1', 'lb-1']);
  },
);

await story(t, cluster, 'nothing is evicted that could only come back', async (t) => {
  const web = o.deployment(await cluster.addNamespace(), 'web');
  await api.create(web);
  await cluster.addPool(['lb-1']);
  await cluster.runsOn(web, ['lb-1']);
  await cluster.addNode('w-1');
  const policy = await api.create(o.policy('p', { mode: 'DryRun', limits: { maxTaintedNodes: 0 } }));
  t.match(await cli('relocate p -y'), { code: 1, said: 'policy p is a dry run' });
  await api.patch(policy, { spec: { mode: 'Enforce', suspend: true } });
  t.match(await cli('relocate p -y'), { code: 1, said: 'policy p is suspended' });
  await api.patch(policy, { spec: { suspend: null } });
  t.match(await cli('relocate p -y'), { code: 1, said: "lb-1 does not have the policy's taints yet" });
  t.match(await cli('relocate q -y'), { code: 1, said: 'there is no policy q; there are: p' });
});

await story(
  t,
  cluster,
  'plan lists the pods that would stay, and the budgets that NoExecute would break',
  async (t) => {
    const namespace = await cluster.addNamespace();
    const [web, spare] = [o.deployment(namespace, 'web', replicas(2)), o.deployment(namespace, 'spare')];
    await cluster.delete(await kit.squatting([web, spare]));
    for (const workload of [web, spare]) {
      const budget = await api.create(o.budget(workload, { maxUnavailable: 1 }));
      await cluster.until('it is counted', async () => (await api.get(budget)).status.disruptionsAllowed === 1);
    }
    const folderFor = (taint) => folderWith({ 'p.json': JSON.stringify(o.policy('p', { taints: [taint] })) });
    const dump = (await cluster.kubectl('get nodes,ns,ds,pods,pdb -A -o json'.split(' '))).stdout;
    for (const source of ['', ` --state ${folderWith({ 'state.json': dump })}`]) {
      t.match(
        (await cli(`plan -f ${folderFor(o.LB)}${source}`)).said,
        '3 pods on the wrong side of policy p; taintkeeper relocate p',
      );
      const { json } = await cli(`plan -f ${folderFor(o.LB_EVICTING)} -o json${source}`);
      t.same(
        [json.budgetsBroken, json.policies[0].misplaced],
        [[{ name: `${namespace}/web`, disruptionsAllowed: 1, podsEvicted: 2 }], []],
      );
    }
  },
);
