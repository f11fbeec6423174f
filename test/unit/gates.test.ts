// When a gate opens and closes, over time and for every kind of agent.
import t from 'tap';
import { GateHistory } from '../../reconciler/state/gate-history.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { taintsAtRegistration } from '../../shared/decide/nodes/admission.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { bare, nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { NODES } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, settledOf, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const GATE = { key: 'example.com/starting', effect: 'NoSchedule' };
const foreign = (key, effect = 'NoSchedule') => ({ key, effect });
const agent = o.daemonSet('ns', 'agent', { tolerations: [o.tolerationFor(GATE)] });
const gate = (until, entry = o.entryFor(agent), ...more) =>
  withMeta(
    o.policy('p', {
      taints: [GATE],
      workloads: [entry, ...more],
      until: { mode: 'Continuous', workloads: 'Ready', ...until },
    }),
    { uid: 'P' },
  );

function poolNode({ taints = [GATE], bootID, opened } = {}) {
  const annotations = opened && {
    [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name: 'p', bootstrapped: opened }] }),
  };
  const node = withMeta(o.node('a', { labels: { pool: 'lb' }, taints, annotations }), { uid: 'N' });
  return { ...node, status: { ...node.status, nodeInfo: { bootID } } };
}

function readyPod(apiVersion = 'apps/v1', kind = 'DaemonSet', spec = {}) {
  const ownerReferences = [{ apiVersion, kind, name: 'agent', controller: true }];
  const pod = withMeta(o.pod('ns', `agent-${spec.nodeName}`, { nodeName: 'a', ...spec }), { ownerReferences });
  return { ...pod, status: { conditions: [{ type: 'Ready', status: 'True' }] } };
}

/** The plan for node `a`, after the history has noted it. */
function look(objects, { history = new GateHistory(), now = 0, first = () => undefined } = {}) {
  const { state, policies } = clusterOf([namespace('ns'), ...objects]);
  const gateProgress = (...args) => history.progress(...args);
  const cluster = new Cluster({ ...state, gateProgress, revision: () => history.revision }, policies);
  const node = state.nodes.get('a');
  first(cluster, node);
  history.update(node, cluster, now);
  const plan = planOf(node, cluster);
  const [taints, { waiting, owned }] = [bare(nextOn(plan)), plan];
  return { isClosed: taints.some(({ key }) => key === GATE.key), message: waiting[0]?.message, owned };
}

await t.test(
  'only optional excuses an agent that a taint keeps off, and only from a taint that may last',
  async (t) => {
    const optional = gate({}, o.entryFor(agent, { optional: true }));
    for (const [taint, isExcused] of [
      [foreign('nvidia.com/gpu'), true],
      [foreign('team.example/booting', 'NoExecute'), true],
      [foreign('ToBeDeletedByClusterAutoscaler'), true],
      [foreign('node.kubernetes.io/not-ready'), false],
    ]) {
      const node = poolNode({ taints: [taint, GATE] });
      t.match(look([agent, gate(), node]), {
        isClosed: true,
        message: `cannot pass ${o.taintText(taint)} (give it a toleration`,
      });
      t.equal(look([agent, optional, node]).isClosed, !isExcused, taint.key);
    }
    t.ok(look([agent, optional, poolNode()]).isClosed, 'an optional agent that nothing keeps off is waited for');
    const node = poolNode({ taints: [foreign('gpu'), GATE] });
    t.ok(
      look([agent, gate({}, o.entryFor(agent), { namespace: 'ns', optional: true }), node]).isClosed,
      'a broad entry does not excuse a named one',
    );
    t.match(
      look([agent, gate(), poolNode(), o.policy('gpu', { taints: [foreign('gpu')] })]).message,
      'add the workload to policy gpu',
    );
  },
);

await t.test('a gate that is found open is not closed merely because a taint keeps its agent off', async (t) => {
  const history = new GateHistory();
  const open = [agent, gate(), poolNode({ taints: [foreign('gpu')] })];
  t.notOk(look(open, { history, first: (cluster) => history.start(cluster) }).isClosed);
  t.notOk(look(open, { history }).isClosed);
  look([...open, readyPod()], { history });
  t.ok(look(open, { history }).isClosed, 'once it has had its agent, the rule applies');
  t.ok(look(open).isClosed, 'as it does to a new policy or node');
  t.ok(
    look([agent, gate(), poolNode({ taints: [] })], { history, first: (cluster) => history.start(cluster) }).isClosed,
  );
});

await t.test('that is recorded on the node, so that it holds without the history', async (t) => {
  const node = (opened) => poolNode({ taints: [foreign('gpu')], opened });
  const history = new GateHistory();
  const { owned } = look([agent, gate(), node()], { history, first: (cluster) => history.start(cluster) });
  const [{ bootstrapped }] = JSON.parse(owned).policies;
  t.match(look([agent, gate(), node(bootstrapped)]), { isClosed: false, owned });
  t.same(settledOf([namespace('ns'), agent, gate(), node(bootstrapped)]).state.nodes.get('a').taints, [foreign('gpu')]);
  t.equal(look([agent, gate(), node(bootstrapped), readyPod()]).owned, undefined, 'until the tests have held');
  t.ok(look([agent, withMeta(gate(), { uid: 'Q' }), node(bootstrapped)]).isClosed, 'and not for a later policy');
  t.ok(
    look([agent, gate({ mode: 'BootstrapOnly' }), poolNode({ taints: [], opened: bootstrapped })]).isClosed,
    'nor as a bootstrap',
  );
});

await t.test('a gate with no agent at all opens only if every entry is optional', async (t) => {
  t.notOk(look([gate({}, o.entryFor(agent, { optional: true })), poolNode()]).isClosed);
  const objects = [gate({}, { namespace: 'ns' }), poolNode(), o.pod('ns', 'web', { nodeName: 'a' })];
  t.ok(look(objects).isClosed);
  t.equal(
    statusIn(settledOf([namespace('ns'), ...objects]), 'p').conditions[1].reason,
    'WorkloadNotFound',
    'and otherwise it is not green',
  );
});

await t.test('stableSeconds', async (t) => {
  const history = new GateHistory();
  const failing = [agent, gate({ stableSeconds: 60 }), poolNode()];
  const holding = [...failing, readyPod()];
  const isClosedAt = (seconds, objects) => look(objects, { history, now: seconds * 1000 }).isClosed;
  t.same([isClosedAt(0, holding), isClosedAt(59, holding), isClosedAt(59, failing)], [true, true, true]);
  t.same(
    [isClosedAt(60, holding), isClosedAt(119, holding), isClosedAt(120, holding)],
    [true, true, false],
    'a failure restarts it',
  );
  t.notOk(
    look([agent, gate({ stableSeconds: 60 }), poolNode({ taints: [] }), readyPod()]).isClosed,
    'a healthy, open node is left open',
  );

  const conditions = [{ type: 'Ready', status: 'True' }];
  const { policies } = clusterOf([gate({ stableSeconds: 60, workloads: undefined, conditions })]);
  t.same(
    taintsAtRegistration(NODES.parse(poolNode({ taints: [] })), policies).taints,
    [GATE],
    'a new node has to prove itself',
  );
  const { state } = settledOf([namespace('ns'), ...holding]);
  t.same(state.nodes.get('a').taints, [], 'a preview shows where it ends');
});

await t.test('a gate that has opened for good', async (t) => {
  for (const [sentence, [isClosed, mode, node, ...pods]] of Object.entries({
    'BootstrapOnly stays open with no agent': [false, 'BootstrapOnly', { taints: [], opened: 'P/N' }],
    'and through a reboot': [false, 'BootstrapOnly', { taints: [], opened: 'P/N/1', bootID: '2' }],
    'a taint that is written again comes off': [false, 'BootstrapOnly', { opened: 'P/N' }, readyPod()],
    'but not without the agent': [true, 'BootstrapOnly', { opened: 'P/N' }],
    'EveryBoot stays open during the same boot': [false, 'EveryBoot', { taints: [], opened: 'P/N/1', bootID: '1' }],
    'and closes at the next': [true, 'EveryBoot', { taints: [], opened: 'P/N/1', bootID: '2' }],
    'an edit from BootstrapOnly to EveryBoot taints nothing': [
      false,
      'EveryBoot',
      { taints: [], opened: 'P/N', bootID: '1' },
    ],
  })) {
    t.equal(look([agent, gate({ mode }), poolNode(node), ...pods]).isClosed, isClosed, sentence);
  }
});

await t.test('after a reboot, a pod that still says Ready from before is not believed at once', async (t) => {
  const history = new GateHistory();
  const rebooted = [agent, gate({ mode: 'EveryBoot' }), poolNode({ taints: [], opened: 'P/N/1', bootID: '2' })];
  const first = (cluster, node) => history.rebooted(node, cluster, 0);
  t.ok(look([...rebooted, readyPod()], { history, first }).isClosed);
  t.match(look([...rebooted, readyPod()], { history, now: 10_000 }), { isClosed: false, owned: 'P/N/2' });
  t.ok(look(rebooted, { history, first }).isClosed);
  t.notOk(look([...rebooted, readyPod()], { history, now: 1 }).isClosed, 'one that was seen to fail first is');
});

await t.test('an agent that is no built-in DaemonSet', async (t) => {
  for (const [entry, owner] of [
    [
      { namespace: 'ns', apiGroup: 'apps.kruise.io', kind: 'DaemonSet', name: 'agent' },
      ['apps.kruise.io/v1alpha1', 'DaemonSet'],
    ],
    [{ namespace: 'ns' }, ['apps.kruise.io/v1alpha1', 'DaemonSet']],
    [{ namespace: 'ns', perNode: true }, ['example.com/v1', 'Fleet']],
  ]) {
    const isClosed = (...pods) => look([gate({}, entry), poolNode(), ...pods]).isClosed;
    const elsewhere = readyPod(...owner, { nodeName: 'b', nodeSelector: { 'kubernetes.io/hostname': 'b' } });
    t.same(
      [isClosed(), isClosed(elsewhere), isClosed(elsewhere, readyPod(...owner))],
      [true, true, false],
      JSON.stringify(entry),
    );
    const term = { matchExpressions: [{ key: 'pool', operator: 'In', values: ['gpu'] }] };
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } },
    };
    for (const spec of [{ nodeSelector: { pool: 'gpu' } }, { affinity }]) {
      t.equal(
        isClosed(readyPod(...owner, { nodeName: 'b', ...spec })),
        Boolean(entry.perNode),
        "only a DaemonSet's pods can rule the node out",
      );
    }
  }
});
