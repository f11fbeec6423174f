// A gate that opens too early lets pods onto a node without its agent. One that closes wrongly leaves them Pending.
import t from 'tap';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { snapshot } from '../../shared/decide/cluster/state.ts';
import { stuckGatesOn } from '../../shared/decide/forecast/stuck-gates.ts';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { bare, nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { clusterOf, namespace, settledOf, settledUnder, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const GATE = { key: 'example.com/starting', effect: 'NoSchedule' };
const FOREIGN = { key: 'theirs', effect: 'NoSchedule' };
const [EARLIER, CREATED, LATER] = ['01', '02', '03'].map((day) => `2030-01-${day}T00:00:00Z`);
const tolerations = [o.tolerationFor(GATE)];
const agent = o.daemonSet('ns', 'agent', { tolerations });
const named = o.entryFor(agent);
const gate = (workloads, until) =>
  withMeta(o.policy('p', { taints: [GATE], workloads, until: { mode: 'Continuous', workloads: 'Ready', ...until } }), {
    uid: 'P',
  });

function poolNode(taints = [GATE], ...policies) {
  const annotations = policies.length > 0 ? { [o.OWNED]: JSON.stringify({ v: 1, policies }) } : undefined;
  return withMeta(o.node('a', { labels: { pool: 'lb' }, taints, annotations }), {
    uid: 'N',
    creationTimestamp: CREATED,
  });
}

function podOf(owner, { apiVersion = 'apps/v1', kind = 'DaemonSet', readyAt = LATER, metadata, ...spec } = {}) {
  const pod = o.pod('ns', `${owner}-${spec.nodeName}`, { nodeName: 'a', labels: { app: owner }, tolerations, ...spec });
  const ownerReferences = [{ apiVersion, kind, name: owner, controller: true }];
  const conditions = readyAt ? [{ type: 'Ready', status: 'True', lastTransitionTime: readyAt }] : [];
  return { ...withMeta(pod, { ownerReferences, creationTimestamp: CREATED, ...metadata }), status: { conditions } };
}

function gateAmong(objects, background) {
  const { state, policies } = clusterOf([namespace('ns'), ...objects]);
  const { knowsPodsIn, podsIn, gateProgress } = snapshot({}, background);
  const cluster = new Cluster({ ...state, gateProgress, ...(!knowsPodsIn('ns') && { knowsPodsIn, podsIn }) }, policies);
  const taints = bare(nextOn(planOf(state.nodes.get('a'), cluster)));
  return taints.some(({ key }) => key === GATE.key) ? 'closed' : 'open';
}

await t.test('only a pod that is Ready on this very node opens the gate', async (t) => {
  const old = { creationTimestamp: EARLIER };
  for (const [sentence, [expected, pod]] of Object.entries({
    'a Ready pod': ['open', {}],
    'a pod that is not Ready': ['closed', { readyAt: null }],
    'a pod that is terminating': ['closed', { metadata: { deletionTimestamp: LATER } }],
    'a pod of an earlier node with this name': ['closed', { metadata: old, readyAt: EARLIER }],
    'such a pod that is Ready again': ['open', { metadata: old, readyAt: CREATED }],
    'a new pod whose kubelet has a slow clock': ['open', { readyAt: EARLIER }],
  })) {
    t.equal(gateAmong([poolNode(), gate([named]), agent, podOf('agent', pod)]), expected, sentence);
  }
});

await t.test('one Ready agent does not stand in for another', async (t) => {
  const among = (workloads, ...more) => gateAmong([poolNode(), gate(workloads), ...more]);
  const missing = { ...named, name: 'missing' };
  t.equal(among([named, missing], agent, podOf('agent')), 'closed');
  t.equal(among([named, { ...missing, optional: true }], agent, podOf('agent')), 'open');
  t.equal(among([{ namespace: 'ns' }, { ...missing, optional: true }]), 'closed', 'there is no agent at all');

  const perNode = (app) => ({ namespace: 'ns', perNode: true, podSelector: { matchLabels: { app } } });
  const workloads = [named, perNode('x'), perNode('y')];
  const others = [agent, podOf('agent'), podOf('x', { kind: 'StatefulSet' })];
  t.equal(among(workloads, ...others, podOf('y', { kind: 'StatefulSet' })), 'open');
  t.equal(among(workloads, ...others, podOf('y', { kind: 'StatefulSet', readyAt: null })), 'closed');
});

await t.test('a pod that is no agent does not hold the gate', async (t) => {
  const workloads = [{ namespace: 'ns' }, { namespace: 'ns', kind: 'StatefulSet', perNode: true }];
  const pods = [podOf('web', { kind: 'ReplicaSet', readyAt: null }), podOf('x', { kind: 'StatefulSet' })];
  const perNode = [{ namespace: 'ns', kind: 'StatefulSet', perNode: true }];
  const gone = podOf('gone', { apiVersion: 'apps.kruise.io/v1alpha1', metadata: { deletionTimestamp: LATER } });
  t.equal(gateAmong([poolNode(), gate(perNode), ...pods]), 'open');
  t.equal(gateAmong([poolNode(), gate(workloads), gone, ...pods]), 'open', 'nor does an agent that was uninstalled');
  t.equal(gateAmong([poolNode(), gate(workloads), ...pods]), 'open');
});

await t.test('a taint excuses only an agent that is optional', async (t) => {
  const broad = { namespace: 'ns' };
  const optional = (entry) => ({ ...entry, optional: true });
  for (const [sentence, [expected, ...workloads]] of Object.entries({
    'the entry that names it says so': ['open', broad, optional(named)],
    'the entry that names it does not': ['closed', optional(broad), named],
    'only one of two broad entries says so': ['closed', optional(broad), { ...broad, kind: 'DaemonSet' }],
  })) {
    t.equal(gateAmong([poolNode([GATE, FOREIGN]), gate(workloads), agent]), expected, sentence);
  }
});

await t.test('a taint that is leaving, or that nobody sets, excuses no agent', async (t) => {
  const objects = [gate([{ ...named, optional: true }]), agent];
  const leaving = poolNode([GATE, FOREIGN], { name: 'gone', taints: [o.taintText(FOREIGN)] });
  t.equal(gateAmong([leaving, ...objects]), 'closed');
  t.equal(gateAmong([poolNode(), o.policy('q', { taintManagement: 'External' }), ...objects]), 'closed');
  const wildcard = o.policy('q', { taintManagement: 'External', taints: [{ operator: 'Exists' }] });
  t.equal(gateAmong([leaving, wildcard, ...objects]), 'closed');
  t.equal(gateAmong([poolNode(), o.policy('q'), ...objects]), 'open', 'but one that is coming does');
});

await t.test('a node that is yet to get its labels rules no agent out', async (t) => {
  const objects = [gate([named]), o.daemonSet('ns', 'agent', { tolerations, nodeSelector: { zone: 'x' } })];
  const uninitialized = { key: 'node.cloudprovider.kubernetes.io/uninitialized', effect: 'NoSchedule' };
  t.equal(gateAmong([poolNode([GATE, uninitialized]), ...objects]), 'closed');
  t.equal(gateAmong([poolNode(), ...objects]), 'open');
});

await t.test("another group's DaemonSet is expected wherever its pods do not all rule it out", async (t) => {
  const isIn = (key, value) => ({ key, operator: 'In', values: [value] });
  const terms = (...nodeSelectorTerms) => ({ affinity: { nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms } } } });
  const zone = (name) => ({ matchExpressions: [isIn('zone', name)] });
  const pinned = { matchFields: [isIn('metadata.name', 'b')] };
  for (const [sentence, [expected, ...specs]] of Object.entries({
    'they share a selector': ['open', { nodeSelector: { zone: 'x' } }, { nodeSelector: { zone: 'x' } }],
    'their selectors differ': ['closed', { nodeSelector: { zone: 'x' } }, { nodeSelector: { zone: 'y' } }],
    'they share an affinity': ['open', terms(zone('x')), terms(zone('x'))],
    'the affinity only names a host': ['closed', terms({ matchExpressions: [isIn('kubernetes.io/hostname', 'b')] })],
    'one of its terms only names a node': ['closed', terms(zone('x'), pinned)],
  })) {
    const pods = specs.map((spec, i) =>
      podOf('agent', { apiVersion: 'apps.kruise.io/v1alpha1', nodeName: 'bc'[i], ...spec }),
    );
    t.equal(gateAmong([poolNode(), gate([{ namespace: 'ns' }]), ...pods]), expected, sentence);
  }
});

await t.test('a gate stays as it is until the pods have been listed', async (t) => {
  const unlisted = (node, until) => gateAmong([node, gate([named], until), agent], { knowsPodsIn: () => false });
  const ours = { name: 'p', taints: [o.taintText(GATE)] };
  t.equal(unlisted(poolNode([GATE], ours)), 'closed');
  t.equal(unlisted(poolNode([GATE])), 'closed', 'with the taint of a provisioner');
  t.equal(unlisted(poolNode([], ours)), 'closed', 'when someone has removed the taint');
  t.equal(unlisted(poolNode([])), 'open');
  t.equal(unlisted(poolNode([FOREIGN], { name: 'other', taints: [o.taintText(FOREIGN)] })), 'open');
  const ready = { workloads: undefined, conditions: [{ type: 'Ready', status: 'True' }] };
  t.equal(unlisted(poolNode(), ready), 'open', 'unless it waits for no pod');
});

await t.test('a gate that was found open closes for an agent that could run there', async (t) => {
  const anywhere = o.daemonSet('ns', 'anywhere', { tolerations: [{ operator: 'Exists' }] });
  const found = (...more) =>
    gateAmong([poolNode([FOREIGN]), gate([{ namespace: 'ns' }]), ...more], { gateProgress: () => 'FoundOpen' });
  const kruise = (spec) =>
    podOf('other', { apiVersion: 'apps.kruise.io/v1alpha1', tolerations: [{ operator: 'Exists' }], ...spec });
  t.equal(found(agent), 'open');
  t.equal(found(agent, anywhere), 'closed');
  t.equal(found(kruise({ nodeName: 'b' })), 'open');
  t.equal(found(kruise({ readyAt: null })), 'closed');
});

await t.test('conditions must all hold, or with AnyOf one of them', async (t) => {
  function given(conditionPolicy, ...types) {
    const conditions = types.map((type) => ({ type, status: 'True' }));
    return gateAmong([poolNode(), gate([], { workloads: undefined, conditions, conditionPolicy })]);
  }
  t.equal(given(undefined, 'Ready', 'Network'), 'closed');
  t.equal(given('AnyOf', 'Ready', 'Network'), 'open');
  t.equal(given('AnyOf', 'Disk', 'Network'), 'closed');
});

await t.test('a gate that has opened for good stays open, until it is made Continuous', async (t) => {
  const waiting = (mode, type) => gate([], { mode, workloads: undefined, conditions: [{ type, status: 'True' }] });
  const neighbour = o.policy('a-neighbour', { taints: [], nodeLabels: { a: 'b' } });
  const opened = settledOf([poolNode([GATE, FOREIGN]), waiting('BootstrapOnly', 'Ready')]);
  const taintsUnder = (...policies) => settledUnder(opened, policies).state.nodes.get('a').taints;
  t.same(taintsUnder(neighbour, waiting('BootstrapOnly', 'Never')), [FOREIGN]);
  t.same(taintsUnder(waiting('Continuous', 'Never')), [FOREIGN, GATE]);
});

await t.test('a gate that has opened for good adds no taint when a provisioner writes one again', async (t) => {
  const policy = withMeta(
    o.policy('p', { ...gate([named], { mode: 'BootstrapOnly' }).spec, taints: [GATE, FOREIGN] }),
    { uid: 'P' },
  );
  t.equal(gateAmong([poolNode([FOREIGN], { name: 'p', bootstrapped: 'P/N' }), policy, agent]), 'open');
});

await t.test(
  'after a reboot, a gate trusts no old condition, and closes for nothing that it does not know',
  async (t) => {
    const ready = gate([], { workloads: undefined, conditions: [{ type: 'Ready', status: 'True' }] });
    const gateProgress = () => 'Unproven';
    t.equal(gateAmong([poolNode([]), ready], { gateProgress }), 'closed');
    t.equal(gateAmong([poolNode([]), gate([named]), agent], { gateProgress, knowsPodsIn: () => false }), 'open');
  },
);

await t.test('a gate that was found open is still known as such after a leader has started', async (t) => {
  const node = poolNode([FOREIGN], { name: 'p', bootstrapped: 'found/P/N' });
  const { state, policies } = clusterOf([namespace('ns'), node, gate([named]), agent]);
  const starting = new Cluster({ ...state, knowsPodsIn: () => false }, policies);
  const { owned } = planOf(state.nodes.get('a'), starting);
  t.equal(gateAmong([withMeta(node, { annotations: { [o.OWNED]: owned } }), gate([named]), agent]), 'open');
});

await t.test("a closed gate takes over a provisioner's taint, so the taint goes when the policy does", async (t) => {
  const closed = settledOf([namespace('ns'), poolNode(), gate([named]), agent]);
  t.same(settledUnder(closed, []).state.nodes.get('a').taints, []);
});

await t.test('a suspended External policy holds no gate closed', async (t) => {
  const suspended = o.policy('q', { taintManagement: 'External', taints: [GATE], suspend: true });
  t.equal(gateAmong([poolNode(), gate([named]), suspended, agent, podOf('agent')]), 'open');
});

await t.test('a gate is stuck on a new node only if its agent can never get in', async (t) => {
  const names = ['a', 'b', 'c'];
  const taintOf = (name) => ({ key: `example.com/${name}`, effect: 'NoSchedule' });
  const BY_AGENT = { mode: 'BootstrapOnly', workloads: 'Ready' };
  const BY_GPU = { mode: 'BootstrapOnly', allocatable: ['nvidia.com/gpu'] };
  const entry = (name, more) => ({ namespace: 'ns', kind: 'DaemonSet', name, ...more });
  const gateOf = (name, until, workloads = [entry(name)], more = {}) =>
    o.policy(name, { taints: [taintOf(name)], until, workloads, ...more });
  const HEALTHY = { mode: 'Continuous', conditions: [{ type: 'Deadlock', status: 'False', defaultStatus: 'False' }] };
  const BY_LABEL = { mode: 'BootstrapOnly', nodeSelector: { matchLabels: { pool: 'lb' } } };
  const wildcard = (one) =>
    o.policy('any', { taintManagement: 'External', taints: [{ operator: 'Exists' }], workloads: [one] });
  const optional = [entry('a', { optional: true })];
  const unchanged = [entry('a', { templateInjection: 'Disabled' })];
  for (const [sentence, [expected, policies, taints = []]] of Object.entries({
    'one gate': ['', [gateOf('a', BY_AGENT)]],
    'two gates': ['ab', [gateOf('a', BY_AGENT), gateOf('b', BY_GPU)]],
    'one lets both agents in': ['', [gateOf('a', BY_AGENT), gateOf('b', BY_GPU, [entry('a'), entry('b')])]],
    'three open in turn': [
      '',
      names.map((name, i) =>
        gateOf(
          name,
          BY_AGENT,
          names.slice(0, i + 1).map((one) => entry(one)),
        ),
      ),
    ],
    'the other gate has no agent': ['', [gateOf('a', BY_AGENT), gateOf('b', BY_GPU, [])]],
    'the other gate is suspended': ['', [gateOf('a', BY_AGENT), gateOf('b', BY_GPU, undefined, { suspend: true })]],
    "a pool's policy": ['a', [gateOf('a', BY_GPU), gateOf('b', undefined)]],
    "someone else's taint": ['a', [gateOf('a', BY_AGENT)], [FOREIGN]],
    'a taint that passes': [
      '',
      [gateOf('a', BY_AGENT)],
      [{ key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' }],
    ],
    'the other gate starts open': ['', [gateOf('a', BY_AGENT), gateOf('b', HEALTHY)]],
    'the other gate waits for a label': ['ab', [gateOf('a', BY_AGENT), gateOf('b', BY_LABEL)]],
    'a wildcard': ['', [gateOf('a', BY_AGENT), wildcard(entry('a'))], [FOREIGN]],
    'a window': ['', [gateOf('a', BY_AGENT, unchanged)]],
    'a wildcard that cannot be injected': ['a', [gateOf('a', BY_AGENT, unchanged), wildcard(...unchanged)], [FOREIGN]],
    'no injection and no window': ['a', [gateOf('a', BY_AGENT, unchanged, { fallback: { mode: 'None' } })]],
    'an optional agent and a lasting taint': ['', [gateOf('a', BY_AGENT, optional)], [FOREIGN]],
    'an optional agent and another gate': ['ab', [gateOf('a', BY_AGENT, optional), gateOf('b', BY_AGENT)]],
    'an optional agent that no test names': ['', [gateOf('a', BY_GPU, optional), gateOf('b', BY_AGENT)]],
  })) {
    const cluster = settledOf([
      namespace('ns'),
      poolNode(taints),
      ...names.map((name) => o.daemonSet('ns', name)),
      ...policies,
    ]);
    const stuck = stuckGatesOn(cluster.state.nodes.get('a'), cluster).map(({ gate }) => gate.name);
    t.equal(stuck.sort().join(''), expected, sentence);
  }
});
