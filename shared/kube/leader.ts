// Leader election on a Lease. Expiry is judged on our own monotonic clock, never by the times in the Lease.
import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import * as z from 'zod';
import { textMap } from '../api/meta.ts';
import { LEADER_VERSION, NAME } from '../api/names.ts';
import { messageOf } from '../errors.ts';
import { type Clock, isAborted, microTimestamp } from '../time.ts';
import { RELEASE_VERSION } from '../version.ts';
import { hasStatus } from './api-error.ts';
import type { Client } from './client.ts';
import { create, get, replace } from './requests.ts';
import { pathOf } from './resources.ts';

interface Candidacy {
  client: Client;
  log: Logger;
  clock: Clock;
  namespace: string;
  identity: string;
  leaseSeconds: number;
  /** Take the Lease once from whoever holds it. */
  takeOver?: boolean;
}

/** One unbroken time as the leader. */
export interface Term {
  /** Once the Lease is lost, this client refuses new requests and aborts those that are under way. */
  client: Client;
  lost: AbortSignal;
}

/**
 * A leader stops writing when this share of the Lease's duration has passed without a renewal. A successor waits for
 * the whole duration, which leaves the last third for requests that are still on their way.
 */
const TERM_SHARE = 2 / 3;
const RENEW_SHARE = 1 / 5;
/** A released Lease is taken within this time. */
const POLL_MS = 400;

export const leaseSchema = z.object({
  metadata: z.looseObject({ resourceVersion: z.string(), annotations: textMap }),
  spec: z.object({
    holderIdentity: z.string().optional(),
    leaseDurationSeconds: z.number().optional(),
    acquireTime: z.string().optional(),
    renewTime: z.string().optional(),
    leaseTransitions: z.number().optional(),
  }),
});
type Lease = z.output<typeof leaseSchema>;

/** The Lease as we wrote it, and when we sent that write. */
interface Held {
  lease: Lease;
  at: number;
}

export const leasePath = (namespace: string, name?: string): string =>
  pathOf('coordination.k8s.io/v1', 'leases', { namespace, name });

/** Runs `work` in every term until `stop`. It must return soon after `stop` or the loss of its term. */
export async function lead(
  candidacy: Candidacy,
  stop: AbortSignal,
  work: (term: Term) => Promise<void>,
): Promise<void> {
  for (let { takeOver = false } = candidacy; ; takeOver = false) {
    const held = await acquire(candidacy, takeOver, stop);
    if (!held) return;
    candidacy.log.info({ identity: candidacy.identity }, 'became the leader');
    await hold(candidacy, held, work);
  }
}

async function acquire(candidacy: Candidacy, takeOver: boolean, stop: AbortSignal): Promise<Held | undefined> {
  const { clock, log, identity, leaseSeconds } = candidacy;
  let seen = { version: '', at: 0 };
  let lastError = '';
  while (!stop.aborted) {
    try {
      const lease = await read(candidacy, stop);
      const { holderIdentity, leaseDurationSeconds = leaseSeconds } = lease?.spec ?? {};
      const version = lease?.metadata.resourceVersion ?? '';
      if (version !== seen.version) seen = { version, at: clock.now() };
      const hasExpired = clock.now() - seen.at > leaseDurationSeconds * 1000;
      if (!holderIdentity || holderIdentity === identity || hasExpired || takeOver)
        return await write(candidacy, lease);
      lastError = '';
    } catch (error) {
      const isNews = !hasStatus(error, 409) && messageOf(error) !== lastError && !isAborted(stop);
      if (isNews) log.warn({ error: (lastError = messageOf(error)) }, 'cannot take part in the election');
    }
    await clock.pause(POLL_MS, stop);
  }
  return undefined;
}

async function hold(candidacy: Candidacy, first: Held, work: (term: Term) => Promise<void>): Promise<void> {
  const { client, clock, log, identity, leaseSeconds } = candidacy;
  const [lost, done] = [new AbortController(), new AbortController()];
  setMaxListeners(0, lost.signal);
  let held = first;
  const remaining = (): number => held.at + leaseSeconds * 1000 * TERM_SHARE - clock.now();
  const lose = (cause: string): void => {
    if (!lost.signal.aborted) log.warn({ cause }, 'lost the leadership');
    lost.abort(new Error('no longer the leader'));
    done.abort();
  };

  async function expire(): Promise<void> {
    while (!done.signal.aborted && remaining() > 0) await clock.pause(remaining(), done.signal);
    if (remaining() <= 0) lose('the Lease could not be renewed in time');
  }

  async function renew(): Promise<void> {
    for (let hasFailed = false; ;) {
      await clock.pause(hasFailed ? POLL_MS : leaseSeconds * 1000 * RENEW_SHARE, done.signal);
      if (done.signal.aborted) return;
      try {
        // After a failure, our last write may or may not have landed.
        const lease = hasFailed ? await read(candidacy, lost.signal) : held.lease;
        if (lease && lease.spec.holderIdentity !== identity) return lose('another replica holds the Lease');
        held = await write(candidacy, lease);
        hasFailed = false;
      } catch (error) {
        log.debug({ error: messageOf(error) }, 'cannot renew the Lease');
        hasFailed = true;
      }
    }
  }

  const fenced: Client = {
    async open(request) {
      // If the whole process was frozen, a request could run before the timer in `expire` has fired.
      if (remaining() <= 0) lose('the Lease could not be renewed in time');
      lost.signal.throwIfAborted();
      return client.open({ ...request, signal: lost.signal });
    },
  };

  const upkeep = Promise.all([expire(), renew()]);
  try {
    await work({ client: fenced, lost: lost.signal });
  } finally {
    done.abort();
    await upkeep;
    if (!lost.signal.aborted) await release(candidacy, held.lease);
  }
}

const timeoutOf = ({ leaseSeconds }: Candidacy): number => (leaseSeconds * 1000) / 3;

async function read(candidacy: Candidacy, signal: AbortSignal): Promise<Lease | undefined> {
  const options = { signal, timeoutMs: timeoutOf(candidacy) };
  return leaseSchema.optional().parse(await get(candidacy.client, leasePath(candidacy.namespace, NAME), options));
}

async function write(candidacy: Candidacy, before: Lease | undefined): Promise<Held> {
  const { client, clock, namespace, identity, leaseSeconds } = candidacy;
  const at = clock.now();
  const now = microTimestamp(clock.date());
  const transitions = before ? (before.spec.leaseTransitions ?? 0) + 1 : 0;
  const since =
    before?.spec.holderIdentity === identity ? before.spec : { acquireTime: now, leaseTransitions: transitions };
  const spec = { ...since, holderIdentity: identity, leaseDurationSeconds: leaseSeconds, renewTime: now };
  const annotations = { ...before?.metadata.annotations, [LEADER_VERSION]: `${RELEASE_VERSION} ${identity}` };
  const metadata = { ...before?.metadata, name: NAME, annotations };
  const options = { timeoutMs: timeoutOf(candidacy) };
  const written = before
    ? await replace(client, leasePath(namespace, NAME), { metadata, spec }, options)
    : await create(client, leasePath(namespace), { metadata, spec }, options);
  return { lease: leaseSchema.parse(written), at };
}

async function release({ client, log, namespace }: Candidacy, lease: Lease): Promise<void> {
  try {
    const released = { ...lease, spec: { ...lease.spec, holderIdentity: '' } };
    await replace(client, leasePath(namespace, NAME), released, { timeoutMs: 1000 });
    log.info('released the leadership');
  } catch (error) {
    log.warn({ error: messageOf(error) }, 'cannot release the Lease, so a successor must wait for it to expire');
  }
}
