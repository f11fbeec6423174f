// A policy's status is worked out again when something that it read has changed, and not otherwise.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { Interests } from '../../reconciler/policies/interests.ts';
import { keyOf } from '../../shared/api/meta.ts';
import { nodesOf, snapshot } from '../../shared/decide/cluster/state.ts';
import { currentStatus } from '../../shared/decide/forecast/dry-run.ts';
import { DAEMON_SETS, NAMESPACES, NODES, PODS } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import * as any from '../support/arbitrary.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { clusterOf, namespace, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const PARSERS = { Node: NODES.parse, Namespace: NAMESPACES.parse, DaemonSet: DAEMON_SETS.parse, Pod: PODS.parse };

/** A cluster that changes as the reconciler's does. `put` says which policies the change wakes. */
function liveCluster(objects) {
  const stores = {
    Node: new Store(),
    Namespace: new Store(),
    DaemonSet: new Store(),
    Pod: new Store(undefined, (pod) => [`in ${pod.namespace}`, ...nodesOf(pod)]),
  };
  const state = {
    ...snapshot({}),
    nodes: stores.Node,
    namespaces: stores.Namespace,
    daemonSets: stores.DaemonSet,
    podsIn: (name) => stores.Pod.indexed(`in ${name}`),
    knownPodsOn: (name) => stores.Pod.indexed(name),
    revision: () => Object.values(stores).reduce((sum, { revision }) => sum + revision, 0),
  };
  const cluster = new Cluster(state, clusterOf(objects).policies);
  const statuses = new Map();
  function refresh({ name }) {
    const interests = new Interests(cluster);
    statuses.set(name, {
      interests,
      status: statusIn(cluster, name, (...args) => interests.noteDuring(currentStatus(...args))),
    });
  }
  let version = 0;
  function put(object, isDeleted = false) {
    const store = stores[object.kind];
    const parsed = PARSERS[object.kind](withMeta(object, { resourceVersion: String(++version) }));
    const before = store.get(keyOf(parsed));
    store[isDeleted ? 'delete' : 'put'](parsed);
    const after = store.get(keyOf(parsed));
    const versions = before === after ? [] : [before, after].filter(Boolean);
    const woken = cluster.policies.valid.filter(({ name }) => statuses.get(name)?.interests.areTouchedBy(versions));
    woken.forEach(refresh);
    return woken.map(({ name }) => name);
  }
  for (const object of objects.filter(({ kind }) => kind in stores)) put(object);
  cluster.policies.valid.forEach(refresh);
  const isCurrent = ({ name }) =>
    isDeepStrictEqual(statuses.get(name).status, statusIn(new Cluster(state, cluster.policies), name, currentStatus));
  return { put, areAllCurrent: () => cluster.policies.valid.every(isCurrent) };
}

await t.test('what does not wake a policy', async (t) => {
  const required = (name) =>
    o.policy(name, {
      nodeSelector: { matchLabels: { pool: name } },
      workloads: [{ namespaceSelector: { matchLabels: { team: name } }, placement: 'Required' }],
    });
  const team = (name, team) => withMeta(namespace(name), { labels: { ...namespace(name).metadata.labels, team } });
  const { put } = liveCluster([
    ...['p', 'q'].flatMap((name) => [required(name), team(name, name), o.node(name, { labels: { pool: name } })]),
    o.node('other'),
    o.daemonSet('p', 'agent'),
    ownedPod('p', 'agent-1', 'DaemonSet', { nodeName: 'other' }),
    o.pod('p', 'stray', { nodeName: 'other' }),
    o.pod('q', 'web', { nodeName: 'q' }),
  ]);
  t.same(put(o.node('other', { labels: { a: 'b' } })), [], 'a label on a node that no policy selects');
  t.same(put(team('new', 'p')), [], 'an empty namespace');
  t.same(put(o.pod('new', 'web')), ['p'], 'but its first pod does');
  t.same(put(o.pod('q', 'web-2', { nodeName: 'other' })), ['q'], "nor does another policy's pod");
  t.same(put(o.node('other', { labels: { pool: 'q' } })), ['p', 'q']);
});

function ownedPod(namespace, name, kind, spec) {
  const ownerReferences = kind && [{ apiVersion: 'apps/v1', kind, name: 'agent', controller: true }];
  return withMeta(o.pod(namespace, name, spec), { ownerReferences });
}

await t.test('no change leaves a status out of date', async (t) => {
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
  const [where, nodeName] = [fc.constantFrom('a', 'b'), fc.constantFrom('n1', 'n2', 'n3')];
  const spec = { tolerations: fc.array(any.toleration, { maxLength: 2 }), nodeSelector: maybe(any.labels(1)) };
  const object = fc.oneof(
    fc.tuple(nodeName, fc.record({ labels: any.labels(), taints: any.taints() })).map((args) => o.node(...args)),
    fc.tuple(where, fc.constant('agent'), fc.record(spec)).map((args) => o.daemonSet(...args)),
    fc
      .tuple(
        where,
        fc.constantFrom('x', 'y'),
        maybe(fc.constantFrom('DaemonSet', 'StatefulSet')),
        fc.record({ ...spec, nodeName: maybe(nodeName) }),
        fc.boolean(),
      )
      .map(([namespace, name, kind, fields, isReady]) => ({
        ...ownedPod(namespace, name, kind, fields),
        status: { conditions: [{ type: 'Ready', status: isReady ? 'True' : 'False' }] },
      })),
  );
  const entry = fc.tuple(
    where,
    fc.constantFrom({}, { placement: 'Required' }, { perNode: true }, { kind: 'DaemonSet', optional: true }),
  );
  const policy = fc.record({
    nodeSelector: any.selector,
    taints: any.taints({ minLength: 1 }),
    nodeLabels: maybe(any.labels(1)),
    workloads: fc.array(
      entry.map(([namespace, more]) => ({ namespace, ...more })),
      { minLength: 1, maxLength: 2 },
    ),
    more: fc.constantFrom(
      {},
      {},
      { mode: 'DryRun' },
      { suspend: true },
      { limits: { maxTaintedNodes: '50%' } },
      { taintManagement: 'External' },
      { until: { mode: 'BootstrapOnly', workloads: 'Ready' } },
    ),
  });
  const changes = fc.array(fc.tuple(object, fc.constantFrom(false, false, false, true)), {
    minLength: 25,
    maxLength: 25,
  });
  const property = fc.property(fc.array(policy, { minLength: 1, maxLength: 3 }), changes, (specs, steps) => {
    const policies = specs.map(({ more, ...fields }, i) => o.policy(`p-${i}`, { ...fields, ...more }));
    const { put, areAllCurrent } = liveCluster([namespace('a'), namespace('b', false), ...policies]);
    return steps.every((step) => put(...step) && areAllCurrent());
  });
  t.doesNotThrow(() => fc.assert(property, { seed: any.SEED, numRuns: 100 }));
});

await t.test('what is remembered of a result does not grow with the pods of a namespace', async (t) => {
  const readsFor = (count) => {
    const pods = Array.from({ length: count }, (_, i) => o.pod('a', `pod-${i}`));
    const cluster = clusterOf([namespace('a'), o.policy('p', { workloads: [{ namespace: 'a' }] }), ...pods]);
    const noted = () => {
      const reads = [];
      const found = cluster.memo.noting(reads.push.bind(reads), () => cluster.protectedPods(cluster.policies.get('p')));
      t.equal(found.length, count);
      return reads.filter(({ source }) => source?.kind === 'Namespace' && source.key === 'a').length;
    };
    return [noted(), noted()];
  };
  t.same(readsFor(100), readsFor(1));
  t.ok(readsFor(100).every(Boolean), 'each reader is told of the namespace');
});
