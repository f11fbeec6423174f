// The certificates that the webhook's replicas serve at this moment. A mounted Secret trails the real one by minutes.
import { once } from 'node:events';
import { connect } from 'node:tls';
import pMap from 'p-map';
import * as z from 'zod';
import { liveCertificates } from '../../certs/rotation.ts';
import { text } from '../../shared/api/meta.ts';
import { NAME } from '../../shared/api/names.ts';
import { type Client, readText } from '../../shared/kube/client.ts';
import { list } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';

export interface Served {
  by: string;
  /** In PEM, the replica's own certificate first. Empty if the replica could not be asked. */
  chain: string[];
}

const TIMEOUT_MS = 3000;

const replica = z.object({
  metadata: z.object({ name: z.string(), deletionTimestamp: text }),
  status: z.object({ podIP: text }),
  spec: z.object({
    containers: z.array(z.object({ ports: z.array(z.object({ name: text, containerPort: z.number() })).default([]) })),
  }),
});

/** A URL may be one that only the API server can reach, so it is left out if we cannot. */
export async function servedCertificates(
  client: Client,
  namespace: string,
  url: string | undefined,
): Promise<Served[]> {
  if (url) return atUrl(new URL(url)).catch(() => []);
  const query = { labelSelector: `app.kubernetes.io/name=${NAME},app.kubernetes.io/component=webhook` };
  const { items } = await list(client, PODS.path({ namespace }), (raw) => replica.parse(raw), { query });
  const running = items.filter(({ metadata, status }) => status.podIP && !metadata.deletionTimestamp);
  return pMap(running, async ({ metadata: { name }, spec }) => {
    const port = spec.containers.flatMap(({ ports }) => ports).find((one) => one.name === 'https')?.containerPort;
    const path = `${PODS.path({ namespace })}/https:${name}:${port}/proxy/certificate`;
    const pem = await client.open({ path, timeoutMs: TIMEOUT_MS }).then(readText, () => '');
    return { by: `pod ${name}`, chain: liveCertificates(pem, 0) };
  });
}

async function atUrl({ host, hostname, port }: URL): Promise<Served[]> {
  // Nothing is sent. The certificate is only looked at, and whether it is trusted is the very question.
  const socket = connect({
    host: hostname.replace(/^\[|\]$/g, ''),
    port: Number(port || 443),
    rejectUnauthorized: false,
  });
  try {
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const chain: string[] = [];
    for (let one = socket.getPeerX509Certificate(); one && !chain.includes(one.toString()); one = one.issuerCertificate)
      chain.push(one.toString());
    return [{ by: host, chain }];
  } finally {
    socket.destroy();
  }
}
