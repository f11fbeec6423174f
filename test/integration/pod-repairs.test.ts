// Repairs of live pods that something else gets in the way of.
import t from 'tap';
import * as o from '../support/objects.ts';
import { otherWebhook } from '../support/other-webhook.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { lastWindow } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);

/** Another webhook, which leaves the test's own requests alone. */
const meddle = (probe, answer) =>
  otherWebhook(cluster, kit.certificate, probe, (request) =>
    request.userInfo.username === 'admin' ? [] : answer(request),
  );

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
  await meddle(pod, ({ oldObject }) => [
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
  await meddle(pod, () => {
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
  await meddle(pod, () => {
    throw new Error('broken');
  });
  await lastWindow(cluster, await cluster.addPolicy('p', spec), 'PodBound');
  t.same(o.tolerationsOf(await api.get(pod)), []);
});

await story(t, cluster, "a repair leaves the pod's fields to the manager that applied them", async (t) => {
  await kit.startBoth();
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const manifest = o.pod(namespace, 'web', { tolerations: [{ key: 'own', operator: 'Exists' }] });
  const pod = await api.apply(manifest, 'owner');
  await cluster.addPolicy('p', { workloads: [{ namespace }] });
  await cluster.runsOn(pod, ['lb-1']);

  const ownersOfList = ({ metadata }) =>
    metadata.managedFields.flatMap(({ manager, fieldsV1 }) => (fieldsV1['f:spec']?.['f:tolerations'] ? manager : []));
  await cluster.until('the list has its old owner', async () => ownersOfList(await api.get(pod)).join() === 'owner');
  const input = JSON.stringify({ apiVersion: 'v1', ...manifest });
  t.match(await cluster.kubectl(['apply', '--server-side', '--field-manager=owner', '-f', '-'], { input }), {
    code: 0,
  });
});
