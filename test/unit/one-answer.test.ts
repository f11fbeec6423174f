// The node's plan says what each taint means, and everything that reports on a taint agrees with it.
import t from 'tap';
import { taintsMissedByAdmission } from '../../shared/decide/actions/repair.ts';
import { explainOn } from '../../shared/decide/advice/explain.ts';
import { findingsIn } from '../../shared/decide/advice/findings.ts';
import { NOTHING_OBSERVED } from '../../shared/decide/cluster/observations.ts';
import { withoutEntries } from '../../shared/decide/injection/injection.ts';
import { asRequested } from '../../shared/decide/injection/new-pod.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { misplacementOf } from '../../shared/decide/placement/misplaced.ts';
import { asAdmitted } from '../../shared/decide/placement/next-pod.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, settledOf, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const taint = (key, effect = 'NoSchedule') => ({ key, effect });
const owning = (name, ...taints) => ({
  [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name, taints: taints.map(o.taintText) }] }),
});
const poolNode = (more) => o.node('a', { labels: { pool: 'lb' }, ...more });
const NEVER = { mode: 'Continuous', conditions: [{ type: 'X', status: 'True' }] };

function planned(...objects) {
  const cluster = clusterOf([namespace('ns', false), ...objects]);
  return planOf(cluster.state.nodes.get('a'), cluster).taints.map(
    ({ taint, state, isHeld, keptBy, lifetime }) =>
      `${taint.key} ${state}${isHeld ? ' held' : ''} ${lifetime} [${keptBy.map(({ name }) => name)}]`,
  );
}

await t.test('what the plan says of a taint', async (t) => {
  const [starting, old] = [taint('example.com/not-ready'), taint('old')];
  const window = JSON.stringify({ v: 1, id: 'm', open: { deadline: '', lifted: [o.LB], order: [] } });
  for (const [expected, ...objects] of [
    [['worker on standing []'], poolNode({ taints: [o.LB] })],
    [['worker coming standing [p,q]'], poolNode(), o.policy('p'), o.policy('q')],
    [['worker on standing [p]'], poolNode({ taints: [o.LB] }), o.policy('p', { suspend: true })],
    [['worker on standing [p]'], poolNode({ taints: [o.LB] }), o.policy('p', { taintManagement: 'External' })],
    [['worker on standing []'], poolNode({ taints: [o.LB] }), o.policy('p', { mode: 'DryRun' })],
    [['worker lifted standing [p]'], poolNode({ annotations: { [o.WINDOW]: window } }), o.policy('p')],
    [['worker coming gated [p]'], poolNode(), o.policy('p', { until: NEVER })],
    [['worker coming standing [p,q]'], poolNode(), o.policy('p', { until: NEVER }), o.policy('q')],
    [['example.com/not-ready on passing []'], poolNode({ taints: [starting] })],
    [
      ['example.com/not-ready on standing [p]'],
      poolNode({ taints: [starting] }),
      o.policy('p', { taints: [starting] }),
    ],
    [['old leaving standing []'], poolNode({ taints: [old], annotations: owning('gone', old) })],
    [
      ['old leaving held standing []', 'worker coming held standing [p]'],
      poolNode({ taints: [old], annotations: owning('p', old) }),
      o.policy('p', { taints: [o.LB_EVICTING], workloads: [{ namespace: 'ns' }] }),
      o.pod('ns', 'web', { nodeName: 'a' }),
    ],
  ])
    t.same(planned(...objects), expected);
});

await t.test("a standing taint strands a DaemonSet whatever its name, and a gate's does not", async (t) => {
  const kinds = (spec) =>
    findingsIn(settledOf([namespace('ns'), poolNode(), o.daemonSet('ns', 'logs'), o.policy('p', spec)])).map(
      ({ kind }) => kind,
    );
  for (const key of ['example.com/not-ready', 'example.com/uninitialized', 'ToBeDeletedByClusterAutoscaler']) {
    t.same(kinds({ taints: [taint(key)] }), ['KeptOff'], key);
    t.same(kinds({ taints: [taint(key)], until: NEVER }), []);
  }
});

await t.test('a suspended policy still keeps its taint', async (t) => {
  const cluster = clusterOf([
    namespace('ns'),
    poolNode({ taints: [o.LB_EVICTING] }),
    o.daemonSet('ns', 'logs'),
    o.pod('ns', 'web', { nodeName: 'a' }),
    o.pod('ns', 'stranger', { nodeName: 'a' }),
    o.policy('p', {
      suspend: true,
      taints: [o.LB_EVICTING],
      workloads: [{ namespace: 'ns', kind: 'Pod', name: 'web' }],
    }),
  ]);
  const [node, [logs], [web, stranger]] = [
    cluster.state.nodes.get('a'),
    cluster.state.daemonSets.values(),
    cluster.state.podsIn('ns'),
  ];
  t.match(explainOn(logs, node, cluster, NOTHING_OBSERVED), {
    reasons: [/from policy p,/],
    remedies: [{ to: 'protect' }],
  });
  t.equal(misplacementOf(stranger, cluster.policies.get('p'), cluster), 'Unprotected');
  t.match(taintsMissedByAdmission(web, cluster), [o.LB_EVICTING]);
});

await t.test(
  'a limit is a share of the nodes that are selected once other policies have set their labels',
  async (t) => {
    const annotations = { [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name: 'gone', labels: ['pool=lb'] }] }) };
    const nodes = ['a', 'b', 'c', 'd'].map((name, i) =>
      o.node(name, { labels: { pool: 'lb' }, ...(i > 1 && { annotations }) }),
    );
    const cluster = settledOf([...nodes, o.policy('p', { limits: { maxTaintedNodes: '50%' } })]);
    t.match(statusIn(cluster, 'p').nodes, { selected: 2, tainted: 1 });
  },
);

await t.test('a preview keeps the toleration of a former taint for as long as that taint is on a node', async (t) => {
  const [old, next] = [taint('old'), taint('new')];
  const agent = withMeta(o.daemonSet('ns', 'agent', { tolerations: [o.tolerationFor(old)] }), {
    annotations: { [o.INJECTED]: o.taintText(old) },
  });
  function recordAfter(node, taintManagement) {
    const edited = o.policy('p', { taints: [next], taintManagement, workloads: [{ namespace: 'ns' }] });
    const policy = { ...edited, status: { appliedTaints: [o.taintText(old)] } };
    return settledOf([namespace('ns'), node, agent, policy]).state.daemonSets.get('ns/agent').injected;
  }
  t.same(recordAfter(poolNode({ taints: [old] }), 'External'), ['old:NoSchedule', 'new:NoSchedule']);
  t.same(recordAfter(poolNode({ taints: [old], annotations: owning('p', old) }), 'Managed'), ['new:NoSchedule']);
});

await t.test("of a pod's two tolerations for one taint, the time limit in front is ours", async (t) => {
  const own = o.tolerationFor(o.LB_EVICTING);
  const stored = withMeta(o.pod('ns', 'web', { tolerations: [{ ...own, tolerationSeconds: 30 }, own] }), {
    annotations: { [o.INJECTED]: o.taintText(own) },
  });
  const pod = PODS.parse(stored);
  t.strictSame(asRequested(pod).tolerations, [own]);
  t.strictSame(withoutEntries(pod, { release: pod.injected, orphan: [] }).tolerations, [own]);
});

await t.test("a pod that one policy calls per-node is neither steered nor misplaced by another's word", async (t) => {
  const cluster = clusterOf([
    namespace('ns'),
    o.node('a'),
    o.pod('ns', 'web', { nodeName: 'a' }),
    o.policy('p', { workloads: [{ namespace: 'ns', placement: 'Required' }] }),
    o.policy('q', { workloads: [{ namespace: 'ns', perNode: true }] }),
  ]);
  const [pod] = cluster.state.podsIn('ns');
  t.same(
    [asAdmitted(asRequested(pod), cluster).steered, misplacementOf(pod, cluster.policies.get('p'), cluster)],
    [undefined, undefined],
  );
});
