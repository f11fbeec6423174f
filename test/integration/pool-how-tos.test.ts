// The manual's how-tos for an exclusive GPU pool and for serverless nodes, followed as they are written.
import t from 'tap';
import { ref } from '../support/api.ts';
import { follow, yamlUnder } from '../support/manual.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await startDev(cluster);

async function apply(heading) {
  const { stdout } = await cluster.kubectl(['apply', '-f', '-', '-o', 'json'], {
    input: yamlUnder('how-to.md', heading),
  });
  return cluster.ready(JSON.parse(stdout));
}

await story(t, cluster, 'a GPU pool goes from Report to Enforce', async (t) => {
  const GPU = { 'nvidia.com/gpu': '8' };
  await api.patchStatus(await cluster.addNode('gpu-1', { labels: { pool: 'gpu' } }), {
    capacity: GPU,
    allocatable: GPU,
  });
  const [operator, TEAM, other] = await Promise.all(
    ['gpu-operator', 'ml', 'shop'].map((name) => cluster.addNamespace({ name, optedIn: false })),
  );
  const driver = await api.create(o.daemonSet(operator, 'driver', { nodeSelector: { pool: 'gpu' } }));
  const squatter = await api.create(o.deployment(TEAM, 'notebook', o.TOLERATES_ALL));
  const stranger = await api.create(o.deployment(other, 'web', o.TOLERATES_ALL));
  for (const one of [driver, squatter, stranger]) await cluster.runsOn(one, ['gpu-1']);
  await cluster.addNode('w-1');
  const report = yamlUnder('how-to.md', 'Offer a GPU pool that nothing else can enter');
  const step = (heading, policy) => follow(cluster, heading, { TEAM }, { 'policy.yaml': policy });

  t.match(await step('See who is in the pool', report), {
    code: 1,
    stdout: /ml\/notebook \(Intruders\)[^]*shop\/web \(Intruders\)/,
  });
  await cluster.until('the driver has its toleration', async () => o.tolerationsOf(await api.get(driver)).length > 0);
  const asking = (namespace, amount) => {
    const job = o.job(namespace, `train-${amount}`);
    job.spec.template.spec.containers[0].resources = { limits: { 'nvidia.com/gpu': amount } };
    return api.create(job);
  };
  await cluster.runsOn(await asking(TEAM, '1'), ['gpu-1']);
  await cluster.runsOn(await asking(TEAM, '0'), ['w-1']);

  const enforce = report.replace('exclusive: Report', 'exclusive: Enforce');
  t.match(await step('Enforce it', enforce), {
    code: 1,
    stdout: /Deployment shop\/web would have every new pod refused/,
  });
  await api.patch(ref('Namespace', other), { metadata: { labels: { 'taintkeeper.dev/inject': 'enabled' } } });
  t.match(await step('Enforce it', enforce), { code: 0 });
  for (const one of [squatter, stranger]) await cluster.runsOn(one, ['w-1']);
  await cluster.covered(await api.get(ref('TaintPolicy', 'gpu')));
  await cluster.isUnschedulable(await asking(other, '2'));
  await t.rejects(
    api.create(o.pod('default', 'a', o.TOLERATES_ALL)),
    /reserved for the workloads that TaintPolicy gpu lists/,
  );
});

await story(t, cluster, 'agents run on every node but the serverless ones, and their rollouts finish', async (t) => {
  const FARGATE = { key: 'eks.amazonaws.com/compute-type', value: 'fargate', effect: 'NoSchedule' };
  await Promise.all([
    cluster.addNode('w-1'),
    cluster.addNode('lb-1', { taints: [o.LB] }),
    cluster.addNode('fargate-1', { labels: { [FARGATE.key]: FARGATE.value }, taints: [FARGATE], pods: '0' }),
  ]);
  const namespace = await cluster.addNamespace({ name: 'monitoring' });
  const [modest, bold] = [o.daemonSet(namespace, 'exporter'), o.daemonSet(namespace, 'logs', o.TOLERATES_ALL)];
  const operators = await Promise.all([modest, bold].map((agent) => startOperator(cluster, agent, 'update')));
  await cluster.isUnschedulable(bold);

  const policies = [await apply('Leave out the serverless nodes'), await apply('Run agents on every node')];
  for (const agent of [modest, bold]) {
    await cluster.rolledOut(agent, ['lb-1', 'w-1']);
    await api.patch(agent, {
      spec: { template: { spec: { containers: [{ name: 'main', image: 'example/app:2' }] } } },
    });
    await cluster.rolledOut(agent, ['lb-1', 'w-1']);
    await cluster.until('no pod is left for the serverless node', () => cluster.podsOf(agent).length === 2);
  }
  for (const policy of policies) await t.resolves(cluster.covered(policy));
  for (const operator of operators) operator.stop();
});
