import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { desiredNode, nodePatch } from '../../shared/decide/nodes/update.ts';
import { NODES } from '../../shared/kube/resources.ts';
import * as any from '../support/arbitrary.ts';
import { clusterOf, reconciled } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const property = (name, ...args) =>
  t.test(name, async (t) => t.doesNotThrow(() => fc.assert(fc.property(...args), { seed: any.SEED, numRuns: 1000 })));

const node = fc
  .record({ labels: any.labels(), taints: any.taints({ maxLength: 5 }) })
  .map(({ labels, taints }) => NODES.parse(o.node('a', { labels: { ...labels, pool: 'lb' }, taints })));
const selector = fc.oneof(
  fc.constant({ matchLabels: { pool: 'lb' } }),
  fc.record({ matchExpressions: fc.tuple(any.requirement.filter(({ operator }) => !/^[GL]t$/.test(operator))) }),
);
const policies = fc
  .array(fc.record({ nodeSelector: selector, taints: any.taints({ minLength: 1 }), nodeLabels: any.labels(2) }), {
    maxLength: 3,
  })
  .map((specs) => specs.map((spec, i) => o.policy(`p-${i}`, JSON.parse(JSON.stringify(spec)))));

await property(
  'any run of policies, then their release, restores any node',
  node,
  fc.array(policies, { maxLength: 4 }),
  (before, edits) => {
    return isDeepStrictEqual([...edits, []].reduce(reconciled, before), before);
  },
);

await property('one write is enough: nothing flaps', node, policies, policies, (before, earlier, all) => {
  const after = reconciled(reconciled(before, earlier), all);
  return nodePatch(after, reconciled(after, all)) === undefined;
});

await property("others' taints stay in order, and their labels keep their values", node, policies, (before, all) => {
  const after = reconciled(before, all);
  return (
    isDeepStrictEqual(after.taints.slice(0, before.taints.length), before.taints) &&
    Object.entries(before.labels).every(([key, value]) => after.labels[key] === value)
  );
});

await property('closing a window puts the taints back as they were', node, any.taints(), (before, taints) => {
  const marker = { uid: 'm', taints };
  const open = desiredNode(before, clusterOf([]), { step: 'lift', marker, deadline: '' });
  const closed = desiredNode(open, clusterOf([]), { step: 'close', marker });
  const evicting = ({ taints }) => taints.filter(({ effect }) => effect === 'NoExecute');
  return isDeepStrictEqual(closed.taints, before.taints) && isDeepStrictEqual(evicting(open), evicting(before));
});

await t.test('a record that names a reserved key removes nothing', async (t) => {
  const taints = [{ key: 'node.kubernetes.io/unreachable', effect: 'NoExecute' }];
  const owned = JSON.stringify({ v: 1, policies: [{ name: 'gone', taints: taints.map(o.taintText) }] });
  const forged = NODES.parse(o.node('a', { taints, annotations: { [o.OWNED]: owned } }));
  t.same(reconciled(forged, []), forged);
});

await t.test('records as the first format wrote them are read', async (t) => {
  const annotations = {
    [o.OWNED]: '{"v":1,"policies":[{"name":"p","taints":["worker=load-balancer:NoSchedule"],"labels":["tier=edge"]}]}',
    [o.WINDOW]:
      '{"v":1,"id":"m","open":{"deadline":"2030-01-01T00:00:00.000Z","lifted":[{"key":"a","effect":"NoSchedule"}],' +
      '"order":["a:NoSchedule","worker:NoSchedule"]}}',
  };
  const stored = NODES.parse(o.node('a', { labels: { tier: 'edge' }, taints: [o.LB], annotations }));
  const { taints, labels, owned, window } = reconciled(stored, []);
  t.strictSame(
    [taints, labels.tier, owned, window],
    [[{ key: 'a', effect: 'NoSchedule' }], undefined, undefined, undefined],
  );
});
