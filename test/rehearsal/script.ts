// What one rehearsal plays: a random cluster with its policies, and a random change of those.
import * as o from '../support/objects.ts';
import { FOREIGN, HOST, POOLS, poolTaint, randomDisk, randomNodes, randomSpec, times } from './world.ts';

/** The last has not opted in. */
export const NAMESPACES = ['shop', 'data', 'legacy'];
const EFFECTS = ['NoSchedule', 'NoSchedule', 'NoSchedule', 'NoExecute', 'PreferNoSchedule'];

function randomWorkloads(random, id, nodes) {
  const [workloads, disks] = [[], []];
  for (let i = 0, count = random.between(3, 7); i < count; i++) {
    const [app, namespace] = [`w${id}-${i}`, random.pick([...NAMESPACES.slice(0, 2), ...NAMESPACES])];
    const make = random.pick([o.deployment, o.deployment, o.deployment, o.deployment, o.statefulSet, o.daemonSet]);
    const others = workloads.map(({ metadata }) => ({ app: metadata.name, namespace: metadata.namespace }));
    const pod = randomSpec(random, { app, others, namespaces: NAMESPACES }, { isDaemon: make === o.daemonSet });
    const spec = { replicas: random.pick([1, 1, 2, 2, 3, 3, 4, 6]) };
    if (make === o.statefulSet) spec.podManagementPolicy = 'Parallel';
    if (make === o.statefulSet && random.chance(0.6)) {
      disks.push(randomDisk(random, namespace, app, nodes));
      Object.assign(pod, { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: app } }] });
      spec.replicas = 1;
    }
    const daemonSpec = random.chance(0.15) ? { updateStrategy: { type: 'OnDelete' } } : {};
    workloads.push(
      make(namespace, app, {
        ...pod,
        labels: { tier: random.pick(['front', 'back']) },
        spec: make === o.daemonSet ? daemonSpec : spec,
      }),
    );
  }
  return { workloads, disks };
}

function randomEntries(random, workloads) {
  const placement = () => random.pick([undefined, undefined, undefined, 'Required', 'Preferred']);
  if (random.chance(0.25)) return [{ namespace: random.pick(NAMESPACES), placement: placement(), optional: true }];
  const isDaemon = ({ kind }) => kind === 'DaemonSet';
  return workloads
    .filter((one) => random.chance(isDaemon(one) ? 0.75 : 0.4))
    .map((one) => o.entryFor(one, { placement: isDaemon(one) ? undefined : placement() }));
}

const selecting = (pool) => ({ matchLabels: { pool } });

function randomPolicy(random, name, workloads) {
  const [pool, fallback] = [random.pick(POOLS), { timeoutSeconds: 2 }];
  const agents = workloads.filter(({ kind }) => kind === 'DaemonSet').map((one) => o.entryFor(one));
  if (agents.length > 0 && random.chance(0.15)) {
    const nodeSelector = { matchExpressions: [{ key: HOST, operator: 'Exists' }] };
    return o.policy(name, {
      nodeSelector,
      taintManagement: 'External',
      taints: [{ operator: 'Exists' }],
      workloads: agents,
    });
  }
  if (agents.length > 0 && random.chance(0.1)) {
    const [taints, until] = [[{ key: 'gate', effect: 'NoSchedule' }], { mode: 'Continuous', workloads: 'Ready' }];
    return o.policy(name, { nodeSelector: selecting(pool), taints, until, workloads: agents.slice(0, 1), fallback });
  }
  const spec = { nodeSelector: selecting(pool), workloads: randomEntries(random, workloads), fallback };
  if (random.chance(0.1)) return o.policy(name, { ...spec, taintManagement: 'External', taints: [FOREIGN] });
  return o.policy(name, {
    ...spec,
    taints: [poolTaint(pool, random.pick(EFFECTS))],
    nodeLabels: random.chance(0.2) ? { tier: 'gold' } : undefined,
  });
}

function edited(random, policy, workloads) {
  const spec = structuredClone(policy.spec);
  const [taint] = spec.taints;
  const edits = [
    () => (spec.nodeSelector = selecting(random.pick(POOLS))),
    () => spec.until || !taint.key || (spec.workloads = randomEntries(random, workloads)),
    () => spec.until || spec.workloads.splice(random.below(spec.workloads.length), 1),
    () => taint.key && (taint.value = 'other'),
    () => taint.key && !spec.until && (taint.effect = random.pick(EFFECTS)),
    () => (spec.nodeLabels = spec.nodeLabels ? undefined : { tier: 'gold' }),
    () =>
      spec.workloads.forEach(
        (entry) => entry.kind === 'DaemonSet' || (entry.placement = entry.placement ? undefined : 'Required'),
      ),
  ];
  times(random.between(1, 2), () => random.pick(edits)());
  return { ...policy, spec };
}

/** The policy with a ban or with `exclusive: Enforce`, as far as it can have those. */
function stricter(random, policy, workloads) {
  const spec = structuredClone(policy.spec);
  const mayEnforce = !spec.until && spec.taints.some(({ key, effect }) => key && effect !== 'PreferNoSchedule');
  if (mayEnforce && random.chance(0.6)) return { ...policy, spec: { ...spec, exclusive: 'Enforce' } };
  const banned = random.chance(0.25)
    ? { namespace: random.pick(NAMESPACES), optional: true }
    : o.entryFor(random.pick(workloads));
  return { ...policy, spec: { ...spec, workloads: [...spec.workloads, { ...banned, placement: 'Never' }] } };
}

/** Bans and exclusive pools matter only to workloads that tolerate the taints, so more of those are made to. */
function withStricterPolicies(random, script) {
  const { workloads, before, after } = script;
  for (const { spec } of workloads.filter(() => random.chance(0.4)))
    spec.template.spec.tolerations = [random.pick([{ key: 'dedicated' }, { effect: 'NoSchedule' }])].map((one) => ({
      ...one,
      operator: 'Exists',
    }));
  const tighten = (policies, chance) =>
    policies.map((one) => (random.chance(chance) ? stricter(random, one, workloads) : one));
  return { ...script, before: tighten(before, 0.25), after: tighten(after, 0.7) };
}

export function randomScript(random, id) {
  const script = plainScript(random, id);
  return random.chance(0.4) ? withStricterPolicies(random, script) : script;
}

export function plainScript(random, id) {
  const nodes = randomNodes(random, id);
  const { workloads, disks } = randomWorkloads(random, id, nodes);
  const before = times(random.pick([0, 0, 1, 1, 2]), (i) => randomPolicy(random, `p${id}-${i}`, workloads));
  const [first, ...others] = before;
  const change = first ? random.pick(['new', 'edit', 'edit', 'edit', 'deletion']) : 'new';
  const after = {
    new: () => [...before, randomPolicy(random, `p${id}-new`, workloads)],
    edit: () => [edited(random, first, workloads), ...others],
    deletion: () => others,
  }[change]();
  return {
    nodes,
    disks,
    workloads,
    before,
    after,
    /** Someone taints this node by hand once the pods run. */
    lateTaint: random.chance(0.08) ? random.pick(nodes).metadata.name : undefined,
    isOneByOne: random.chance(0.25),
  };
}
