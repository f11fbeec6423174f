// Which node updates the webhook corrects.
import t from 'tap';
import { mutate } from '../../webhook/mutate.ts';
import { clusterOf, namespace, settledOf, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';
import { patched, review } from '../support/reviews.ts';

const [A, B] = ['a', 'b'].map((key) => ({ key, effect: 'NoSchedule' }));
const poolNode = (taints, more) => o.node('n', { labels: { pool: 'lb' }, taints, ...more });
const record = (more) => ({
  [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name: 'p', taints: [o.taintText(o.LB)], ...more }] }),
});

function update({ spec, metadata, old = poolNode([A, o.LB, B]), node = poolNode([A, B]), request }) {
  const { policies } = clusterOf([withMeta(o.policy('p', spec), metadata)]);
  const mutation = mutate({ ...review(node, old).request, ...request }, undefined, policies);
  return { ...mutation, stored: patched(node, mutation.patch) };
}

await t.test('the taint goes back where it stood, with a record and a warning', async (t) => {
  const { stored, warnings } = update({});
  t.strictSame(stored.spec.taints, [A, o.LB, B]);
  t.same(stored.metadata.annotations, record());
  t.match(warnings, [/worker=load-balancer:NoSchedule stays, because TaintPolicy p keeps it; to remove it for good/]);
});

await t.test('a NoExecute taint keeps the time at which it was added', async (t) => {
  const taints = [{ ...o.LB_EVICTING, timeAdded: '2030-01-01T00:00:00Z' }];
  t.strictSame(
    update({ spec: { taints: [o.LB_EVICTING] }, old: poolNode(taints), node: poolNode() }).stored.spec.taints,
    taints,
  );
});

await t.test('a client that replaces the whole node does not erase the record', async (t) => {
  const annotations = record({ labels: ['tier=a'] });
  const old = poolNode([o.LB], { labels: { pool: 'lb', tier: 'a' }, annotations });
  const { stored, undoing } = update({ spec: { nodeLabels: { tier: 'a' } }, old, node: poolNode() });
  t.same(stored.metadata, { ...poolNode().metadata, annotations }, 'and a label is left to the reconciler');
  t.same(
    undoing.removed.map(({ text }) => text),
    ['tier=a', o.taintText(o.LB)],
  );
});

await t.test('an old taint is kept while its replacement is not on the node yet', async (t) => {
  const [old, node] = [[o.LB], []].map((taints) => poolNode(taints, { annotations: record() }));
  t.same(update({ spec: { taints: [o.LB_EVICTING] }, old, node }).stored.spec.taints, [o.LB]);
  const resident = o.pod('ns', 'w', { nodeName: 'n' });
  const policy = o.policy('p', { taints: [o.LB_EVICTING], workloads: [{ namespace: 'ns' }] });
  t.same(
    settledOf([node, namespace('ns', false), resident, policy]).state.nodes.get('n').taints,
    [o.LB],
    'and the reconciler puts it back',
  );
});

for (const [sentence, scene] of Object.entries({
  "someone else's taint may go": { node: poolNode([o.LB]) },
  'a taint may go with the label that selects the node': { node: o.node('n', { taints: [A, B] }) },
  'a taint that the node never had is not added': { old: poolNode([A, B]), node: poolNode([A]) },
  'another value is not overwritten': { node: poolNode([{ ...o.LB, value: 'theirs' }]) },
  'an External taint is not ours to keep': { spec: { taintManagement: 'External' } },
  'a dry run changes nothing': { spec: { mode: 'DryRun' } },
  'nor does a policy that is being deleted': { metadata: { deletionTimestamp: 'now' } },
  'a gate is left to the reconciler': {
    spec: { until: { mode: 'Continuous', conditions: [{ type: 'X', status: 'True' }] } },
  },
  'our own write passes, whatever the policies say': { request: { options: { fieldManager: 'taintkeeper' } } },
  "so does the first release's": {
    request: { userInfo: { username: 'system:serviceaccount:tk:taintkeeper-reconciler' } },
  },
})) {
  t.same(update(scene).patch, [], sentence);
}
