// Requests that are built to take as much of the webhook's memory as they can.
import * as o from './objects.ts';
import { review } from './reviews.ts';

const LIMIT = 7 * 2 ** 20 - 2000;
const repeated = (count, make) => Array.from({ length: count }, (_, i) => make(i)).join();
const inPod = (namespace, field) =>
  JSON.stringify(review(o.pod(namespace, 'a', { tolerations: 'HERE' }))).replace('"tolerations":"HERE"', () => field);

/** By name: the status that the webhook gives the body when it comes alone, and the body. */
export const floodsFor = (namespace) => ({
  'nested 3,000,000 deep': [400, `{"request":${'['.repeat(3e6)}${']'.repeat(3e6)}}`],
  'millions of empty objects': [400, `[${repeated(2e6, () => '{}')}]`],
  'millions of empty objects, in many lists': [400, `[${repeated(2000, () => `[${repeated(1000, () => '{}')}]`)}]`],
  'nested as deep as Go allows': [200, inPod(namespace, `"a":${'['.repeat(10_000)}${']'.repeat(10_000)}`)],
  'brackets inside a string': [200, inPod(namespace, `"a":"\\"${'[{,'.repeat(LIMIT / 3)}"`)],
  'as many different keys as are allowed': [
    200,
    inPod(namespace, `"a":[${repeated(13, (n) => `[${repeated(15_000, (i) => `{"k${n}-${i}":"${i}"}`)}]`)}]`),
  ],
  'as many invalid tolerations as are allowed': [
    200,
    inPod(
      namespace,
      `"tolerations":[${repeated(29_000, () => '{"key":1,"operator":1,"value":1,"effect":1,"tolerationSeconds":""}')}]`,
    ),
  ],
  'a record of millions of entries': [
    200,
    inPod(namespace, '"a":1').replace(
      '"metadata":{',
      `"metadata":{"annotations":{"${o.INJECTED}":"${'a,'.repeat(LIMIT / 2)}"},`,
    ),
  ],
});
