// When a workload is given a toleration, and how long a DaemonSet keeps one.
import t from 'tap';
import { finalizerChange, leftBehindBy, nextAction } from '../../shared/decide/actions/actions.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { MAX_INJECTED } from '../../shared/decide/injection/injection.ts';
import { injectionsUndone } from '../../shared/decide/injection/interference.ts';
import { hiddenFromWebhook, obstacleTo } from '../../shared/decide/injection/obstacles.ts';
import { mutate } from '../../webhook/mutate.ts';
import { clusterOf, namespace, settledOf, settledUnder, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { patched, review } from '../support/reviews.ts';

const SECOND = { key: 'second', effect: 'NoSchedule' };
const [OURS, EVICTING] = [o.LB, o.LB_EVICTING].map(o.tolerationFor);
const ENTRY = o.taintText(o.LB);
const agent = o.daemonSet('ns', 'agent');
const poolNode = (taints) => o.node('a', { labels: { pool: 'lb' }, taints });
const protecting = (spec, entry, name = 'p') => o.policy(name, { workloads: [{ namespace: 'ns', ...entry }], ...spec });
const agentIn = ({ state }) => state.daemonSets.get('ns/agent');
const injectedAgent = (tolerations, annotations) =>
  withMeta(o.daemonSet('ns', 'agent', { tolerations }), { annotations: { [o.INJECTED]: ENTRY, ...annotations } });
const allowing = (...whitelist) =>
  withMeta(namespace('ns'), {
    annotations: { 'scheduler.alpha.kubernetes.io/tolerationsWhitelist': JSON.stringify(whitelist) },
  });

function admitted(object, old, ...objects) {
  const { state, policies } = clusterOf([namespace('ns'), ...objects]);
  return patched(object, mutate(review(object, old).request, state.namespaces.get('ns'), policies).patch);
}

await t.test('a pod that admission missed gets the tolerations that it needs where it is', async (t) => {
  const policy = protecting({ taints: [o.LB, o.LB_EVICTING] });
  const repaired = (pod, one = policy) =>
    settledOf([namespace('ns'), poolNode(), o.node('b'), one, pod]).state.podsIn('ns')[0].tolerations;
  const on = (nodeName) => o.pod('ns', 'web', { nodeName });
  const until = { mode: 'Continuous', conditions: [{ type: 'Never', status: 'True' }] };
  t.same(repaired(on()), [OURS, EVICTING]);
  t.same(repaired(on('a')), [EVICTING, OURS], 'the urgent one first');
  t.same(repaired(on('a'), protecting({ taints: [o.LB_EVICTING], until })), [EVICTING], 'behind a gate too');
  t.same(repaired(on('b')), []);
  t.same(repaired({ ...on('a'), status: { phase: 'Succeeded' } }), []);
  t.same(repaired(on(), protecting({}, { templateInjection: 'Disabled' })), [OURS]);
});

await t.test('a toleration that the namespace would refuse is not added', async (t) => {
  const given = (ns, ...taints) => o.tolerationsOf(admitted(o.pod('ns', 'web'), undefined, ns, protecting({ taints })));
  const briefly = { ...EVICTING, tolerationSeconds: 60 };
  t.same(given(allowing(OURS), o.LB, SECOND), [OURS]);
  t.same(given(allowing(briefly), { ...o.LB_EVICTING, tolerationSeconds: 60 }), [briefly]);
  t.same(given(allowing(briefly), { ...o.LB_EVICTING, tolerationSeconds: 61 }), []);
  const elsewhere = [allowing(briefly), agent, protecting({ taints: [{ ...o.LB_EVICTING, tolerationSeconds: 60 }] })];
  t.same(agentIn(settledOf(elsewhere)).tolerations, [], 'a template takes no time limit');
});

await t.test('a DaemonSet is given no more than the most tolerations, and may then use a window', async (t) => {
  const taints = Array.from({ length: MAX_INJECTED - 1 }, (_, i) => ({ key: `k${i}`, effect: 'NoSchedule' }));
  const nearlyFull = injectedAgent(taints.map(o.tolerationFor), { [o.INJECTED]: taints.map(o.taintText).join() });
  const policy = protecting({ taints: [o.LB, SECOND] });
  const full = admitted(nearlyFull, nearlyFull, policy);
  t.equal(o.tolerationsOf(full).length, MAX_INJECTED);
  const cluster = clusterOf([namespace('ns'), full, policy]);
  t.same(
    [o.LB, SECOND].map((taint) => obstacleTo(taint, agentIn(cluster), cluster)?.reason),
    [undefined, 'TooManyTolerations'],
  );
});

await t.test('beside a wildcard, a change of the other taints rolls no DaemonSet', async (t) => {
  const wildcard = { operator: 'Exists' };
  const policy = protecting({ taintManagement: 'External', taints: [o.LB, wildcard, SECOND] });
  t.same(o.tolerationsOf(admitted(agent, undefined, policy)), [wildcard]);
});

await t.test('a release spares what a policy wants, and what the operator wrote', async (t) => {
  function after(key, tolerations, ...policies) {
    const request = injectedAgent(tolerations, { [`taintkeeper.dev/${key}`]: ENTRY });
    const stored = admitted(request, injectedAgent(tolerations), ...policies);
    return [o.tolerationsOf(stored), stored.metadata.annotations?.[o.INJECTED]];
  }
  const [theirs, timed] = [o.tolerationFor(SECOND), { ...OURS, tolerationSeconds: 5 }];
  t.same(after('release', [OURS, theirs], protecting()), [[OURS, theirs], ENTRY]);
  t.same(after('release', [OURS, timed]), [[timed], undefined]);
  t.same(after('release', [timed, OURS]), [[timed], undefined]);
  t.same(after('orphan', [OURS], protecting()), [[OURS], ENTRY]);
  t.same(after('orphan', [OURS]), [[OURS], undefined]);
});

await t.test('a DaemonSet keeps a toleration that it may still need', async (t) => {
  const external = (taint, entry) => protecting({ taintManagement: 'External', taints: [taint] }, entry);
  function kept(taint, policies, ns = namespace('ns'), annotations = {}) {
    const daemonSet = injectedAgent([o.tolerationFor(taint)], { [o.INJECTED]: o.taintText(taint), ...annotations });
    const { tolerations } = agentIn(settledOf([ns, poolNode([taint]), daemonSet, ...policies]));
    return tolerations.some(({ key, value }) => key === taint.key && value === taint.value);
  }
  t.ok(kept(o.LB, [external(o.LB)], namespace('ns', false)), 'its namespace has opted out');
  t.ok(kept(o.LB_EVICTING, [external(o.LB_EVICTING, { templateInjection: 'Disabled' })]), 'no window can stand in');
  t.ok(kept(o.LB, [external({ ...o.LB, value: 'new' })]), 'the old value is still on the node');
  t.ok(kept(o.LB, [o.policy('p', { suspend: true })]), 'a suspended policy lists the taint');
  t.ok(
    kept(o.LB, [protecting({ suspend: true, taints: [SECOND], nodeSelector: { matchLabels: { pool: 'other' } } })]),
    'a suspended policy protects it',
  );
  t.ok(kept(o.LB, [], namespace('ns'), { 'taintkeeper.dev/hand-over': 'all' }), 'it was handed over');
  t.ok(kept(o.LB, [], namespace('other')), 'its namespace is not known yet');
  t.notOk(kept(o.LB, []), 'but not one that lets it onto a node for no policy');
  t.notOk(kept(o.LB, [o.policy('q', { taints: [SECOND] })]), 'nor for a policy that does not protect it');
});

await t.test('a toleration that would have its pods refused is taken back', async (t) => {
  const cluster = settledOf([allowing(o.tolerationFor(SECOND)), injectedAgent([OURS]), protecting()]);
  t.same(agentIn(cluster).tolerations, []);
});

await t.test('a deleted policy is not done while its taint or toleration is left', async (t) => {
  const deleted = withMeta(protecting({ deletionPolicy: 'Orphan', taints: [o.LB, SECOND] }), {
    deletionTimestamp: 'now',
  });
  const others = [protecting({ taints: [{ key: 'other', effect: 'NoSchedule' }] }, {}, 'q')];
  const gone = protecting({ taints: [{ key: 'gone', effect: 'NoSchedule' }] }, {}, 'gone');
  const before = settledOf([namespace('ns'), agent, protecting(), gone, ...others]);
  const { policies } = clusterOf([deleted]);
  const left = ({ state }) =>
    Object.values(leftBehindBy(policies.get('p'), new Cluster(state, policies))).map(({ length }) => length);
  t.has(finalizerChange(policies.get('p'), true), { isPresent: true }, 'a finalizer makes it wait');
  t.same(left(before), [0, 1]);
  t.same(left(settledOf([poolNode(), protecting(), ...others])), [1, 0]);
  t.same(left(settledOf([poolNode(), ...others])), [0, 0]);
  t.same(left(settledUnder(before, [deleted, ...others])), [0, 0]);
});

await t.test('a toleration that cannot reach a DaemonSet is noticed, so that a window can let it in', async (t) => {
  const template = (tolerations, injected = [ENTRY]) => ({ kind: 'DaemonSet', tolerations, injected });
  t.same([injectionsUndone(template([EVICTING])), injectionsUndone(template([EVICTING, OURS]))], [[ENTRY], []]);

  const ns = clusterOf([namespace('ns')]).state.namespaces.get('ns');
  const reason = (operator) => {
    const namespaceSelector = { matchExpressions: [{ key: 'taintkeeper.dev/inject', operator }] };
    const webhooks = [
      { name: 'nodes.taintkeeper.dev', namespaceSelector: {} },
      { name: 'daemonsets.taintkeeper.dev', namespaceSelector },
    ];
    return hiddenFromWebhook({ webhooks }, ns)?.reason;
  };
  t.same([reason('Exists'), reason('DoesNotExist')], [undefined, 'NamespaceHidden']);
});

await t.test('a repair that was refused is tried again, and holds up no other write meanwhile', async (t) => {
  const { state, policies } = clusterOf([
    namespace('ns'),
    poolNode(),
    agent,
    protecting(),
    o.policy('q', { taints: [SECOND] }),
  ]);
  const cluster = new Cluster({ ...state, obstacle: () => ({ reason: 'TolerationRemoved', message: '' }) }, policies);
  t.equal(nextAction(agentIn(cluster), cluster), undefined);
  t.has(nextAction(agentIn(cluster), cluster, { retriesRepair: true }), { taints: [o.LB] });
  t.same(nextAction(state.nodes.get('a'), cluster).desired.taints, [o.LB, SECOND], 'a window will let it in');
});

await t.test('a DaemonSet that one of two policies drops loses that toleration, or the status says why', async (t) => {
  const dropped = (taint, spec) => {
    const annotations = { [o.INJECTED]: o.taintText(taint) };
    const tolerant = o.daemonSet('ns', 'agent', { tolerations: [o.tolerationFor(taint)], ...spec });
    const policies = [o.policy('p', { taints: [taint] }), protecting({ taints: [SECOND] }, {}, 'q')];
    const cluster = settledOf([namespace('ns'), poolNode([taint]), withMeta(tolerant, { annotations }), ...policies]);
    const [entry] = statusIn(cluster, 'q').workloads.filter(({ reason }) => reason === 'ReleaseHeld');
    return [agentIn(cluster).injected.includes(o.taintText(taint)), entry?.message];
  };
  t.same(dropped({ ...o.LB, effect: 'PreferNoSchedule' }), [false, undefined], 'the taint keeps nothing off');
  t.same(dropped(o.LB, { nodeSelector: { pool: 'other' } }), [false, undefined], 'it does not belong on the node');
  for (const taint of [o.LB, o.LB_EVICTING])
    t.match(dropped(taint), [true, /policy q wants it on a, which has worker/]);
});
