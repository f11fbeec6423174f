// What an exclusive pool costs in a large cluster: the webhook then watches every node, and the reconciler every pod.
import { DRY_RUN } from '../shared/kube/requests.ts';
import * as o from '../test/support/objects.ts';
import { freePort } from '../test/support/processes.ts';
import { startProxy } from '../test/support/proxy.ts';
import { review } from '../test/support/reviews.ts';
import { install } from '../test/support/servers.ts';
import { reviewsPerSecond } from './load.ts';
import { inParallel, limitRow, peakMiB, ratioRow } from './measure.ts';
import { nodeName, realNode, realPod, times } from './objects.ts';

const [ROUNDS, ROUND_MS, WARM_UP_MS] = [41, 300, 3000];
/** The chart's. */
const LIMITS_MIB = { webhook: 256, reconciler: 400 };
const PATIENCE_MS = 600_000;
const range = (count) => times(count, (i) => i);

export async function benchPools(cluster, { node, nodes }) {
  const { api } = cluster;
  const kit = await install(cluster);
  const ca = kit.certificate.ca.cert;
  const [tenants, guests, others] = await Promise.all(
    [true, true, false].map((optedIn) => cluster.addNamespace({ optedIn })),
  );
  const half = nodes / 2;
  await inParallel(range(nodes), (i) =>
    api.create(i < half ? { ...realNode(i, { pool: 'lb' }), spec: { taints: [o.LB] } } : realNode(i)),
  );
  await inParallel(range(6 * nodes), (i) => {
    const [namespace, first] = i < 2 * nodes ? [tenants, 0] : [others, half];
    const spec = {
      owner: `app-${i % 200}`,
      nodeName: nodeName(first + (i % half)),
      tolerations: [o.tolerationFor(o.LB)],
    };
    return api.create(realPod(namespace, `pod-${i}`, spec));
  });
  const bodyOf = async (pod) => JSON.stringify(review({ apiVersion: 'v1', ...(await api.create(pod, DRY_RUN)) }));
  const [usual, tolerant] = [
    await bodyOf(realPod(guests, 'a')),
    await bodyOf(realPod(guests, 'b', { owner: 'other', ...o.TOLERATES_ALL })),
  ];

  // Another policy injects a toleration into the usual pod, so that both webhooks answer it with a patch.
  const spot = { key: 'spot', effect: 'NoSchedule' };
  const workloads = [{ namespace: guests, kind: 'Deployment', name: 'router', optional: true }];
  await api.create(o.policy('spot', { nodeSelector: { matchLabels: { spot: 'yes' } }, taints: [spot], workloads }));
  const [port, proxy] = [await freePort(), await startProxy(cluster)];
  cluster.deferred.push(() => proxy.close());
  // Its watches stay silent, so that it never learns of the exclusive policy.
  proxy.before = ({ query }) => (query.watch ? new Promise(() => undefined) : undefined);
  await kit.launchWebhook({ node, port, kubeconfig: proxy.kubeconfig, flags: ['--watch-timeout=1h'] }).ready();

  const policy = await api.create(o.policy('reserved', { exclusive: 'Enforce', workloads: [{ namespace: tenants }] }));
  const webhook = await kit.startWebhook({ node });
  const calls = await webhook.metric('taintkeeper_validations_total');
  await inParallel(range(1000), (i) =>
    api.create(realPod(i % 2 ? guests : others, 'plain', { owner: 'other' }), DRY_RUN),
  );
  const extraCalls = (await webhook.metric('taintkeeper_validations_total')) - calls;

  const loads = { without: [port, usual], with: [kit.port, usual], steering: [kit.port, tolerant] };
  const rates = { without: 0, with: 0, steering: 0 };
  for (let round = -1; round < ROUNDS; round++) {
    for (const [name, [to, body]] of Object.entries(loads)) {
      const rate = await reviewsPerSecond({ port: to }, ca, body, round < 0 ? WARM_UP_MS : ROUND_MS);
      if (round >= 0) rates[name] += rate / ROUNDS;
    }
  }

  const reconciler = kit.launchReconciler({ node, flags: ['--lease-duration=15s'] });
  const reasonIs = (reason) =>
    cluster.until(
      `the status says ${reason}`,
      () => o.conditionOf(cluster.mirror.get(policy), 'WorkloadsCovered')?.reason === reason,
      PATIENCE_MS,
    );
  await reasonIs('AllCovered');
  // A running node joins the pool, so every pod is listed a second time.
  await api.patch(realNode(nodes - 1), { metadata: { labels: { pool: 'lb' } } });
  await reasonIs('Intruders');
  const size = `${nodes.toLocaleString('en')} nodes`;
  return [
    limitRow('Further webhook calls for 1,000 pods with only the default tolerations', '', extraCalls, 0),
    ratioRow(`Reviews a second, with an exclusive pool among ${size}`, '', rates.with, ['without', rates.without], {
      atLeast: 0.9,
    }),
    ratioRow('Reviews a second, steering each pod away', '', rates.steering, ['injecting', rates.without], {}),
    limitRow(`Peak memory of the webhook at full load, ${size}`, 'MiB', peakMiB(webhook), LIMITS_MIB.webhook),
    limitRow(`Peak memory of the reconciler, ${size}`, 'MiB', peakMiB(reconciler), LIMITS_MIB.reconciler),
  ];
}
