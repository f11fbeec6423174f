// `doctor` and `cleanup`, on installs that are broken in one way after another.
import { once } from 'node:events';
import { createServer } from 'node:https';
import t from 'tap';
import { issueCa, issueServing } from '../../certs/issue.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { RELEASE_VERSION } from '../../shared/version.ts';
import { ref } from '../support/api.ts';
import { grantAccounts, shipped } from '../support/chart.ts';
import { commandsFor, taintkeeper } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { startOperator } from '../support/operator.ts';
import { forbid } from '../support/rules.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { crowd, heldWindow, isLifted } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const cli = commandsFor(cluster);
const uninstalled = await cli('doctor');
const kit = await install(cluster);

const CONFIGURATION = ref('MutatingWebhookConfiguration', 'taintkeeper');
const essence = ({ metadata: { labels, annotations }, spec }) => ({ labels, annotations, spec });
const shippedAs = (kind, name) => shipped().find((one) => one.kind === kind && one.metadata.name === name);

/** Resolves with doctor's findings once they have one like this. */
const finds = (check, result, message) =>
  cluster.until(`doctor finds ${message}`, async () => {
    const { code, json } = await cli('doctor -o json');
    const isIt = (one) => one.check === check && one.result === result && message.test(one.message);
    return json.findings.some(isIt) && { code, ...json };
  });

await story(t, cluster, 'doctor passes a sound install, and names each fault with its fix', async (t) => {
  t.match(uninstalled, { code: 1, said: /FAIL .*no TaintPolicy CRD fix: install the chart/ });
  // As if by the chart, and not by `dev`.
  await api.patch(ref('ValidatingAdmissionPolicy', 'taintkeeper-guard'), { metadata: { annotations: null } });
  const [webhook, reconciler] = await Promise.all([
    kit.startWebhook(),
    kit.startReconciler({ flags: ['--lease-duration=3s'] }),
  ]);
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const [namespace, hidden] = [await cluster.addNamespace({ labels }), await cluster.addNamespace({ optedIn: false })];
  const podSelector = { matchExpressions: [{ key: 'app', operator: 'In', values: ['router'] }] };
  await cluster.addPolicy('p', {
    workloads: [{ namespace, kind: 'Deployment', name: 'router', podSelector }, { namespace: hidden }],
  });

  const sound = await finds('injection', 'ok', new RegExp(namespace));
  t.match(sound, { code: 0 });
  t.same(
    sound.findings.map(({ check, result }) => `${check} ${result}`),
    ['crd', 'versions', 'rights', 'rights', 'fence', 'leader', 'certificate', 'injection']
      .map((check) => `${check} ok`)
      .concat('injection warning', 'guard ok'),
  );
  t.same(
    [await api.list('Pod'), await api.list('DaemonSet'), await api.list('LimitRange')],
    [[], [], []],
    'no probe is left',
  );

  const probe = () => api.create(o.daemonSet(hidden, 'a'), DRY_RUN);
  const lift = await forbid(cluster, { resources: ['daemonsets'], when: 'true', message: 'no daemons', probe });
  t.match(await finds('injection', 'unchecked', /no daemons/), { code: 1 }, 'a refused probe is no pass');
  await lift();
  await api.update(CONFIGURATION, ({ webhooks }) => (webhooks[0].objectSelector = { matchLabels: { no: 'pod' } }));
  await finds('injection', 'failed', /a pod was not given worker=load-balancer:NoSchedule/);

  const guard = shippedAs('ValidatingAdmissionPolicyBinding', 'taintkeeper-guard');
  await Promise.all([webhook.stop(), reconciler.stop(), api.delete(guard)]);
  await api.delete(ref('RoleBinding', 'taintkeeper-reconciler', 'taintkeeper'));
  const broken = await finds('guard', 'failed', /not in force/);
  t.equal(broken.code, 1);
  t.match(
    broken.findings.filter(({ result }) => result === 'failed'),
    [
      { message: /taintkeeper-reconciler may not get limitranges/, fix: /apply the chart/ },
      { message: 'no reconciler leads', fix: /component=reconciler/ },
      { message: /the webhook is unreachable/, fix: /component=webhook/ },
      { check: 'guard', fix: /apply the chart/ },
    ],
  );
  await Promise.all([api.apply(guard), grantAccounts(cluster), api.delete(CONFIGURATION), kit.expireLease()]);
  await kit.pointAt(kit.port);
});

await story(
  t,
  cluster,
  'doctor says when the command line, the CRD and the servers are of different releases',
  async (t) => {
    const { webhook, reconciler } = await kit.startBoth();
    for (const server of [webhook, reconciler])
      t.equal(await server.metric(`taintkeeper_build_info{version="${RELEASE_VERSION}"}`), 1);
    await finds('versions', 'ok', new RegExp(RELEASE_VERSION));
    const crd = ref('CustomResourceDefinition', 'taintpolicies.taintkeeper.dev');
    const label = (version) => api.patch(crd, { metadata: { labels: { 'app.kubernetes.io/version': version } } });
    cluster.deferred.push(() => label(RELEASE_VERSION));
    await label('9.0.0');
    await finds('versions', 'warning', /for the command line, the reconciler, the webhook .*; 9\.0\.0 for the CRD$/);

    // An earlier release takes the Lease, and leaves the annotation of the leader before it.
    await Promise.all([label(null), reconciler.stop()]);
    await api.patch(ref('Lease', 'taintkeeper', 'taintkeeper'), {
      spec: { holderIdentity: 'earlier', leaseDurationSeconds: 1 },
    });
    await finds('versions', 'warning', /0\.2 or earlier for the CRD, the reconciler$/);
  },
);

await story(t, cluster, 'doctor finds a webhook that is down, even if it serves no namespace', async (t) => {
  const { webhook } = await kit.startBoth();
  const namespace = await cluster.addNamespace({ optedIn: false });
  const policy = await cluster.addPolicy('p', { workloads: [{ namespace }] });
  t.match(await finds('injection', 'ok', /reaches the webhook/), { code: 0 });
  t.same(await api.list('Node'), [], 'no probe is left');

  const probe = () => api.create(o.node('a'), DRY_RUN);
  const lift = await forbid(cluster, { resources: ['nodes'], when: 'true', message: 'no nodes', probe });
  t.match(await finds('injection', 'unchecked', /no nodes/), { code: 1 }, 'a refused probe is no pass');
  await lift();
  // The reconciler's account may read what the check needs, and may create no node.
  const { json } = await cli('doctor -o json --as system:serviceaccount:taintkeeper:taintkeeper-reconciler');
  t.match(
    json.findings.filter(({ check }) => check === 'injection'),
    [{ result: 'unchecked', message: /cannot create resource "nodes"/ }, { message: /has not opted in/ }],
  );

  await webhook.stop();
  t.match(await finds('injection', 'failed', /^the webhook is unreachable/), { code: 1 });
  await api.patch(policy, { spec: { workloads: [{ namespace: 'absent' }] } });
  t.match(await finds('injection', 'failed', /^the webhook is unreachable/), { code: 1 });

  // A webhook of an earlier release changes no such node, and does not know the route /version.
  const earlier = createServer(kit.certificate.pair, (_, response) => response.writeHead(404).end());
  t.teardown(() => earlier.close().closeAllConnections());
  await once(earlier.listen(kit.port, '127.0.0.1'), 'listening');
  t.match(await finds('injection', 'unchecked', /0\.2 or earlier/), { code: 1 });
});

await story(t, cluster, 'doctor reads the certificate that the webhook mounts', async (t) => {
  const { spec, ...rest } = shippedAs('Deployment', 'taintkeeper-webhook');
  const deployment = await api.create({ ...rest, spec: { ...spec, replicas: 0 } });
  const days = (count) => ({ from: Date.now() - 9e8, to: Date.now() + count * 86_400_000 });
  const HOST = 'taintkeeper-webhook.taintkeeper.svc';
  const { ca } = kit.certificate;
  await finds('certificate', 'failed', /Secret taintkeeper-tls does not exist/);
  for (const [issuer, host, validity, result, message] of [
    [ca, HOST, days(20), 'ok', /lasts until/],
    [ca, HOST, days(2), 'warning', /expires soon/],
    [ca, HOST, days(-1), 'failed', /expired at/],
    [ca, 'other', days(20), 'failed', /is not for/],
    [await issueCa(days(20)), HOST, days(20), 'failed', /no CA .* signed/],
  ]) {
    const { cert } = await issueServing(issuer, [host], validity);
    await api.apply({ ...ref('Secret', 'taintkeeper-tls', 'taintkeeper'), stringData: { 'tls.crt': cert } });
    t.ok(await finds('certificate', result, message), String(message));
  }

  const stringData = { 'tls.crt': (await issueCa(days(20))).cert };
  await api.apply({ ...ref('Secret', 'taintkeeper-ca', 'taintkeeper'), stringData });
  t.ok(await finds('certificate', 'warning', /has a new key, so admission will fail for a while at the next renewal/));
  await api.delete(deployment);
});

await story(t, cluster, 'doctor notices that the webhook still serves a certificate of the old CA', async (t) => {
  await kit.startWebhook();
  const fresh = await issueCa({ from: Date.now() - 9e8, to: Date.now() + 9e8 });
  const trust = (...cas) =>
    api.update(
      CONFIGURATION,
      ({ webhooks }) => (webhooks.at(-1).clientConfig.caBundle = btoa(cas.map(({ cert }) => cert).join(''))),
    );
  await trust(fresh);
  t.match(await finds('certificate', 'failed', /serves a certificate that .* does not trust/), { code: 1 });
  await trust(fresh, kit.certificate.ca);
  t.notMatch((await cli('doctor')).said, 'does not trust');
  await api.delete(CONFIGURATION);
  await kit.pointAt(kit.port);
});

await story(t, cluster, 'cleanup finishes the job of a controller that was removed first', async (t) => {
  const [, reconciler] = await Promise.all([
    kit.startWebhook(),
    kit.startReconciler({ flags: ['--lease-duration=3s'] }),
  ]);
  const namespace = await cluster.addNamespace();
  const edge = { key: 'edge', effect: 'NoExecute' };
  const node = await cluster.addNode('edge-1', {
    labels: { pool: 'edge' },
    taints: [{ key: 'theirs', effect: 'PreferNoSchedule' }],
  });
  const dns = o.daemonSet(namespace, 'dns', { nodeSelector: { pool: 'edge' } });
  const operator = await startOperator(cluster, dns, 'apply');
  t.teardown(() => operator.stop());
  const { template } = (await api.get(dns)).spec;
  const nodeSelector = { matchLabels: { pool: 'edge' } };
  const stuck = await cluster.addPolicy('edge', {
    nodeSelector,
    taints: [edge],
    nodeLabels: { tier: 'a' },
    workloads: [o.entryFor(dns)],
  });
  t.match(await cli('cleanup --yes -n default'), { code: 1, said: /is running.*--replicas 0/ });

  const { prepared } = await heldWindow(cluster, {
    spec: { deletionPolicy: 'Orphan' },
    before: () => crowd(t, cluster, 5),
  });
  operator.stop();
  await reconciler.stop();
  await api.delete(stuck);
  const writes = ['Node', 'DaemonSet'].map((kind) =>
    cluster.record(t, kind, ({ metadata }) => /edge-1|lb-1/.test(metadata.name)),
  );
  t.match((await cli('cleanup --dry-run -o json')).json, {
    webhookConfiguration: true,
    windowsClosed: ['lb-1'],
    nodes: [{ text: 'edge:NoExecute', action: 'remove' }, { text: 'tier=a' }],
    daemonSetsRolled: [{ name: `${namespace}/dns` }],
    finalizersDropped: { length: 2 },
  });
  const answer = (input) => taintkeeper('cleanup', { kubeconfig: cluster.plane.kubeconfig, input });
  t.match(await Promise.all(['n\n', ''].map(answer)), [
    { code: 1, said: 'nothing has been changed' },
    { code: 2, said: 'pass --yes' },
  ]);
  t.same([writes.flat(), isLifted(await api.get(ref('Node', 'lb-1')))], [[], true], 'so far nothing was written');

  t.match(await answer('y\n'), { code: 0, said: 'Done' });
  t.notOk(await api.get(CONFIGURATION));
  t.notOk(await api.get(stuck), 'nothing hangs in Terminating');
  t.same(essence(await api.get(node)), essence(node));
  t.same((await api.get(dns)).spec.template, template);
  const managers = (await api.get(dns)).metadata.managedFields.map(({ manager }) => manager);
  t.notOk(managers.includes('taintkeeper'), 'the operator keeps its fields');
  const orphaned = await api.get(ref('Node', 'lb-1'));
  t.same([orphaned.spec.taints, orphaned.metadata.annotations, prepared.strays], [[o.LB], undefined, []]);
  t.same(await api.list('LimitRange'), []);
  t.match(await cli('cleanup'), { code: 0, said: 'nothing to clean up' });
});

await story(t, cluster, 'cleanup does what it can, and says what it left', async (t) => {
  const owned = JSON.stringify({ v: 1, policies: [{ name: 'gone', taints: [o.taintText(o.LB)] }] });
  const [, refusing] = await cluster.addPool(['lb-1', 'lb-2'], { taints: [o.LB], annotations: { [o.OWNED]: owned } });
  await cluster.addPool(['lb-3'], { taints: [o.LB], annotations: { [o.OWNED]: '{' } });
  const probe = () => api.patch(refusing, { metadata: { labels: { a: 'b' } } }, DRY_RUN);
  await forbid(cluster, {
    resources: ['nodes'],
    when: "object.metadata.name == 'lb-2'",
    message: 'not this one',
    probe,
  });
  await kit.expireLease();

  const { code, json } = await cli('cleanup --yes -o json');
  t.match({ code, ...json }, { code: 1, left: [/node lb-2: .*not this one/, /node lb-3: .*cannot read/] });
  t.same(
    (await api.list('Node')).map(({ spec }) => spec.taints),
    [undefined, [o.LB], [o.LB]],
  );
});
