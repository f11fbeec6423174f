// Keeps a store in step with the API server.
//
//   list   in pages; the store is swapped only once the last page is in
//   watch  from the list's version, with bookmarks. The server ends it after `timeoutSeconds`, and we start again
//          from the last version seen. A connection that outlives that by a margin has died in silence
//   410    that version is forgotten: list again
//   other  errors back off, for at least as long as Retry-After says, and resume
import type { IncomingMessage } from 'node:http';
import type { Logger } from 'pino';
import * as z from 'zod';
import type { Meta } from '../api/meta.ts';
import { messageOf } from '../errors.ts';
import { type Clock, backoff } from '../time.ts';
import { ApiError, type Client, hasStatus, retryAfter } from './client.ts';
import { list } from './requests.ts';
import type { Resource } from './resources.ts';
import type { Store } from './store.ts';

export interface WatchContext {
  client: Client;
  log: Logger;
  clock: Clock;
  /** How long each watch request lasts, and so how long a dead connection can go unnoticed. */
  watchTimeoutSeconds: number;
}

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 5000;
/**
 * A watch that ends sooner than this counts as failed, even with no error, so that we do not reconnect in a tight
 * loop.
 */
const HEALTHY_MS = 900;

const event = z.object({
  type: z.enum(['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK', 'ERROR']),
  object: z.unknown(),
});
const versioned = z.object({ metadata: z.object({ resourceVersion: z.string() }) });
const status = z.object({
  code: z.number(),
  message: z.string(),
  details: z.object({ retryAfterSeconds: z.number().optional() }).optional(),
});

export class Watch<T extends Meta> {
  readonly store: Store<T>;
  /** Resolves once the store holds a first complete list. */
  readonly ready: Promise<void>;
  #synced = false;
  #version: string | undefined;
  #attempt = new AbortController();
  #waiting: (() => void)[] = [];
  readonly #context: WatchContext;
  readonly #resource: Resource<T>;
  readonly #path: string;

  constructor(context: WatchContext, resource: Resource<T>, store: Store<T>, signal: AbortSignal, namespace?: string) {
    this.store = store;
    this.#context = context;
    this.#resource = resource;
    this.#path = resource.path({ namespace });
    this.ready = this.resync();
    signal.addEventListener('abort', () => this.#attempt.abort(), { once: true });
    void this.#run(signal);
  }

  get synced(): boolean {
    return this.#synced;
  }

  /** Resolves once the store holds a list that began after this call. */
  resync(): Promise<void> {
    this.#attempt.abort();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  async #run(stop: AbortSignal): Promise<void> {
    const { clock } = this.#context;
    let failures = 0;
    while (!stop.aborted) {
      const { signal } = (this.#attempt = new AbortController());
      let started = Infinity;
      let failure: unknown;
      try {
        if (this.#version === undefined || this.#waiting.length > 0) await this.#list(signal);
        started = clock.now();
        await this.#watch(signal);
      } catch (error) {
        failure = error;
      }
      if (signal.aborted) continue;
      // 504 is "Too large resource version": the server is behind what we have seen, as after a restore.
      if (hasStatus(failure, 410, 504)) this.#version = undefined;
      if (clock.now() - started > HEALTHY_MS) failures = 0;
      if (!failure && clock.now() - started > HEALTHY_MS) continue;
      failures += 1;
      const fields = { path: this.#path, failures, error: failure ? messageOf(failure) : 'it ended at once' };
      this.#context.log[failures > 1 || !this.#synced ? 'warn' : 'debug'](fields, 'watch failed');
      await clock.pause(Math.max(backoff(failures, FIRST_RETRY_MS, MAX_RETRY_MS), retryAfter(failure)), signal);
    }
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { parse, query } = this.#resource;
    const { items, resourceVersion } = await list(this.#context.client, this.#path, parse, { query, signal });
    signal.throwIfAborted();
    this.store.replace(items);
    this.#version = resourceVersion;
    this.#synced = true;
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { client, watchTimeoutSeconds } = this.#context;
    const query = {
      ...this.#resource.query,
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#version,
      timeoutSeconds: String(watchTimeoutSeconds),
    };
    const timeoutMs = (watchTimeoutSeconds + Math.min(watchTimeoutSeconds, 5)) * 1000;
    await eachLine(await client.open({ path: this.#path, query, signal, timeoutMs }), (line) => this.#take(line));
  }

  #take(line: string): void {
    const { type, object } = event.parse(JSON.parse(line));
    if (type === 'ERROR') {
      const { code, message, details } = status.parse(object);
      throw new ApiError(code, message, (details?.retryAfterSeconds ?? 0) * 1000);
    }
    if (type === 'DELETED') this.store.delete(this.#resource.parse(object));
    else if (type !== 'BOOKMARK') this.store.put(this.#resource.parse(object));
    this.#version = versioned.parse(object).metadata.resourceVersion;
  }
}

/** `readline` would not do: it also breaks at U+2028, and would pass on a last line that was cut off. */
export async function eachLine(response: IncomingMessage, take: (line: string) => void): Promise<void> {
  let rest = '';
  for await (const chunk of response.setEncoding('utf8')) {
    const lines = (rest + String(chunk)).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) if (line) take(line);
  }
}
