// How long a window leaves a node without its taint, and who gets in meanwhile.
import { pause } from '../shared/time.ts';
import { ref } from '../test/support/api.ts';
import * as o from '../test/support/objects.ts';
import { install } from '../test/support/servers.ts';
import { crowd } from '../test/support/windows.ts';
import { inParallel, limitRow, median, ratioRow } from './measure.ts';
import { times } from './objects.ts';

const WINDOWS = 100;
/** For the cluster to come to rest. */
const PACE_MS = 150;

export async function benchWindows(cluster, { node }) {
  const { api, mirror } = cluster;
  const kit = await install(cluster);
  await mirror.follow('Node', 'Pod', 'DaemonSet', 'LimitRange');
  await kit.startWebhook({ node });
  const startReconciler = (delay) =>
    kit.startReconciler({ node, flags: [`--disarm-delay=${delay}`, '--lease-duration=15s'] });
  // The delay comes after the taint is back. A short one lets windows follow each other one at a time, as by default.
  const brisk = await startReconciler('0.1s');
  const namespace = await cluster.addNamespace({ optedIn: false });
  const agent = await api.create(o.daemonSet(namespace, 'agent', { nodeSelector: { agent: 'wanted' } }));
  const [bare, alone, crowded] = ['bare', 'alone', 'crowded'].map((series) => times(WINDOWS, (i) => `${series}-${i}`));
  await inParallel([...bare, ...alone, ...crowded], (name) =>
    cluster.addNode(name, { labels: { pool: bare.includes(name) ? 'bare' : 'lb' }, taints: [o.LB] }),
  );
  await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { maxOpenNodes: 100 } });

  const next = (kind, test) =>
    new Promise((resolve) => {
      const listener = (object) => object && test(object) && mirror.off(kind, listener) && resolve(performance.now());
      mirror.on(kind, listener);
    });
  const isTainted = ({ spec }) => (spec.taints ?? []).some(({ key }) => key === o.LB.key);

  /** As a watch sees it, for both. */
  async function untaintedMs(name, letIn = () => undefined) {
    await pause(PACE_MS);
    const [opened, bound] = [
      next('Node', (one) => one.metadata.name === name && !isTainted(one)),
      next('Pod', ({ spec }) => spec.nodeName === name),
    ];
    const closed = opened.then(() => next('Node', (one) => one.metadata.name === name && isTainted(one)));
    await api.patch(ref('Node', name), { metadata: { labels: { agent: 'wanted' } } });
    await letIn(bound);
    await bound;
    return (await closed) - (await opened);
  }
  const bareLoop = (name) => async (bound) => {
    await pause(PACE_MS);
    await api.patch(ref('Node', name), { spec: { taints: null } });
    await bound;
    await api.patch(ref('Node', name), { spec: { taints: [o.LB] } });
  };

  const spent = { bare: [], alone: [], crowded: [] };
  for (let i = 0; i < WINDOWS; i++) {
    spent.bare.push(await untaintedMs(bare[i], bareLoop(bare[i])));
    spent.alone.push(await untaintedMs(alone[i]));
    await cluster.windowsAreOver();
  }
  await brisk.stop('SIGTERM');
  await startReconciler('2s');
  const { strays } = await crowd({ teardown: () => undefined }, cluster);
  for (const name of crowded) spent.crowded.push(await untaintedMs(name));
  await cluster.windowsAreOver();

  return [
    ratioRow(
      "A window's time without the taint, p50",
      'ms',
      median(spent.alone),
      ['untaint, watch, taint', median(spent.bare)],
      { atMost: 1.5 },
    ),
    ratioRow(
      "A window's time without the taint, with 20 pods and a DaemonSet waiting, and other nodes guarded",
      'ms',
      median(spent.crowded),
      ['with none', median(spent.alone)],
      {},
    ),
    limitRow(`Intruders in ${WINDOWS} such windows`, '', new Set(strays.map(({ metadata }) => metadata.uid)).size, 0),
  ];
}
