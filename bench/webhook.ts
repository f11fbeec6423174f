// The webhook by itself: reviews a second, memory and start-up.
import assert from 'node:assert/strict';
import { DRY_RUN } from '../shared/kube/requests.ts';
import { floodsFor } from '../test/support/floods.ts';
import * as o from '../test/support/objects.ts';
import { freePort } from '../test/support/processes.ts';
import { startProxy } from '../test/support/proxy.ts';
import { patchIn, post, review } from '../test/support/reviews.ts';
import { install } from '../test/support/servers.ts';
import { reviewsPerSecond } from './load.ts';
import { inParallel, limitRow, median, peakMiB, ratioRow, timed } from './measure.ts';
import { realPod, times } from './objects.ts';
import { startBaseline, startOpa } from './rivals.ts';

const WARM_UP_MS = 3000;
const ROUNDS = 41;
const ROUND_MS = 300;

/** Ten policies point to each namespace, and the first protects the pod. */
export const policyNumber = (i) =>
  o.policy(`policy-${i}`, {
    nodeSelector: { matchLabels: { 'example.com/group': `group-${i}` } },
    workloads: [{ namespace: `team-${Math.floor(i / 10)}`, kind: 'Deployment', name: i ? `app-${i}` : 'router' }],
  });

export async function benchWebhook(cluster, { node }) {
  const { api } = cluster;
  const kit = await install(cluster);
  const ca = kit.certificate.ca.cert;
  await inParallel(
    times(100, (i) => `team-${i}`),
    (name) => cluster.addNamespace({ name }),
  );
  const body = JSON.stringify(
    review({ apiVersion: 'v1', ...(await api.create(realPod('team-0', 'router-1'), DRY_RUN)) }),
  );

  /** Its watches then go silent, so that it keeps this many policies while more are made. */
  let made = 0;
  async function webhookWith(count) {
    await inParallel(times(count, policyNumber).slice(made), (policy) => api.create(policy));
    made = count;
    const [port, proxy] = [await freePort(), await startProxy(cluster)];
    cluster.deferred.push(() => proxy.close());
    proxy.before = ({ query }) => (query.watch ? new Promise(() => undefined) : undefined);
    return {
      ...(await kit.launchWebhook({ node, port, kubeconfig: proxy.kubeconfig, flags: ['--watch-timeout=1h'] }).ready()),
      port,
    };
  }
  const servers = { 1: await webhookWith(1), 100: await webhookWith(100) };
  const starts = [];
  for (let i = 0; i < 5; i++) {
    let webhook;
    starts.push(await timed(async () => (webhook = await kit.launchWebhook({ node }).ready())));
    await webhook.stop();
  }
  const steer = (placement) => api.update(policyNumber(0), ({ spec }) => (spec.workloads[0].placement = placement));
  await steer('Required');
  servers.steering = await webhookWith(100);
  await steer(undefined);
  servers[1000] = await webhookWith(1000);

  const { body: expected } = await post(servers[100].port, ca, body);
  servers.fastify = await startBaseline('fastify', node, kit.files, expected.response.patch);
  servers.bare = await startBaseline('bare', node, kit.files, expected.response.patch);
  servers.opa = await startOpa(kit.files, times(100, policyNumber));
  cluster.servers.push(...['fastify', 'bare', 'opa'].map((name) => ({ ...servers[name], lines: [] })));
  for (const [name, { port, path = '/mutate' }] of Object.entries(servers)) {
    const answer = await cluster.until('it answers', () => post(port, ca, body, { path }).catch(() => undefined));
    if (name === 'steering') assert.equal(patchIn(answer.body).at(-1).path, '/spec/affinity');
    else assert.deepEqual(patchIn(answer.body), patchIn(expected));
  }

  // In short turns, so that a slow spell of the machine falls on all alike.
  for (const server of Object.values(servers)) await reviewsPerSecond(server, ca, body, WARM_UP_MS);
  const rates = Object.fromEntries(Object.keys(servers).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, server] of Object.entries(servers))
      rates[name].push(await reviewsPerSecond(server, ca, body, ROUND_MS));
  }
  const rate = (name) => rates[name].reduce((sum, one) => sum + one) / ROUNDS;
  const loadedMiB = peakMiB(servers[100]);
  // Each kind of flood from 32 connections at once, and then from one at a time, when none is turned away.
  for (const [, flood] of Object.values(floodsFor('team-0'))) {
    const send = () => post(servers[100].port, ca, flood).catch(() => undefined);
    await inParallel(
      times(64, (i) => i),
      send,
      32,
    );
    for (let i = 0; i < 5; i++) await send();
  }
  const what = `Reviews a second, ${(body.length / 1000).toFixed(1)} kB each, 100 policies`;
  return [
    ratioRow(what, '', rate(100), ['fastify with no logic', rate('fastify')], { atLeast: 0.85 }),
    ratioRow('Reviews a second, against OPA', '', rate(100), ['OPA', rate('opa')], { atLeast: 2 }),
    ratioRow('Reviews a second, against bare Node.js', '', rate(100), ['bare node:https', rate('bare')], {}),
    ratioRow('Reviews a second, steering the pod too', '', rate('steering'), ['without', rate(100)], { atLeast: 0.9 }),
    ratioRow('Reviews a second, 1,000 policies', '', rate(1000), ['1 policy', rate(1)], { atLeast: 0.9 }),
    limitRow('Peak memory of the webhook at full load, 100 policies', 'MiB', loadedMiB, 128),
    limitRow('Peak memory of the webhook at full load, 1,000 policies', 'MiB', peakMiB(servers[1000]), 128),
    limitRow('Peak memory of the webhook under requests built to exhaust it', 'MiB', peakMiB(servers[100]), 256),
    limitRow('Start to ready, webhook', 's', median(starts) / 1000, 1),
  ];
}
