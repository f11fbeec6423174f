// Beside Kueue, which admits a workload by its template.
import { join } from 'node:path';
import t from 'tap';
import { ref } from '../support/api.ts';
import { commandsFor, folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { addStandIn, clusterQueue, flavor, localQueue, queued, runPatchIn } from '../support/stand-ins.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await (await install(cluster)).startBoth();
const command = commandsFor(cluster);

const warningsOf = async (policy) =>
  (await command('plan -f - -o json', { input: JSON.stringify(policy) })).json.warnings;
const isMismatched = (policy, message) =>
  cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'FlavorMismatch', message });

for (const [name, spec] of [
  ['nodeTaints', { nodeTaints: [o.LB] }],
  ['topology', { topologyName: 'racks' }],
])
  await story(t, cluster, `a flavor whose ${name} would keep a Job queued is named, with the fix`, async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const own = { key: 'other', operator: 'Exists' };
    const lb = await addStandIn(cluster, flavor('lb', { ...spec, tolerations: [own] }));
    const job = await api.create(queued(o.job(namespace, 'train')));
    const wanted = o.policy('p', { workloads: [o.entryFor(job)] });
    t.match(await warningsOf(wanted), [{ kind: 'FlavorMismatch', message: /ResourceFlavor lb .*kubectl patch/ }]);

    const policy = await api.create(wanted);
    const { status } = await isMismatched(policy, /ResourceFlavor lb/);
    t.match(
      (await command(`explain job/train -n ${namespace}`)).said,
      /ResourceFlavor lb .*kubectl patch resourceflavor/,
    );
    const printed = [await command('status p'), await command('plan -f -', { input: JSON.stringify(wanted) })];
    for (const text of [status.workloads[0].message, ...printed.map(({ stdout }) => stdout)])
      t.match(await runPatchIn(cluster, text), { code: 0 });
    t.same((await api.get(lb)).spec.tolerations, [own, o.tolerationFor(o.LB)]);
    await cluster.covered(policy);
    t.same(await warningsOf(wanted), []);
  });

await story(t, cluster, 'a flavor that sends a Job where Required forbids is named', async (t) => {
  const namespace = await cluster.addNamespace();
  await Promise.all([cluster.addPool(['lb-1']), cluster.addPool(['w-1'], { labels: { pool: 'general' } })]);
  await addStandIn(cluster, flavor('general'));
  const job = await api.create(queued(o.job(namespace, 'train')));
  const wanted = o.policy('p', { workloads: [o.entryFor(job, { placement: 'Required' })] });
  t.match(await warningsOf(wanted), [{ kind: 'FlavorMismatch', message: /ResourceFlavor general.*ClusterQueue/ }]);
  const policy = await cluster.ready(await api.create(wanted));
  await cluster.status(policy, 'it warns', ({ workloads }) => /ResourceFlavor general/.test(workloads?.[0].warning));
  await cluster.until(
    'the webhook has the policy',
    async () => (await command(`explain job/train -n ${namespace}`)).code === 0,
  );

  // As Kueue admits a Job.
  await api.patch(job, { spec: { template: { spec: { nodeSelector: { pool: 'general' } } } } });
  await api.patch(job, { spec: { suspend: false } });
  await isMismatched(policy, /ResourceFlavor general/);
  t.match((await command(`explain job/train -n ${namespace}`)).said, /ResourceFlavor general.*ClusterQueue/);
});

await story(t, cluster, "only the flavors of a Job's own queue count, in the cluster and in the files", async (t) => {
  const namespace = await cluster.addNamespace();
  await Promise.all([cluster.addPool(['lb-1']), cluster.addPool(['w-1'], { labels: { pool: 'general' } })]);
  const flavors = [flavor('lb'), flavor('general'), flavor('closed', { nodeLabels: {}, nodeTaints: [o.LB] })];
  for (const one of [...flavors, clusterQueue('lb', 'closed'), localQueue(namespace)]) await addStandIn(cluster, one);
  const job = await api.create(queued(o.job(namespace, 'train')));
  const wanted = o.policy('p', { workloads: [o.entryFor(job, { placement: 'Required' })] });
  const named = async (objects, ...flags) => {
    const input = [wanted, ...objects].map((one) => JSON.stringify(one)).join('\n');
    const { warnings } = (await command(['plan', '-f', '-', '-o', 'json', ...flags], { input })).json;
    return warnings.map(({ message }) => /(?:ResourceFlavor(?! of)|ClusterQueue) (\w+)/.exec(message)?.[1]);
  };
  t.same(await named([]), ['closed']);
  t.same(await named([clusterQueue('lb', 'general')]), ['general']);
  const patch = { ...clusterQueue(), spec: { cohortName: 'a' } };
  t.same(await named([patch]), ['closed'], 'a patch of a queue does not stand for the whole');
  t.same(await named([clusterQueue('misspelt')]), ['shared'], 'a queue with no flavor to use admits nothing');
  const dump = [...(await api.list('Node')), await api.get(ref('Namespace', namespace)), job, ...flavors];
  const files = { 'a.json': dump, 'b.json': [clusterQueue('lb'), patch, localQueue(namespace)] };
  const items = (objects) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  const folder = folderWith(Object.fromEntries(Object.entries(files).map(([name, all]) => [name, items(all)])));
  t.same(await named([], '--state', folder), []);
  t.same(await named([], '--state', join(folder, 'a.json')), ['general', 'closed'], 'with no queue, any flavor counts');

  const policy = await api.create(wanted);
  await isMismatched(policy, /ResourceFlavor closed/);
  await api.patch(clusterQueue(), { spec: clusterQueue('lb').spec });
  await cluster.covered(policy);
  t.same(await named([]), []);
});

await story(
  t,
  cluster,
  'a pod behind a scheduling gate is queued, and is missing only once it is let through',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
    const pod = await api.create(
      o.pod(namespace, 'large', { cpu: '100', schedulingGates: [{ name: 'example.com/queue' }] }),
    );
    const seen = await cluster.status(policy, 'it is seen', ({ workloads }) => workloads?.[0].name === 'large');
    t.match(o.conditionOf(seen, 'WorkloadsCovered'), { status: 'True', reason: 'AllCovered' });
    await api.patch(pod, { spec: { schedulingGates: null } });
    await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'PodsMissing' });
  },
);
