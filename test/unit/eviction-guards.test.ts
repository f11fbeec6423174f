// The rules that keep taintkeeper from costing a pod its node.
import t from 'tap';
import { taintsAtRegistration } from '../../shared/decide/nodes/admission.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { bare, nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { moveOf } from '../../shared/decide/placement/moves.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { mayOpen } from '../../shared/decide/windows/permit.ts';
import { NODES, PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const poolNode = (more) => o.node('a', { labels: { pool: 'lb' }, ...more });
const evicting = (taint) =>
  o.policy('p', { taints: [{ ...o.LB_EVICTING, ...taint }], workloads: [{ namespace: 'ns' }] });
const TOLERATION = o.tolerationFor(o.LB_EVICTING);

function next(...objects) {
  const cluster = clusterOf([namespace('ns'), poolNode(), ...objects]);
  const plan = planOf(cluster.state.nodes.get('a'), cluster);
  return [bare(nextOn(plan)), plan.problems[0]?.reason];
}

await t.test('NoExecute waits until the DaemonSet controller has seen the template that tolerates it', async (t) => {
  const agent = withMeta(o.daemonSet('ns', 'agent', { tolerations: [TOLERATION] }), { generation: 2 });
  t.same(next(evicting(), { ...agent, status: { observedGeneration: 1 } }), [[], 'Progressing']);
  t.same(next(evicting(), { ...agent, status: { observedGeneration: 2 } }), [[o.LB_EVICTING], undefined]);
});

await t.test('a toleration with a time does not make NoExecute safe, unless the policy sets one', async (t) => {
  const resident = (...tolerations) => o.pod('ns', 'web', { nodeName: 'a', tolerations });
  const timed = { ...TOLERATION, tolerationSeconds: 60 };
  t.same(next(evicting(), resident(timed)), [[], 'TaintHeldBack']);
  t.same(next(evicting(), resident(timed, TOLERATION)), [[], 'TaintHeldBack'], 'the first toleration decides');
  t.same(next(evicting(), resident(TOLERATION, timed)), [[o.LB_EVICTING], undefined]);
  t.same(next(evicting({ tolerationSeconds: 60 }), resident(timed)), [[o.LB_EVICTING], undefined]);
});

await t.test('a node that registers is given no NoExecute taint, and no label', async (t) => {
  const { policies } = clusterOf([o.policy('p', { taints: [o.LB_EVICTING, o.LB], nodeLabels: { a: 'b' } })]);
  const { taints, owned } = taintsAtRegistration(NODES.parse(poolNode()), policies);
  t.same([taints, JSON.parse(owned).policies], [[o.LB], [{ name: 'p', taints: [o.taintText(o.LB)] }]]);
});

await t.test('a gate is closed on a node that registers, even if all of its agents are optional', async (t) => {
  const until = { mode: 'BootstrapOnly', workloads: 'Ready' };
  const { policies } = clusterOf([o.policy('p', { until, workloads: [{ namespace: 'ns', optional: true }] })]);
  t.same(taintsAtRegistration(NODES.parse(poolNode()), policies).taints, [o.LB]);
});

await t.test('no window opens under fallback.mode None', async (t) => {
  function permit(...modes) {
    const policies = modes.map((mode, i) =>
      o.policy(`p-${i}`, { fallback: { mode }, workloads: [{ namespace: 'ns' }] }),
    );
    const cluster = clusterOf([
      namespace('ns', false),
      poolNode({ taints: [o.LB] }),
      o.daemonSet('ns', 'agent'),
      ...policies,
    ]);
    return mayOpen(cluster.state.daemonSets.get('ns/agent'), cluster.state.nodes.get('a'), cluster);
  }
  t.same(permit('Untaint').taints, [o.LB]);
  t.same([permit('None').reason, permit('Untaint', 'None').reason], ['FallbackDisabled', 'FallbackDisabled']);
});

await t.test('relocate loses no emptyDir and no bare pod without consent', async (t) => {
  function reason(spec, consent, ownerReferences) {
    const stored = withMeta(o.pod('ns', 'web', { nodeName: 'a', ...spec }), { ownerReferences });
    const cluster = clusterOf([namespace('ns'), poolNode({ taints: [o.LB] }), o.node('b'), stored, o.policy('p')]);
    return moveOf(
      { pod: PODS.parse(stored), why: 'Unprotected' },
      cluster.policies.get('p'),
      new Room(cluster),
      consent,
    ).override;
  }
  const owned = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web', controller: true }];
  const scratch = { volumes: [{ name: 'tmp', emptyDir: {} }] };
  t.match(reason(scratch, { force: true }, owned), '--delete-emptydir-data');
  t.match(reason({}, { deleteEmptydirData: true }), '--force');
  t.same([reason(scratch, { deleteEmptydirData: true }, owned), reason({}, { force: true })], [undefined, undefined]);
});
