// What other controllers do to nodes. `aimedAt` is the node of the window that the fault has caught.
import { ref } from '../../support/api.ts';
import { taintText } from '../../support/objects.ts';
import { editNode, hasTaint } from '../caretaker.ts';
import * as cast from '../cast.ts';
import { nodesOfMarker } from '../observer/reading.ts';

const POOLS = Object.entries(cast.POOLS);
const CHURNING = POOLS.flatMap(([, { churning }]) => churning);
const poolOf = (name) => POOLS.find(([, { churning }]) => churning.includes(name))[0];

const editing =
  (change) =>
  ({ cluster }, random, aimedAt) =>
    editNode(cluster, aimedAt ?? random.pick(cluster.mirror.all('Node')).metadata.name, (node) => change(node, random));

function makeNotReady(node) {
  if (!hasTaint(node, cast.NOT_READY)) node.spec.taints.push(cast.NOT_READY);
}

function drift(node, random) {
  const removed = random.pick(node.spec.taints.filter(cast.isPolicyKey));
  node.spec.taints = node.spec.taints.filter((taint) => taint !== removed);
  if (removed) node.metadata.annotations = { ...node.metadata.annotations, [cast.REMOVED]: taintText(removed) };
  if (random.chance(0.3)) delete node.metadata.labels[cast.TIER];
  if (removed?.key === cast.GATE.key) makeNotReady(node);
}

function toggleTaint({ spec: { taints } }, random) {
  const key = random.pick(cast.VENDOR_KEYS);
  const index = taints.findIndex((taint) => taint.key === key);
  const effect = random.pick(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);
  if (index >= 0) taints.splice(index, 1);
  else taints.splice(random.below(taints.length + 1), 0, { key, value: `n${random.below(1000)}`, effect });
}

function toggleLabel({ metadata: { labels } }, random) {
  const key = random.pick([...cast.VENDOR_KEYS, 'node.kubernetes.io/instance-type']);
  if (key in labels) delete labels[key];
  else labels[key] = `n${random.below(1000)}`;
}

function setStranding({ spec }, isOn) {
  spec.taints = [...spec.taints.filter(({ key }) => key !== cast.STRANDING.key), ...(isOn ? [cast.STRANDING] : [])];
}

function reportHealth({ cluster }, isHealthy) {
  const report = (name) =>
    cluster.api.patchStatus(ref('Node', name), {
      conditions: [{ ...cast.HEALTHY, status: isHealthy() ? 'True' : 'False' }],
    });
  return Promise.all(cast.LIMITED_NODES.map(report));
}

/** Ends the faults that taintkeeper cannot repair by itself. */
export async function endLastingFaults(stage) {
  const { cluster } = stage;
  await reportHealth(stage, () => true);
  for (const name of cast.STARTUP_NODES) {
    await cluster.until(`${name} is back`, () =>
      editNode(cluster, name, (node) => setStranding(node, false)).catch(() => false),
    );
  }
  // A deletion that an API server restart cut short leaves the pod terminating, and there is no kubelet to finish it.
  await cluster.until('no pod is terminating', async () => {
    const terminating = cluster.mirror.all('Pod').filter(({ metadata }) => metadata.deletionTimestamp);
    for (const pod of terminating) await cluster.api.delete(pod, { gracePeriodSeconds: 0 }).catch(() => undefined);
    return terminating.length === 0;
  });
}

export const NODE_FAULTS = [
  { name: 'remove one of our taints', weight: 6, aimed: 0.4, strike: editing(drift) },
  { name: "add or remove a third party's taint", weight: 8, aimed: 0.7, strike: editing(toggleTaint) },
  { name: "add or remove a third party's label", weight: 4, aimed: 0.5, strike: editing(toggleLabel) },
  { name: 'make a node not-ready', weight: 3, aimed: 0.8, strike: editing(makeNotReady) },
  {
    name: 'replace a node',
    weight: 5,
    aimed: 0.5,
    async strike(stage, random, aimedAt) {
      const name = CHURNING.includes(aimedAt) ? aimedAt : random.pick(CHURNING);
      const deleted = await stage.cluster.api.delete(ref('Node', name));
      stage.restore(cast.node(poolOf(name), name, random.chance(0.5)), random.below(2000));
      return deleted !== undefined;
    },
  },
  {
    name: 'strand an agent, or let it back',
    weight: 4,
    aimed: 0,
    async strike({ cluster }, random) {
      const name = random.pick(cast.STARTUP_NODES);
      await editNode(cluster, name, (node) => setStranding(node, !hasTaint(node, cast.STRANDING)));
      const pods = cluster.podsOf(cast.cni).filter(({ spec }) => spec.nodeName === name);
      await Promise.all(pods.map((pod) => cluster.api.delete(pod)));
    },
  },
  {
    name: 'replace a node that has a startup taint',
    weight: 3,
    aimed: 0,
    async strike(stage, random) {
      const name = random.pick(cast.STARTUP_NODES);
      const deleted = await stage.cluster.api.delete(ref('Node', name));
      stage.restore(cast.startupNode(name, random.chance(0.5)), 1000 + random.below(1000));
      return deleted !== undefined;
    },
  },
  {
    name: 'fail a condition on many nodes, and heal it on others',
    weight: 6,
    aimed: 0,
    strike: (stage, random) => reportHealth(stage, () => random.chance(0.3)),
  },
  {
    name: 'delete a marker',
    weight: 3,
    aimed: 1,
    async strike({ cluster }, random, aimedAt) {
      const markers = await cluster.api.list('LimitRange');
      const marker = markers.find((one) => nodesOfMarker(one).includes(aimedAt)) ?? random.pick(markers);
      return marker !== undefined && cluster.api.delete(marker);
    },
  },
];
