// The soak's pools, policies and workloads. The observer knows them too, and nothing else about the run.
//
// The gated pool is for windows. Its policy is never deleted, and a node there is not-ready whenever the soak itself
// has left it without the policy's taint, so a bystander can only ever get in through a fault of taintkeeper's.
// The startup pool is for `until`. Its nodes are tainted until an agent is Ready, and that agent is sometimes kept off.
// The limited pool is for `limits`. A condition fails there, on more nodes than may be tainted.
// The edge pool is for injection. It has no bystanders, so its policy and taints may come and go.
// The shared pool is for edits. Three teams' policies list the same key there, and anything in them may change.
// The reserved pool is exclusive. Prowlers, which no policy lists, keep trying to get in.
import * as o from '../support/objects.ts';

export const [OPTED_IN, HIDDEN, CROWD] = ['opted-in', 'hidden', 'crowd'];

/** Changes with each write that the soak makes to a node. Any other write is taintkeeper's. */
export const STAMP = 'soak.example/write';
/** On a DaemonSet: the tolerations that its owner wrote, in order. */
export const DECLARED = 'soak.example/tolerations';
/** On a node: which of the policies' taints and labels it registered with. Admission may have added others. */
export const REGISTERED = 'soak.example/registered';
/** On a node: the taint that the soak's last write removed. Admission may have put it back in that very write. */
export const REMOVED = 'soak.example/removed';

export const GATE = { key: 'gate', value: 'v0', effect: 'NoSchedule' };
export const EDGE = { key: 'edge', value: 'v0', effect: 'NoSchedule' };
export const EVICT = { key: 'evict', value: 'v0', effect: 'NoExecute' };
/** Both policies want these two, and some nodes register with them. */
export const DEDICATED = { key: 'dedicated', value: 'yes', effect: 'NoSchedule' };
export const TIER = 'tier';
/** The startup pool's taint, and someone else's that no workload tolerates. */
export const STARTING = { key: 'starting', effect: 'NoSchedule' };
export const STRANDING = { key: 'stranger.example/fpga', effect: 'NoSchedule' };
export const FAULTY = { key: 'faulty', effect: 'NoExecute' };
export const SHARED = { key: 'shared', value: 'v0', effect: 'NoExecute' };
/** Only the first team lists this one, so nothing but that team's limit decides how many nodes have it. */
export const METERED = { key: 'metered', effect: 'PreferNoSchedule' };
export const NOT_READY = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };

export const isPolicyKey = ({ key }) =>
  [GATE, EDGE, EVICT, DEDICATED, STARTING, FAULTY, SHARED, METERED].some((taint) => taint.key === key);

/** Every workload tolerates the third party's taints, so they stop neither a window nor a bystander. */
export const VENDOR_KEYS = ['vendor.example/a', 'vendor.example/b', 'vendor.example/c'];
const vendorTolerations = () => VENDOR_KEYS.map((key) => ({ key, operator: 'Exists' }));

const placed = (pool) => ({ nodeSelector: pool && { pool }, tolerations: vendorTolerations() });
const deployment = (namespace, name, pool, replicas, more) =>
  o.deployment(namespace, name, { ...placed(pool), spec: { replicas }, ...more });
function daemonSet(namespace, name, pool) {
  const object = o.daemonSet(namespace, name, placed(pool));
  object.metadata.annotations = { [DECLARED]: JSON.stringify(vendorTolerations()) };
  return object;
}

export const dns = daemonSet(OPTED_IN, 'dns');
export const logs = daemonSet(OPTED_IN, 'logs', 'edge');
export const exporter = daemonSet(OPTED_IN, 'exporter', 'edge');
export const router = deployment(OPTED_IN, 'router', 'edge', 2);
export const agent = daemonSet(HIDDEN, 'agent', 'gated');
export const relay = deployment(HIDDEN, 'relay', 'gated', 1);

export const URGENT = { kind: 'PriorityClass', metadata: { name: 'urgent' }, value: 1000 };
export const bystanders = deployment(CROWD, 'bystander', 'gated', 5);
/** Fits on a node that has a resident only by preempting it. */
export const preemptor = deployment(CROWD, 'preemptor', 'gated', 1, { cpu: '40', priorityClassName: 'urgent' });
export const foreign = daemonSet(CROWD, 'foreign', 'gated');
export const resident = (nodeName) =>
  o.pod(CROWD, `resident-${nodeName}`, { ...placed(), labels: { app: 'resident' }, cpu: '40', nodeName });

/** By the name of the pool, which is also its policy's. `guest` is added to the policy and removed again. */
export const POOLS = {
  gated: {
    taint: GATE,
    lasting: ['gated-1', 'gated-2'],
    churning: ['gated-3', 'gated-4', 'gated-5', 'gated-6'],
    members: [dns, agent, relay],
    guest: daemonSet(HIDDEN, 'gated-guest', 'gated'),
  },
  edge: {
    taint: EDGE,
    lasting: ['edge-1', 'edge-2'],
    churning: ['edge-3'],
    members: [dns, logs, exporter, router],
    guest: daemonSet(OPTED_IN, 'edge-guest', 'edge'),
  },
};

export function policy(pool, more = []) {
  const { taint, members, guest } = POOLS[pool];
  return o.policy(pool, {
    nodeSelector: { matchLabels: { pool } },
    taints: [taint, DEDICATED, ...more],
    nodeLabels: { [TIER]: pool },
    workloads: [...members, guest].map((workload) => o.entryFor(workload)),
    fallback: { timeoutSeconds: 3, maxOpenNodes: 2 },
  });
}

/** The API server adds the not-ready taint. */
export function node(pool, name, isPreconfigured) {
  const vendor = { key: VENDOR_KEYS[0], value: 'registered', effect: 'PreferNoSchedule' };
  return o.node(name, {
    labels: { pool, ...(isPreconfigured && { [TIER]: pool }) },
    annotations: { [REGISTERED]: isPreconfigured ? `${o.taintText(DEDICATED)},${TIER}=${pool}` : '' },
    taints: isPreconfigured ? [DEDICATED, vendor] : [vendor],
  });
}

export const STARTUP_NODES = ['startup-1', 'startup-2'];
export const cni = daemonSet(OPTED_IN, 'cni', 'startup');
export const startupPolicy = o.policy('startup', {
  nodeSelector: { matchLabels: { pool: 'startup' } },
  taints: [STARTING],
  workloads: [o.entryFor(cni)],
  until: { mode: 'Continuous', workloads: 'Ready' },
});
export const startupNode = (name, isStranded) =>
  o.node(name, { labels: { pool: 'startup' }, taints: [STARTING, ...(isStranded ? [STRANDING] : [])] });

export const LIMITED_NODES = ['limited-1', 'limited-2', 'limited-3', 'limited-4', 'limited-5'];
export const MAX_FAULTY = 2;
export const HEALTHY = { type: 'Healthy', status: 'True' };
export const limitedPolicy = o.policy('limited', {
  nodeSelector: { matchLabels: { pool: 'limited' } },
  taints: [FAULTY],
  until: { mode: 'Continuous', conditions: [HEALTHY] },
  limits: { maxTaintedNodes: MAX_FAULTY, nodesPerMinute: 600 },
});
export const limitedNode = (name) => o.node(name, { labels: { pool: 'limited' }, conditions: [HEALTHY] });

/** Each is the name of a namespace and of a policy. */
export const TEAMS = ['team-a', 'team-b', 'team-c'];
export const SHARED_NODES = ['shared-1', 'shared-2', 'shared-3', 'shared-4'];
export const SIDES = ['left', 'right'];
export const sharedNode = (name, index) => o.node(name, { labels: { pool: 'shared', side: SIDES[index % 2] } });
export const workloadsOf = (team) => [
  daemonSet(team, `${team}-agent`, 'shared'),
  deployment(team, `${team}-app`, 'shared', 2),
];

/** The first two teams keep the taint. The third is their guest. */
export const teamPolicy = (team) =>
  o.policy(team, {
    nodeSelector: { matchLabels: { pool: 'shared' } },
    taintManagement: team === TEAMS[2] ? 'External' : 'Managed',
    taints: team === TEAMS[0] ? [SHARED, METERED] : [SHARED],
    workloads: workloadsOf(team).map((workload) => o.entryFor(workload)),
    fallback: { timeoutSeconds: 3 },
  });

export const RESERVED = { key: 'reserved', value: 'yes', effect: 'NoSchedule' };
export const RESERVED_NODES = ['reserved-1', 'reserved-2'];
/** Only the first has opted in. The validating webhook fails closed for these two, and sees no others. */
export const PROWLERS = ['prowlers-in', 'prowlers-out'];
export const reservedNode = (name) => o.node(name, { labels: { pool: 'reserved' }, taints: [RESERVED] });
export const withTheKey = () => [...vendorTolerations(), o.tolerationFor(RESERVED)];
export const tenant = deployment(PROWLERS[0], 'tenant', 'reserved', 2);
export const reservedPolicy = o.policy('reserved', {
  nodeSelector: { matchLabels: { pool: 'reserved' } },
  taintManagement: 'External',
  taints: [RESERVED],
  exclusive: 'Enforce',
  workloads: [o.entryFor(tenant)],
});
/** Its operator keeps reverting the affinity that steers it away. */
export const scanner = o.daemonSet(PROWLERS[0], 'scanner', {
  nodeSelector: { pool: 'reserved' },
  tolerations: withTheKey(),
});
scanner.metadata.annotations = { [DECLARED]: JSON.stringify(withTheKey()) };
