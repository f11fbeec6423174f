// The election's state machine, against a Lease in memory. leadership.test.ts has it on a real API server.
import { Readable } from 'node:stream';
import { pino } from 'pino';
import t from 'tap';
import { ApiError } from '../../shared/kube/api-error.ts';
import { lead } from '../../shared/kube/leader.ts';
import { whenAborted } from '../../shared/time.ts';
import { TestClock } from '../support/clock.ts';

function scene(t) {
  const [clock, leaders, stored] = [new TestClock(), new Map(), { version: 0 }];
  function serve({ method = 'GET', body }) {
    if (method === 'GET' && !stored.lease) throw new ApiError(404, 'not found');
    if (method !== 'GET') {
      if (body.metadata.resourceVersion !== stored.lease?.metadata.resourceVersion) throw new ApiError(409, 'conflict');
      stored.lease = { ...body, metadata: { resourceVersion: String(++stored.version) } };
    }
    return Readable.from([Buffer.from(JSON.stringify(stored.lease))]);
  }
  async function join(identity, more) {
    const stop = new AbortController();
    const replica = { isCutOff: false, stop: () => stop.abort() };
    const client = {
      open: async (request) => (replica.isCutOff ? Promise.reject(new Error('cut off')) : serve(request)),
    };
    const candidacy = {
      client,
      clock,
      log: pino({ enabled: false }),
      namespace: 'ns',
      identity,
      leaseSeconds: 15,
      ...more,
    };
    void lead(candidacy, stop.signal, async (term) => {
      leaders.set(identity, term);
      await whenAborted(AbortSignal.any([stop.signal, term.lost]));
      leaders.delete(identity);
    });
    t.teardown(replica.stop);
    await clock.advance();
    return replica;
  }
  const after = (ms) => clock.advance(ms).then(() => [...leaders.keys()]);
  return { clock, join, after, leaders, stored };
}

await t.test('a leader that renews is never replaced', async (t) => {
  const { join, after, stored } = scene(t);
  await join('a');
  await join('b');
  t.same(await after(60_000), ['a']);
  t.match(stored.lease.spec, { holderIdentity: 'a', leaseTransitions: 0, renewTime: '2030-01-01T00:01:00.000000Z' });
});

await t.test('a leader that is cut off stops well before a standby starts', async (t) => {
  const { join, after } = scene(t);
  const a = await join('a');
  await join('b');
  a.isCutOff = true;
  t.same(await after(9900), ['a']);
  t.same(await after(200), [], 'it stops after two thirds of the Lease');
  t.same(await after(4800), []);
  t.same(await after(600), ['b'], 'and the standby waits for all of it');
});

await t.test('a renewal that fails for a moment does not end the term', async (t) => {
  const { join, after, leaders } = scene(t);
  const a = await join('a');
  const term = leaders.get('a');
  a.isCutOff = true;
  await after(8000);
  a.isCutOff = false;
  await after(30_000);
  t.equal(leaders.get('a'), term);
});

await t.test('a leader that stops hands over without the Lease expiring', async (t) => {
  const { join, after, stored } = scene(t);
  const a = await join('a');
  await join('b');
  a.stop();
  t.same(await after(400), ['b']);
  t.equal(stored.lease.spec.leaseTransitions, 1);
});

await t.test('a leader that wakes from a freeze sends nothing, even before its timer has fired', async (t) => {
  const { clock, join, leaders } = scene(t);
  await join('a');
  clock.freezeFor(10_001);
  await t.rejects(leaders.get('a').client.open({ path: '/' }), /no longer the leader/);
});

await t.test('a replica that takes over ends the term of the leader at its next renewal', async (t) => {
  const { join, after } = scene(t);
  await join('a');
  await join('b', { takeOver: true });
  t.same(await after(3500), ['b']);
});
