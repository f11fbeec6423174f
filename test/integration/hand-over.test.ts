// Giving a toleration over to a DaemonSet's owner, and the remedies that the manual gives for two kubectl habits.
import { DRY_RUN } from '../../shared/kube/requests.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import t from 'tap';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const { webhook } = await kit.startBoth();

const OURS = o.tolerationFor(o.LB);
const recordOf = ({ metadata }) => metadata.annotations[o.INJECTED];
const kubectl = ({ metadata }, line, options) =>
  cluster.kubectl([`--namespace=${metadata.namespace}`, ...line.split(' ')], options);
const handOver = (agent, what = 'all') => kubectl(agent, `annotate daemonset agent taintkeeper.dev/hand-over=${what}`);

async function protect(options) {
  await cluster.addPool(['lb-1', 'lb-2']);
  const agent = o.daemonSet(await cluster.addNamespace(), 'agent', options);
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
  await cluster.admits(agent, (admitted) => admitted.metadata.annotations[o.INJECTED]);
  return { agent, policy };
}

for (const by of ['update', 'apply']) {
  await story(t, cluster, `no pod is lost in a hand-over to an operator that writes by ${by}`, async (t) => {
    const { agent, policy } = await protect();
    (await startOperator(cluster, agent, by)).stop();
    const before = await cluster.rolledOut(agent, ['lb-1', 'lb-2']);
    const pods = cluster.podsOf(agent).map(({ metadata }) => metadata.uid);

    const configured = o.daemonSet(agent.metadata.namespace, 'agent', { tolerations: [OURS] });
    await (by === 'apply'
      ? api.apply(configured, 'operator')
      : api.update(agent, ({ spec }) => (spec.template.spec.tolerations = [OURS])));
    t.match(await handOver(agent), { code: 0, stderr: /^$/ });
    await cluster.status(
      policy,
      'it has its own toleration',
      ({ workloads }) => workloads[0].wayIn === 'OwnToleration',
    );
    await cluster.editPolicy(policy, { workloads: [] });
    await cluster.delete(policy);

    const after = await api.get(agent);
    t.same([after.metadata.generation, o.tolerationsOf(after)], [before.metadata.generation, [OURS]]);
    t.same(
      Object.keys(after.metadata.annotations).filter((key) => key.startsWith('taintkeeper')),
      [],
    );
    t.same(
      cluster.podsOf(agent).map(({ metadata }) => metadata.uid),
      pods,
    );
  });
}

await story(t, cluster, 'a hand-over to an operator that does not set the toleration undoes itself', async (t) => {
  const { agent } = await protect();
  const operator = await startOperator(cluster, agent, 'update');
  operator.stop();
  t.match((await handOver(agent, 'true')).stderr, /Warning: nothing was handed over.*worker=load-balancer:NoSchedule/);
  await handOver(agent, o.taintText(o.LB));
  t.notOk(recordOf(await api.get(agent)));
  const after = await operator.revert();
  t.same([recordOf(after), after.metadata.generation], [o.taintText(o.LB), 1]);
});

await story(t, cluster, 'a toleration that rollout undo brings back is released once it is recorded', async (t) => {
  const { agent, policy } = await protect();
  await api.create(agent);
  await cluster.rolledOut(agent, ['lb-1', 'lb-2']);
  await cluster.editPolicy(policy, { workloads: [] });
  await cluster.until('it is released', () => !recordOf(cluster.mirror.get(agent)));
  await cluster.until(
    'the controller has seen that',
    async () => (await api.get(agent)).status.observedGeneration === 2,
  );
  await kubectl(agent, 'rollout undo daemonset agent');
  const undone = await api.get(agent);
  t.same([o.tolerationsOf(undone), recordOf(undone)], [[OURS], undefined]);
  await kubectl(agent, `annotate daemonset agent ${o.INJECTED}=${o.taintText(o.LB)}`);
  await cluster.until('it is released again', async () => o.tolerationsOf(await api.get(agent)).length === 0);
});

await story(t, cluster, 'the move to server-side apply needs --force-conflicts once, and rolls nothing', async (t) => {
  const { agent } = await protect({ tolerations: [{ key: 'theirs', operator: 'Exists' }] });
  const apply = (flags) =>
    kubectl(agent, `apply ${flags}--filename=-`, { input: JSON.stringify({ apiVersion: 'apps/v1', ...agent }) });
  await apply('');
  t.match(await apply('--server-side '), { code: 1, stderr: '.spec.template.spec.tolerations' });
  for (const flags of ['--server-side --force-conflicts ', '--server-side ']) t.match(await apply(flags), { code: 0 });
  const after = await api.get(agent);
  t.same([after.metadata.generation, o.tolerationsOf(after).at(-1)], [1, OURS]);
});

await story(t, cluster, 'the debug log names the object and the policy of each injection', async (t) => {
  await webhook.stop();
  const talkative = await kit.startWebhook({ flags: ['--log-level=debug'] });
  const { agent } = await protect();
  const { namespace } = agent.metadata;
  await api.create(agent);
  const about = (kind) =>
    cluster.until(`a ${kind} is logged`, () =>
      talkative.logs('reviewed').findLast((line) => line.kind === kind && line.policies?.length),
    );
  t.match(await about('DaemonSet'), { namespace, name: 'agent', policies: ['p'], patch: [{ op: 'add' }] });
  t.match(await about('Pod'), { name: 'agent-', workload: `DaemonSet ${namespace}/agent` });
});

await story(t, cluster, 'a hand-over that the webhook does not see takes effect when the entry goes', async (t) => {
  await kit.startWebhook();
  const { agent, policy } = await protect();
  await api.create(agent);
  await api.patch({ kind: 'Namespace', metadata: { name: agent.metadata.namespace } }, { metadata: { labels: null } });
  await cluster.until(
    'it is stored',
    async () =>
      (await api.patch(agent, { metadata: { annotations: { 'taintkeeper.dev/orphan': '' } } }, DRY_RUN)).metadata
        .annotations['taintkeeper.dev/orphan'] === '',
  );
  await handOver(agent);
  await cluster.delete(policy);
  // Such a release takes two writes, and the policy may go between them.
  await cluster.until('none of our annotations is left', async () =>
    Object.keys((await api.get(agent)).metadata.annotations).every((key) => !key.startsWith('taintkeeper')),
  );
  const after = await api.get(agent);
  t.same([o.tolerationsOf(after), after.metadata.generation], [[OURS], 1]);
});
