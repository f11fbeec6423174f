// Tells the main story on a real control plane. Every line that it indents is read from the cluster.
import { commandsFor } from '../test/support/cli.ts';
import { startCluster } from '../test/support/cluster.ts';
import * as o from '../test/support/objects.ts';
import { startOperator } from '../test/support/operator.ts';
import { startDev } from '../test/support/servers.ts';
import { keepUp } from './playground.ts';

let steps = 0;
const step = (text) => console.log(`\n${++steps}. ${text}`);
const show = (text) => console.log(text.trimEnd().replace(/^/gm, '   '));

console.log('Starting etcd, an API server, a controller manager, a scheduler and taintkeeper.');
const cluster = await startCluster();
const { api } = cluster;
const dev = await startDev(cluster);
const where = (workload) => {
  const pending = cluster.podsOf(workload).length - cluster.nodesOf(workload).length;
  const bound = cluster.nodesOf(workload).join(', ') || 'no node';
  show(`${workload.kind} ${workload.metadata.name}: on ${bound}${pending > 0 ? `; ${pending} Pending` : ''}`);
};
const taints = (name) => show(`${name}: ${cluster.taintsOn(name).join(', ') || 'no taints'}`);
const tolerations = (object) => o.tolerationsOf(object).map(o.taintText).join(', ') || 'none';
const describe = (node) => (node.spec.taints ?? []).map(o.taintText).join(', ') || 'no taints';
const versions = [];
cluster.mirror.on('Node', (node) => node?.metadata.name === 'lb-1' && versions.push(describe(node)));
const history = () =>
  show(
    `lb-1: ${versions
      .splice(0)
      .filter((text, i, all) => text !== all[i - 1])
      .join('  ->  ')}`,
  );

step('An admin taints two load-balancer nodes. Two workloads must run there, and do not.');
const platform = await cluster.addNamespace({ name: 'platform' });
await cluster.addNode('worker-1');
await cluster.addPool(['lb-1', 'lb-2'], { taints: [o.LB] });
const dns = o.daemonSet(platform, 'dns');
const router = o.deployment(platform, 'router', { ...o.ON_POOL, spec: { replicas: 2 } });
const operator = await startOperator(cluster, dns, 'update');
await startOperator(cluster, router, 'apply');
await cluster.runsOn(dns, ['worker-1']);
await cluster.isUnschedulable(router, 2);
['lb-1', 'lb-2'].forEach(taints);
[dns, router].forEach(where);

step("A toleration is added by hand. The DaemonSet's operator reverts it.");
const edited = await api.update(dns, ({ spec }) => (spec.template.spec.tolerations = [o.tolerationFor(o.LB)]));
await cluster.until('the edit is reverted', () => operator.reverts > 0);
for (const version of [edited, await api.get(dns)])
  show(`generation ${version.metadata.generation}, tolerations: ${tolerations(version)}`);

step('One TaintPolicy is applied, and the pods are bound.');
const policy = await cluster.addPolicy('load-balancers', { workloads: [o.entryFor(dns), o.entryFor(router)] });
await cluster.rolledOut(dns, ['lb-1', 'lb-2', 'worker-1']);
await cluster.until('the router is bound', () => cluster.nodesOf(router).length === 2);
await cluster.covered(policy);
[dns, router].forEach(where);
show((await cluster.kubectl(['get', 'taintpolicies'])).stdout);

step('The operator reverts again. Admission puts the toleration back, so nothing is stored.');
for (const [i, version] of (await operator.revertAlone()).entries()) {
  const { generation, resourceVersion } = version.metadata;
  show(
    `${i ? 'after ' : 'before'}: generation ${generation}, resourceVersion ${resourceVersion}, ${tolerations(version)}`,
  );
}

step('Someone removes the taint from lb-1. Admission puts it back, so it never leaves.');
show((await cluster.kubectl(['taint', 'node', 'lb-1', 'worker-'])).stderr);
taints('lb-1');
versions.length = 0;

step(
  'A DaemonSet in a namespace that has not opted in enters through guarded windows.\n   Twenty bystanders are waiting for the same nodes.',
);
const vendor = await cluster.addNamespace({ name: 'vendor', optedIn: false });
const bystanders = o.deployment(await cluster.addNamespace({ name: 'tenants', optedIn: false }), 'bystanders', {
  ...o.ON_POOL,
  spec: { replicas: 20 },
});
const agent = o.daemonSet(vendor, 'agent', o.ON_POOL);
await Promise.all([api.create(bystanders), api.create(agent)]);
await cluster.isUnschedulable(bystanders, 20);
[agent, bystanders].forEach(where);
show('The policy is given one more workload.');
await cluster.editPolicy(policy, { workloads: [dns, router, agent].map((workload) => o.entryFor(workload)) });
await cluster.runsOn(agent, ['lb-1', 'lb-2']);
await cluster.windowsAreOver();
history();
[agent, bystanders].forEach(where);
const lifted = await dev.metric('taintkeeper_window_lifted_seconds_sum');
show(
  `The taints were off for ${Math.round(lifted * 1000)} ms in all, with ${await dev.metric('taintkeeper_intruders_total')} intruders.`,
);
if (cluster.nodesOf(bystanders).length > 0) process.exitCode = 1;

step('A team gets a pool of its own. Its older pods are moved there, and a new pod is steered there.');
const payments = await cluster.addNamespace({ name: 'payments' });
const checkout = await api.create(o.deployment(payments, 'checkout', { spec: { replicas: 2 } }));
await cluster.runsOn(checkout, ['worker-1', 'worker-1']);
const taint = { key: 'dedicated', value: 'payments', effect: 'NoSchedule' };
await cluster.addNode('payments-1', { labels: { pool: 'payments' }, taints: [taint] });
const pool = await cluster.addPolicy('payments', {
  nodeSelector: { matchLabels: { pool: 'payments' } },
  taints: [taint],
  workloads: [{ namespace: payments, placement: 'Required' }],
});
await cluster.condition(pool, 'WorkloadsCovered', { reason: 'Misplaced' });
where(checkout);
show((await cluster.kubectl(['get', 'taintpolicy', 'payments'])).stdout);
show('$ taintkeeper relocate payments --yes');
show((await commandsFor(cluster)('relocate payments --yes')).stdout);
await api.patch(checkout, { spec: { replicas: 3 } });
await cluster.runsOn(checkout, ['payments-1', 'payments-1', 'payments-1']);
await cluster.covered(pool);
where(checkout);

if (process.argv.includes('--keep')) await keepUp(cluster, dns);
await cluster.stop();
