// The watch's state machine, against scripted answers. What a real API server answers is in resilience.test.ts.
import { PassThrough, Readable } from 'node:stream';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import t from 'tap';
import { ApiError } from '../../shared/kube/api-error.ts';
import { NODES } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import { WatchHealth } from '../../shared/kube/watch-health.ts';
import { Watch } from '../../shared/kube/watch.ts';
import { TestClock } from '../support/clock.ts';

const node = (name, resourceVersion, labels) => ({ metadata: { name, uid: name, resourceVersion, labels } });
const page = (resourceVersion, items, next) => ({ metadata: { resourceVersion, continue: next }, items });

/** Starts a watch whose requests wait until the test answers them. */
async function scene(t) {
  const [clock, stop, requests] = [new TestClock(), new AbortController(), []];
  t.teardown(() => stop.abort());
  const open = ({ query, signal }) =>
    new Promise((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      requests.push({ query, signal, resolve, reject });
    });
  const health = new WatchHealth(new Registry());
  const context = { health, client: { open }, clock, log: pino({ enabled: false }), watchTimeoutSeconds: 30 };
  const watch = new Watch(context, NODES, new Store(), stop.signal);
  await clock.advance();
  let stream;
  return {
    watch,
    health,
    clock,
    requests,
    asked: () => requests.at(-1).query,
    names: () => watch.store.values().map(({ name }) => name),
    answer: (body) => (requests.at(-1).resolve(Readable.from([Buffer.from(JSON.stringify(body))])), clock.advance()),
    refuse: (error) => (requests.at(-1).reject(error), clock.advance()),
    accept() {
      const opened = (stream = new PassThrough());
      requests.at(-1).signal.addEventListener('abort', () => opened.destroy());
      requests.at(-1).resolve(opened);
      return clock.advance();
    },
    send: (type, object) => (stream.write(`${JSON.stringify({ type, object })}\n`), clock.advance()),
    timeOut: () => (stream.destroy(new Error('it did not answer')), clock.advance()),
    end: () => (stream.end(), clock.advance()),
  };
}

async function watching(t) {
  const started = await scene(t);
  await started.answer(page('10', [node('a', '5')]));
  await started.accept();
  return started;
}

await t.test('the store is empty until the last page is in, and the watch starts from that list', async (t) => {
  const { watch, answer, asked, names } = await scene(t);
  await answer(page('10', [node('a', '5')], 'more'));
  t.same([watch.synced, names(), asked().continue], [false, [], 'more']);
  await answer(page('10', [node('b', '6')]));
  t.same([watch.synced, names()], [true, ['a', 'b']]);
  t.match(asked(), { watch: 'true', resourceVersion: '10' });
});

await t.test('a watch that the server ends resumes from the last event or bookmark', async (t) => {
  const { clock, send, end, asked, names } = await watching(t);
  await send('ADDED', node('b', '11'));
  await send('DELETED', node('a', '12'));
  await send('BOOKMARK', node('', '20'));
  await clock.advance(30_000);
  await end();
  t.same(names(), ['b']);
  t.match(asked(), { watch: 'true', resourceVersion: '20' });
});

for (const code of [410, 504]) {
  await t.test(`after a ${code} it lists again, and keeps the old objects until then`, async (t) => {
    const { clock, send, answer, asked, names } = await watching(t);
    await send('ERROR', { code, message: 'no' });
    await clock.advance(100);
    t.same([asked().watch, names()], [undefined, ['a']]);
    await answer(page('3', [node('b', '2')]));
    t.same(names(), ['b']);
  });
}

await t.test('failures back off up to five seconds, and never less than Retry-After', async (t) => {
  const { clock, requests, refuse } = await scene(t);
  for (const [error, longest] of [
    ...[100, 200, 400, 800, 1600, 3200, 5000, 5000].map((ms) => [new Error('reset'), ms]),
    [new ApiError(429, 'slow down', 20_000), 20_000],
  ]) {
    const before = requests.length;
    await refuse(error);
    await clock.advance(longest * 0.7);
    t.equal(requests.length, before, `it waits most of ${longest} ms`);
    await clock.advance(longest * 0.3 + 1);
    t.equal(requests.length, before + 1, 'and then tries again');
  }
});

await t.test(
  'a quiet watch resumes if the server has reached its version, and lists again if it has not',
  async (t) => {
    const { clock, accept, end, answer, asked, names } = await watching(t);
    await clock.advance(30_000);
    await end();
    await answer(page('10', []));
    t.match(asked(), { watch: 'true', resourceVersion: '10' });
    await accept();
    await clock.advance(30_000);
    await end();
    await answer(page('9', []));
    await answer(page('9', [node('restored', '2')]));
    t.same(names(), ['restored']);
    t.match(asked(), { watch: 'true', resourceVersion: '9' });
  },
);

await t.test('a watch that is refused for long is reported, until it is accepted again', async (t) => {
  const { clock, health, send, answer, refuse, accept } = await watching(t);
  await send('ERROR', { code: 500, message: 'no' });
  const failures = [];
  for (let i = 0; i < 4; i++) {
    await clock.advance(5000);
    await answer(page('10', []));
    await refuse(new ApiError(403, 'forbidden'));
    failures.push(health.failure());
  }
  t.same(failures.slice(0, 3), [undefined, undefined, undefined], 'a restart of the API server is not reported');
  t.match(failures[3], /cannot watch nodes.*forbidden/, 'a list that works does not hide it');
  await clock.advance(5000);
  await answer(page('10', []));
  await accept();
  await clock.advance(1000);
  t.equal(health.failure(), undefined);
});

await t.test('a watch that is accepted and dies in silence every time is reported too', async (t) => {
  const { clock, health, timeOut, answer, accept, send } = await watching(t);
  for (let i = 0; i < 2; i++) {
    await clock.advance(35_000);
    await timeOut();
    await clock.advance(100);
    await answer(page('10', []));
    await accept();
  }
  await clock.advance(5000);
  t.match(health.failure(), /did not answer/);
  await send('BOOKMARK', node('', '11'));
  t.equal(health.failure(), undefined);
});

await t.test('a resync resolves only with a list that began after it', async (t) => {
  const { watch, clock, answer, names } = await watching(t);
  let seen;
  void watch.resync().then(() => (seen = names()));
  await clock.advance();
  t.equal(seen, undefined);
  await answer(page('30', [node('c', '29')]));
  t.same(seen, ['c']);
});
