// Policies that meet on one node or one workload, and what status makes of it.
import t from 'tap';
import { dryRunStatus } from '../../shared/decide/forecast/dry-run.ts';
import { clusterOf, namespace, settledOf, settledUnder, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const NODE = o.node('a', { labels: { pool: 'lb' } });
const agent = o.daemonSet('ns', 'agent');
const workloads = [o.entryFor(agent)];
const taintsIn = ({ state }) => state.nodes.get('a').taints.map(o.taintText);
const agentIn = ({ state }) => state.daemonSets.get('ns/agent');
const untilReady = (status) => ({ mode: 'Continuous', conditions: [{ type: 'Ready', status }] });

await t.test("an External policy takes over its own taint, and never another policy's", async (t) => {
  const external = o.policy('external', { taintManagement: 'External' });
  const tainted = settledOf([NODE, o.policy('gate', { until: untilReady('False') }), external]);
  t.same(taintsIn(tainted), [o.taintText(o.LB)]);
  t.same(taintsIn(settledUnder(tainted, [o.policy('gate', { until: untilReady('True') }), external])), []);
  t.same(taintsIn(settledUnder(tainted, [external])), []);
  const handedOver = settledUnder(tainted, [o.policy('gate', { taintManagement: 'External' })]);
  t.same(taintsIn(settledUnder(handedOver, [])), [o.taintText(o.LB)]);
});

await t.test('a policy that loops does not take down those that select by its label', async (t) => {
  const nodeSelector = { matchExpressions: [{ key: 'done', operator: 'DoesNotExist' }] };
  const cluster = settledOf([
    NODE,
    o.policy('a-taints', { nodeSelector }),
    o.policy('b-loops', { nodeSelector, taints: [], nodeLabels: { done: 'yes' } }),
    o.policy('c-labels', { nodeSelector, taints: [], nodeLabels: { tier: 'x' } }),
  ]);
  t.same(taintsIn(cluster), [o.taintText(o.LB)]);
  t.equal(cluster.state.nodes.get('a').labels.tier, 'x');
  t.same(
    cluster.policies.valid.map(({ name }) => statusIn(cluster, name).conditions[0].reason),
    ['NodesUpToDate', 'SelectorLoop', 'NodesUpToDate'],
  );
});

await t.test("two gates that keep each other's agent out say so", async (t) => {
  const until = { mode: 'BootstrapOnly', workloads: 'Ready' };
  const gate = (name) => {
    const own = o.daemonSet('ns', name);
    return [
      own,
      o.policy(name, { taints: [{ key: name, effect: 'NoSchedule' }], workloads: [o.entryFor(own)], until }),
    ];
  };
  t.match(statusIn(settledOf([NODE, namespace('ns'), ...gate('cni'), ...gate('csi')]), 'cni'), {
    waiting: [{ message: /cannot pass csi:NoSchedule/ }],
    workloads: [{ desired: 1, placed: 0, reason: 'TaintNotLiftable', message: /policy csi/ }],
  });
});

await t.test('a policy that cannot be read stops releases, but not an Orphan', async (t) => {
  const before = settledOf([NODE, namespace('ns'), agent, o.policy('p', { workloads })]);
  const unreadable = o.policy('newer', { future: true });
  const leaving = withMeta(o.policy('p', { workloads, deletionPolicy: 'Orphan' }), { deletionTimestamp: 'now' });
  t.same(agentIn(settledUnder(before, [unreadable])).injected, [o.taintText(o.LB)]);
  const orphaned = settledUnder(settledUnder(before, [unreadable, leaving]), []);
  t.same(agentIn(orphaned).tolerations, [o.tolerationFor(o.LB)]);
});

await t.test('a damaged record is reported after the node has left the policy, and keeps tolerations on', async (t) => {
  const node = o.node('a', { taints: [o.LB_EVICTING], annotations: { [o.OWNED]: '{' } });
  const cluster = settledOf([node, namespace('ns'), agent, o.policy('p', { workloads, taints: [o.LB_EVICTING] })]);
  t.match(statusIn(cluster, 'p').problems, [{ node: 'a', reason: 'OwnershipDamaged' }]);
  t.same(agentIn(settledUnder(cluster, [])).tolerations, [o.tolerationFor(o.LB_EVICTING)]);
});

await t.test('a pod that has ended covers a Job, and not a StatefulSet', async (t) => {
  for (const [kind, group, reason] of [
    ['Job', 'batch', 'AllCovered'],
    ['StatefulSet', 'apps', 'WorkloadNotFound'],
  ]) {
    const ownerReferences = [{ apiVersion: `${group}/v1`, kind, name: 'w', controller: true }];
    const pod = { ...withMeta(o.pod('ns', 'w-0'), { ownerReferences }), status: { phase: 'Failed' } };
    const policy = o.policy('p', { workloads: [{ namespace: 'ns', kind, name: 'w' }] });
    t.equal(statusIn(clusterOf([namespace('ns'), pod, policy]), 'p').conditions[1].reason, reason);
  }
});

await t.test('status does not blame what is not at fault', async (t) => {
  const dry = clusterOf([NODE, namespace('ns'), agent, o.policy('p', { workloads, mode: 'DryRun' })]);
  t.match(statusIn(dry, 'p', dryRunStatus).workloads, [{ wayIn: 'Injection', reason: 'DryRun' }]);
  const taints = [{ key: 'soft', effect: 'PreferNoSchedule' }];
  const soft = settledOf([NODE, namespace('ns', false), agent, o.policy('p', { workloads, taints })]);
  t.match(statusIn(soft, 'p').workloads, [{ wayIn: 'OwnToleration', reason: 'PodsMissing' }]);
});
