import { isDeepStrictEqual } from 'node:util';
import { type Meta, isNewer, keyOf } from '../api/meta.ts';

export type Listener<T> = (before: T | undefined, after: T | undefined) => void;

export const NONE: readonly never[] = [];

/**
 * The objects of one watch. A new version counts as a change only if it differs in a field that we keep, so a node's
 * heartbeat is none. The lists that a store returns stay the same array until their content changes.
 */
export class Store<T extends Meta> {
  readonly #objects = new Map<string, T>();
  readonly #index = new Map<string, { objects: Set<T>; list?: readonly T[] }>();
  #list: readonly T[] | undefined;
  #revision = 0;
  readonly #listener: Listener<T>;
  readonly #indexKeys: (object: T) => string[];

  constructor(listener: Listener<T> = () => undefined, indexKeys: (object: T) => string[] = () => []) {
    this.#listener = listener;
    this.#indexKeys = indexKeys;
  }

  get size(): number {
    return this.#objects.size;
  }

  /** Grows with every change. */
  get revision(): number {
    return this.#revision;
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  values(): readonly T[] {
    return (this.#list ??= [...this.#objects.values()]);
  }

  indexed(key: string): readonly T[] {
    const bucket = this.#index.get(key);
    return bucket ? (bucket.list ??= [...bucket.objects]) : NONE;
  }

  put(object: T): void {
    const known = this.get(keyOf(object));
    if (!known || isNewer(object.resourceVersion, known.resourceVersion)) this.#set(keyOf(object), object);
  }

  /**
   * Takes an object from the answer to a request, which may be ahead of the watch. It may also be behind, so it never
   * brings back what the watch has removed.
   */
  observe(object: T): void {
    if (this.get(keyOf(object))) this.put(object);
  }

  delete(object: T): void {
    if (this.get(keyOf(object))?.uid === object.uid) this.#set(keyOf(object), undefined);
  }

  replace(objects: readonly T[]): void {
    const listed = new Set(objects.map(keyOf));
    for (const key of this.#objects.keys()) if (!listed.has(key)) this.#set(key, undefined);
    for (const object of objects) this.#set(keyOf(object), object);
  }

  #set(key: string, after: T | undefined): void {
    const before = this.get(key);
    if (before && after && isDeepStrictEqual({ ...before, resourceVersion: after.resourceVersion }, after)) {
      // The object keeps its identity, so that what was worked out from it still holds after a heartbeat.
      before.resourceVersion = after.resourceVersion;
      return;
    }
    this.#revision += 1;
    this.#list = undefined;
    if (before) this.#unindex(before);
    if (after) {
      this.#objects.set(key, after);
      for (const indexKey of this.#indexKeys(after)) {
        this.#index.set(indexKey, { objects: (this.#index.get(indexKey)?.objects ?? new Set<T>()).add(after) });
      }
    } else {
      this.#objects.delete(key);
    }
    this.#listener(before, after);
  }

  #unindex(object: T): void {
    for (const indexKey of this.#indexKeys(object)) {
      const objects = this.#index.get(indexKey)?.objects;
      objects?.delete(object);
      if (objects?.size) this.#index.set(indexKey, { objects });
      else this.#index.delete(indexKey);
    }
  }
}
