// Node selectors and tolerations that a namespace gives its pods. This API server enforces PodNodeSelector's annotation,
// and not OpenShift's.
import t from 'tap';
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';

const cluster = await ownClusterFor(t, { apiServerFlags: ['--enable-admission-plugins=PodNodeSelector'] });
const { api } = cluster;
const kit = await install(cluster);
await kit.startBoth();
const cli = commandsFor(cluster);

const [ENFORCED, IGNORED] = ['scheduler.alpha.kubernetes.io/node-selector', 'openshift.io/node-selector'];
const DOUBT = /the annotation \S+ on namespace \S+ rules the node out if the cluster enforces it/;
const GATE = { key: 'example.com/agent-not-ready', effect: 'NoSchedule' };

/** The namespace's pods are for zone a. The pool has a node there, and one in zone b. */
async function zoned(annotation, { optedIn, taints } = {}) {
  await Promise.all(['a', 'b'].map((zone) => cluster.addPool([`lb-${zone}`], { labels: { zone }, taints })));
  return o.daemonSet(await cluster.addNamespace({ optedIn, annotations: { [annotation]: 'zone=a' } }), 'agent');
}
const explain = async (kind, { metadata }) =>
  (await cli(`explain ${kind}/${metadata.name} -n ${metadata.namespace} -o json`)).json;

await story(t, cluster, 'an agent is not expected, or waited for, where its namespace keeps it from', async (t) => {
  const agent = await api.create(await zoned(ENFORCED));
  const policy = await cluster.addPolicy('p', {
    taints: [GATE],
    workloads: [o.entryFor(agent)],
    until: { mode: 'Continuous', workloads: 'Ready' },
  });
  await cluster.status(policy, 'both gates are open', ({ nodes, waiting }) => nodes.tainted === 0 && !waiting);
  t.match((await cluster.covered(policy)).status.workloads, [{ desired: 1, placed: 1 }]);
  t.match((await explain('ds', agent)).groups.at(-1), {
    verdict: 'RuledOut',
    nodes: ['lb-b'],
    reasons: [`${ENFORCED} on its namespace wants the label zone=a`],
  });
});

await story(t, cluster, 'a gate waits for its agent where the annotation has no effect', async (t) => {
  cluster.becomesReady = () => false;
  const agent = await api.create(await zoned(IGNORED));
  const policy = await cluster.addPolicy('p', {
    taints: [GATE],
    workloads: [o.entryFor(agent)],
    until: { mode: 'Continuous', workloads: 'Ready' },
  });
  const { status } = await cluster.status(policy, 'both pods count', ({ workloads }) => workloads[0].placed === 2);
  const byNode = status.waiting.toSorted((a, b) => a.node.localeCompare(b.node));
  t.match(byNode, [{ node: 'lb-a' }, { node: 'lb-b', message: DOUBT }]);
  t.same(cluster.taintsOn('lb-b'), [o.taintText(GATE)]);
});

await story(t, cluster, 'no window opens on a node that the namespace rules out', async (t) => {
  const agent = await api.create(await zoned(ENFORCED, { optedIn: false, taints: [o.LB] }));
  const lifted = cluster.record(t, 'Node', ({ spec }) => spec.taints?.some(({ key }) => key === o.WINDOW));
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
  await cluster.runsOn(agent, ['lb-a']);
  await cluster.covered(policy);
  await cluster.windowsAreOver();
  t.same([...new Set(lifted.map(({ metadata }) => metadata.name))], ['lb-a']);
});

await story(t, cluster, 'with no pod to tell by, the status and explain say that it cannot be known', async (t) => {
  await cluster.addPool(['lb-b'], { taints: [o.LB] });
  const namespace = await cluster.addNamespace({ optedIn: false, annotations: { [IGNORED]: 'zone=a' } });
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
  await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', message: DOUBT });
  t.match((await explain('ds', agent)).groups, [{ verdict: 'RuledOut', reasons: [DOUBT] }]);
});

await story(t, cluster, "a namespace's default tolerations count for its pods, and not for a DaemonSet", async (t) => {
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const annotations = { 'scheduler.alpha.kubernetes.io/defaultTolerations': JSON.stringify([o.tolerationFor(o.LB)]) };
  const namespace = await cluster.addNamespace({ optedIn: false, annotations });
  const web = await api.create(o.deployment(namespace, 'web', { spec: { replicas: 0 } }));
  t.match(await explain('deploy', web), {
    groups: [{ verdict: 'Allowed' }],
    notes: ['cannot be known until it has a pod'],
  });
  await api.patch(web, { spec: { replicas: 1 } });
  await cluster.runsOn(web, ['lb-1']);
  t.match(await explain('deploy', web), { groups: [{ verdict: 'Allowed' }], notes: [/NoSchedule\.$/] });
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(web)] });
  t.match((await cluster.covered(policy)).status.workloads, [{ wayIn: 'OwnToleration' }]);
  t.match(await explain('ds', await api.create(o.daemonSet(namespace, 'agent'))), {
    groups: [{ verdict: 'KeptOff' }],
    notes: ['does not help a DaemonSet'],
  });
});

await story(t, cluster, "an older pod's own selector does not pass for the namespace's", async (t) => {
  const namespace = await cluster.addNamespace({ annotations: { [IGNORED]: 'zone=a' } });
  await cluster.addPool(['lb-a'], { labels: { zone: 'a' } });
  const spec = { updateStrategy: { type: 'OnDelete' } };
  const agent = await api.create(o.daemonSet(namespace, 'agent', { nodeSelector: { zone: 'a' }, spec }));
  await cluster.runsOn(agent, ['lb-a']);
  await api.patch(agent, { spec: { template: { spec: { nodeSelector: null } } } });
  const policy = await cluster.addPolicy('p', {
    taints: [GATE],
    workloads: [o.entryFor(agent)],
    until: { mode: 'Continuous', workloads: 'Ready' },
  });
  cluster.becomesReady = () => false;
  await cluster.addPool(['lb-b'], { labels: { zone: 'b' } });
  await cluster.status(policy, 'both pods count', ({ workloads }) => workloads[0].placed === 2);
  t.same(cluster.taintsOn('lb-b'), [o.taintText(GATE)]);
});
