// Random pods against enforced pools, with the real scheduler as the judge. Before the pools are enforced, a copy of each pod
// is held to each of their nodes, which shows whether it could get in. Afterwards the pod itself is created.
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import t from 'tap';
import { isRefusal } from '../../shared/kube/api-error.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import { SEED } from '../support/arbitrary.ts';
import * as o from '../support/objects.ts';
import { otherWebhook } from '../support/other-webhook.ts';
import { seeded } from '../support/random.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const [ROUNDS, PODS] = [Number(process.env.TAINTKEEPER_TEST_ROUNDS ?? 3), 70];
const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
await kit.startBoth();

const VALUES = { pool: ['gpu', 'db', 'web'], zone: ['a', 'b'], disk: ['ssd', 'hdd'] };
const TAINTS = {
  gpu: { key: 'gpu', value: 'yes', effect: 'NoSchedule' },
  db: { key: 'dedicated', value: 'db', effect: 'NoSchedule' },
};
const FOREIGN = { key: 'spot', effect: 'NoSchedule' };
const LATE = 'example.com/tolerates-late';
const GATE = [{ name: 'example.com/wait' }];
const HOSTNAME = 'kubernetes.io/hostname';

function drawWorld(random) {
  const some = (most, draw) => Array.from({ length: random.below(most + 1) }, draw);
  const nodes = ['gpu', 'gpu', 'gpu', 'db', 'web', 'web'].map((pool, i) => ({
    name: `node-${i}`,
    labels: {
      pool,
      zone: i === 0 ? 'a' : random.pick(VALUES.zone),
      ...(random.chance(0.6) && { disk: random.pick(VALUES.disk) }),
    },
    taints: i > 0 && random.chance(0.25) ? [FOREIGN] : undefined,
  }));
  const requirement = () => {
    const [key, operator] = [
      random.pick(Object.keys(VALUES)),
      random.pick(['In', 'In', 'NotIn', 'Exists', 'DoesNotExist']),
    ];
    return { key, operator, ...(operator.endsWith('In') && { values: [random.pick(VALUES[key])] }) };
  };
  const toleration = () => {
    const taint = random.pick([TAINTS.gpu, TAINTS.gpu, TAINTS.db, FOREIGN]);
    const forms = [
      o.tolerationFor(taint),
      { key: taint.key, operator: 'Exists' },
      { ...o.tolerationFor(taint), value: 'other' },
    ];
    return random.pick([
      ...forms,
      { operator: 'Exists' },
      { operator: 'Exists', effect: random.pick(['NoSchedule', 'NoExecute']) },
    ]);
  };
  const label = () => {
    const key = random.pick(Object.keys(VALUES));
    return { [key]: random.pick(VALUES[key]) };
  };
  const pod = () => {
    const way = random.pick(['plain', 'plain', 'plain', 'nodeName', 'class', 'added', 'late']);
    return {
      way,
      isOptedIn: random.chance(0.5),
      role: random.pick(['stranger', 'stranger', 'stranger', 'listed', 'guest']),
      owner: random.pick([undefined, undefined, 'ReplicaSet', 'DaemonSet', 'Node']),
      extra: toleration(),
      spec: {
        tolerations: some(2, toleration),
        ...(way === 'nodeName' && { nodeName: random.pick(nodes).name }),
        ...(way === 'class' && { runtimeClassName: 'tolerant' }),
        ...(way !== 'nodeName' && random.chance(0.3) && { nodeSelector: label() }),
        ...(way !== 'nodeName' &&
          random.chance(0.4) &&
          o.requiring([requirement(), ...some(1, requirement)], ...some(1, () => [requirement()]))),
      },
    };
  };
  const gpu = { pool: 'gpu', ...(random.chance(0.5) && { zone: 'a' }) };
  return { nodes, pools: { gpu, db: { pool: 'db' } }, guests: label(), pods: Array.from({ length: PODS }, pod) };
}

const has = (labels, wanted) => Object.entries(wanted).every(([key, value]) => labels[key] === value);

/** The node that the scheduler gives the pod, if any. */
async function nodeOf(pod) {
  const { spec } = await cluster.until('it has been tried', () => {
    const seen = cluster.mirror.get(pod);
    return seen && (seen.spec.nodeName || o.conditionOf(seen, 'PodScheduled')?.reason === 'Unschedulable') && seen;
  });
  return spec.nodeName;
}

await api.create({
  kind: 'RuntimeClass',
  metadata: { name: 'tolerant' },
  handler: 'runc',
  scheduling: { tolerations: [o.tolerationFor(TAINTS.gpu)] },
});
const totals = { refused: 0, steered: 0, untouched: 0, listed: 0 };

for (let round = 0; round < ROUNDS; round++) {
  await story(
    t,
    cluster,
    `seed ${SEED}, round ${round}: no intruder gets in, and no other pod is touched`,
    async (t) => {
      const { nodes, pools, guests, pods } = drawWorld(seeded(SEED + round));
      await Promise.all(nodes.map(({ name, ...options }) => cluster.addNode(name, { ...options, pods: '1000' })));
      const namespaces = [await cluster.addNamespace({ optedIn: false }), await cluster.addNamespace()];
      const listing = (role) =>
        namespaces.map((namespace) => ({ namespace, podSelector: { matchLabels: { role } }, optional: true }));
      const common = { fallback: { mode: 'None' } };
      const policies = await Promise.all([
        ...Object.entries(pools).map(([name, matchLabels]) =>
          cluster.addPolicy(name, {
            ...common,
            nodeSelector: { matchLabels },
            taints: [TAINTS[name]],
            workloads: name === 'gpu' ? listing('listed') : [],
          }),
        ),
        cluster.addPolicy('guests', {
          nodeSelector: { matchLabels: guests },
          taintManagement: 'External',
          taints: [TAINTS.gpu],
          workloads: listing('guest'),
        }),
      ]);
      await cluster.admits(
        o.pod(namespaces[1], 'probe', { labels: { role: 'guest' } }),
        (pod) => o.tolerationsOf(pod).length > 0,
      );
      const probe = await api.create(o.pod(namespaces[0], 'probe'));
      const addLate = ({ operation, object: { metadata, spec } }) => {
        const late = operation === 'CREATE' && JSON.parse(metadata.annotations?.[LATE] ?? 'null');
        return late && !spec.tolerations.some((one) => isDeepStrictEqual(one, late))
          ? [{ op: 'add', path: '/spec/tolerations/-', value: late }]
          : [];
      };
      await otherWebhook(cluster, kit.certificate, probe, addLate, { operations: ['CREATE', 'UPDATE'] });

      const isForbidden = ({ labels }, { role }) =>
        Object.values(pools).some((pool) => has(labels, pool)) &&
        !(role === 'listed' && has(labels, pools.gpu)) &&
        !(role === 'guest' && has(labels, guests));
      function manifestOf({ way, isOptedIn, role, owner, extra, spec }, name, more) {
        const pod = o.pod(namespaces[Number(isOptedIn)], name, {
          labels: { role },
          ...spec,
          ...(way === 'added' && { schedulingGates: GATE }),
          ...more,
        });
        if (way === 'late') pod.metadata.annotations = { [LATE]: JSON.stringify(extra) };
        // The garbage collector leaves alone an owner of a kind that it cannot look up.
        const apiVersion = owner === 'Node' ? 'v9' : 'apps/v9';
        if (owner)
          pod.metadata.ownerReferences = [{ apiVersion, kind: owner, name: 'owner', uid: 'owner', controller: true }];
        return pod;
      }
      async function create(drawn, name, more) {
        const pod = await api.create(manifestOf(drawn, name, more));
        if (drawn.way !== 'added') return pod;
        return api.update(pod, ({ spec }) =>
          Object.assign(spec, { tolerations: [...spec.tolerations, drawn.extra], schedulingGates: undefined }),
        );
      }

      const couldGetIn = await pMap(
        pods,
        async (drawn, i) => {
          const forbidden = nodes.filter((node) => isForbidden(node, drawn));
          if (drawn.way === 'nodeName') return forbidden.some(({ name }) => name === drawn.spec.nodeName);
          async function fitsOne(among, id, tolerations = drawn.spec.tolerations) {
            const copies = among.map(({ name }) =>
              create(drawn, `${id}-${i}-${name}`, {
                tolerations,
                nodeSelector: { ...drawn.spec.nodeSelector, [HOSTNAME]: name },
              }),
            );
            return (await Promise.all((await Promise.all(copies)).map(nodeOf))).some(Boolean);
          }
          if (await fitsOne(forbidden, 'copy')) return true;
          // A pod that has no node waits, and gets in once someone else's taint has gone.
          const closed = forbidden.filter(({ taints }) => taints);
          const later = await fitsOne(closed, 'later', [...drawn.spec.tolerations, o.tolerationFor(FOREIGN)]);
          return later && !(await nodeOf(await create(drawn, `free-${i}`)));
        },
        { concurrency: 8 },
      );
      await Promise.all(namespaces.map((name) => api.deleteAll('Pod', name)));
      await api.create(o.pod(namespaces[0], 'probe'));
      for (const { metadata } of policies.slice(0, 2)) {
        await cluster.editPolicy(ref('TaintPolicy', metadata.name), { exclusive: 'Enforce' });
        const nodeName = metadata.name === 'gpu' ? 'node-0' : 'node-3';
        await cluster.refuses('an intruder', () => api.create(o.pod(namespaces[0], 'named', { nodeName }), DRY_RUN));
      }

      const faults = await pMap(
        pods,
        async (drawn, i) => {
          const pod = await create(drawn, `pod-${i}`).catch((error) =>
            isRefusal(error) ? undefined : Promise.reject(error),
          );
          const isSteered = pod?.metadata.annotations?.[o.STEERED] !== undefined;
          const node = pod && (await nodeOf(pod).then((name) => nodes.find((one) => one.name === name)));
          totals[pod ? (isSteered ? 'steered' : 'untouched') : 'refused'] += 1;
          if (node?.labels.pool === 'gpu' && drawn.role !== 'stranger') totals.listed += 1;
          const maySteer =
            drawn.isOptedIn &&
            ['plain', 'class', 'late'].includes(drawn.way) &&
            !['DaemonSet', 'Node'].includes(drawn.owner);
          const fault =
            (node && isForbidden(node, drawn) && `got onto ${node.name}`) ||
            (couldGetIn[i] && pod && !isSteered && 'could get in, and was left alone') ||
            (!couldGetIn[i] && (!pod || isSteered) && 'could not get in, and was touched') ||
            (maySteer && !pod && 'was refused, and not steered');
          return fault ? { fault, drawn } : [];
        },
        { concurrency: 8 },
      );
      t.same(faults.flat(), []);
    },
  );
}

await t.test('the pods had every fate', async (t) => {
  t.comment(JSON.stringify(totals));
  for (const [fate, count] of Object.entries(totals)) t.ok(count > 0, fate);
});
