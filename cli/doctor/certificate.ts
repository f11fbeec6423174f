// Whether the API server can trust the webhook's certificate, and for how much longer.
import { X509Certificate } from 'node:crypto';
import * as z from 'zod';
import { expiryOf } from '../../certs/pair.ts';
import { liveCertificates } from '../../certs/rotation.ts';
import { NAME, WEBHOOK_SERVICE } from '../../shared/api/names.ts';
import type { WebhookConfiguration } from '../../shared/api/webhook.ts';
import type { Client } from '../../shared/kube/client.ts';
import { SECRETS, read, resource } from '../../shared/kube/resources.ts';
import { type Finding, REAPPLY, failed, ok, warning } from './finding.ts';
import { type Served, servedCertificates } from './served-certificates.ts';

/** A certificate that expires within this time is reported. The Prometheus alert uses the same threshold. */
const NEAR_MS = 7 * 86_400_000;

const volumes = z.array(z.object({ secret: z.object({ secretName: z.string() }).optional() })).default([]);
const deployment = z.object({ spec: z.object({ template: z.object({ spec: z.object({ volumes }) }) }) });
const MOUNTED_SECRET = resource(
  'apps/v1',
  'deployments',
  (raw) => deployment.parse(raw).spec.template.spec.volumes.find(({ secret }) => secret)?.secret?.secretName,
);

const CERT_MANAGER_CA = resource('v1', 'secrets', (raw) =>
  liveCertificates(SECRETS.parse(raw).files['tls.crt'] ?? '', 0),
);

const isSignedBy = (ca: string, chain: readonly string[]): boolean =>
  chain.some((one) => one === ca || new X509Certificate(one).verify(new X509Certificate(ca).publicKey));

/** Every entry of the configuration has a bundle of its own. */
const isTrusted = (chain: readonly string[], { webhooks }: WebhookConfiguration): boolean =>
  webhooks.every(({ caBundle }) => liveCertificates(caBundle, Date.now()).some((ca) => isSignedBy(ca, chain)));

export async function checkCertificates(
  client: Client,
  namespace: string,
  webhook: WebhookConfiguration,
): Promise<Finding[]> {
  const fix =
    'put the old and the new CA in the bundle until every replica serves the new certificate: see TLS in docs/install.md';
  const served = await servedCertificates(client, namespace, webhook.webhooks[0]?.url);
  const findings = [
    await checkStored(client, namespace, webhook),
    ...served.flatMap((one) => checkServed(one, webhook, fix) ?? []),
  ];
  // cert-manager signs the next certificate with this CA, and only then changes the bundle.
  const isFromCertManager =
    (await read(client, MOUNTED_SECRET, { namespace, name: WEBHOOK_SERVICE })) === `${NAME}-tls`;
  const issuer = isFromCertManager && (await read(client, CERT_MANAGER_CA, { namespace, name: `${NAME}-ca` }));
  if (issuer && issuer.length > 0 && !isTrusted(issuer, webhook))
    findings.push(
      warning(`the CA in Secret ${NAME}-ca has a new key, so admission will fail for a while at the next renewal`, fix),
    );
  return findings;
}

function checkServed({ by, chain }: Served, webhook: WebhookConfiguration, fix: string): Finding | undefined {
  const [leaf] = chain;
  // A replica of the first release does not tell, and neither does one that is starting.
  if (!leaf)
    return warning(
      `cannot ask ${by} which certificate it serves`,
      'run this as a cluster admin, once the pod is Ready',
    );
  if (expiryOf(leaf) < Date.now())
    return failed(
      `${by} serves a certificate that has expired`,
      'renew it, or restart the webhook if its Secret is current',
    );
  if (isTrusted(chain, webhook)) return undefined;
  return failed(`${by} serves a certificate that the webhook configuration's CA bundle does not trust`, fix);
}

async function checkStored(client: Client, namespace: string, webhook: WebhookConfiguration): Promise<Finding> {
  const renew = `see the reconciler's log; with cert-manager, kubectl -n ${namespace} describe certificates`;
  const cas = liveCertificates(webhook.webhooks[0]?.caBundle ?? '', Date.now());
  if (cas.length === 0) return failed('the webhook configuration has no CA, or only an expired one', renew);
  const name = await read(client, MOUNTED_SECRET, { namespace, name: WEBHOOK_SERVICE });
  if (!name) return expiring('the CA', Math.max(...cas.map(expiryOf)), renew);

  const secret = await read(client, SECRETS, { namespace, name });
  if (!secret) return failed(`Secret ${name} does not exist`, `${REAPPLY}; then ${renew}`);
  const [leaf, ...intermediates] = liveCertificates(secret.files['tls.crt'] ?? '', 0);
  if (!leaf) return failed(`Secret ${name} has no certificate in tls.crt`, renew);
  const host = `${WEBHOOK_SERVICE}.${namespace}.svc`;
  if (!new X509Certificate(leaf).checkHost(host))
    return failed(`the certificate is not for ${host}`, 'issue one that is');
  const vouches = (ca: string): boolean => isSignedBy(ca, [leaf, ...intermediates]);
  if (!isTrusted([leaf, ...intermediates], webhook))
    return failed(`no CA in the webhook configuration signed the certificate in ${name}`, renew);
  return expiring('the certificate', Math.min(expiryOf(leaf), Math.max(...cas.filter(vouches).map(expiryOf))), renew);
}

function expiring(what: string, at: number, fix: string): Finding {
  const when = `${new Date(at).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
  if (at < Date.now()) return failed(`${what} expired at ${when}`, fix);
  return at < Date.now() + NEAR_MS
    ? warning(`${what} expires soon, at ${when}`, fix)
    : ok(`${what} lasts until ${when}`);
}
