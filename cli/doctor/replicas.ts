// Asks each replica of the webhook, through the API server's proxy.
import pMap from 'p-map';
import * as z from 'zod';
import { text } from '../../shared/api/meta.ts';
import { NAME } from '../../shared/api/names.ts';
import { ApiError } from '../../shared/kube/api-error.ts';
import { type Client, readText } from '../../shared/kube/client.ts';
import { list } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';

export const TIMEOUT_MS = 3000;

const replica = z.object({
  metadata: z.object({ name: z.string(), deletionTimestamp: text }),
  status: z.object({ podIP: text }),
  spec: z.object({
    containers: z.array(z.object({ ports: z.array(z.object({ name: text, containerPort: z.number() })).default([]) })),
  }),
});

export interface Reply {
  by: string;
  /** Undefined if the replica could not be reached. */
  status: number | undefined;
  body: string;
}

export async function askReplicas(client: Client, namespace: string, route: string): Promise<Reply[]> {
  const query = { labelSelector: `app.kubernetes.io/name=${NAME},app.kubernetes.io/component=webhook` };
  const { items } = await list(client, PODS.path({ namespace }), (raw) => replica.parse(raw), { query });
  const running = items.filter(({ metadata, status }) => status.podIP && !metadata.deletionTimestamp);
  return pMap(running, async ({ metadata: { name }, spec }) => {
    const port = spec.containers.flatMap(({ ports }) => ports).find((one) => one.name === 'https')?.containerPort;
    const path = `${PODS.path({ namespace })}/https:${name}:${port}/proxy/${route}`;
    const reply = await client.open({ path, timeoutMs: TIMEOUT_MS }).then(
      async (response) => ({ status: 200, body: await readText(response) }),
      (error: unknown) => ({ status: error instanceof ApiError ? error.status : undefined, body: '' }),
    );
    return { by: `pod ${name}`, ...reply };
  });
}
