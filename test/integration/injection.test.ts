// Who is given a toleration, at admission and by repair.
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { forbid } from '../support/rules.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const dev = await startDev(cluster, ['--disarm-delay=1s']);
const OURS = o.tolerationFor(o.LB);

await story(t, cluster, 'pods are matched by owner or by labels, and their neighbours are untouched', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const byOwner = [
    o.statefulSet(namespace, 'db'),
    o.job(namespace, 'backup'),
    o.deployment(namespace, 'web'),
    o.pod(namespace, 'solo'),
  ];
  const labels = { tier: 'edge', constructor: 'x' };
  const byLabels = [o.statefulSet(namespace, 'cache', { labels }), o.job(namespace, 'report', { labels })];
  const unrelated = [
    o.pod(namespace, 'db-x'),
    o.deployment(namespace, 'web-api'),
    o.job(namespace, 'db'),
    o.pod(namespace, 'other', { labels: { tier: 'edge' } }),
  ];
  unrelated[2].spec.template.metadata.labels.app = 'db-job';
  const workloads = [...byOwner.map((one) => o.entryFor(one)), { namespace, podSelector: { matchLabels: labels } }];
  const policy = await cluster.addPolicy('p', { workloads });
  const firstSeen = cluster.record(t, 'Pod');

  for (const workload of [...byOwner, ...byLabels, ...unrelated]) await api.create(workload);
  for (const workload of [...byOwner, ...byLabels]) {
    await cluster.runsOn(workload, ['lb-1']);
    const born = firstSeen.find(({ metadata }) => metadata.uid === cluster.podsOf(workload)[0].metadata.uid);
    t.same(o.tolerationsOf(born), [OURS], `${workload.kind} ${workload.metadata.name} is injected at creation`);
    t.equal(born.metadata.annotations[o.INJECTED], o.taintText(o.LB));
    if (workload.kind !== 'Pod') t.same(o.tolerationsOf(await api.get(workload)), [], 'its template is not');
  }
  const waiting = () =>
    cluster.mirror.all('Pod').filter((pod) => o.conditionOf(pod, 'PodScheduled')?.status === 'False');
  await cluster.until('the unrelated pods are refused', () => waiting().length === unrelated.length);
  t.same(
    waiting().flatMap((pod) => [...o.tolerationsOf(pod), ...Object.keys(pod.metadata.annotations ?? {})]),
    [],
  );
  t.match((await cluster.covered(policy)).status.coverage, { workloads: 6, covered: 6 });
});

await story(
  t,
  cluster,
  'a namespaceSelector follows the labels of namespaces, but only those that opted in',
  async (t) => {
    const labels = { team: 'edge' };
    const [inside, later, outside] = [
      await cluster.addNamespace({ labels }),
      await cluster.addNamespace(),
      await cluster.addNamespace({ labels, optedIn: false }),
    ];
    await cluster.addPolicy('p', { workloads: [{ namespaceSelector: { matchLabels: labels } }] });
    const admitted = async (namespace) => o.tolerationsOf(await api.create(o.pod(namespace, 'a'), DRY_RUN));
    t.same(await admitted(inside), [OURS]);
    t.same(await admitted(later), []);
    const calls = await dev.metric('taintkeeper_admissions_total');
    t.same(await admitted(outside), []);
    t.equal(await dev.metric('taintkeeper_admissions_total'), calls, 'the webhook is not even called there');

    await api.patch(ref('Namespace', later), { metadata: { labels } });
    await cluster.admits(o.pod(later, 'a'), (pod) => o.tolerationsOf(pod).length === 1);
  },
);

await story(
  t,
  cluster,
  "a toleration that the namespace's whitelist forbids is not injected, and a window serves",
  async (t) => {
    const allowed = [
      ...['not-ready', 'unreachable', 'disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'],
    ].map((name) => ({ key: `node.kubernetes.io/${name}`, operator: 'Exists' }));
    const whitelist = (list) => ({ 'scheduler.alpha.kubernetes.io/tolerationsWhitelist': JSON.stringify(list) });
    const namespace = await cluster.addNamespace({ annotations: whitelist(allowed) });
    await cluster.addPool(['lb-1']);
    await cluster.refuses('the toleration', () => api.create(o.pod(namespace, 'a', { tolerations: [OURS] }), DRY_RUN));
    const workloads = [o.daemonSet(namespace, 'agent'), o.deployment(namespace, 'web')];
    const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });

    for (const workload of workloads) await api.create(workload);
    for (const workload of workloads) await cluster.runsOn(workload, ['lb-1']);
    const expected = { wayIn: 'Window', reason: 'TolerationNotAllowed', placed: 1 };
    await cluster.status(
      policy,
      'both are reported',
      ({ workloads }) => workloads?.filter(({ placed }) => placed).length === 2,
    );
    t.match((await cluster.covered(policy)).status.workloads, [expected, expected]);

    await api.patch(ref('Namespace', namespace), {
      metadata: { annotations: whitelist([...allowed, { key: 'worker', operator: 'Exists' }]) },
    });
    await cluster.admits(o.pod(namespace, 'a'), (pod) => o.tolerationsOf(pod).length === 1);
  },
);

for (const [make, resource, spec] of [
  [o.daemonSet, 'daemonsets', 'object.spec.template.spec'],
  [o.pod, 'pods', 'object.spec'],
]) {
  await story(t, cluster, `when another rule refuses the toleration on ${resource}, a window serves`, async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1'], { taints: [o.LB] });
    const workload = await api.create(make(namespace, 'agent'));
    await forbid(cluster, {
      resources: [resource],
      when: `${spec}.?tolerations.orValue([]).exists(t, t.key == 'worker')`,
      message: 'ask the security team',
      probe: () => api.create(make(namespace, 'probe', { tolerations: [OURS] }), DRY_RUN),
    });

    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(workload)], fallback: { mode: 'None' } });
    await cluster.condition(policy, 'WorkloadsCovered', { reason: 'TolerationRefused', message: /security team/ });
    await cluster.editPolicy(policy, { fallback: { mode: 'Untaint' } });
    await cluster.runsOn(workload, ['lb-1']);
    t.same(o.tolerationsOf(await api.get(workload)), []);
  });
}

await story(
  t,
  cluster,
  "a provider's rewrite of our selector is reported, served by a window, and not written back",
  async (t) => {
    const namespace = await cluster.addNamespace({ labels: { managed: 'yes' } });
    await cluster.addPool(['lb-1']);
    const agent = o.daemonSet(namespace, 'agent');
    const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
    const rewritten = await api.update(ref('MutatingWebhookConfiguration', 'taintkeeper'), ({ webhooks }) => {
      for (const { namespaceSelector } of webhooks.filter(({ name }) => !/^(nodes|labels|taints)\./.test(name)))
        namespaceSelector.matchExpressions = [{ key: 'managed', operator: 'DoesNotExist' }];
    });
    await cluster.admits(agent, (admitted) => o.tolerationsOf(admitted).length === 0);

    await api.create(agent);
    await cluster.runsOn(agent, ['lb-1']);
    t.match((await cluster.covered(policy)).status.workloads, [{ wayIn: 'Window', reason: 'NamespaceHidden' }]);
    t.equal((await api.get(rewritten)).metadata.resourceVersion, rewritten.metadata.resourceVersion);
  },
);

await story(t, cluster, 'a fight is named in status and in a metric, and disabling injection ends it', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const agent = o.daemonSet(namespace, 'agent');
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)] });
  await api.create(agent);
  const revert = () => api.update(agent, ({ spec }) => delete spec.template.spec.tolerations);

  await cluster.until('the fight is reported', async () => {
    await revert();
    return o.conditionOf(cluster.mirror.get(policy), 'WorkloadsCovered').reason === 'OperatorFight';
  });
  t.match(cluster.mirror.get(policy).status.workloads, [
    { reason: 'OperatorFight', message: /templateInjection: Disabled/ },
  ]);
  t.equal(await dev.metric(`taintkeeper_operator_fight{namespace="${namespace}",daemonset="agent"}`), 1);

  await cluster.editPolicy(policy, { workloads: [o.entryFor(agent, { templateInjection: 'Disabled' })] });
  await cluster.status(
    policy,
    'a window serves',
    ({ workloads, lastWindow }) => workloads[0].placed === 1 && lastWindow,
  );
  t.same(o.tolerationsOf(await revert()), []);
  t.match(cluster.mirror.get(policy).status.workloads, [{ wayIn: 'Window', reason: 'TemplateInjectionDisabled' }]);
  t.equal(await dev.metric('taintkeeper_operator_fight{'), 0);
});
