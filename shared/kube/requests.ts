// The verbs. They return unparsed JSON; the caller's schema says what it is.
import * as z from 'zod';
import { NAME } from '../api/names.ts';
import { hasStatus } from './api-error.ts';
import { type Client, type Request, readText } from './client.ts';

export type Options = Pick<Request, 'query' | 'signal' | 'timeoutMs' | 'isRetriedByCaller'>;

export const DRY_RUN = { query: { dryRun: 'All' } } satisfies Options;
/** By this field manager, the webhook knows that it must leave a write to a node or a live pod alone. */
export const OUR_WRITE = { query: { fieldManager: NAME } } satisfies Options;
export const OUR_DRY_RUN = { query: { ...OUR_WRITE.query, ...DRY_RUN.query } } satisfies Options;

export async function request(client: Client, details: Request): Promise<unknown> {
  return JSON.parse(await readText(await client.open(details)));
}

/** Undefined for an object that does not exist. */
export async function ifFound<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
}

export function get(client: Client, path: string, options?: Options): Promise<unknown> {
  return ifFound(request(client, { path, ...options }));
}

export function create(client: Client, path: string, body: object, options?: Options): Promise<unknown> {
  return request(client, { method: 'POST', path, body, ...options });
}

export function replace(client: Client, path: string, body: object, options?: Options): Promise<unknown> {
  return request(client, { method: 'PUT', path, body, ...options });
}

export function mergePatch(client: Client, path: string, body: object, options?: Options): Promise<unknown> {
  return request(client, { method: 'PATCH', path, body, contentType: 'application/merge-patch+json', ...options });
}

export function jsonPatch(client: Client, path: string, body: object[], options?: Options): Promise<unknown> {
  return request(client, { method: 'PATCH', path, body, contentType: 'application/json-patch+json', ...options });
}

export function apply(client: Client, path: string, body: object, fieldManager: string): Promise<unknown> {
  const query = { fieldManager, force: 'true' };
  return request(client, { method: 'PATCH', path, body, query, contentType: 'application/apply-patch+yaml' });
}

export function remove(client: Client, path: string, preconditions?: object): Promise<unknown> {
  return ifFound(request(client, { method: 'DELETE', path, body: { preconditions } }));
}

const page = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});

/** A page of 100 real nodes is 1 MB of JSON, and several times that while it is parsed. */
const PAGE_SIZE = 100;
const PAGE_TIMEOUT_MS = 30_000;

/** Parses each page as it comes, so that whole objects are never all in memory. */
export async function list<T>(
  client: Client,
  path: string,
  parse: (raw: unknown) => T,
  options?: Options,
): Promise<{ items: T[]; resourceVersion: string }> {
  const items: T[] = [];
  let next: string | undefined;
  for (;;) {
    const query = { ...options?.query, limit: String(PAGE_SIZE), continue: next };
    const answer = page.parse(await request(client, { path, timeoutMs: PAGE_TIMEOUT_MS, ...options, query }));
    for (const item of answer.items ?? []) items.push(parse(item));
    next = answer.metadata.continue;
    if (!next) return { items, resourceVersion: answer.metadata.resourceVersion };
  }
}
