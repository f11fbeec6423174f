import { EventEmitter, once } from 'node:events';
import t from 'tap';
import { WorkQueue } from '../../shared/kube/queue.ts';
import { Clock } from '../../shared/time.ts';

/** A queue whose work lasts until the test finishes it. */
function scene(t, concurrency) {
  const stop = new AbortController();
  t.teardown(() => stop.abort());
  const [started, errors, endings, events] = [[], [], new Map(), new EventEmitter()];
  const handle = (key) =>
    new Promise((resolve, reject) => {
      endings.set(key, (error) => (error ? reject(error) : resolve()));
      started.push(key);
      events.emit('start');
    });
  const queue = new WorkQueue({
    clock: new Clock(),
    concurrency,
    handle,
    onError: (key) => errors.push(key),
    signal: stop.signal,
  });
  async function startedAre(count) {
    while (started.length < count) await once(events, 'start');
    return started;
  }
  return { queue, errors, startedAre, finish: (key, error) => endings.get(key)(error) };
}

await t.test('a key waits once, and is not worked on twice at a time', async (t) => {
  const { queue, startedAre, finish } = scene(t, 4);
  for (const key of ['a', 'a']) queue.add(key);
  await startedAre(1);
  for (const key of ['a', 'a', 'b']) queue.add(key);
  t.same(await startedAre(2), ['a', 'b']);
  finish('a');
  t.same(await startedAre(3), ['a', 'b', 'a']);
});

await t.test('an urgent key does not wait for bulk work that hangs', async (t) => {
  const { queue, startedAre } = scene(t, 1);
  for (const key of ['hangs', 'bulk', 'promoted']) queue.add(key);
  await startedAre(1);
  queue.add('promoted', 'urgent');
  t.same(await startedAre(2), ['hangs', 'promoted']);
  t.equal(queue.depth, 1);
});

await t.test('a key that fails is tried again, after the others', async (t) => {
  const { queue, errors, startedAre, finish } = scene(t, 1);
  for (const key of ['fails', 'b']) queue.add(key);
  await startedAre(1);
  finish('fails', new Error('no'));
  await startedAre(2);
  finish('b');
  t.same(await startedAre(3), ['fails', 'b', 'fails']);
  t.same(errors, ['fails']);
});
