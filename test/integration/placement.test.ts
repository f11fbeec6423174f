// "May this pod go on this node": our answer against the DaemonSet controller's and the scheduler's.
import fc from 'fast-check';
import t from 'tap';
import { mismatchedField } from '../../shared/decide/kubernetes/filters/node-affinity.ts';
import { blockingTaints } from '../../shared/decide/kubernetes/filters/taints.ts';
import { DAEMON_SETS, NODES, PODS } from '../../shared/kube/resources.ts';
import { clusterFor } from '../support/setup.ts';
import * as any from '../support/arbitrary.ts';
import * as o from '../support/objects.ts';

const cluster = await clusterFor(t);
const { api } = cluster;

const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { numRuns, seed: any.SEED, unbiased: true });
const NAMES = Array.from({ length: 12 }, (_, i) => `node-${i}`);
const fromKubernetes = fc
  .constantFrom('disk-pressure', 'network-unavailable')
  .map((name) => ({ key: `node.kubernetes.io/${name}`, effect: 'NoSchedule' }));
const taints = any.taints({ maxLength: 2 }, fc.oneof(any.taint, any.taint, fromKubernetes));
const shapes = sample(fc.record({ labels: any.labels(), taints }), NAMES.length);
const nodes = (await Promise.all(NAMES.map((name, i) => cluster.addNode(name, shapes[i])))).map(NODES.parse);
const namespace = await cluster.addNamespace();

const allows = (workload, node) =>
  !mismatchedField(workload, node) && blockingTaints(workload, node.taints).length === 0;

function compare(t, cases) {
  t.same(
    cases.filter(({ ours, theirs }) => ours !== theirs),
    [],
  );
  for (const answer of [true, false]) {
    const count = cases.filter(({ theirs }) => theirs === answer).length;
    t.ok(count > cases.length / 10, `${count} of ${cases.length} answers are ${answer}`);
  }
}

await t.test('the DaemonSet controller agrees', async (t) => {
  const specs = sample(any.placement(NAMES), 30);
  const created = await Promise.all(specs.map((spec, i) => api.create(o.daemonSet(namespace, `d-${i}`, spec))));
  const isDone = (daemonSet) => {
    const { status } = cluster.mirror.get(daemonSet) ?? {};
    return status?.observedGeneration && status.desiredNumberScheduled === cluster.podsOf(daemonSet).length;
  };
  await cluster.until('every DaemonSet has its pods', () => created.every(isDone));

  const cases = created.flatMap((raw, i) => {
    const targets = cluster.podsOf(raw).map((pod) => PODS.parse(pod).target);
    const daemonSet = DAEMON_SETS.parse(raw);
    return nodes.map((node) => ({
      spec: specs[i],
      node,
      ours: allows(daemonSet, node),
      theirs: targets.includes(node.name),
    }));
  });
  compare(t, cases);
});

await t.test('the scheduler agrees', async (t) => {
  const created = [];
  for (const [i, spec] of sample(any.placement(NAMES), 300).entries()) {
    const node = nodes[i % nodes.length];
    const nodeSelector = { ...spec.nodeSelector, 'kubernetes.io/hostname': node.name };
    created.push({ spec, node, pod: await api.create(o.pod(namespace, `p-${i}`, { ...spec, nodeSelector })) });
  }
  const verdict = ({ pod }) => o.conditionOf(cluster.mirror.get(pod), 'PodScheduled');
  await cluster.until('every pod has been tried', () => created.every(verdict));

  const cases = created.map(({ pod, ...rest }) => ({
    ...rest,
    ours: allows(PODS.parse(pod), rest.node),
    theirs: verdict({ pod }).status === 'True',
  }));
  compare(t, cases);
});
