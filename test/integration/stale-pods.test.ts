// Promise 8: an eviction cannot be undone, so it is not decided from a watch.
import t from 'tap';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t, { controllers: false });
const { api } = cluster;
const kit = await install(cluster);

await story(t, cluster, 'a protected pod that a stalled watch has missed still holds NoExecute back', async (t) => {
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  const reconciler = await kit.startReconciler({ kubeconfig: proxy.kubeconfig, flags: ['--watch-timeout=1h'] });
  const namespace = await cluster.addNamespace({ optedIn: false });
  await cluster.addPool(['lb-1']);
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  const isPodWatch = ({ path, query }) => path.endsWith('/pods') && query.watch;
  await cluster.until('it watches the pods', () => proxy.requests.some((one) => isPodWatch(one) && one.status));
  proxy.stall(isPodWatch);
  await api.create(o.pod(namespace, 'unseen', { nodeName: 'lb-1' }));

  // A list at version 0 may be as old as the API server likes, and here it is.
  const stale = { status: 200, body: { metadata: { resourceVersion: '1' }, items: [] } };
  proxy.before = ({ path, query }) => path === '/api/v1/pods' && query.resourceVersion === '0' && stale;

  await api.patch(policy, { spec: { taints: [o.LB_EVICTING] } });
  const isEvicting = async () => (await api.get(ref('Node', 'lb-1'))).spec.taints[0].effect === 'NoExecute';
  const retries = () => reconciler.metric('taintkeeper_queue_retries_total{queue="nodes"}');
  await cluster.until('it has decided', async () => (await retries()) > 3 || isEvicting());
  t.notOk(await isEvicting());
});
