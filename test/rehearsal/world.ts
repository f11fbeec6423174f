// Random nodes and pod specs, with every constraint that the model of the scheduler has. `id` keeps the names of one
// cluster apart from those of the last.
import * as o from '../support/objects.ts';

export const POOLS = ['a', 'b', 'c'];
export const HOST = 'kubernetes.io/hostname';
const [ZONE, OS, GPU] = ['topology.kubernetes.io/zone', 'kubernetes.io/os', 'example.com/gpu'];
export const FOREIGN = { key: 'theirs', value: 'x', effect: 'NoSchedule' };
export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

export function randomNodes(random, id) {
  const nodes = times(random.between(4, 8), (i) => {
    const pool = POOLS[i] ?? random.pick(POOLS);
    const labels = { pool, [OS]: 'linux', ...(random.chance(0.95) && { [ZONE]: `z${random.below(3)}` }) };
    const node = o.node(`n${id}-${i}`, {
      labels,
      cpu: random.pick(['4', '8', '8', '16']),
      pods: random.chance(0.1) ? '6' : '110',
      taints: random.chance(0.08) ? [FOREIGN] : undefined,
    });
    if (pool === 'c') node.status.allocatable[GPU] = '4';
    node.spec.unschedulable = random.chance(0.04);
    return node;
  });
  const special = (name, labels, more) =>
    o.node(`n${id}-${name}`, { labels, taints: [{ key: name, value: 'only', effect: 'NoSchedule' }], ...more });
  return [
    ...nodes,
    ...(random.chance(0.15) ? [special('windows', { [OS]: 'windows' })] : []),
    ...(random.chance(0.1) ? [special('serverless', { [OS]: 'linux' }, { pods: '0' })] : []),
  ];
}

export const poolTaint = (pool, effect = 'NoSchedule', value = pool) => ({ key: 'dedicated', value, effect });

export const RUNTIME_CLASS = {
  kind: 'RuntimeClass',
  metadata: { name: 'sandbox' },
  handler: 'sandbox',
  overhead: { podFixed: { cpu: '500m' } },
  scheduling: { nodeSelector: { pool: 'b' }, tolerations: [o.tolerationFor(poolTaint('b'))] },
};

const among = (key, values, operator = 'In') => ({ matchExpressions: [{ key, operator, values }] });

/** A claim that is bound to a volume which only one node, or one zone, reaches. */
export function randomDisk(random, namespace, name, nodes) {
  const { labels } = random.pick(nodes).metadata;
  const key = labels[ZONE] && random.chance(0.5) ? ZONE : HOST;
  const [common, size] = [{ accessModes: ['ReadWriteOnce'], storageClassName: 'local' }, { storage: '1Gi' }];
  const nodeAffinity = { required: { nodeSelectorTerms: [among(key, [labels[key]])] } };
  return [
    {
      kind: 'PersistentVolume',
      metadata: { name },
      spec: { ...common, capacity: size, local: { path: '/d' }, nodeAffinity, claimRef: { namespace, name } },
    },
    {
      kind: 'PersistentVolumeClaim',
      metadata: { namespace, name },
      spec: { ...common, volumeName: name, resources: { requests: size } },
    },
  ];
}

export async function addDisk(cluster, [volume, claim]) {
  for (const [object, phase] of [
    [volume, 'Available'],
    [claim, 'Bound'],
  ]) {
    await cluster.api.create(object);
    await cluster.until(
      `the ${object.kind} is ${phase}`,
      async () => (await cluster.api.get(object)).status.phase === phase,
    );
  }
}

function randomTerm(random, { app, others, namespaces }, isOwn) {
  const other = isOwn || others.length === 0 ? { app } : random.pick(others);
  const scope = other.namespace
    ? random.pick([{ namespaces: [other.namespace] }, { namespaceSelector: {} }, { namespaces }])
    : random.pick([{}, {}, { namespaceSelector: {} }]);
  return {
    labelSelector: random.chance(0.7) ? { matchLabels: { app: other.app } } : among('app', [other.app, app]),
    topologyKey: random.pick([HOST, HOST, ZONE]),
    ...scope,
  };
}

function randomSpread(random, app, topologyKey) {
  return {
    topologyKey,
    maxSkew: random.pick([1, 1, 2]),
    whenUnsatisfiable: random.chance(0.9) ? 'DoNotSchedule' : 'ScheduleAnyway',
    ...random.pick([
      ...times(4, () => ({ labelSelector: { matchLabels: { app } } })),
      { labelSelector: {} },
      { labelSelector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] }, matchLabelKeys: ['tier'] },
    ]),
    nodeTaintsPolicy: random.pick([undefined, undefined, 'Honor']),
    nodeAffinityPolicy: random.pick([undefined, undefined, undefined, 'Ignore']),
  };
}

function randomContainers(random, chance) {
  const sized = (name, more) => {
    const cpu = random.pick(['100m', '250m', '500m', '500m', '1', '1', '2', '3']);
    return {
      name,
      image: 'example/app:1',
      resources: { [random.chance(0.8) ? 'requests' : 'limits']: { cpu } },
      ...more,
    };
  };
  const main = random.chance(0.8) ? sized('main') : { name: 'main', image: 'example/app:1', resources: {} };
  if (chance(0.06)) main.resources.limits = { ...main.resources.limits, [GPU]: '1' };
  if (chance(0.1)) {
    const port = random.pick([80, 443]);
    main.ports = [
      {
        containerPort: port,
        hostPort: port,
        protocol: random.pick(['TCP', 'TCP', 'UDP']),
        hostIP: random.pick([undefined, '127.0.0.1', '127.0.0.2']),
      },
    ];
  }
  const inits = times(chance(0.08) ? random.between(1, 2) : 0, (i) =>
    sized(`init-${i}`, random.chance(0.5) && { restartPolicy: 'Always' }),
  );
  return { containers: [main], initContainers: inits };
}

/** `scene` has the pod's `app` label, the `others` that it may refer to, and the `namespaces`. `boost` makes every constraint likelier. */
export function randomSpec(random, scene, { isDaemon = false, boost = 1 } = {}) {
  const chance = (probability) => random.chance(probability * boost);
  const required = (...terms) => ({ [o.REQUIRED]: terms });
  const pools = () => [random.pick(POOLS), random.pick(POOLS)];
  const spec = {
    ...randomContainers(random, chance),
    nodeSelector: chance(0.2) ? random.pick([...POOLS.map((pool) => ({ pool })), { tier: 'gold' }]) : undefined,
    tolerations: chance(0.2)
      ? [
          random.pick([
            { key: 'dedicated', operator: 'Exists' },
            o.tolerationFor(poolTaint(random.pick(POOLS))),
            o.tolerationFor(FOREIGN),
            { operator: 'Exists', effect: 'NoSchedule' },
          ]),
        ]
      : undefined,
    runtimeClassName: chance(0.05) ? RUNTIME_CLASS.metadata.name : undefined,
    os: random.chance(0.08) ? { name: 'linux' } : undefined,
    affinity: {},
  };
  if (spec.runtimeClassName) delete spec.nodeSelector;
  if (chance(0.1)) {
    const term = () =>
      random.pick([among('pool', pools()), among('pool', pools().slice(1), 'NotIn'), among(ZONE, ['z0', 'z1'])]);
    spec.affinity.nodeAffinity = { [o.REQUIRED]: { nodeSelectorTerms: times(random.between(1, 2), term) } };
  }
  if (isDaemon) return spec;
  if (chance(0.15)) spec.affinity.podAntiAffinity = required(randomTerm(random, scene, random.chance(0.7)));
  if (chance(0.08))
    spec.affinity.podAffinity = required(
      ...times(random.pick([1, 1, 2]), () => randomTerm(random, scene, random.chance(0.3))),
    );
  if (chance(0.2)) {
    const keys = random.pick([[HOST], [ZONE], [ZONE], [HOST, ZONE]]);
    spec.topologySpreadConstraints = keys.map((key) => randomSpread(random, scene.app, key));
    const [first] = spec.topologySpreadConstraints;
    if (first.whenUnsatisfiable === 'DoNotSchedule' && random.chance(0.15)) first.minDomains = random.between(2, 4);
  }
  return spec;
}
