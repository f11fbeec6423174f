// Whether the command line, the CRD and the servers are of one release.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { get as httpsGet } from 'node:https';
import * as z from 'zod';
import { groupBy } from '../../shared/api/group-by.ts';
import { textMap } from '../../shared/api/meta.ts';
import { GROUP, LEADER_VERSION, NAME, VERSION_LABEL } from '../../shared/api/names.ts';
import { type Client, readText } from '../../shared/kube/client.ts';
import { leasePath, leaseSchema } from '../../shared/kube/leader.ts';
import { get } from '../../shared/kube/requests.ts';
import { WEBHOOK_CONFIGURATIONS, read, resource } from '../../shared/kube/resources.ts';
import { RELEASE_VERSION } from '../../shared/version.ts';
import { type Finding, ok, warning } from './finding.ts';
import { type Reply, TIMEOUT_MS, askReplicas } from './replicas.ts';

/** Those releases tell no version. */
export const EARLIER = '0.2 or earlier';

interface Part {
  part: string;
  version: string | undefined;
}

const CRD_VERSIONS = resource('apiextensions.k8s.io/v1', 'customresourcedefinitions', (raw) => {
  return z.object({ metadata: z.object({ labels: textMap }) }).parse(raw).metadata.labels?.[VERSION_LABEL] ?? EARLIER;
});

/** A server that is down is left out, since other checks report that. */
export async function checkVersions(client: Client, namespace: string): Promise<Finding> {
  const parts = [
    { part: 'the command line', version: RELEASE_VERSION },
    { part: 'the CRD', version: await read(client, CRD_VERSIONS, { name: `taintpolicies.${GROUP}` }) },
    { part: 'the reconciler', version: await leaderVersion(client, namespace) },
    ...(await webhookVersions(client, namespace)),
  ];
  const byVersion = groupBy(parts, ({ version }) => (version === undefined ? [] : [version]));
  if (byVersion.size === 1) return ok(`every part that answers is of version ${RELEASE_VERSION}`);
  const lists = [...byVersion].map(([version, some]) => `${version} for ${some.map(({ part }) => part).join(', ')}`);
  return warning(
    `the versions differ: ${lists.join('; ')}`,
    'use the chart, the image and the command line of one release; until then, use no field that the oldest does not know',
  );
}

async function leaderVersion(client: Client, namespace: string): Promise<string | undefined> {
  const lease = leaseSchema.optional().parse(await get(client, leasePath(namespace, NAME)));
  if (!lease?.spec.holderIdentity) return undefined;
  const [version, identity] = lease.metadata.annotations?.[LEADER_VERSION]?.split(' ') ?? [];
  return identity === lease.spec.holderIdentity ? version : EARLIER;
}

export async function webhookVersions(client: Client, namespace: string): Promise<Part[]> {
  return (await askWebhook(client, namespace)).map(({ by, status, body }) => ({
    part: `the webhook (${by})`,
    version: status === 200 ? body : status === 404 ? EARLIER : undefined,
  }));
}

async function askWebhook(client: Client, namespace: string): Promise<Reply[]> {
  const { url, caBundle: ca } = (await read(client, WEBHOOK_CONFIGURATIONS, { name: NAME }))?.webhooks[0] ?? {};
  if (!url) return askReplicas(client, namespace, 'version');
  // The URL may be one that only the API server can reach.
  return atUrl(new URL('version', url), ca).catch(() => []);
}

async function atUrl(url: URL, ca: string | undefined): Promise<Reply[]> {
  const request = httpsGet(url, { ca, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [response] = (await once(request, 'response')) as [IncomingMessage]; // That event has one argument.
  return [{ by: url.host, status: response.statusCode, body: await readText(response) }];
}
