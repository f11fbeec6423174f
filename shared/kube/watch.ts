// Keeps a store in step with the API server.
//
//   list   in pages; the store is swapped only once the last page is in
//   watch  from the list's version, with bookmarks. The server ends it after `timeoutSeconds`, and we start again
//          from the last version seen. A connection that outlives that by a margin has died in silence
//   check  before resuming a watch that was quiet or failed, that the server has reached our version. After etcd is
//          restored from a backup it has not, and a watch from the future gets no error and no events: list again
//   410    that version is forgotten: list again
//   other  errors back off, for at least as long as Retry-After says, and resume. Once they have gone on for
//          FAILING_MS, `WatchHealth` is told
import type { IncomingMessage } from 'node:http';
import type { Logger } from 'pino';
import * as z from 'zod';
import { type Meta, isNewer } from '../api/meta.ts';
import { messageOf } from '../errors.ts';
import { type Clock, backoff } from '../time.ts';
import { ApiError, hasStatus, retryAfter } from './api-error.ts';
import type { Client } from './client.ts';
import { list, request } from './requests.ts';
import type { Resource } from './resources.ts';
import type { Store } from './store.ts';
import type { WatchHealth } from './watch-health.ts';

export interface WatchContext {
  client: Client;
  log: Logger;
  clock: Clock;
  health: WatchHealth;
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

/** Longer than an API server takes to restart. */
const FAILING_MS = 20_000;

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

export interface Watched<T> extends Resource<T> {
  /** The store forgets the objects that fail this test, which the API server cannot make. */
  keeps?: (object: T) => boolean;
}

export class Watch<T extends Meta> {
  readonly store: Store<T>;
  /** Resolves once the store holds a first complete list. */
  readonly ready: Promise<void>;
  #synced = false;
  #version: string | undefined;
  /** Whether the last request delivered a change to an object, which shows that our version is not from the future. */
  #hasHeard = false;
  #failingSince: number | undefined;
  #attempt = new AbortController();
  #waiting: (() => void)[] = [];
  readonly #context: WatchContext;
  readonly #resource: Watched<T>;
  readonly #path: string;

  constructor(context: WatchContext, resource: Watched<T>, store: Store<T>, signal: AbortSignal, namespace?: string) {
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
    const { clock, log } = this.#context;
    let failures = 0;
    let wasSilent = false;
    this.#setHealth(undefined);
    while (!stop.aborted) {
      const { signal } = (this.#attempt = new AbortController());
      let openedAt = Infinity;
      let failure: unknown;
      let cancel = (): void => undefined;
      try {
        if (this.#version === undefined || this.#waiting.length > 0 || (await this.#isAhead(signal)))
          await this.#list(signal);
        this.#hasHeard = false;
        const response = await this.#open(signal);
        openedAt = clock.now();
        // A watch that is accepted and stays open works, unless the last one was accepted too and then died in silence.
        if (!wasSilent) cancel = clock.after(HEALTHY_MS, () => this.#setHealth(undefined));
        await eachLine(response, (line) => this.#take(line));
      } catch (error) {
        failure = error;
      }
      cancel();
      if (signal.aborted) continue;
      // 504 is "Too large resource version": the server is behind what we have seen.
      if (hasStatus(failure, 410, 504)) this.#version = undefined;
      if (hasStatus(failure, 410)) this.#context.health.expiredAt = clock.now();
      const hasLasted = clock.now() - openedAt > HEALTHY_MS;
      wasSilent = hasLasted && failure !== undefined && !this.#hasHeard;
      if (hasLasted) failures = 0;
      if (hasLasted && !failure) {
        this.#noteSuccess();
        continue;
      }
      failures += 1;
      const error = failure ? messageOf(failure) : 'it ended at once';
      this.#noteFailure(error);
      log[failures > 1 || !this.#synced ? 'warn' : 'debug']({ path: this.#path, failures, error }, 'watch failed');
      await clock.pause(Math.max(backoff(failures, FIRST_RETRY_MS, MAX_RETRY_MS), retryAfter(failure)), signal);
    }
    this.#setHealth(undefined);
  }

  #noteSuccess(): void {
    if (this.#failingSince !== undefined) this.#setHealth(undefined);
  }

  #noteFailure(message: string): void {
    const now = this.#context.clock.now();
    this.#hasHeard = false;
    this.#failingSince ??= now;
    if (now - this.#failingSince >= FAILING_MS) this.#setHealth(message);
  }

  #setHealth(failure: string | undefined): void {
    if (failure === undefined) this.#failingSince = undefined;
    this.#context.health.set(this, this.#path.slice(this.#path.lastIndexOf('/') + 1), failure);
  }

  /** Asks for a name that no object can have, so that the answer is only the server's present version. */
  async #isAhead(signal: AbortSignal): Promise<boolean> {
    if (this.#hasHeard) return false;
    const { client, log } = this.#context;
    const query = { fieldSelector: 'metadata.name=-', ...this.#resource.query, limit: '1' };
    const { resourceVersion } = versioned.parse(await request(client, { path: this.#path, query, signal })).metadata;
    if (!isNewer(this.#version ?? '', resourceVersion)) return false;
    log.warn(
      { path: this.#path, ours: this.#version, server: resourceVersion },
      'the cluster has gone back in time, as after a restore of etcd',
    );
    return true;
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { parse, query, keeps } = this.#resource;
    const take = (raw: unknown): T | undefined => [parse(raw)].find((object) => keeps?.(object) ?? true);
    const { items, resourceVersion } = await list(this.#context.client, this.#path, take, { query, signal });
    signal.throwIfAborted();
    this.store.replace(items.filter((object) => object !== undefined));
    this.#version = resourceVersion;
    this.#synced = true;
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  #open(signal: AbortSignal): Promise<IncomingMessage> {
    const { client, watchTimeoutSeconds } = this.#context;
    const query = {
      ...this.#resource.query,
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#version,
      timeoutSeconds: String(watchTimeoutSeconds),
    };
    const timeoutMs = (watchTimeoutSeconds + Math.min(watchTimeoutSeconds, 5)) * 1000;
    return client.open({ path: this.#path, query, signal, timeoutMs });
  }

  #take(line: string): void {
    const { type, object } = event.parse(JSON.parse(line));
    if (type === 'ERROR') {
      const { code, message, details } = status.parse(object);
      throw new ApiError(code, message, (details?.retryAfterSeconds ?? 0) * 1000);
    }
    this.#noteSuccess();
    if (type !== 'BOOKMARK') {
      this.#hasHeard = true;
      const parsed = this.#resource.parse(object);
      if (type === 'DELETED' || this.#resource.keeps?.(parsed) === false) this.store.delete(parsed);
      else this.store.put(parsed);
    }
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
