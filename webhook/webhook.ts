import type { Registry } from 'prom-client';
import { type KeyPair, expiryOf } from '../certs/pair.ts';
import type { WatchContext } from '../shared/kube/watch.ts';
import { answer } from './answer.ts';
import { watchKnowledge } from './caches.ts';
import { FightReporter } from './fights.ts';
import { webhookMetrics } from './metrics.ts';
import type { Undoing } from './mutate.ts';
import { type Server, serve } from './server.ts';

interface WebhookOptions extends WatchContext {
  registry: Registry;
  /** The namespace in which taintkeeper is installed. */
  namespace: string;
  listen: { host: string; port: number };
  certificate: KeyPair;
}

export interface Webhook extends Server {
  isReady(): boolean;
}

export async function startWebhook(options: WebhookOptions): Promise<Webhook> {
  const { clock, log, registry, listen, certificate } = options;
  const stop = new AbortController();
  const knowledge = watchKnowledge(options, stop.signal);
  const metrics = webhookMetrics(registry);
  const fights = new FightReporter({ ...options, metrics });
  const answerer = { knowledge, metrics, log, clock, onUndoing: (undoing: Undoing) => fights.count(undoing) };
  const server = await serve(listen, certificate, (body, route) => answer(body, answerer, route));
  metrics.certificateExpiry.set(expiryOf(certificate.cert) / 1000);
  log.info({ host: listen.host, port: server.port }, 'the webhook is listening');
  return {
    port: server.port,
    isReady: () => knowledge.hasSynced(),
    useCertificate(pair) {
      server.useCertificate(pair);
      metrics.certificateExpiry.set(expiryOf(pair.cert) / 1000);
    },
    async drain(delayMs) {
      await server.drain(delayMs);
      stop.abort();
    },
  };
}
