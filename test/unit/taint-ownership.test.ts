// Which taints and labels go on, come back and stay, when policies and people disagree about a node.
import t from 'tap';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { bare, nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { desiredNode, nodePatch } from '../../shared/decide/nodes/update.ts';
import { mutate } from '../../webhook/mutate.ts';
import { clusterOf, namespace, settledOf, settledUnder, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { patched, review } from '../support/reviews.ts';

const FOREIGN = { key: 'theirs', effect: 'NoSchedule' };
const SECOND = { key: 'second', effect: 'NoSchedule' };
const RENAMED = { ...o.LB, value: 'new' };
const workloads = [{ namespace: 'ns' }];
const agent = o.daemonSet('ns', 'agent');
const resident = o.pod('ns', 'web', { nodeName: 'a' });
const created = (day, policy) => withMeta(policy, { creationTimestamp: `2030-01-0${day}T00:00:00Z` });
const record = (name, ...taints) => ({ name, taints: taints.map(o.taintText) });
const nodeIn = ({ state }) => state.nodes.get('a');

function poolNode(taints, ...policies) {
  const annotations = policies.length > 0 ? { [o.OWNED]: JSON.stringify({ v: 1, policies }) } : undefined;
  return o.node('a', { labels: { pool: 'lb' }, taints, annotations });
}

const nextIn = (cluster) => bare(nextOn(planOf(nodeIn(cluster), cluster)));
const next = (...objects) => nextIn(clusterOf(objects));

await t.test('a taint waits only for a DaemonSet that has a place on the node', async (t) => {
  const policy = o.policy('p', { taints: [o.LB_EVICTING], workloads });
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', controller: true }];
  const tolerating = o.pod('ns', 'agent-a', { nodeName: 'a', tolerations: [o.tolerationFor(o.LB_EVICTING)] });
  const among = (...more) => next(namespace('ns', false), policy, ...more);
  t.same(among(poolNode(), o.daemonSet('ns', 'agent', { nodeSelector: { pool: 'other' } })), [o.LB_EVICTING]);
  t.same(among(poolNode([FOREIGN]), agent), [FOREIGN, o.LB_EVICTING]);
  t.same(among(poolNode([FOREIGN]), agent, withMeta(tolerating, { ownerReferences })), [FOREIGN], 'it runs there');
  t.same(among(poolNode([FOREIGN]), agent, o.policy('q', { taints: [FOREIGN] })), [FOREIGN, o.LB_EVICTING]);
});

await t.test('NoSchedule waits for a toleration that some policy can give', async (t) => {
  const untouched = [{ namespace: 'ns', templateInjection: 'Disabled' }];
  const among = (...policies) => next(namespace('ns'), poolNode(), agent, ...policies);
  const external = (taint) => o.policy('q', { taintManagement: 'External', taints: [taint], workloads });
  const policy = o.policy('p', { workloads: untouched });
  t.same(among(o.policy('p', { workloads })), []);
  t.same(among(policy, external({ key: o.LB.key, operator: 'Exists', effect: 'NoSchedule' })), []);
  t.same(among(policy, external(FOREIGN)), [o.LB], 'and goes on if none can');
});

await t.test('a time limit excuses only a pod that has a toleration for the taint', async (t) => {
  const policy = o.policy('p', { taints: [{ ...o.LB_EVICTING, tolerationSeconds: 60 }], workloads });
  t.same(next(namespace('ns', false), poolNode(), resident, policy), []);
  const timed = o.pod('ns', 'web', {
    nodeName: 'a',
    tolerations: [{ ...o.tolerationFor(o.LB_EVICTING), tolerationSeconds: 60 }],
  });
  const both = o.policy('p', { ...policy.spec, taints: [...policy.spec.taints, SECOND] });
  t.same(next(namespace('ns'), poolNode(), timed, both), [o.LB_EVICTING, SECOND]);
});

await t.test('a taint that someone removed goes back at once, unless it would evict', async (t) => {
  const back = (taint, listed = taint) =>
    next(
      namespace('ns'),
      poolNode([FOREIGN], record('p', taint)),
      resident,
      o.daemonSet('ns', 'agent', { tolerations: [o.tolerationFor(FOREIGN)] }),
      o.policy('p', { taints: [listed], workloads }),
    );
  t.same(back(o.LB), [FOREIGN, o.LB]);
  t.same(back(o.LB_EVICTING), [FOREIGN]);
  t.same(back(o.LB, RENAMED), [FOREIGN, o.LB], 'so does one that waits for its replacement');
  t.same(back(o.LB_EVICTING, { ...RENAMED, effect: 'NoExecute' }), [FOREIGN]);
});

await t.test('an old value does not come back in place of a new one that is free to go on', async (t) => {
  const policy = o.policy('p', { taints: [RENAMED, { ...SECOND, effect: 'NoExecute' }], workloads });
  t.same(next(namespace('ns', false), poolNode([], record('p', o.LB)), resident, policy), [RENAMED]);
});

await t.test("a deleted policy's taint stays until another policy's value can take its place", async (t) => {
  const heir = o.policy('heir', { taints: [RENAMED], workloads });
  t.same(next(namespace('ns'), agent, heir, poolNode([o.LB], record('gone', o.LB))), [o.LB]);
  t.same(next(namespace('ns'), agent, heir, poolNode([SECOND], record('gone', SECOND))), [], 'another key does not');
});

await t.test('the older policy decides a value, and between equals the one that is there', async (t) => {
  const [node, p, q] = [poolNode([o.LB], record('q', o.LB)), o.policy('p', { taints: [RENAMED] }), o.policy('q')];
  t.same(next(node, created(1, p), created(2, q)), [RENAMED]);
  t.same(next(node, created(1, p), created(1, q)), [o.LB]);

  const labelling = (name, tier) => o.policy(name, { nodeLabels: { tier } });
  const labelled = settledOf([poolNode(), labelling('q', 'there')]);
  t.equal(nodeIn(settledUnder(labelled, [labelling('p', 'new'), labelling('q', 'there')])).labels.tier, 'there');
});

await t.test('a taint stays when its policy is orphaned, unreadable or suspended', async (t) => {
  const tainted = settledOf([poolNode(), o.policy('p'), o.policy('q')]);
  const orphaning = withMeta(o.policy('p', { deletionPolicy: 'Orphan' }), { deletionTimestamp: 'now' });
  const alone = settledOf([poolNode(), o.policy('p')]);
  const elsewhere = { suspend: true, nodeSelector: { matchLabels: { pool: 'other' } } };
  const open = { until: { mode: 'Continuous', conditions: [{ type: 'Ready', status: 'True' }] } };
  t.same(nodeIn(settledUnder(settledUnder(alone, [orphaning]), [])).taints, [o.LB]);
  t.same(nodeIn(settledUnder(tainted, [o.policy('p', { future: true })])).taints, [o.LB]);
  t.same(nodeIn(settledUnder(alone, [o.policy('p', elsewhere), o.policy('gate', open)])).taints, [o.LB]);
  t.same(
    nodeIn(settledUnder(alone, [o.policy('other', { suspend: true, taints: [SECOND] })])).taints,
    [],
    'but no other',
  );
  t.same(next(poolNode([o.LB]), o.policy('p', elsewhere), o.policy('gate', open)), [], "nor on another pool's node");
});

await t.test('a policy that switches its own selection on and off taints nothing', async (t) => {
  const unless = (key) => ({ matchExpressions: [{ key, operator: 'DoesNotExist' }] });
  const looping = o.policy('p', { nodeSelector: unless('done'), nodeLabels: { done: 'yes', also: 'this' } });
  t.same(next(poolNode(), looping, o.policy('a-bystander', { nodeSelector: unless('done'), taints: [SECOND] })), [
    SECOND,
  ]);
});

await t.test("a chain of labels brings a node under the last policy's taint", async (t) => {
  const after = (key) => ({ nodeSelector: { matchLabels: { [key]: 'yes' } } });
  const chain = [
    o.policy('a', { taints: [], nodeLabels: { first: 'yes' } }),
    o.policy('b', { ...after('first'), taints: [], nodeLabels: { second: 'yes' } }),
    o.policy('c', after('second')),
    o.policy('d', {
      nodeSelector: { matchExpressions: [{ key: 'first', operator: 'DoesNotExist' }] },
      taints: [SECOND],
    }),
  ];
  t.same(next(poolNode(), ...chain), [o.LB]);
});

await t.test("the webhook puts back each of the policy's taints, and nobody else's", async (t) => {
  const { policies } = clusterOf([o.policy('p', { taints: [o.LB, SECOND] })]);
  const request = review(poolNode([]), poolNode([o.LB, FOREIGN, SECOND])).request;
  t.same(patched(poolNode([]), mutate(request, undefined, policies).patch).spec.taints, [o.LB, SECOND]);
});

await t.test("a node's patch carries the whole change, and the version that it was made from", async (t) => {
  function patchFor(node, ...policies) {
    const cluster = clusterOf([withMeta(node, { resourceVersion: '7' }), ...policies]);
    return nodePatch(nodeIn(cluster), desiredNode(nodeIn(cluster), cluster, { step: 'plan' }));
  }
  t.has(patchFor(poolNode([FOREIGN]), o.policy('p', { nodeLabels: { tier: 'x' } })), {
    metadata: { resourceVersion: '7', labels: { tier: 'x' } },
    spec: { taints: [FOREIGN, o.LB] },
  });
  const { metadata, spec } = patchFor(poolNode([o.LB], record('gone', o.LB)));
  t.strictSame([metadata.annotations, spec], [{ [o.OWNED]: null }, { taints: null }]);
});

await t.test('closing a window puts the taint back, and changes the node even if it was never lifted', async (t) => {
  const cluster = clusterOf([poolNode([o.LB])]);
  const marker = { uid: 'M', taints: [o.LB], order: [] };
  const lifted = desiredNode(nodeIn(cluster), cluster, { step: 'lift', marker, deadline: 'soon' });
  const close = (node) => desiredNode(node, cluster, { step: 'close', marker });
  t.notOk(lifted.taints.some(({ key }) => key === o.LB.key));
  t.same(close(lifted).taints, [o.LB]);
  t.same(JSON.parse(close(nodeIn(cluster)).window), { v: 1, id: 'M' });
});

await t.test('an old taint waits for its replacement also if another policy wants that too', async (t) => {
  const policies = [o.policy('p', { taints: [SECOND], workloads }), o.policy('q', { taints: [SECOND] })];
  t.same(next(namespace('ns'), agent, poolNode([o.LB_EVICTING], record('p', o.LB_EVICTING)), ...policies), [
    o.LB_EVICTING,
  ]);
});

await t.test("one policy's labels bring a node under no policy that does not select it", async (t) => {
  const elsewhere = o.policy('q', { nodeSelector: { matchLabels: { pool: 'other' } } });
  const cluster = clusterOf([poolNode(), o.policy('p', { nodeLabels: { tier: 'x' } }), elsewhere]);
  t.same(
    planOf(nodeIn(cluster), cluster).selected.map(({ name }) => name),
    ['p'],
  );
});

await t.test('the webhook forgets no gate that has opened, and adds no taint that it could not record', async (t) => {
  const { policies } = clusterOf([o.policy('p')]);
  const stored = (node, old) => patched(node, mutate(review(node, old).request, undefined, policies).patch);
  const opened = { name: 'gate', bootstrapped: 'G/N' };
  const { annotations } = stored(poolNode([], opened), poolNode([o.LB], opened)).metadata;
  t.same(JSON.parse(annotations[o.OWNED]).policies, [opened, record('p', o.LB)]);
  const damaged = withMeta(poolNode([]), { annotations: { [o.OWNED]: '{' } });
  t.same(stored(damaged).spec.taints, []);
  t.same(stored(damaged, { ...damaged, spec: { taints: [o.LB] } }).spec.taints, [o.LB], 'but keeps one that is there');
});
