// The certificates that the webhook's replicas serve at this moment. A mounted Secret trails the real one by minutes.
import { once } from 'node:events';
import { connect } from 'node:tls';
import { liveCertificates } from '../../certs/rotation.ts';
import type { Client } from '../../shared/kube/client.ts';
import { TIMEOUT_MS, askReplicas } from './replicas.ts';

export interface Served {
  by: string;
  /** In PEM, the replica's own certificate first. Empty if the replica could not be asked. */
  chain: string[];
}

/** A URL may be one that only the API server can reach, so it is left out if we cannot. */
export async function servedCertificates(
  client: Client,
  namespace: string,
  url: string | undefined,
): Promise<Served[]> {
  if (url) return atUrl(new URL(url)).catch(() => []);
  const replies = await askReplicas(client, namespace, 'certificate');
  return replies.map(({ by, body }) => ({ by, chain: liveCertificates(body, 0) }));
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
