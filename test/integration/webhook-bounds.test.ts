// Whatever is sent to the webhook's port, it goes on answering the API server.
import t from 'tap';
import { withMeta } from '../support/decide.ts';
import { floodsFor } from '../support/floods.ts';
import * as o from '../support/objects.ts';
import { answerTo, open, patchIn, post, review } from '../support/reviews.ts';
import { install } from '../support/servers.ts';
import { clusterFor } from '../support/setup.ts';

const cluster = await clusterFor(t, { controllers: false });
const kit = await install(cluster);
await cluster.addNamespace({ name: 'ns' });
await cluster.api.create(o.policy('p', { workloads: [{ namespace: 'ns' }] }));
await kit.startWebhook();
const send = (body) => post(kit.port, kit.certificate.ca.cert, body);

await t.test(
  'a body that would take too much memory is refused before it is parsed, and one that the API server could send is not',
  async (t) => {
    for (const [name, [status, body]] of Object.entries(floodsFor('ns')))
      t.equal((await send(body)).status, status, name);
  },
);

await t.test('large bodies that never end are turned away past a bound, and leave room for a pod', async (t) => {
  const headers = { 'content-length': 7_000_000 };
  const hanging = Array.from({ length: 3 }, () =>
    open(kit.port, kit.certificate.ca.cert, { headers }).on('error', () => undefined),
  );
  for (const request of hanging) request.write('{');
  t.equal((await Promise.any(hanging.map(answerTo))).status, 503);
  t.equal(patchIn((await send(review(o.pod('ns', 'a')))).body).length, 2);

  for (const request of hanging) request.destroy();
  const large = review(withMeta(o.pod('ns', 'a'), { annotations: { a: 'a'.repeat(3_000_000) } }));
  await cluster.until(
    'their bytes are given back',
    async () => (await send(large).catch(() => undefined))?.status === 200,
  );
});
