// Whether the reconciler stays responsive, and within its memory, while it works through a large cluster.
import { pause } from '../shared/time.ts';
import * as o from '../test/support/objects.ts';
import { install } from '../test/support/servers.ts';
import { inParallel, limitRow, peakMiB, timed } from './measure.ts';
import { nodeName, realNode, realPod, times } from './objects.ts';

const WATCHING_MS = 15_000;
/** The chart's. */
const MEMORY_LIMIT_MIB = 400;
const range = (count) => times(count, (i) => i);

export async function benchStalls(cluster, { node }) {
  const { api } = cluster;
  const kit = await install(cluster);
  const namespace = await cluster.addNamespace({ optedIn: false });

  /** Applies the policy and measures until `isDone`. A stall shows as a slow answer from /healthz. */
  async function measure(what, policy, isDone) {
    await kit.expireLease();
    const reconciler = await kit
      .launchReconciler({ node, flags: ['--lease-duration=15s', '--disarm-delay=2s'] })
      .ready();
    await api.create(policy);
    let stallMs = 0;
    for (let end = Infinity; performance.now() < end; await pause(20)) {
      stallMs = Math.max(stallMs, await timed(() => reconciler.ask('/healthz')));
      if (end === Infinity && isDone(cluster.mirror.get(policy)?.status)) end = performance.now() + WATCHING_MS;
    }
    const rows = [
      limitRow(`Longest stall of the event loop, ${what}`, 'ms', stallMs, 250),
      limitRow(`Peak memory, ${what}`, 'MiB', peakMiB(reconciler), MEMORY_LIMIT_MIB),
    ];
    await api.delete(policy);
    await reconciler.stop('SIGTERM');
    return rows;
  }

  await inParallel(range(500), (i) => api.create({ ...realNode(i, { pool: 'lb' }), spec: { taints: [o.LB] } }));
  const message = '0/500 nodes are available: 500 node(s) had untolerated taint(s).';
  await inParallel(range(2000), async (i) => {
    const pod = realPod(namespace, `job-${i}-abcde`);
    pod.metadata.ownerReferences = [
      { apiVersion: 'batch/v1', kind: 'Job', name: `job-${i}`, uid: `u${i}`, controller: true },
    ];
    await api.patchStatus(await api.create(pod), {
      conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }],
    });
  });
  const jobs = await measure(
    '2,000 waiting Jobs and 500 nodes',
    o.policy('jobs', { workloads: [{ namespace }] }),
    (status) => status?.coverage,
  );

  await api.deleteAll('Pod', namespace).catch(() => undefined);
  await inParallel(range(5000).slice(500), (i) => api.create(realNode(i, { pool: 'lb' })));
  await inParallel(range(20_000), (i) =>
    api.create(realPod(namespace, `pod-${i}`, { owner: `app-${i % 200}`, nodeName: nodeName(i % 5000) })),
  );
  const dry = o.policy('dry', {
    mode: 'DryRun',
    taints: [o.LB_EVICTING],
    workloads: [{ namespace, kind: 'Deployment', name: 'app-0' }],
  });
  return [
    ...jobs,
    ...(await measure('a NoExecute dry run over 5,000 nodes and 20,000 pods', dry, (status) => status?.dryRun)),
  ];
}
