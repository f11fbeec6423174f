import { once } from 'node:events';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { DRY_RUN } from '../../shared/kube/requests.ts';

/**
 * Someone else's mutating webhook, on updates of the probe's kind, until the story ends or the result is called. It runs
 * after ours, by its name. `answer` gives its patch for a request, or throws for a 500.
 */
export async function otherWebhook(
  cluster,
  certificate,
  probe,
  answer,
  { operations = ['UPDATE'], reinvocationPolicy } = {},
) {
  const { api } = cluster;
  let calls = 0;
  const server = https.createServer(certificate.pair, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming);
    calls += 1;
    try {
      const response = {
        uid: request.uid,
        allowed: true,
        patchType: 'JSONPatch',
        patch: btoa(JSON.stringify(answer(request))),
      };
      outgoing
        .writeHead(200, { 'content-type': 'application/json' })
        .end(JSON.stringify({ apiVersion, kind, response }));
    } catch {
      outgoing.writeHead(500).end();
    }
  });
  // Node.js closes an idle connection after 5 s, and an API server that is just reusing it does not try again.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'other.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    reinvocationPolicy,
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(certificate.ca.cert) },
    rules: [{ apiGroups: ['*'], apiVersions: ['v1'], resources: [`${probe.kind.toLowerCase()}s`], operations }],
  };
  const configuration = await api.create({
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'zz-other' },
    webhooks: [webhook],
  });
  async function remove() {
    await api.delete(configuration);
    await cluster.until(
      'it is no longer called',
      async () => calls === (await api.patch(probe, {}, DRY_RUN).then(() => calls)),
    );
    server.close().closeAllConnections();
  }
  cluster.deferred.push(remove);
  await cluster.until('it is called', async () => (await api.patch(probe, {}, DRY_RUN)) && calls > 0);
  return remove;
}
