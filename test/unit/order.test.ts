// Decisions that a real cluster passes through too quickly for a test to be sure of seeing them.
import t from 'tap';
import { dueActions, resultOf } from '../../shared/decide/actions/actions.ts';
import { unwantedTolerations } from '../../shared/decide/actions/release.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { snapshot } from '../../shared/decide/cluster/state.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { mayOpen } from '../../shared/decide/windows/permit.ts';
import { clusterOf, namespace, settledOf, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const agent = o.daemonSet('ns', 'agent');
const poolNode = (more) => o.node('lb-1', { labels: { pool: 'lb' }, ...more });
const parsed = ({ state }) => ({ node: state.nodes.get('lb-1'), daemonSet: state.daemonSets.get('ns/agent') });

await t.test('NoExecute is held back for a template that may not be touched, though its pods may', async (t) => {
  const workloads = [o.entryFor(agent, { templateInjection: 'Disabled' })];
  const cluster = clusterOf([
    namespace('ns'),
    poolNode(),
    agent,
    o.policy('p', { taints: [o.LB_EVICTING], workloads }),
  ]);
  t.match(planOf(parsed(cluster).node, cluster), {
    taints: [{ state: 'coming', isHeld: true }],
    problems: [{ reason: 'TaintHeldBack' }],
  });
});

await t.test("a deleted policy's toleration stays for as long as its taint is on a node", async (t) => {
  const text = o.taintText(o.LB_EVICTING);
  const injected = withMeta(o.daemonSet('ns', 'agent', { tolerations: [o.tolerationFor(o.LB_EVICTING)] }), {
    annotations: { [o.INJECTED]: text },
  });
  const policy = o.policy('p', { taints: [o.LB_EVICTING], workloads: [o.entryFor(agent)] });
  const deleted = withMeta(policy, { deletionTimestamp: '2030-01-01T00:00:00Z' });
  const annotations = { [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name: 'p', taints: [text] }] }) };
  function unwantedWith(node) {
    const cluster = clusterOf([namespace('ns'), node, injected, deleted]);
    return unwantedTolerations(parsed(cluster).daemonSet, cluster);
  }
  t.same(unwantedWith(poolNode({ taints: [o.LB_EVICTING], annotations })), {
    held: [{ entry: text }],
    release: [],
    orphan: [],
  });
  t.same(unwantedWith(poolNode()), { held: [], release: [text], orphan: [] });
});

await t.test('a taint is not lifted while another policy wants it and does not protect the workload', async (t) => {
  const objects = [
    namespace('ns', false),
    poolNode({ taints: [o.LB] }),
    agent,
    o.policy('p', { workloads: [o.entryFor(agent)] }),
  ];
  function permitAmong(...more) {
    const cluster = clusterOf([...objects, ...more]);
    return mayOpen(parsed(cluster).daemonSet, parsed(cluster).node, cluster);
  }
  t.match(permitAmong(), { taints: [o.LB] });
  t.match(permitAmong(o.policy('strict')), { reason: 'TaintNotLiftable', message: 'policy strict' });
});

await t.test('a swap of taints is three actions, each due only once the one before is done', async (t) => {
  const protecting = (taint) => o.policy('p', { taints: [taint], workloads: [o.entryFor(agent)] });
  let { state } = settledOf([namespace('ns'), poolNode(), agent, protecting(o.LB)]);
  const { policies } = clusterOf([protecting({ ...o.LB, value: 'new' })]);
  for (const type of ['AddTolerations', 'UpdateNode', 'Release']) {
    const cluster = new Cluster(state, policies);
    const actions = complete(dueActions(cluster));
    t.same(
      actions.map((action) => action.type),
      [type],
    );
    const next = (object) => (object === actions[0].target ? resultOf(actions[0], cluster) : object);
    const [nodes, namespaces, daemonSets] = [state.nodes, state.namespaces, state.daemonSets].map((all) =>
      all.values().map(next),
    );
    state = snapshot({ nodes, namespaces, daemonSets });
  }
  t.same(complete(dueActions(new Cluster(state, policies))), []);
});
