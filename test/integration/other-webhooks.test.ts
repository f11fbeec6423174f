// Another mutating webhook that changes a DaemonSet's tolerations on taintkeeper's patch.
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { otherWebhook } from '../support/other-webhook.ts';
import { install, launch } from '../support/servers.ts';
import { clusterFor, servedStory, story } from '../support/setup.ts';
import t from 'tap';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const OURS = o.tolerationFor(o.LB);
const EXTRA = { key: 'extra', operator: 'Exists' };
const setting =
  (change) =>
  ({ object }) => [
    { op: 'add', path: '/spec/template/spec/tolerations', value: change(object.spec.template.spec.tolerations ?? []) },
  ];
const strips = setting((all) => all.filter(({ key }) => key !== OURS.key));
const adds = (toleration) =>
  setting((all) => (all.some(({ key }) => key === toleration.key) ? all : [...all, toleration]));
const failures = async () => (await cli('doctor -o json')).json.findings.filter(({ result }) => result === 'failed');
const says = (policy, reason, message) =>
  cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason, message });

async function agentOnPool() {
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  return api.create(o.daemonSet(await cluster.addNamespace(), 'agent'));
}

for (const [how, isFenced] of [
  ['behind the fence', true],
  ['with no fence', false],
]) {
  await story(t, cluster, `one that strips our toleration is named, ${how}`, async (t) => {
    const agent = await agentOnPool();
    await otherWebhook(cluster, kit.certificate, agent, strips);
    await kit.expireLease();
    await kit.startWebhook();
    await (isFenced ? kit.startReconciler() : launch(cluster, ['reconciler']).ready());
    const policy = await api.create(o.policy('p', { workloads: [o.entryFor(agent)], fallback: { mode: 'None' } }));
    await says(policy, 'TolerationRemoved', /another mutating webhook .* removes the toleration again \(have it leave/);
    t.match(await failures(), [
      { message: /another mutating webhook removes worker=/, fix: 'have that webhook leave' },
    ]);
  });
}

const stamps = ({ uid }) => [{ op: 'add', path: '/metadata/annotations/stamp', value: uid }];

for (const [what, answer] of [
  ['ours back', adds(OURS)],
  ['one of its own', adds(EXTRA)],
  ['an annotation', stamps],
]) {
  await servedStory(t, kit, `a release that fails because one adds ${what} is reported until it is done`, async (t) => {
    const agent = await agentOnPool();
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
    await cluster.rolledOut(agent, ['lb-1']);
    const remove = await otherWebhook(cluster, kit.certificate, agent, answer);
    await says(
      await cluster.editPolicy(policy, { workloads: [] }),
      'ReleaseFailed',
      /agent: it keeps a toleration .* another mutating webhook/,
    );
    t.match(await failures(), [{ check: 'daemonsets', message: 'another mutating webhook' }]);
    t.match(await cli('status'), { code: 1, said: 'another mutating webhook' });
    await remove();
    await cluster.covered(policy);
    t.same([o.tolerationsOf(await api.get(agent)), await failures()], [[], []]);
  });
}
