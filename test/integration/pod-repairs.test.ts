// Repairs of live pods that something else gets in the way of.
import { once } from 'node:events';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { lastWindow } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);

/** Someone else's webhook on pod updates, until the story ends. `answer` gives its patch, or throws for a 500. */
async function otherWebhook(probe, answer) {
  let calls = 0;
  const server = https.createServer(kit.certificate.pair, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming);
    calls += 1;
    try {
      const patch = request.userInfo.username === 'admin' ? [] : answer(request);
      const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
      outgoing
        .writeHead(200, { 'content-type': 'application/json' })
        .end(JSON.stringify({ apiVersion, kind, response }));
    } catch {
      outgoing.writeHead(500).end();
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'other.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(kit.certificate.ca.cert) },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['UPDATE'] }],
  };
  const configuration = await api.create({
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'other' },
    webhooks: [webhook],
  });
  cluster.deferred.push(async () => {
    await api.delete(configuration);
    await cluster.until(
      'it is no longer called',
      async () => calls === (await api.patch(probe, {}, DRY_RUN).then(() => calls)),
    );
    server.close().closeAllConnections();
  });
  await cluster.until('it is called', async () => (await api.patch(probe, {}, DRY_RUN)) && calls > 0);
}

async function waitingPod() {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const pod = await api.create(o.pod(namespace, 'web'));
  await cluster.isUnschedulable(pod);
  return { pod, spec: { workloads: [{ namespace }] } };
}

await story(t, cluster, 'a repair that another rule undoes is reported, and a window lets the pod in', async (t) => {
  const { reconciler } = await kit.startBoth();
  const { pod, spec } = await waitingPod();
  // With the record gone too, the fence has nothing to refuse.
  await otherWebhook(pod, ({ oldObject }) => [
    { op: 'replace', path: '/spec/tolerations', value: oldObject.spec.tolerations },
    { op: 'remove', path: '/metadata/annotations' },
  ]);
  const policy = await cluster.addPolicy('p', { ...spec, fallback: { mode: 'None' } });
  await cluster.condition(policy, 'WorkloadsCovered', { status: 'False', reason: 'TolerationRemoved' });
  await cluster.editPolicy(policy, { fallback: { mode: 'Untaint' } });
  await cluster.runsOn(pod, ['lb-1']);
  t.same(o.tolerationsOf(await api.get(pod)), []);
  t.equal(await reconciler.metric('taintkeeper_workload_writes_total'), 0);
});

await story(t, cluster, 'a passing 500 opens no window', async (t) => {
  const { reconciler } = await kit.startBoth({ flags: ['--webhook-grace=1h'] });
  const { pod, spec } = await waitingPod();
  let failures = 0;
  await otherWebhook(pod, () => {
    if (++failures <= 6) throw new Error('starting');
    return [];
  });
  await cluster.addPolicy('p', spec);
  await cluster.runsOn(pod, ['lb-1']);
  t.same(o.tolerationsOf(await api.get(pod)), [o.tolerationFor(o.LB)]);
  t.same(reconciler.logs('opened a window'), []);
});

await story(t, cluster, 'one that outlasts the grace does', async (t) => {
  await kit.startBoth({ flags: ['--webhook-grace=1s'] });
  const { pod, spec } = await waitingPod();
  await otherWebhook(pod, () => {
    throw new Error('broken');
  });
  await lastWindow(cluster, await cluster.addPolicy('p', spec), 'PodBound');
  t.same(o.tolerationsOf(await api.get(pod)), []);
});
