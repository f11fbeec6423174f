// Promise 10 where a status is easily wrong: green before a loss, or red over nothing.
import t from 'tap';
import { ref } from '../support/api.ts';
import { commandsFor } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
await startDev(cluster);
const cli = commandsFor(cluster);

const uncovered = (policy, reason, message) =>
  cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason, message });
const injects = (namespace) => cluster.admits(o.pod(namespace, 'probe'), (pod) => pod.metadata.annotations);
const FAILOVER = {
  taintManagement: 'External',
  taints: [{ key: 'node.kubernetes.io/unreachable', effect: 'NoExecute', tolerationSeconds: 30 }],
};

await story(t, cluster, 'a namespace that has lost its label is named before the next revert', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.covered(
    await cluster.addPolicy('p', { taints: [o.LB_EVICTING], workloads: [{ namespace }] }),
  );
  await cluster.rolledOut(agent, ['lb-1']);
  const label = (value) =>
    api.patch(ref('Namespace', namespace), { metadata: { labels: { 'taintkeeper.dev/inject': value } } });

  await label(null);
  await uncovered(policy, 'NamespaceNotOptedIn', /next revert takes its toleration away/);
  t.match(await cli('status'), { code: 1, said: /next revert/ });
  await label('enabled');
  await cluster.covered(policy);
});

await story(t, cluster, 'a time limit on a taint that never goes is a fault, and is warned of', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const spec = {
    taints: [{ ...o.LB_EVICTING, tolerationSeconds: 600 }],
    limits: { maxTaintedNodes: 1 },
    workloads: [{ namespace }],
  };
  const input = JSON.stringify(o.policy('p', spec));
  const { json } = await cli('plan -f - -o json', { input });
  t.match(json.warnings, [{ kind: 'TimeLimitOnStandingTaint' }]);
  t.match((await cluster.kubectl(['apply', '-f', '-'], { input })).stderr, /^Warning: .*never removes/);
  const external = JSON.stringify(o.policy('q', FAILOVER));
  t.equal((await cluster.kubectl(['apply', '--dry-run=server', '-f', '-'], { input: external })).stderr, '');

  await injects(namespace);
  await api.create(o.deployment(namespace, 'web'));
  await uncovered(await api.get(ref('TaintPolicy', 'p')), 'TimeLimitOnStandingTaint', /evicted after 600 s/);
});

for (const perNode of [false, true]) {
  await story(t, cluster, `a pod that still has 300 s is not covered, with perNode: ${perNode}`, async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1']);
    const web = await api.create(o.deployment(namespace, 'web'));
    await cluster.runsOn(web, ['lb-1']);
    const policy = await cluster.addPolicy('p', { ...FAILOVER, workloads: [{ namespace, perNode }] });
    await uncovered(policy, 'TimeLimitMissing', /restart the workload/);

    await injects(namespace);
    await api.delete(cluster.podsOf(web)[0]);
    t.match((await cluster.covered(policy)).status.coverage, { covered: 1 });
  });
}

await story(t, cluster, 'nodes that are no longer selected count while they have the taint', async (t) => {
  await cluster.addPool(['lb-1', 'lb-2', 'lb-3', 'lb-4']);
  const policy = await cluster.addPolicy('p', {});
  const nodeSelector = { matchLabels: { 'kubernetes.io/hostname': 'lb-1' } };
  const edited = await api.patch(policy, { spec: { nodeSelector, limits: { nodesPerMinute: 1 } } });

  const { status } = await cluster.status(edited, 'one node has lost it', ({ nodes }) => nodes.tainted === 3);
  t.match(status, { reason: 'Progressing', nodes: { selected: 1 } });
  t.match(await cli('status'), { code: 1, said: /1 node selected, and 3 still tainted/ });
});

await story(
  t,
  cluster,
  'a policy that taints nothing, and an entry with a selector, are called what they are',
  async (t) => {
    const namespace = await cluster.addNamespace();
    await cluster.addPool(['lb-1', 'lb-2']);
    const workloads = [{ namespace, podSelector: { matchLabels: { app: 'db' } } }];
    await uncovered(
      await cluster.addPolicy('p', { ...FAILOVER, workloads }),
      'WorkloadNotFound',
      /pods ns-\d+\/\{app=db\}/,
    );
    t.match((await cli('status')).stdout, /^Policy p: 2 nodes selected\n/);
  },
);

/** Resolves with the policy's status once it has caught up with all that went before. */
async function laterStatus(policy, namespace) {
  await api.create(o.pod(namespace, 'last'));
  const { status } = await cluster.status(policy, 'the last pod is seen', ({ workloads = [] }) =>
    workloads.some(({ name }) => name === 'last'),
  );
  return JSON.stringify(status);
}

await story(t, cluster, 'builds that run one after another are no fight', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  await injects(namespace);
  for (let n = 0; n < 28; n++) {
    const spec = n < 14 ? { containers: [{ name: 'build', image: `project-${n}` }] } : { restartPolicy: 'Never' };
    const build = await api.create(o.pod(namespace, `build-${n}`, { labels: { runner: 'shared' }, ...spec }));
    await cluster.runsOn(build, ['lb-1']);
    await cluster.delete(build);
  }
  t.notMatch(await laterStatus(policy, namespace), 'OperatorFight');
});

await story(t, cluster, 'nor is a Deployment that goes between 0 and 1 replica', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  await injects(namespace);
  const worker = await api.create(o.deployment(namespace, 'worker'));
  for (let n = 0; n < 28; n++) {
    await api.patch(worker, { spec: { replicas: (n + 1) % 2 } });
    await cluster.runsOn(worker, n % 2 ? [] : ['lb-1']);
  }
  t.notMatch(await laterStatus(policy, namespace), 'OperatorFight');
});

await story(t, cluster, 'a fight does not pass on to a new policy of the same name', async (t) => {
  const namespace = await cluster.addNamespace();
  const [node] = await cluster.addPool(['lb-1']);
  const spec = { workloads: [{ namespace }] };
  const first = await cluster.addPolicy('p', spec);
  await injects(namespace);
  await cluster.until('both fights are reported', async () => {
    await api.delete(await api.create(o.pod(namespace, 'seed')));
    await api.patch(node, { spec: { taints: null } });
    const reasons = cluster.mirror.get(first).status.conditions.map(({ reason }) => reason);
    return reasons.join() === 'NodeFight,OperatorFight';
  });

  await cluster.delete(first);
  t.notMatch(await laterStatus(await cluster.addPolicy('p', spec), namespace), 'Fight');
});
