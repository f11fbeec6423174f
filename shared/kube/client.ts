// Requests to the API server: each with a deadline, all on one keep-alive agent.
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import * as z from 'zod';
import { readJson } from '../api/meta.ts';
import { NAME } from '../api/names.ts';
import { pause } from '../time.ts';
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

/** The API server answered, and the answer was no. */
export class ApiError extends Error {
  readonly status: number;
  readonly retryAfterMs: number;
  /** The paths of the fields that failed validation. */
  readonly fields: string[];
  /** The name of the object that the API server says the error is about. */
  readonly subject: string | undefined;

  constructor(status: number, message: string, retryAfterMs = 0, details?: z.output<typeof failure>['details']) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    this.fields = details?.causes?.flatMap(({ field }) => field ?? []) ?? [];
    this.subject = details?.name;
  }

  /** The ValidatingAdmissionPolicy that refused the request. The API server names it only in this fixed form. */
  get denial(): { policy: string; message: string } | undefined {
    const [, policy, message] =
      /ValidatingAdmissionPolicy '(.*?)' with binding '.*?' denied request: (.*)/s.exec(this.message) ?? [];
    return policy && message ? { policy, message } : undefined;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** An API server that has just started says 403 until it has read the roles and the admission rules. */
const NOT_AN_ADMISSION_RULE = /forbidden: (User ".*" cannot |not yet ready to handle request)/;

/** Whether an admission rule said no. */
export function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 403, 422) && !NOT_AN_ADMISSION_RULE.test(error.message);
}

export function retryAfter(error: unknown): number {
  return error instanceof ApiError ? error.retryAfterMs : 0;
}

/** Twice the time that the API server gives our webhook, so that a patch outlasts a webhook that hangs. */
const TIMEOUT_MS = 10_000;
const failure = z.object({
  message: z.string(),
  details: z
    .object({ name: z.string().optional(), causes: z.array(z.object({ field: z.string().optional() })).nullish() })
    .nullish(),
});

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
