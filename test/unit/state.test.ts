// The view that decisions read: what it remembers, and which pods it must know.
import t from 'tap';
import { dueActions } from '../../shared/decide/actions/actions.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { nodesOf, snapshot } from '../../shared/decide/cluster/state.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { bare, nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const poolNode = (name) => o.node(name, { labels: { pool: 'lb' } });
const evicting = o.policy('p', { taints: [o.LB_EVICTING], workloads: [{ namespace: 'ns' }] });

await t.test('a plan is worked out again when something that it read changes, and only then', async (t) => {
  const { state, policies } = clusterOf([namespace('ns'), poolNode('a'), poolNode('b'), evicting]);
  const pods = new Store(undefined, nodesOf);
  const cluster = new Cluster(
    { ...state, knownPodsOn: (name) => pods.indexed(name), revision: () => pods.revision },
    policies,
  );
  const plans = () => state.nodes.values().map((node) => planOf(node, cluster));
  const due = (plan) => bare(nextOn(plan));
  const [a, b] = plans();
  t.same(due(a), [o.LB_EVICTING]);

  const resident = PODS.parse(o.pod('ns', 'web', { nodeName: 'a' }));
  pods.put(resident);
  t.same(due(plans()[0]), [], 'the taint now waits for the new pod');
  t.equal(plans()[1], b, "the other node's plan is the same object");
  pods.delete(resident);
  t.same(plans()[0], a);
});

await t.test('pods that have not been listed are unknown, and not absent', async (t) => {
  const { state, policies } = clusterOf([namespace('ns'), poolNode('a'), evicting]);
  const cluster = new Cluster(
    snapshot({ nodes: state.nodes.values(), namespaces: state.namespaces.values() }, { knowsPodsIn: () => false }),
    policies,
  );
  t.equal(cluster.daemonPods({ namespace: 'ns', name: 'agent' }, 'a'), 'unknown');
  t.equal(cluster.protectedPods(policies.get('p')), 'unknown');
  t.same(complete(dueActions(cluster)), [], 'so no NoExecute taint is added');
});

await t.test('which pods a status needs', async (t) => {
  const dry = (spec) => o.policy('p', { mode: 'DryRun', workloads: [{ namespace: 'ns' }], ...spec });
  const other = withMeta(evicting, { name: 'other' });
  const objects = [
    ...['ns', 'picky', 'any'].map((name) => namespace(name)),
    o.daemonSet('picky', 'a', o.ON_POOL),
    o.daemonSet('any', 'a'),
  ];
  for (const [sentence, [expected, ...policies]] of Object.entries({
    'a policy in force needs those that it protects': [['ns'], evicting],
    'a dry run that sets labels also needs those of DaemonSets that choose their nodes': [
      ['ns', 'picky'],
      dry({ nodeLabels: { a: 'b' } }),
    ],
    'a dry run that evicts needs all': ['everywhere', dry({ taints: [o.LB_EVICTING] })],
    "a label may bring a node under another policy's NoExecute": ['everywhere', dry({ nodeLabels: { a: 'b' } }), other],
    'an External taint evicts nobody': [['ns'], dry({ taints: [o.LB_EVICTING], taintManagement: 'External' })],
  })) {
    const cluster = clusterOf([...objects, ...policies]);
    const scope = cluster.scopeOf(cluster.policies.get('p'));
    t.same(scope === 'everywhere' ? scope : [...scope], expected, sentence);
  }
});
