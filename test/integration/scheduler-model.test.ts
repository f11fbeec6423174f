// The model of the scheduler, against the scheduler. An extender is told which nodes have passed every filter, and refuses
// them all, so each probe pod gives a verdict on every node and changes nothing.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import t from 'tap';
import { readCatalog } from '../../cli/cluster/catalog.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { withRuntimeClass } from '../../shared/decide/kubernetes/filters/runtime-class.ts';
import { doubtOf } from '../../shared/decide/kubernetes/scheduler.ts';
import { entryTo } from '../../shared/decide/windows/entry.ts';
import { NAMESPACES, NODES, PODS, readAll } from '../../shared/kube/resources.ts';
import {
  POOLS,
  RUNTIME_CLASS,
  addDisk,
  poolTaint,
  randomDisk,
  randomNodes,
  randomSpec,
  times,
} from '../rehearsal/world.ts';
import * as o from '../support/objects.ts';
import { seeded } from '../support/random.ts';
import { ownClusterFor } from '../support/setup.ts';

const SEED = Number(process.env.TAINTKEEPER_TEST_SEED ?? 1);
const ROUNDS = 2 * Number(process.env.TAINTKEEPER_TEST_ROUNDS ?? 4);
const PROBES = 40;

const feasible = new Map();
const extender = createServer(async (request, response) => {
  const { Pod, NodeNames } = await json(request);
  feasible.set(Pod.metadata.uid, NodeNames.sort());
  response.end(JSON.stringify({ NodeNames: [] }));
}).listen(0, '127.0.0.1');
extender.keepAliveTimeout = 0;
await once(extender, 'listening');
t.teardown(() => extender.close().closeAllConnections());

const extenders = [
  { urlPrefix: `http://127.0.0.1:${extender.address().port}`, filterVerb: 'filter', nodeCacheCapable: true },
];
const cluster = await ownClusterFor(t, { schedulerConfig: { extenders }, tolerationPlugin: false });
const { api, mirror, plane } = cluster;
await api.create(RUNTIME_CLASS);

async function schedulerTakes(manifest) {
  const probe = await api.create(manifest);
  await cluster.until(
    'the probe is tried',
    () => mirror.hasSeen(probe) && o.conditionOf(mirror.get(probe), 'PodScheduled'),
  );
  await api.delete(probe);
  return feasible.get(probe.metadata.uid) ?? [];
}

async function addRandomCluster(random, id) {
  const namespaces = [await cluster.addNamespace(), await cluster.addNamespace()];
  const nodes = randomNodes(random, id);
  for (const node of nodes) {
    await api.create(node);
    const added = random.chance(0.25)
      ? [poolTaint(random.pick(POOLS), random.pick(['NoSchedule', 'PreferNoSchedule']))]
      : [];
    await cluster.setTaints(node, () => [...(node.spec.taints ?? []), ...added]);
  }
  await addDisk(cluster, randomDisk(random, namespaces[0], `disk-${id}`, nodes));
  const others = times(4, (i) => ({ app: `app-${i}`, namespace: namespaces[i % 2] }));
  const podOf = (name, more) => {
    const { app, namespace } = random.pick(others);
    // Only a kubelet reads spec.os.
    const spec = { ...randomSpec(random, { app, others, namespaces }, more), os: undefined };
    const volumes =
      namespace === namespaces[0] && random.chance(0.2)
        ? [{ name: 'data', persistentVolumeClaim: { claimName: `disk-${id}` } }]
        : undefined;
    return o.pod(namespace, name, { ...spec, volumes, labels: { app, tier: random.pick(['front', 'back']) } });
  };
  for (const resident of times(random.between(4, 20), (i) => podOf(`resident-${i}`)))
    await api.create({ ...resident, spec: { ...resident.spec, nodeName: random.pick(nodes).metadata.name } });
  return times(PROBES, (i) => podOf(`probe-${i}`, { boost: 2 }));
}

await t.test('each filter rules out the nodes that the scheduler does', async (t) => {
  const seen = new Set();
  for (let round = 0; round < ROUNDS; round++) {
    const probes = await addRandomCluster(seeded(SEED * 100_003 + round), round);
    const [nodes, namespaces, pods] = await Promise.all(
      [NODES, NAMESPACES, PODS].map((kind) => readAll(plane.client, kind)),
    );
    const catalog = await readCatalog(plane.client);
    const view = Cluster.of({ nodes, namespaces, pods }, new PolicySet([]), { catalog });
    const model = view.scheduler();
    for (const manifest of probes) {
      const pod = withRuntimeClass(PODS.parse(manifest), catalog);
      const verdictOn = (node) => {
        const entry = entryTo(pod, node, view);
        return (entry === 'Open' ? model.crowdedOut(pod, node) : entry)?.filter ?? doubtOf(pod, view.site) ?? 'Fits';
      };
      const expected = nodes.flatMap((node) => (verdictOn(node) === 'Fits' ? node.name : [])).sort();
      for (const node of nodes) seen.add(verdictOn(node));
      // The scheduler's caches may be a moment behind.
      let found;
      await mirror
        .until('they agree', async () => (found = await schedulerTakes(manifest)).join() === expected.join())
        .catch(() => undefined);
      t.same(found, expected, `round ${round}, ${manifest.metadata.name}`, { spec: manifest.spec });
    }
    await cluster.reset();
  }
  t.same([...seen].sort(), [
    'AbsentResource',
    'Cordon',
    'Fits',
    'HostPorts',
    'NodeAffinity',
    'PodAffinity',
    'Resources',
    'Taints',
    'TopologySpread',
    'Volumes',
  ]);
});
