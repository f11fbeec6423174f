import type { Registry } from 'prom-client';
import { type KeyPair, expiryOf } from '../certs/pair.ts';
import { Recorder } from '../shared/kube/events.ts';
import type { WatchContext } from '../shared/kube/watch.ts';
import { answer } from './answer.ts';
import { watchKnowledge } from './caches.ts';
import { Reverts } from './fights.ts';
import { webhookMetrics } from './metrics.ts';
import type { Target } from './review.ts';
import { type Server, serve } from './server.ts';

interface WebhookOptions extends WatchContext {
  registry: Registry;
  /** taintkeeper's own. */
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
  const recorder = new Recorder(options);
  const reverts = new Reverts();

  function onRevert({ uid, namespace, owner: { name } }: Target): void {
    metrics.reverts.inc();
    if (!reverts.count(uid, clock.now())) return;
    log.warn({ namespace, name }, "a DaemonSet's operator is fighting the injection");
    const regarding = { apiVersion: 'apps/v1', kind: 'DaemonSet', namespace, name, uid };
    const note = `the operator of ${namespace}/${name} keeps removing the toleration; consider templateInjection: Disabled`;
    recorder.record(regarding, 'OperatorFight', note, options.namespace);
  }

  const answerer = { knowledge, metrics, log, clock, onRevert };
  const server = await serve(listen, certificate, (body) => answer(body, answerer));
  metrics.certificateExpiry.set(expiryOf(certificate.cert) / 1000);
  log.info({ host: listen.host, port: server.port }, 'the webhook is listening');
  return {
    port: server.port,
    isReady: () => knowledge.policies() !== undefined,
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
