// The MutatingAdmissionPolicy that undoes reverts inside the API server.
import fc from 'fast-check';
import { textOf } from '../../shared/api/taints.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import * as any from '../support/arbitrary.ts';
import { helm, render } from '../support/chart.ts';
import { commandsFor } from '../support/cli.ts';
import { MUTATING_POLICIES } from '../support/api-server.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { patchIn, patched, post, review } from '../support/reviews.ts';
import { install } from '../support/servers.ts';
import { ownClusterFor, story } from '../support/setup.ts';
import t from 'tap';

const cluster = await ownClusterFor(t, { apiServerFlags: MUTATING_POLICIES });
const { api, plane } = cluster;
const kit = await install(cluster);
const cli = commandsFor(cluster);

const isInjected = (object) => o.tolerationsOf(object).length > 0;
const revert = (agent, options) =>
  api.patch(agent, { metadata: { annotations: null }, spec: { template: { spec: { tolerations: null } } } }, options);

async function injected(spec) {
  const servers = await kit.startBoth();
  await cluster.addPool(['lb-1']);
  const agent = o.daemonSet(await cluster.addNamespace(), 'agent');
  const policy = await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], ...spec });
  await cluster.admits(agent, isInjected);
  const operator = await startOperator(cluster, agent, 'update');
  operator.stop();
  await cluster.rolledOut(agent, ['lb-1']);
  return { ...servers, agent, policy, operator };
}

await t.test('the chart has it where the API is served, unless a value turns it off', async (t) => {
  const versionsIn = ({ stdout }) =>
    [...stdout.matchAll(/k8s\.io\/(\w+)\nkind: MutatingAdmissionPolicy/g)].map(([, version]) => version);
  const here = (values) =>
    helm(
      'install',
      { tls: { mode: 'selfManaged' }, ...values },
      `--kubeconfig=${plane.kubeconfig}`,
      '--dry-run=server',
      '--take-ownership',
    );
  t.same(versionsIn(await here()), ['v1beta1', 'v1beta1']);
  t.match(
    await here({ revertPolicy: { enabled: false } }).then((result) => [result.code, versionsIn(result).length]),
    [0, 0],
  );
  const served = ['v1beta1', 'v1'].map(
    (version) => `--api-versions=admissionregistration.k8s.io/${version}/MutatingAdmissionPolicy`,
  );
  t.same(versionsIn(await helm('template', {}, '--kube-version=1.36.0', ...served)), ['v1', 'v1']);
  t.notOk((await render()).some(({ kind }) => kind.startsWith('MutatingAdmissionPolicy')));
});

await story(t, cluster, 'with every process dead, a revert goes through and stores nothing', async (t) => {
  const { webhook, reconciler, operator } = await injected();
  await Promise.all([webhook.stop(), reconciler.stop()]);
  const [before, after] = await operator.revertAlone();
  t.ok(isInjected(after));
  t.same(after, before);
});

await story(t, cluster, 'on random updates it gives the same object as the webhook', async (t) => {
  const namespace = await cluster.addNamespace();
  const withTime = fc.record({
    key: fc.constant('a'),
    operator: fc.constant('Exists'),
    effect: fc.constant('NoExecute'),
    tolerationSeconds: fc.nat(5),
  });
  const tolerations = fc.array(fc.oneof(any.toleration, any.toleration, any.toleration, withTime), { maxLength: 4 });
  const shape = tolerations.chain((old) => {
    const record = fc.array(fc.constantFrom('', 'nonsense', ...old.map(textOf), ...old.map(textOf)), { maxLength: 4 });
    const kept = fc.tuple(fc.shuffledSubarray(old), tolerations).map(([some, more]) => [...some, ...more.slice(0, 1)]);
    return fc.record({ old: fc.constant(old), oldRecord: record, kept, record: fc.option(record, { freq: 2 }) });
  });
  const cases = [];
  for (const [i, { old, oldRecord, kept, record }] of fc
    .sample(shape, { numRuns: 200, seed: any.SEED, unbiased: true })
    .entries()) {
    const desired = o.daemonSet(namespace, `d-${i}`, { tolerations: old });
    const stored = await api.create({
      ...desired,
      metadata: { ...desired.metadata, annotations: { [o.INJECTED]: oldRecord.join() } },
    });
    const request = structuredClone(stored);
    delete request.metadata.resourceVersion;
    request.metadata.annotations = record ? { [o.INJECTED]: record.join() } : undefined;
    request.spec.template.spec.tolerations = kept.length > 0 ? kept : undefined;
    cases.push({ stored, request, byPolicy: await api.replace(request, DRY_RUN) });
  }

  // The webhook starts only now, and knows no policy. It also tidies a record in an update that drops nothing.
  await kit.startWebhook();
  const essence = ({ metadata, spec }) => {
    const list = (spec.template.spec.tolerations ?? []).map((one) => ({ ...one, value: one.value || undefined }));
    return JSON.stringify([
      metadata.annotations?.[o.INJECTED] ?? '',
      list.map((one) =>
        Object.entries(one)
          .filter(([, value]) => value !== undefined)
          .sort(),
      ),
    ]);
  };
  let changed = 0;
  for (const { stored, request, byPolicy } of cases) {
    const byWebhook = (object) =>
      post(kit.port, kit.certificate.ca.cert, review(object, stored)).then(({ body }) =>
        patched(object, patchIn(body)),
      );
    const isChanged = essence(byPolicy) !== essence(request);
    changed += Number(isChanged);
    const expected = essence(await byWebhook(request));
    const actual = essence(isChanged ? byPolicy : await byWebhook(byPolicy));
    if (actual !== expected) t.equal(actual, expected, stored.metadata.name);
    const lost =
      (await byWebhook(byPolicy)).spec.template.spec.tolerations?.length !==
      byPolicy.spec.template.spec.tolerations?.length;
    if (lost) t.fail(`${stored.metadata.name}: the policy left a toleration for the webhook to put back`);
  }
  t.ok(changed > 40, `it changed ${changed} of ${cases.length} updates`);
});

await story(t, cluster, 'a fight is still noticed, and an update that changes nothing is none', async (t) => {
  const { webhook, agent, policy } = await injected();
  await api.patch(agent, {});
  t.equal(await webhook.metric('taintkeeper_reverts_total'), 0);
  const isFight = () => o.conditionOf(cluster.mirror.get(policy), 'WorkloadsCovered').reason === 'OperatorFight';
  await cluster.until('the fight is reported', async () => (await revert(agent)) && isFight());
  t.notOk((await api.get(agent)).status.conditions, 'the sign for the webhook is not stored');
});

await story(t, cluster, 'release, orphaning and a hand-over get past it', async (t) => {
  const { agent, policy } = await injected();
  const record = () => cluster.mirror.get(agent).metadata.annotations[o.INJECTED];
  await cluster.editPolicy(policy, { workloads: [] });
  await cluster.until('it is released', () => !isInjected(cluster.mirror.get(agent)) && !record());

  await cluster.editPolicy(policy, { workloads: [o.entryFor(agent)] });
  await cluster.until('it is injected', record);
  const handed = await api.patch(agent, { metadata: { annotations: { 'taintkeeper.dev/hand-over': 'all' } } }, DRY_RUN);
  t.same([isInjected(handed), handed.metadata.annotations[o.INJECTED]], [true, undefined]);

  await cluster.delete(await cluster.editPolicy(policy, { deletionPolicy: 'Orphan' }));
  const orphaned = await api.get(agent);
  t.same([isInjected(orphaned), orphaned.metadata.annotations[o.INJECTED]], [true, undefined]);
});

await story(t, cluster, 'so does a release in a namespace that the provider hides from the webhook', async (t) => {
  const { agent, policy } = await injected();
  const configuration = ref('MutatingWebhookConfiguration', 'taintkeeper');
  await api.update(configuration, ({ webhooks }) =>
    webhooks.forEach((entry) => (entry.namespaceSelector = { matchLabels: { no: 'one' } })),
  );
  cluster.deferred.push(() => api.delete(configuration).then(() => kit.pointAt(kit.port)));
  await cluster.admits(
    { ...agent, metadata: { ...agent.metadata, name: 'probe' }, spec: agent.spec },
    (probe) => !isInjected(probe),
  );
  await cluster.delete(policy);
  const after = await api.get(agent);
  t.same(
    [isInjected(after), Object.keys(after.metadata.annotations).filter((key) => key.startsWith('taintkeeper'))],
    [false, []],
  );
});

await story(t, cluster, 'doctor looks for it, and cleanup removes it', async (t) => {
  const { reconciler, agent } = await injected();
  const finding = async () => (await cli('doctor -o json')).json.findings.find(({ check }) => check === 'reverts');
  t.match(await finding(), { result: 'ok' });
  await reconciler.stop();
  await kit.expireLease();
  t.match(await cli('cleanup --yes'), { code: 0, said: 'Remove MutatingAdmissionPolicy taintkeeper-reverts' });
  t.notOk(isInjected(await api.get(agent)));
  t.match(await finding(), { result: 'warning', fix: 'revertPolicy.enabled' });
});
