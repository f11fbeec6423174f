// Time limits and repairs on an API server that runs PodTolerationRestriction.
import t from 'tap';
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { otherWebhook } from '../support/other-webhook.ts';
import { ownerOf } from '../support/owners.ts';
import { install } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);
const owner = ownerOf(cluster);

const LOST = { key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' };
const stay = ({ spec }) =>
  spec.tolerations.find(({ key, effect }) => [undefined, LOST.key].includes(key) && effect !== 'NoSchedule')
    .tolerationSeconds;
const external = (namespace, taints) => ({ taintManagement: 'External', taints, workloads: [{ namespace }] });

async function fastFailover() {
  const servers = await kit.startBoth();
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', external(namespace, [{ ...LOST, tolerationSeconds: 30 }]));
  await cluster.admits(o.pod(namespace, 'probe'), (pod) => stay(pod) === 30);
  return { ...servers, namespace, policy };
}

await story(t, cluster, 'a time limit survives updates, which do not call the webhook', async (t) => {
  const { webhook, namespace, policy } = await fastFailover();
  // The second pod's own toleration hides the one by which the plugin shows itself.
  const pods = [[{ key: 'a' }], [{ operator: 'Exists', effect: 'NoSchedule' }]].map((tolerations, i) =>
    o.pod(namespace, `db-${i}`, { cpu: '1', tolerations }),
  );
  const calls = () => webhook.metric('taintkeeper_admissions_total{kind="Pod"');
  for (const pod of pods) {
    await owner.apply(pod);
    await cluster.runsOn(pod, ['lb-1']);
    t.equal(await owner.apply(pod), 'ok');
    const before = await calls();
    t.same([await owner.label(pod, 'a'), await owner.setImage(pod, 'a:2'), await calls()], ['ok', 'ok', before]);
    await api.update(pod, ({ spec }) => spec.tolerations.push({ key: 'b', effect: 'NoExecute' }));
    t.equal(await calls(), before, 'nor does adding a toleration');
  }
  await cluster.covered(policy);
  await webhook.stop();
  for (const pod of pods) t.same([await owner.label(pod, 'b'), stay(await api.get(pod))], ['ok', 30]);
});

await story(t, cluster, "the pod's owner may change the time", async (t) => {
  const { namespace } = await fastFailover();
  const pod = await api.create(o.pod(namespace, 'db', { cpu: '1' }));
  t.equal(stay(await api.update(pod, ({ spec }) => (spec.tolerations[0].tolerationSeconds = 60))), 60);
});

await story(t, cluster, 'a pod with a wider toleration goes without, and the status says so', async (t) => {
  const { webhook, namespace, policy } = await fastFailover();
  const pod = await api.create(o.pod(namespace, 'db', { cpu: '1', tolerations: [{ operator: 'Exists' }] }));
  t.same(pod.spec.tolerations, [{ operator: 'Exists' }]);
  await cluster.condition(policy, 'WorkloadsCovered', {
    status: 'False',
    reason: 'TimeLimitOmitted',
    message: /unreachable/,
  });
  await webhook.stop();
  t.equal(await owner.label(pod, 'a'), 'ok');
});

await story(t, cluster, 'frozen pods are named, with a command that frees them', async (t) => {
  const { webhook, namespace, policy } = await fastFailover();
  // This webhook freezes pods as an earlier release did. The plugin runs again after a webhook's first answer, but not after its second.
  const ours = { ...LOST, operator: 'Equal', tolerationSeconds: 30 };
  const stopFreezing = await otherWebhook(
    cluster,
    kit.certificate,
    await api.create(o.pod(namespace, 'probe')),
    ({ operation, object: { metadata, spec } }) =>
      operation === 'CREATE' && metadata.labels?.frozen && spec.tolerations[0].operator !== 'Equal'
        ? [
            { op: 'add', path: '/spec/tolerations/0', value: ours },
            { op: 'add', path: '/metadata/annotations', value: { [o.INJECTED]: o.taintText(LOST) } },
          ]
        : [],
    { operations: ['CREATE', 'UPDATE'], reinvocationPolicy: 'IfNeeded' },
  );
  await webhook.stop();
  const own = { default: undefined, lasting: [{ ...LOST, operator: 'Exists' }], wildcard: [{ operator: 'Exists' }] };
  const pods = [];
  for (const [name, tolerations] of Object.entries(own))
    pods.push(await api.create(o.pod(namespace, name, { labels: { frozen: 'yes' }, cpu: '1', tolerations })));
  await stopFreezing();
  for (const pod of pods) t.match(await owner.label(pod, 'a'), 'existing toleration can not be modified');

  const isNamed = ({ reason }) => reason === 'PodFrozen';
  const { status } = await cluster.status(
    policy,
    'three are named',
    (now) => now.workloads?.filter(isNamed).length === 3,
  );
  t.match(o.conditionOf({ status }, 'WorkloadsCovered'), { status: 'False', reason: 'PodFrozen' });
  t.match(await cli('status p'), { said: 'kubectl patch pod default' });
  const commands = status.workloads.filter(isNamed).map(({ message }) => message.split('; run ')[1]);

  await cluster.delete(policy);
  const restarted = await kit.startWebhook();
  for (const pod of pods) t.equal(await owner.label(pod, 'a'), 'ok', 'the webhook lets an update through');
  const { code, stdout } = await cli('doctor');
  t.same([code, commands.filter((command) => !stdout.includes(command))], [1, []], 'doctor needs no policy');
  await restarted.stop();

  for (const command of commands) await cluster.kubectl(command.replaceAll("'", '').split(' ').slice(1));
  t.same(
    [await owner.label(pods[0], 'b'), await owner.label(pods[1], 'b'), await api.get(pods[2])],
    ['ok', 'ok', undefined],
  );
  t.equal(stay(await api.get(pods[0])), 30, 'and the time limit stays');
  t.notOk((await cli('doctor -o json')).json.findings.some(({ check }) => check === 'pods'));
});

await servedStory(t, kit, 'a repair that the merge refuses says to replace the pod, and that helps', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const web = await api.create(
    o.deployment(namespace, 'web', { cpu: '1', tolerations: [{ ...o.LB, value: 'other' }] }),
  );
  await cluster.isUnschedulable(web);
  const policy = await cluster.addPolicy('p', external(namespace, [{ ...o.LB, value: undefined, operator: 'Exists' }]));
  const stuck = await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'TolerationMerged' });
  const [, command] = /\(kubectl (.*?)\)/.exec(stuck.status.workloads[0].message);
  t.match(await cli(`explain pod/${cluster.podsOf(web)[0].metadata.name} -n ${namespace}`), { said: command });
  await cluster.admits(o.pod(namespace, 'probe'), (pod) => o.tolerationsOf(pod).length > 0);
  await cluster.kubectl(command.split(' '));
  await t.resolves(cluster.runsOn(web, ['lb-1']));
});

await servedStory(t, kit, 'a pod with a scheduling gate may gain a requirement by its manifest', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPolicy('p', { workloads: [{ namespace, placement: 'Required' }] });
  await cluster.admits(o.pod(namespace, 'probe'), ({ spec }) => spec.affinity);
  const gated = (...keys) => {
    const nodeSelectorTerms = [{ matchExpressions: keys.map((key) => ({ key, operator: 'Exists' })) }];
    const affinity = { nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms } } };
    return o.pod(namespace, 'a', { schedulingGates: [{ name: 'queue' }], affinity });
  };
  t.same(
    [await owner.apply(gated('a')), await owner.apply(gated('a', 'b')), await owner.apply(gated('a', 'b'))],
    ['ok', 'ok', 'ok'],
  );
  const [term] = (await api.get(gated())).spec.affinity.nodeAffinity[o.REQUIRED].nodeSelectorTerms;
  t.same(
    term.matchExpressions.map(({ key }) => key),
    ['a', 'pool', 'b'],
  );
  t.match(await owner.apply(gated('c')), 'only additions are allowed', 'what Kubernetes forbids stays forbidden');
});

await servedStory(
  t,
  kit,
  'a wildcard that is added only when the webhook is called again freezes nothing',
  async (t, { webhook }) => {
    const namespace = await cluster.addNamespace();
    const labels = { late: 'yes' };
    await cluster.addPolicy('p', {
      ...external(namespace, [{ operator: 'Exists' }]),
      workloads: [{ namespace, podSelector: { matchLabels: labels } }],
    });
    await cluster.admits(o.pod(namespace, 'probe', { labels }), (pod) => o.tolerationsOf(pod).length > 0);
    const probe = await api.create(o.pod(namespace, 'probe'));
    const relabel = ({ operation }) =>
      operation === 'CREATE' ? [{ op: 'add', path: '/metadata/labels', value: labels }] : [];
    await otherWebhook(cluster, kit.certificate, probe, relabel, { operations: ['CREATE', 'UPDATE'] });
    const pod = await api.create(o.pod(namespace, 'db', { cpu: '1' }));
    await webhook.stop();
    t.same([pod.spec.tolerations, await owner.label(pod, 'a')], [[{ operator: 'Exists' }], 'ok']);
  },
);
