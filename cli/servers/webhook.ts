import { newPairs, readPair } from '../../certs/files.ts';
import { startWebhook } from '../../webhook/webhook.ts';
import type { WebhookFlags } from './flags.ts';
import { bindable, startProcess } from './process.ts';

export async function runWebhook(flags: WebhookFlags): Promise<void> {
  const files = { certFile: flags.tlsCertFile, keyFile: flags.tlsKeyFile };
  const certificate = await readPair(files);
  const server = await startProcess('webhook', flags);
  const webhook = await startWebhook({
    ...server,
    namespace: flags.namespace,
    listen: bindable(flags.listen),
    certificate,
  });
  server.readyWhen(() => webhook.isReady());
  for await (const pair of newPairs(files, certificate, server.log, server.stop)) webhook.useCertificate(pair);
  await webhook.drain(flags.shutdownDelay * 1000);
}
