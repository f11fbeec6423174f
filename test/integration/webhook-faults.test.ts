// Promises 7 and 8: the webhook when it is down, stale, starting, stopping, or sent nonsense.
import { writeFileSync } from 'node:fs';
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { answerTo, open, patchIn, post, review } from '../support/reviews.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const send = (body, options) => post(kit.port, kit.certificate.ca.cert, body, options);
const isInjected = (object) => o.tolerationsOf(object).length > 0;
const revert = (daemonSet) => api.update(daemonSet, ({ spec }) => delete spec.template.spec.tolerations);

async function protectedNamespace() {
  const namespace = await cluster.addNamespace();
  const policy = await api.create(o.policy('p', { workloads: [{ namespace }] }));
  return { namespace, policy };
}

await story(t, cluster, 'bad requests are refused, and disturb nothing', async (t) => {
  const { namespace } = await protectedNamespace();
  const webhook = await kit.startWebhook();
  const good = review(o.pod(namespace, 'a'));

  for (const body of [
    '',
    '{',
    'null',
    '[]',
    { ...good, request: undefined },
    { ...good, request: { ...good.request, uid: 1 } },
  ]) {
    t.equal((await send(body)).status, 400, `400 for ${JSON.stringify(body).slice(0, 30)}`);
  }
  const oversized = open(kit.port, kit.certificate.ca.cert, { headers: { 'content-length': 8 * 1024 * 1024 } });
  oversized.on('error', () => undefined).write('{');
  t.equal((await answerTo(oversized)).status, 413, 'before the body is sent');
  oversized.destroy();

  const unreadable = await send({ ...good, request: { ...good.request, object: { spec: 1 } } });
  t.strictSame(
    unreadable.body.response,
    { uid: 'u', allowed: true },
    'an object that cannot be read is allowed as it is',
  );
  const large = review({ ...o.pod(namespace, 'a'), padding: 'x'.repeat(3_000_000), constructor: { prototype: {} } });
  t.equal(patchIn((await send(large)).body).length, 2, 'a large pod with odd keys is served');
  t.ok(webhook.isRunning());
});

await story(
  t,
  cluster,
  'an unsynced webhook is not ready, and does not answer as if there were no policies',
  async (t) => {
    const { namespace } = await protectedNamespace();
    const proxy = await startProxy(cluster);
    t.teardown(() => proxy.close());
    proxy.before = ({ path }) => path.endsWith('/taintpolicies') && { status: 503 };
    const webhook = kit.launchWebhook({ kubeconfig: proxy.kubeconfig });
    await webhook.logged('the webhook is listening');
    await webhook.logged('watch failed', 2);

    t.equal((await webhook.ask('/readyz')).status, 503);
    t.equal((await webhook.ask('/healthz')).status, 200);
    t.equal((await send(review(o.pod(namespace, 'a')))).status, 503);

    proxy.before = () => undefined;
    await webhook.ready();
    const requests = proxy.requests.filter(({ query }) => !query.watch).length;
    t.ok(isInjected(await api.create(o.pod(namespace, 'a'), DRY_RUN)));
    t.equal(proxy.requests.filter(({ query }) => !query.watch).length, requests, 'admission makes no API call');
  },
);

await story(t, cluster, 'with the webhook down a revert waits, and everything else goes through', async (t) => {
  const { namespace } = await protectedNamespace();
  const webhook = await kit.startWebhook();
  await cluster.addNode('worker-1');
  const [first, second] = [
    await api.create(o.daemonSet(namespace, 'first')),
    await api.create(o.daemonSet(namespace, 'second')),
  ];
  const calls = await webhook.metric('taintkeeper_admissions_total{kind="DaemonSet"');
  t.ok(isInjected(await revert(first)));
  const afterRevert = await webhook.metric('taintkeeper_reverts_total');
  t.equal(
    (await webhook.metric('taintkeeper_admissions_total{kind="DaemonSet"')) - calls,
    afterRevert,
    'a revert matches one entry',
  );
  await webhook.stop();

  await t.rejects(revert(first), /reverts\.taintkeeper\.dev/);
  await t.rejects(api.patch(first, { metadata: { annotations: { [o.INJECTED]: null } } }), /reverts\.taintkeeper\.dev/);
  t.ok(isInjected(await api.update(first, ({ spec }) => (spec.template.spec.containers[0].image = 'example/app:2'))));
  await t.resolves(
    api.update(first, ({ spec }) => spec.template.spec.tolerations.unshift({ key: 'theirs', operator: 'Exists' })),
  );
  await t.resolves(api.create(o.pod(namespace, 'a')));
  await t.resolves(revert(await api.create(o.daemonSet(namespace, 'third', { tolerations: [o.tolerationFor(o.LB)] }))));
  await t.resolves(cluster.addPool(['lb-1']));

  await api.delete(first, { propagationPolicy: 'Foreground' });
  await cluster.until('foreground deletion finishes', async () => !(await api.get(first)));
  await cluster.delete(ref('Namespace', namespace));
  t.notOk(await api.get(second));
});

await story(t, cluster, 'a replica with a stale cache drops nothing', async (t) => {
  const namespace = await cluster.addNamespace();
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  const fresh = await kit.startWebhook();
  await api.create(o.policy('p', { workloads: [{ namespace }] }));
  await cluster.admits(o.daemonSet(namespace, 'agent'), isInjected);
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  await cluster.until('the controller has seen it', async () => (await api.get(agent)).status.observedGeneration);
  await fresh.stop();
  const noPolicies = { status: 200, body: { metadata: { resourceVersion: '1' }, items: [] } };
  proxy.before = ({ path, query }) =>
    path.endsWith('/taintpolicies') && (query.watch ? new Promise(() => undefined) : noPolicies);
  await kit.startWebhook({ kubeconfig: proxy.kubeconfig });
  t.notOk(isInjected(await api.create(o.pod(namespace, 'a'), DRY_RUN)), 'it knows of no policy');

  const before = await api.get(agent);
  const after = await api.update(agent, (current) => {
    delete current.spec.template.spec.tolerations;
    delete current.metadata.annotations;
  });
  // The whole objects can differ, because the API server may store managedFields in a new order.
  const essence = ({ metadata, spec }) => [metadata.generation, metadata.annotations, spec];
  t.same(essence(after), essence(before));
});

await story(t, cluster, 'a webhook that is starting is waited for; one that stays down is not', async (t) => {
  const namespace = await cluster.addNamespace();
  await cluster.addPool(['lb-1'], { taints: [o.LB] });
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await api.create(o.policy('p', { workloads: [{ namespace }] }));
  const markers = cluster.record(t, 'LimitRange');
  const patient = await kit.startReconciler({ flags: ['--webhook-grace=1h'] });
  await cluster.until(
    'repair has failed a few times',
    async () => (await patient.metric('taintkeeper_queue_retries_total{queue="daemonsets"}')) > 5,
  );
  const webhook = await kit.startWebhook();
  await cluster.rolledOut(agent, ['lb-1']);
  t.same(markers, [], 'no window was opened');

  await Promise.all([webhook.stop(), patient.stop('SIGTERM')]);
  const reconciler = await kit.startReconciler({ flags: ['--webhook-grace=1s'] });
  const [late, web] = [
    await api.create(o.daemonSet(namespace, 'late')),
    await api.create(o.deployment(namespace, 'web')),
  ];
  await cluster.runsOn(late, ['lb-1']);
  await cluster.runsOn(web, ['lb-1']);
  t.ok(isInjected(cluster.podsOf(web)[0]), 'a pod is repaired, which needs no webhook');
  await cluster.status(policy, 'it says why', ({ workloads }) => workloads[0].reason === 'WebhookUnreachable');

  await cluster.mirror.follow('Event');
  await cluster.delete(policy);
  t.ok(isInjected(await api.get(agent)), 'the finalizer did not wait for a release that cannot be done');
  await cluster.until('that is reported', () =>
    cluster.mirror.all('Event').some(({ reason }) => reason === 'TolerationsLeft'),
  );
  await kit.startWebhook();
  await cluster.until('it is released after all', () => !isInjected(cluster.mirror.get(agent)));
  await reconciler.stop('SIGTERM');
});

await story(t, cluster, 'a policy that orphans its tolerations waits for the webhook, and they stay', async (t) => {
  const namespace = await cluster.addNamespace();
  await api.create(o.policy('p', { workloads: [{ namespace }], deletionPolicy: 'Orphan' }));
  const webhook = await kit.startWebhook();
  const reconciler = await kit.startReconciler({ flags: ['--webhook-grace=0'] });
  const agent = await api.create(o.daemonSet(namespace, 'agent'));
  const policy = await cluster.ready(await api.get(o.policy('p')));
  await webhook.stop();

  await api.delete(policy);
  await reconciler.logged('cannot release tolerations');
  await cluster.condition(policy, 'Ready', { reason: 'Releasing' });
  await kit.startWebhook();
  await cluster.delete(policy);
  const { metadata, spec } = await api.get(agent);
  t.same([metadata.annotations[o.INJECTED], spec.template.spec.tolerations], [undefined, [o.tolerationFor(o.LB)]]);
  await reconciler.stop('SIGTERM');
});

await story(t, cluster, 'on SIGTERM it stops being ready, and finishes what it has begun', async (t) => {
  const { namespace } = await protectedNamespace();
  const webhook = await kit.startWebhook({ flags: ['--shutdown-delay=2s'] });
  const body = JSON.stringify(review(o.pod(namespace, 'a')));
  const headers = { 'content-length': body.length, connection: 'keep-alive', expect: '100-continue' };
  const slow = open(kit.port, kit.certificate.ca.cert, { headers });
  await new Promise((resolve) => slow.on('continue', resolve).flushHeaders());

  webhook.child.kill('SIGTERM');
  await webhook.logged('stopping');
  t.equal((await webhook.ask('/readyz')).status, 503);
  await cluster.refuses('a new connection', () => send(body));
  const answer = await answerTo(slow.end(body));
  t.match(answer, { status: 200, headers: { connection: 'close' } });
  t.equal(patchIn(answer.body).length, 2);
  t.equal(await webhook.exited, 0);
});

await story(
  t,
  cluster,
  'a new certificate is taken up with no failed admission, and a broken one is not',
  async (t) => {
    const { namespace } = await protectedNamespace();
    const webhook = await kit.startWebhook();
    const body = review(o.pod(namespace, 'a'));
    const { serial } = await send(body);
    const outcomes = [];
    let isLoaded = true;
    const load = (async () => {
      while (isLoaded) {
        outcomes.push(isInjected(await api.create(o.pod(namespace, 'a'), DRY_RUN)));
        outcomes.push(
          await send(body).then(
            ({ status }) => status === 200,
            () => false,
          ),
        );
      }
    })();

    const next = await kit.certificate.issue();
    const passedOver = (cause) =>
      cluster.until(`it says ${cause}`, () => webhook.lines.some((line) => line.includes(cause)));
    writeFileSync(kit.files.cert, next.cert.slice(0, 400));
    await passedOver('certificate is not complete');
    writeFileSync(kit.files.cert, next.cert);
    await passedOver('does not belong');
    writeFileSync(kit.files.key, '');
    await passedOver('key is not complete');
    t.equal((await send(body)).serial, serial, 'the old pair still serves');

    writeFileSync(kit.files.key, next.key);
    await cluster.until('the new pair serves', async () => (await send(body)).serial !== serial);
    isLoaded = false;
    await load;
    t.same([...new Set(outcomes)], [true], `all of ${outcomes.length} admissions succeeded`);
  },
);
