// The HTTPS transport. HTTP/1.1 only, as the API server speaks to a Service.
import type { AddressInfo } from 'node:net';
import { fastify } from 'fastify';
import type { KeyPair } from '../certs/pair.ts';
import { liveCertificates } from '../certs/rotation.ts';
import { messageOf } from '../shared/errors.ts';
import { pause } from '../shared/time.ts';
import { RELEASE_VERSION } from '../shared/version.ts';
import type { Answer, Route } from './answer.ts';
import { BODY_LIMIT, BytesInFlight, excessOf } from './bounds.ts';

export interface Server {
  port: number;
  useCertificate(pair: KeyPair): void;
  /** Goes on answering for the delay, while callers learn that we are leaving, then finishes what it has begun. */
  drain(delayMs: number): Promise<void>;
}

/**
 * The API server keeps an idle connection for 90 s. If we closed it first, a request could be sent just as it closes.
 */
const KEEP_ALIVE_MS = 120_000;
/** The API server gives a webhook at most this long. */
const REQUEST_TIMEOUT_MS = 30_000;
/** Longer than the API server waits for us. */
const CLOSE_TIMEOUT_MS = 6000;

/** Each takes some 60 kB. An API server opens one for each review that it has under way. */
const MAX_CONNECTIONS = 1000;

export async function serve(
  listen: { host: string; port: number },
  { cert, key }: KeyPair,
  handle: (body: unknown, route: Route) => Promise<Answer>,
): Promise<Server> {
  let isDraining = false;
  let served = cert;
  const app = fastify({
    https: { cert, key },
    bodyLimit: BODY_LIMIT,
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    return503OnClosing: false,
  });
  app.server.maxConnections = MAX_CONNECTIONS;
  const inFlight = new BytesInFlight();
  app.addHook('onRequest', (request, reply, done) => {
    // A body of unknown length may be the largest. One that is declared to be larger still gets its 413 unread.
    const declared = Number(request.headers['content-length'] ?? BODY_LIMIT);
    const giveBack = inFlight.take(declared > BODY_LIMIT ? 0 : declared);
    if (!giveBack)
      return void reply.code(503).header('connection', 'close').send({ message: 'too many bytes are in flight' });
    reply.raw.once('close', giveBack);
    done();
  });
  // This is plain JSON.parse, since `constructor` is a valid label key. Nothing from a review is merged into another object.
  app.addContentTypeParser<string>('application/json', { parseAs: 'string' }, (_, body, done) => {
    try {
      const excess = excessOf(body);
      if (excess) throw new Error(`the body is refused, as ${excess}`);
      done(null, JSON.parse(body));
    } catch (error) {
      done(Object.assign(new Error(messageOf(error)), { statusCode: 400 }));
    }
  });
  for (const route of ['mutate', 'validate'] as const) {
    app.post(`/${route}`, async (request, reply) => {
      const { status, body } = await handle(request.body, route);
      if (isDraining) reply.header('connection', 'close');
      reply.code(status);
      return body;
    });
  }
  // For `doctor`, which reaches a pod through the API server's proxy, and so cannot see the handshake. The file may
  // hold the key too, so only its certificates are given.
  app.get('/certificate', () => liveCertificates(served, 0).join(''));
  app.get('/version', () => RELEASE_VERSION);
  await app.listen(listen);

  return {
    port: (app.server.address() as AddressInfo).port, // A TCP server that is listening has such an address.
    useCertificate(pair) {
      app.server.setSecureContext({ cert: pair.cert, key: pair.key });
      served = pair.cert;
    },
    async drain(delayMs) {
      isDraining = true;
      await pause(delayMs);
      const timer = setTimeout(() => app.server.closeAllConnections(), CLOSE_TIMEOUT_MS);
      await app.close();
      clearTimeout(timer);
    },
  };
}
