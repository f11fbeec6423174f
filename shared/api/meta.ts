import * as z from 'zod';

/** `constructor` is a valid label key, so read one with `own`, never by index. */
export type Labels = Readonly<Record<string, string>>;

export function own(labels: Partial<Labels>, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

export interface Meta {
  name: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  uid: string;
  resourceVersion: string;
  deleting: boolean;
}

// Go writes null for some absent fields, and so does YAML for a key with nothing after it.
export const text = z.string().nullish();
export const textMap = z.record(z.string(), z.string()).nullish();

export const metadata = z.object({
  name: text,
  namespace: text,
  uid: text,
  resourceVersion: text,
  deletionTimestamp: text,
});

export function toMeta(raw: z.output<typeof metadata>): Meta {
  return {
    name: raw.name ?? '',
    namespace: raw.namespace ?? '',
    uid: raw.uid ?? '',
    resourceVersion: raw.resourceVersion ?? '',
    deleting: Boolean(raw.deletionTimestamp),
  };
}

export function keyOf({ namespace, name }: Pick<Meta, 'namespace' | 'name'>): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The same in every locale, so that replicas agree on an order. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

export const inNameOrder = (a: Pick<Meta, 'name'>, b: Pick<Meta, 'name'>): number => compareText(a.name, b.name);

export const sortedSet = (texts: Iterable<string>): string[] => [...new Set(texts)].sort(compareText);

/** Resource versions are decimal numbers that only grow. */
export function isNewer(a: string, b: string): boolean {
  return a.length === b.length ? a > b : a.length > b.length;
}

/** Undefined for text that is not JSON of this shape. */
export function readJson<T>(json: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

/** The items of an annotation that holds a comma-separated list. */
export function splitList(list: string | null | undefined): string[] {
  return list ? list.split(',') : [];
}

export const annotationsSchema = z
  .object({ metadata: z.object({ annotations: textMap }) })
  .transform(({ metadata }): Labels => metadata.annotations ?? {});
