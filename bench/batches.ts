// How long windows take to cover a pool, and to cover it again after a rollout.
import { pause } from '../shared/time.ts';
import { ref } from '../test/support/api.ts';
import * as o from '../test/support/objects.ts';
import { install } from '../test/support/servers.ts';
import { isLifted } from '../test/support/windows.ts';
import { inParallel, limitRow, ratioRow, timed } from './measure.ts';
import { times } from './objects.ts';

const PATIENCE_MS = 900_000;
const BYSTANDERS = 20;
/** A little more than the scheduler's longest backoff. */
const SETTLING_MS = 11_000;
const SURGE = { updateStrategy: { rollingUpdate: { maxSurge: '10%', maxUnavailable: 0 } } };

export async function benchBatches(cluster, { node }) {
  const { api, mirror } = cluster;
  const kit = await install(cluster);
  await mirror.follow('Node', 'Pod', 'DaemonSet', 'LimitRange');
  await kit.startWebhook({ node });
  const reconciler = await kit.startReconciler({ node, flags: ['--disarm-delay=2s', '--lease-duration=15s'] });
  const [namespace, others] = [
    await cluster.addNamespace({ optedIn: false }),
    await cluster.addNamespace({ optedIn: false }),
  ];
  const strays = new Set();
  let longestOpenMs = 0;

  /** Resolves once this many of the DaemonSet's pods with that image are bound. It counts events, to stay out of the way. */
  function bound({ metadata }, image, count) {
    const uids = new Set();
    return new Promise((resolve) => {
      mirror.on('Pod', function listener(pod) {
        if (pod?.spec.nodeName && pod.metadata.labels?.app === metadata.name && pod.spec.containers[0].image === image)
          uids.add(pod.metadata.uid);
        if (uids.size === count) resolve(mirror.off('Pod', listener));
      });
    });
  }
  const openedAt = new Map();
  mirror.on('Node', (one) => {
    const name = one?.metadata.name;
    if (isLifted(one) && !openedAt.has(name)) openedAt.set(name, performance.now());
    if (isLifted(one) || !openedAt.has(name)) return;
    longestOpenMs = Math.max(longestOpenMs, performance.now() - openedAt.get(name));
    openedAt.delete(name);
  });
  mirror.on('Pod', (pod) => pod?.spec.nodeName && pod.metadata.namespace === others && strays.add(pod.metadata.uid));
  let lastTriedAt = -Infinity;
  mirror.on('Pod', (pod) => pod?.metadata.name.startsWith('stuck-') && (lastTriedAt = performance.now()));
  const calm = () => cluster.until('no marker is left', () => cluster.markers().length === 0, PATIENCE_MS);

  /** Each run has a pool of its own, so that no node is resting from the run before. */
  async function onPool(pool, size, run) {
    const names = times(size, (i) => `${pool}-${i}`);
    await inParallel(names, (name) => cluster.addNode(name, { labels: { pool }, taints: [o.LB] }));
    const agent = await api.create(o.daemonSet(namespace, pool, { nodeSelector: { pool }, spec: SURGE }));
    // New nodes make the scheduler try every waiting pod again, which is no part of what is measured.
    while (performance.now() - lastTriedAt < SETTLING_MS) await pause(100);
    const result = await run(agent, names);
    await api.delete(agent);
    await api.deleteAll('Pod', namespace);
    await api.deleteAll('Node');
    return result;
  }

  const bare = (pool, size = 100) =>
    onPool(pool, size, (agent, names) =>
      timed(async () => {
        for (const name of names) {
          const isBound = bound(agent, 'example/app:1', 1);
          await api.patch(ref('Node', name), { spec: { taints: null } });
          await isBound;
          await api.patch(ref('Node', name), { spec: { taints: [o.LB] } });
        }
      }),
    );

  const cover = (pool, size, fallback) =>
    onPool(pool, size, async (agent) => {
      const crowd = await api.create(
        o.deployment(others, `crowd-${pool}`, { nodeSelector: { pool }, spec: { replicas: BYSTANDERS } }),
      );
      await cluster.until(
        'the bystanders wait',
        () => cluster.podsOf(crowd).filter(isRefused).length === BYSTANDERS,
        PATIENCE_MS,
      );
      const policy = o.policy(pool, {
        nodeSelector: { matchLabels: { pool } },
        workloads: [o.entryFor(agent)],
        fallback,
      });
      const first = await timed(() => Promise.all([bound(agent, 'example/app:1', size), api.create(policy)]));
      await calm();
      const roll = () => api.update(agent, ({ spec }) => (spec.template.spec.containers[0].image = 'example/app:2'));
      const again = await timed(() => Promise.all([bound(agent, 'example/app:2', size), roll()]));
      await calm();
      await Promise.all([cluster.delete(policy), cluster.delete(crowd)]);
      return { first, again };
    });

  const bareMs = await bare('bare');
  const plain = await cover('plain', 100);
  const wide = await cover('wide', 100, { maxOpenNodes: 100 });
  const large = await cover('large', 1000);
  const largeBareMs = await bare('large-bare', 1000);
  const timedOut = await reconciler.metric('taintkeeper_windows_total{outcome="WindowTimedOut"}');
  await cluster.addNode('full', { cpu: '1', taints: [o.LB] });
  await inParallel(
    times(500, (i) => i),
    (i) => api.create(o.pod(others, `gated-${i}`, { schedulingGates: [{ name: 'example.com/queue' }] })),
  );
  await inParallel(
    times(1000, (i) => i),
    (i) => api.create(o.pod(others, `stuck-${i}`, { nodeSelector: { pool: 'elsewhere' } })),
  );
  await cluster.until(
    'all have been tried',
    () => mirror.all('Pod', others).filter(isRefused).length >= 1000,
    PATIENCE_MS,
  );
  const busy = await cover('busy', 100);
  const busyBareMs = await bare('busy-bare');

  const both = (what, ours, [name, theirs], target) => [
    ratioRow(`${what}, at first`, 's', ours.first / 1000, [name, theirs.first / 1000], target),
    ratioRow(`${what}, after a surge rollout`, 's', ours.again / 1000, [name, theirs.again / 1000], target),
  ];
  return [
    ...both(
      'Covering 100 nodes by windows, with 20 bystanders',
      plain,
      ['untaint, wait, taint', { first: bareMs, again: bareMs }],
      { atMost: 3 },
    ),
    ...both('Covering 100 nodes with 500 gated and 1,000 unschedulable pods elsewhere', busy, ['with none', plain], {}),
    ratioRow(
      'Covering 100 nodes among those pods, against the bare loop there',
      's',
      busy.first / 1000,
      ['untaint, wait, taint among those pods', busyBareMs / 1000],
      { atMost: 3 },
    ),
    ...both('Covering 100 nodes with `maxOpenNodes: 100`', wide, ['with 1', plain], { atMost: 1 }),
    ...both('Covering 1,000 nodes', large, ['100 nodes', plain], {}),
    ratioRow(
      'Covering 1,000 nodes, against the bare loop there',
      's',
      large.first / 1000,
      ['untaint, wait, taint on 1,000 nodes', largeBareMs / 1000],
      { atMost: 3 },
    ),
    ratioRow('The bare loop on 1,000 nodes', 's', largeBareMs / 1000, ['100 nodes', bareMs / 1000], {}),
    limitRow('Intruders in those runs', '', strays.size, 0),
    limitRow('Windows that timed out, in the runs without those pods', '', timedOut, 0),
    limitRow('The longest that a node was open in those runs', 's', longestOpenMs / 1000, 5),
  ];
}

const isRefused = (pod) => o.conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable';
