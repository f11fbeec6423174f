import { randomUUID } from 'node:crypto';
import { isIPv6 } from 'node:net';
import { issueCa, issueServing } from '../../certs/issue.ts';
import { startReconciler } from '../../reconciler/reconciler.ts';
import { DEFAULT_NAMESPACE } from '../../shared/api/names.ts';
import { patiently } from '../../shared/kube/client.ts';
import { pause } from '../../shared/time.ts';
import { startWebhook } from '../../webhook/webhook.ts';
import { installApi, installWebhook, refuseRealInstall, removeWebhook } from './dev-install.ts';
import type { DevFlags } from './flags.ts';
import { bindable, startProcess } from './process.ts';
import { timings } from './reconciler.ts';

const DAY_MS = 86_400_000;

export async function runDev(flags: DevFlags): Promise<void> {
  const server = await startProcess('dev', flags);
  const { log, stop } = server;
  const client = patiently(server.client);
  const run = randomUUID();
  await refuseRealInstall(client);
  await installApi(client, run);

  const host = ['', '0.0.0.0', '::'].includes(flags.listen.host) ? '127.0.0.1' : flags.listen.host;
  const validity = { from: Date.now() - DAY_MS, to: Date.now() + 365 * DAY_MS };
  const ca = await issueCa(validity);
  const certificate = await issueServing(ca, [host], validity);
  const common = { ...server, namespace: DEFAULT_NAMESPACE };
  const webhook = await startWebhook({ ...common, listen: bindable(flags.listen), certificate });
  while (!webhook.isReady() && !stop.aborted) await pause(20);

  try {
    const url = `https://${isIPv6(host) ? `[${host}]` : host}:${webhook.port}/mutate`;
    await installWebhook(client, run, { url, ca: ca.cert });
    const reconciler = startReconciler({ ...common, ...timings(flags), takeOver: true }, stop);
    server.readyWhen(() => reconciler.isReady());
    log.info({ url }, 'installed the CRD, the guard and the webhook configuration');
    await reconciler.done;
  } finally {
    await removeWebhook(client, run);
    await webhook.drain(0);
  }
}
