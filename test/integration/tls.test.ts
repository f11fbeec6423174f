// Certificates, as the API server judges them when it calls the webhook by its Service's name.
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { ref } from '../support/api.ts';
import { shipped } from '../support/chart.ts';
import * as o from '../support/objects.ts';
import { run, scratchDirectory } from '../support/processes.ts';
import { post, review } from '../support/reviews.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { findExtra } from '../support/tools.ts';

const HOST = 'taintkeeper-webhook.taintkeeper.svc';
const objects = shipped('self-managed/install.yaml');
const [SECRET, CONFIGURATION] = ['Secret', 'MutatingWebhookConfiguration'].map((kind) =>
  objects.find((object) => object.kind === kind),
);

const cluster = await clusterFor(t, { controllers: false });
const { api, mirror } = cluster;
const kit = await install(cluster, objects);
await mirror.follow('Secret', 'MutatingWebhookConfiguration');
for (const { clientConfig } of CONFIGURATION.webhooks) clientConfig.service.port = kit.port;
await api.create({
  ...ref('Service', 'taintkeeper-webhook', 'taintkeeper'),
  spec: { type: 'ExternalName', externalName: '127.0.0.1' },
});

const decode = (base64 = '') => Buffer.from(base64, 'base64').toString();
const encode = (text) => Buffer.from(text).toString('base64');
const stored = () => Object.fromEntries(Object.entries(mirror.get(SECRET)?.data ?? {}).map(([k, v]) => [k, decode(v)]));
const bundles = () => mirror.get(CONFIGURATION).webhooks.map(({ clientConfig }) => decode(clientConfig.caBundle));
const countOf = (bundle) => bundle.split('BEGIN CERTIFICATE').length - 1;
const startReconciler = (lifetime) =>
  kit.startReconciler({ flags: [`--tls-secret=${SECRET.metadata.name}`, `--tls-lifetime=${lifetime}`] });

/** Resolves with the Secret's files once they pass the test, and the webhook configuration has their CAs. */
const published = (what, test = () => true) =>
  cluster.until(what, () => {
    const files = stored();
    return files['tls.crt'] && test(files) && bundles().every((bundle) => bundle === files['ca.crt']) && files;
  });

/** A fresh install, and a pod that a policy protects. */
async function freshInstall() {
  await kit.expireLease();
  for (const object of [SECRET, CONFIGURATION]) {
    await cluster.delete(object);
    const created = await api.apply(object, 'chart');
    await cluster.until('it is seen', () => mirror.hasSeen(created));
  }
  const namespace = await cluster.addNamespace();
  await api.create(o.policy('p', { workloads: [{ namespace }] }));
  return o.pod(namespace, 'app');
}

/** A Secret's volume as the kubelet keeps it: links into a directory that is swapped whole. */
function volume(first) {
  const root = scratchDirectory();
  function update(files) {
    const directory = mkdtempSync(join(root, '..version'));
    for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
    symlinkSync(directory, join(root, '..data_tmp'));
    renameSync(join(root, '..data_tmp'), join(root, '..data'));
  }
  update(first);
  for (const name of Object.keys(first)) symlinkSync(join('..data', name), join(root, name));
  return { update, flags: [`--tls-cert-file=${root}/tls.crt`, `--tls-key-file=${root}/tls.key`] };
}

const isInjected = (pod) => o.tolerationsOf(pod).length === 1;
/** On a new connection, trusting what the API server is told to trust. */
const handshake = (pod) => post(kit.port, bundles()[0], review(pod), { servername: HOST });
const serves = (pod, cert) =>
  cluster.until('the certificate is served', async () => {
    return (await handshake(pod)).serial === new X509Certificate(cert).serialNumber;
  });

await story(t, cluster, 'two reconcilers issue one certificate, which applying the chart again keeps', async (t) => {
  const pod = await freshInstall();
  const versions = cluster.record(t, 'Secret');
  const reconcilers = await Promise.all([startReconciler('90d'), startReconciler('90d')]);
  const files = await published('a certificate is issued');
  await kit.launchWebhook(volume(files)).ready();
  await cluster.admits(pod, isInjected);
  t.same(Object.keys(files).sort(), ['ca.crt', 'tls.crt', 'tls.key'], "the CA's key is not stored");

  for (const object of [SECRET, CONFIGURATION]) await api.apply(object, 'chart');
  const [standby, leader] = reconcilers.sort(
    (a, b) => a.logs('became the leader').length - b.logs('became the leader').length,
  );
  await leader.stop('SIGTERM');
  await standby.logged('became the leader');
  await api.update(CONFIGURATION, ({ webhooks }) => delete webhooks[1].clientConfig.caBundle);
  await standby.logged('published the CA bundle');
  await published('a wiped bundle is put back');
  t.equal(versions.length, 1, 'the Secret was written once');
});

await story(t, cluster, 'the validating webhook is given the CA too, whenever it is installed', async (t) => {
  await freshInstall();
  const [validating] = shipped('exclusive-pools.yaml');
  await cluster.delete(validating);
  await startReconciler('90d');
  await kit.launchWebhook(volume(await published('a certificate is issued'))).ready();
  await api.patch(ref('TaintPolicy', 'p'), { spec: { exclusive: 'Enforce' } });
  for (const { clientConfig } of validating.webhooks) clientConfig.service.port = kit.port;
  await api.apply(validating, 'chart');
  const intruder = o.pod(await cluster.addNamespace({ optedIn: false }), 'a', o.TOLERATES_ALL);
  t.match(await cluster.refuses('an intruder', () => api.create(intruder, DRY_RUN)), { message: /are reserved/ });
});

await story(t, cluster, 'a renewal misses no admission, however far the mounted Secret trails', async (t) => {
  const pod = await freshInstall();
  const first = await startReconciler('70s');
  const old = await published('a certificate is issued');
  const mounted = volume(old);
  await kit.launchWebhook(mounted).ready();
  await cluster.admits(pod, isInjected);
  const results = [];
  const admitUntil = (what, test) =>
    cluster.until(what, async () => {
      results.push(isInjected(await api.create(pod, DRY_RUN)) && (await handshake(pod)).status === 200);
      return test();
    });

  // With a longer lifetime, less than a third of it is left.
  await first.stop('SIGTERM');
  const versions = cluster.record(t, 'Secret');
  const second = await startReconciler('211s');
  await admitUntil('the new certificate is stored', () => stored()['tls.crt'] !== old['tls.crt']);
  t.same(new Set(bundles().map(countOf)), new Set([2]), 'both CAs are trusted');
  t.same(
    versions.map(({ data }) => [countOf(decode(data['ca.crt'])), decode(data['tls.crt']) === old['tls.crt']]),
    [
      [2, true],
      [2, false],
    ],
    'the new CA came before its certificate',
  );
  const [trusted, swapped] = [
    await second.logged('published the CA bundle'),
    await second.logged('stored a certificate', 2),
  ];
  t.ok(Date.parse(swapped.time) - Date.parse(trusted.time) > 17_000, 'by a twelfth of the lifetime');
  await serves(pod, old['tls.crt']);
  mounted.update(stored());
  const { serialNumber } = new X509Certificate(stored()['tls.crt']);
  await admitUntil('it is served', async () => (await handshake(pod)).serial === serialNumber);
  t.same(new Set(results), new Set([true]));
});

await story(t, cluster, 'a certificate is renewed as its time runs out, and an expired CA is dropped', async (t) => {
  await freshInstall();
  await startReconciler('10s');
  const first = await published('a certificate is issued');
  const later = await published('the first CA is dropped', (files) => !files['ca.crt'].includes(first['ca.crt']));
  t.not(later['tls.crt'], first['tls.crt']);
});

await story(t, cluster, 'an emptied or damaged Secret is filled, and what is being served stays trusted', async (t) => {
  const pod = await freshInstall();
  await startReconciler('90d');
  const first = await published('a certificate is issued');
  await kit.launchWebhook(volume(first)).ready();

  for (const data of [null, { 'tls.key': encode('half a key') }, { 'ca.crt': encode('no CA') }]) {
    const before = stored();
    await api.patch(SECRET, { data });
    await published('another is issued', (files) => files['tls.crt'] !== before['tls.crt']);
    t.equal((await handshake(pod)).status, 200, `after ${JSON.stringify(data)}`);
  }
  await cluster.admits(pod, isInjected);

  await api.patch(SECRET, { data: { 'ca.crt': encode(stored()['ca.crt'].replace(first['ca.crt'], '')) } });
  await published('a CA that is taken out is no longer trusted', (files) => !files['ca.crt'].includes(first['ca.crt']));
  await t.rejects(handshake(pod), /verify/);
});

await story(t, cluster, 'a Secret as cert-manager writes it is served, with an RSA and an ECDSA key', async (t) => {
  const pod = await freshInstall();
  const cwd = scratchDirectory();
  const read = (name) => readFileSync(join(cwd, name), 'utf8');
  async function openssl(line) {
    const { code, stderr } = await run(findExtra('openssl', 'openssl'), line.split(' '), { cwd });
    if (code !== 0) throw new Error(stderr);
  }
  await openssl('req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.crt');
  // Its keys are PKCS #1 or SEC 1, and with no commonName the subject is empty.
  async function issue(makeKey) {
    await openssl(makeKey);
    const extensions = `-addext subjectAltName=critical,DNS:${HOST} -addext basicConstraints=critical,CA:FALSE`;
    await openssl(`req -x509 -key tls.key -CA ca.crt -CAkey ca.key -subj / ${extensions} -out tls.crt`);
    return Object.fromEntries(['ca.crt', 'tls.crt', 'tls.key'].map((name) => [name, read(name)]));
  }
  const rsa = await issue('genrsa -traditional -out tls.key 2048');
  const ecdsa = await issue('ecparam -name prime256v1 -genkey -noout -out tls.key');
  t.match([rsa['tls.key'], ecdsa['tls.key']], [/BEGIN RSA PRIVATE KEY/, /BEGIN EC PRIVATE KEY/]);
  const injected = await api.update(CONFIGURATION, ({ webhooks }) => {
    for (const { clientConfig } of webhooks) clientConfig.caBundle = encode(read('ca.crt'));
  });
  await cluster.until('the CA is injected', () => mirror.hasSeen(injected));

  for (const [files, next] of [
    [rsa, ecdsa],
    [ecdsa, rsa],
  ]) {
    const mounted = volume(files);
    const webhook = await kit.launchWebhook(mounted).ready();
    await cluster.admits(pod, isInjected);
    const expiry = Date.parse(new X509Certificate(files['tls.crt']).validTo) / 1000;
    t.equal(await webhook.metric('taintkeeper_certificate_expiry'), expiry);
    mounted.update(next);
    await serves(pod, next['tls.crt']);
    await webhook.stop();
  }
});
