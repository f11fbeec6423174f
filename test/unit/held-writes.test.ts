// Edits that must wait, and edits that must not, followed to where they end.
import t from 'tap';
import { keptTaints } from '../../shared/decide/nodes/admission.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { bare, nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { NODES } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, settledOf, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const EDGE = { ...o.LB, value: 'edge' };
const AGENT = { namespace: 'ns', kind: 'DaemonSet', name: 'agent' };
const record = (name, taint) => ({
  [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name, taints: [o.taintText(taint)] }] }),
});
const ownedBy = (name, taint, more) =>
  o.node('n', { labels: { pool: 'lb' }, taints: [taint], annotations: record(name, taint), ...more });
const agentWith = (toleration, text) =>
  withMeta(o.daemonSet('ns', 'agent', { tolerations: [toleration] }), { annotations: { [o.INJECTED]: text } });
const agentFor = (taint) => agentWith(o.tolerationFor(taint), o.taintText(taint));
const daemonPod = withMeta(o.pod('ns', 'agent-1', { nodeName: 'n' }), {
  ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', controller: true }],
});
const guest = (taint, entry = AGENT) =>
  o.policy('guest', { taintManagement: 'External', taints: [taint], workloads: [entry] });

function endOf(...objects) {
  const { state } = settledOf([namespace('ns'), ...objects]);
  return { taints: state.nodes.get('n').taints.map(o.taintText), injected: state.daemonSets.get('ns/agent')?.injected };
}

await t.test("a new NoSchedule value waits for another policy's DaemonSet, if that has a pod there", async (t) => {
  const objects = [ownedBy('pool', o.LB), o.policy('pool', { taints: [EDGE] }), agentFor(o.LB)];
  t.same(endOf(...objects, guest(o.LB), daemonPod).taints, [o.taintText(o.LB)]);
  t.same(endOf(...objects, guest(o.LB)).taints, [o.taintText(EDGE)]);
  t.same(endOf(...objects, guest(EDGE), daemonPod).taints, [o.taintText(EDGE)]);
  const cluster = clusterOf([namespace('ns'), ...objects, guest(o.LB), daemonPod]);
  for (const name of ['pool', 'guest'])
    t.match(statusIn(cluster, name).problems, [{ reason: 'TaintHeldBack', message: 'shut out DaemonSet ns/agent' }]);
});

await t.test('a DaemonSet that the old taint keeps off holds nothing back', async (t) => {
  const objects = [ownedBy('pool', o.LB), o.policy('pool', { taints: [o.LB_EVICTING] }), guest(EDGE), agentFor(EDGE)];
  t.same(endOf(...objects).taints, [o.taintText(o.LB_EVICTING)]);
  t.same(endOf(...objects, daemonPod).taints, [o.taintText(o.LB)]);
});

await t.test('an edit that changes the taint and misspells the entry releases nothing', async (t) => {
  for (const taint of [EDGE, { key: 'other', effect: 'NoSchedule' }]) {
    const edited = (name) => ({
      ...o.policy('pool', { taints: [taint], workloads: [{ ...AGENT, name }] }),
      status: { appliedTaints: [o.taintText(o.LB)] },
    });
    const objects = [ownedBy('pool', o.LB), agentFor(o.LB), daemonPod];
    t.same(endOf(...objects, edited('agnet')).injected, [o.taintText(o.LB)]);
    t.same(endOf(...objects, edited('agent')).injected, [o.taintText(taint)]);
  }
});

await t.test('a wide toleration gives way to the narrow one, unless the same edit misspells the entry', async (t) => {
  const node = o.node('n', { labels: { pool: 'lb' }, taints: [o.LB] });
  for (const [wide, text] of [
    [{ operator: 'Exists' }, '*=*:*'],
    [{ key: o.LB.key, operator: 'Exists', effect: 'NoSchedule' }, `${o.LB.key}=*:NoSchedule`],
  ]) {
    t.same(endOf(node, agentWith(wide, text), daemonPod, guest(o.LB)).injected, [o.taintText(o.LB)]);
    t.same(endOf(node, agentWith(wide, text), daemonPod, guest(o.LB, { ...AGENT, name: 'agnet' })).injected, [text]);
  }
});

await t.test('a deleted policy does not wait for a successor that is held back', async (t) => {
  const deleted = withMeta(o.policy('a', { taints: [o.LB_EVICTING] }), { deletionTimestamp: '2030-01-01T00:00:00Z' });
  const successor = o.policy('b', { taints: [{ ...EDGE, effect: 'NoExecute' }] });
  t.same(
    endOf(ownedBy('a', o.LB_EVICTING), deleted, successor, guest(o.LB_EVICTING), agentFor(o.LB_EVICTING), daemonPod)
      .taints,
    [],
  );
});

const paced = o.policy('b', {
  nodeSelector: { matchLabels: { pool: 'b' } },
  taints: [EDGE],
  limits: { nodesPerMinute: 1 },
});

await t.test("someone else's taint does not stand in for the pool's while a node moves", async (t) => {
  const gpu = { key: 'gpu', effect: 'NoSchedule' };
  const cluster = clusterOf([ownedBy('a', o.LB, { labels: { pool: 'b' }, taints: [o.LB, gpu] }), o.policy('a'), paced]);
  t.same(bare(nextOn(planOf(cluster.state.nodes.get('n'), cluster, { withheld: [o.taintText(EDGE)] }))), [o.LB, gpu]);
});

await t.test('a taint that was set by hand stays too while its node moves to a pool with a limit', async (t) => {
  const old = NODES.parse(o.node('n', { labels: { pool: 'lb' }, taints: [o.LB] }));
  const { taints, owned } = keptTaints(
    old,
    { ...old, labels: { pool: 'b' }, taints: [] },
    clusterOf([o.policy('a'), paced]).policies,
  );
  t.same(taints, [o.LB]);
  t.same(
    endOf(o.node('n', { labels: { pool: 'b' }, taints, annotations: { [o.OWNED]: owned } }), o.policy('a'), paced)
      .taints,
    [o.taintText(EDGE)],
  );
});

await t.test('a pod that still has a time limit which the policy has dropped is reported', async (t) => {
  const reasonWith = (toleration) => {
    const pod = withMeta(o.pod('ns', 'web', { nodeName: 'n', tolerations: [toleration] }), {
      annotations: { [o.INJECTED]: o.taintText(o.LB_EVICTING) },
    });
    const policy = o.policy('p', { taints: [o.LB_EVICTING], workloads: [{ namespace: 'ns' }] });
    return statusIn(clusterOf([namespace('ns'), ownedBy('p', o.LB_EVICTING), policy, pod]), 'p').conditions[1].reason;
  };
  const lasting = o.tolerationFor(o.LB_EVICTING);
  t.same([reasonWith({ ...lasting, tolerationSeconds: 45 }), reasonWith(lasting)], ['TimeLimitMissing', 'AllCovered']);
});
