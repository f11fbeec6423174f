// What every server has: a log, a connection, health endpoints, and a clean stop.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { networkInterfaces } from 'node:os';
import { type Logger, pino } from 'pino';
import { Registry, collectDefaultMetrics } from 'prom-client';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { WatchHealth } from '../../shared/kube/watch-health.ts';
import type { WatchContext } from '../../shared/kube/watch.ts';
import { Clock } from '../../shared/time.ts';
import { RELEASE_VERSION } from '../../shared/version.ts';
import type { Listen } from '../values.ts';
import { addBuildInfo } from './build-info.ts';
import type { ServerFlags } from './flags.ts';

interface ServerProcess extends WatchContext {
  registry: Registry;
  /** Aborts at SIGTERM or SIGINT. */
  stop: AbortSignal;
  /** Until this is called, and after `stop`, the process is not ready. */
  readyWhen(test: () => boolean): void;
}

export async function startProcess(name: string, flags: ServerFlags): Promise<ServerProcess> {
  const log = pino({
    level: flags.logLevel,
    base: { server: name },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  });
  const client = connect(loadConfig(flags, process.env));
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  addBuildInfo(registry);

  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    // The handler stays installed, because npm forwards a Ctrl-C that the terminal has already sent, and that second
    // signal must not kill the process while it stops.
    process.on(signal, () => {
      if (!stop.signal.aborted) log.info({ signal }, 'stopping');
      stop.abort();
    });
  }

  let isReady = (): boolean => false;
  await serveHealth(flags.metricsListen, registry, () => !stop.signal.aborted && isReady(), log);
  log.info({ version: RELEASE_VERSION, apiServer: client.server }, 'starting');
  return {
    client,
    log,
    clock: new Clock(),
    health: new WatchHealth(registry),
    registry,
    stop: stop.signal,
    watchTimeoutSeconds: Math.ceil(flags.watchTimeout),
    readyWhen: (test) => (isReady = test),
  };
}

/** `::` takes IPv4 too, but cannot be bound where IPv6 is switched off. */
export function bindable({ host, port }: Listen): Listen {
  const hasIpv6 = (): boolean =>
    Object.values(networkInterfaces())
      .flat()
      .some((address) => address?.family === 'IPv6');
  return { host: host || (hasIpv6() ? '::' : '0.0.0.0'), port };
}

async function serveHealth(listen: Listen, registry: Registry, isReady: () => boolean, log: Logger): Promise<void> {
  const server = createServer((request, response) => {
    const send = (status: number, body: string, type = 'text/plain'): void => {
      response.writeHead(status, { 'content-type': type }).end(body);
    };
    switch (request.url?.split('?')[0]) {
      case '/healthz':
        return send(200, 'ok\n');
      case '/readyz':
        return isReady() ? send(200, 'ok\n') : send(503, 'not ready\n');
      case '/metrics':
        return void registry.metrics().then(
          (text) => send(200, text, registry.contentType),
          () => send(500, 'cannot collect metrics\n'),
        );
      default:
        return send(404, 'not found\n');
    }
  });
  await once(server.listen(bindable(listen)), 'listening');
  const { address, port } = server.address() as AddressInfo; // A TCP server that is listening has such an address.
  log.info({ host: address, port }, 'health and metrics are being served');
}
