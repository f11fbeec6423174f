// A loopback proxy in front of the real API server, for faults of the network and for catching a process at a write.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { writeKubeconfig } from './api-server.ts';

export async function startProxy({ plane }) {
  const agent = new https.Agent({ keepAlive: true, ca: plane.ca });
  const exchanges = new Set();
  const sockets = new Set();

  const server = http.createServer((incoming, outgoing) => forward(incoming, outgoing).catch(() => outgoing.destroy()));
  server.keepAliveTimeout = 0;
  server.on('connection', (socket) => {
    proxy.connections += 1;
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  async function forward(incoming, outgoing) {
    const body = await buffer(incoming);
    const { pathname: path, searchParams } = new URL(incoming.url, plane.server);
    const { method } = incoming;
    const isWrite = method !== 'GET' && !searchParams.has('dryRun') && !path.includes('/leases');
    const request = {
      method,
      path,
      query: Object.fromEntries(searchParams),
      body: body.toString(),
      isWrite,
      at: performance.now(),
    };
    proxy.requests.push(request);

    const answer = await proxy.before(request);
    if (answer) {
      outgoing
        .writeHead(answer.status, answer.headers)
        .end(JSON.stringify(answer.body ?? { message: 'from the proxy' }));
      return;
    }
    // Sent even if the caller has gone: a request that is on its way is not called back.
    const headers = { ...incoming.headers, host: new URL(plane.server).host };
    const upstream = https.request(plane.server + incoming.url, { method, headers, agent });
    const [response] = await once(upstream.on('error', () => outgoing.destroy()).end(body), 'response');
    response.on('error', () => exchange.isStalled || outgoing.destroy());
    const exchange = { request, response, outgoing, isStalled: false };
    request.status = response.statusCode;
    await proxy.after(request);
    if (outgoing.destroyed) return void response.destroy();

    exchanges.add(exchange);
    outgoing.on('close', () => {
      exchanges.delete(exchange);
      if (!response.complete) response.destroy();
    });
    outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
    response.pipe(outgoing);
  }

  const proxy = {
    kubeconfig: writeKubeconfig(
      { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true },
      { token: plane.token },
    ),
    /** Every request so far. `isWrite` leaves out dry runs and the Lease. */
    requests: [],
    connections: 0,
    /** Awaited before a request is passed on. It may answer instead, with `{ status, headers, body }`. */
    before: () => undefined,
    /** Awaited once the API server has answered, before the caller hears of it. */
    after: () => undefined,
    /** Resets every connection. */
    cut() {
      for (const socket of sockets) socket.resetAndDestroy();
    },
    /** Open watches go silent for good, and stay connected. */
    stall(test = () => true) {
      for (const exchange of [...exchanges].filter(({ request }) => test(request))) {
        exchange.isStalled = true;
        exchange.response.unpipe(exchange.outgoing).resume();
      }
    },
    /** Ends open watches with an error event, as the API server does. */
    failWatches(code) {
      for (const { response, outgoing } of [...exchanges].filter(({ request }) => request.query.watch)) {
        response.unpipe(outgoing);
        outgoing.end(
          `\n${JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code, message: 'from the proxy' } })}\n`,
        );
      }
    },
    close() {
      server.close();
      server.closeAllConnections();
      agent.destroy();
    },
  };
  return proxy;
}
