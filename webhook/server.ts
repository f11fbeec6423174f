// The HTTPS transport. HTTP/1.1 only, as the API server speaks to a Service.
import type { AddressInfo } from 'node:net';
import { fastify } from 'fastify';
import type { KeyPair } from '../certs/pair.ts';
import { pause } from '../shared/time.ts';
import type { Answer } from './answer.ts';

export interface Server {
  port: number;
  useCertificate(pair: KeyPair): void;
  /** Goes on answering for the delay, while callers learn that we are leaving, then finishes what it has begun. */
  drain(delayMs: number): Promise<void>;
}

/** A review holds the object twice, and the API server takes objects of up to 3 MiB. */
const BODY_LIMIT = 7 * 1024 * 1024;
/**
 * The API server keeps an idle connection for 90 s. If we closed it first, a request could be sent just as it closes.
 */
const KEEP_ALIVE_MS = 120_000;
/** The API server gives a webhook at most this long. */
const REQUEST_TIMEOUT_MS = 30_000;
/** Longer than the API server waits for us. */
const CLOSE_TIMEOUT_MS = 6000;

export async function serve(
  listen: { host: string; port: number },
  { cert, key }: KeyPair,
  handle: (body: unknown) => Promise<Answer>,
): Promise<Server> {
  let isDraining = false;
  const app = fastify({
    https: { cert, key },
    bodyLimit: BODY_LIMIT,
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    return503OnClosing: false,
    // `constructor` is a valid label key. Nothing from a review is ever merged into another object.
    onProtoPoisoning: 'ignore',
    onConstructorPoisoning: 'ignore',
  });
  app.post('/mutate', async (request, reply) => {
    const { status, body } = await handle(request.body);
    if (isDraining) reply.header('connection', 'close');
    reply.code(status);
    return body;
  });
  await app.listen(listen);

  return {
    port: (app.server.address() as AddressInfo).port, // A TCP server that is listening has such an address.
    useCertificate: (pair) => app.server.setSecureContext({ cert: pair.cert, key: pair.key }),
    async drain(delayMs) {
      isDraining = true;
      await pause(delayMs);
      const timer = setTimeout(() => app.server.closeAllConnections(), CLOSE_TIMEOUT_MS);
      await app.close();
      clearTimeout(timer);
    },
  };
}
