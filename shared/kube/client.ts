// Requests to the API server: each with a deadline, all on one keep-alive agent.
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { readJson } from '../api/meta.ts';
import { NAME } from '../api/names.ts';
import { pause } from '../time.ts';
import { ApiError, failure, retryAfter } from './api-error.ts';
import type { Access } from './config.ts';
import { Credentials } from './credentials.ts';

export interface Request {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
  signal?: AbortSignal | undefined;
  /** For the whole exchange, to the last byte of the answer. */
  timeoutMs?: number;
  /** Keeps `patiently` from waiting. */
  isRetriedByCaller?: true;
}

export interface Client {
  /** Resolves once the answer's headers say that it is a success. */
  open(request: Request): Promise<IncomingMessage>;
}

/** Twice the time that the API server gives our webhook, so that a patch outlasts a webhook that hangs. */
const TIMEOUT_MS = 10_000;

export function connect(access: Access): Client & { server: string; close(): void } {
  const cluster = access.config.getCurrentCluster();
  const server = new URL(cluster?.server ?? '');
  const transport = server.protocol === 'http:' ? http : https;
  const agent = new transport.Agent({ keepAlive: true, maxFreeSockets: 32, timeout: 60_000 });
  const credentials = new Credentials(access);

  async function attempt(request: Request): Promise<IncomingMessage> {
    const used = credentials.current();
    const options = await used;
    const response = await send(request, cluster?.proxyUrl ? options : { ...options, agent });
    if (response.statusCode === 401) credentials.discard(used);
    return response;
  }

  async function open(request: Request): Promise<IncomingMessage> {
    let response = await attempt(request);
    // A token can be revoked or rotated before its time. The server has done nothing, so the request can be repeated.
    if (response.statusCode === 401) {
      response.resume();
      response = await attempt(request);
    }
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    const text = await readText(response);
    const { message = `HTTP ${status}: ${text.slice(0, 200).trim()}`, details } = readJson(text, failure) ?? {};
    throw new ApiError(status, message, Number(response.headers['retry-after']) * 1000 || 0, details);
  }

  function send(request: Request, options: https.RequestOptions): Promise<IncomingMessage> {
    const { method = 'GET', path, query = {}, body, contentType = 'application/json', signal } = request;
    const { accept = 'application/json', timeoutMs = TIMEOUT_MS } = request;
    const url = new URL(server.pathname.replace(/\/$/, '') + path, server);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    const payload = body === undefined ? '' : JSON.stringify(body);
    const headers = {
      ...(options.headers as http.OutgoingHttpHeaders), // The library only ever sets an object.
      accept,
      'user-agent': NAME,
      ...(payload && { 'content-type': contentType, 'content-length': Buffer.byteLength(payload) }),
    };
    return new Promise((resolve, reject) => {
      const outgoing = transport.request(url, { ...options, method, headers, signal }, resolve);
      const timer = setTimeout(() => {
        outgoing.destroy(new Error(`${server.origin} did not answer within ${Math.round(timeoutMs)} ms`));
        // Whatever silenced this connection has probably silenced the idle ones too.
        for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
      }, timeoutMs);
      outgoing.on('error', reject).on('close', () => clearTimeout(timer));
      outgoing.end(payload);
    });
  }

  return { open, server: server.origin, close: () => agent.destroy() };
}

/**
 * This appends text and does not join buffers, because the allocator never returns such large buffers to the system.
 */
export async function readText(response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of response.setEncoding('utf8')) text += String(chunk);
  return text;
}

/** As many as client-go makes. */
const MAX_RETRIES = 10;

/**
 * A client that repeats a request when the server says how long to wait first. The loops do without, as they have
 * deadlines to keep, and their queues and watches honour that time themselves.
 */
export function patiently(client: Client): Client {
  return {
    async open(request) {
      for (let retries = 0; ; retries++) {
        try {
          return await client.open(request);
        } catch (error) {
          if (retryAfter(error) === 0 || retries === MAX_RETRIES || request.isRetriedByCaller) throw error;
          await pause(retryAfter(error), request.signal);
        }
      }
    },
  };
}
