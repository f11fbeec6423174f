// The Kubernetes objects in files, each with the means to say where a field of it is.
import { type Document, LineCounter, isAlias, isMap, isNode, isScalar, isSeq, parseDocument } from 'yaml';
import { UsageError } from '../../shared/errors.ts';
import { type TextFile, readFiles } from './files.ts';
import { type Part, parseFile } from './syntax.ts';

export type Path = readonly PropertyKey[];

export interface Manifest {
  apiVersion: string;
  kind: string;
  object: Record<string, unknown>;
  /** `file:line` of the field, or of the nearest parent that it has, and a plain value as it was typed. */
  locate(path: Path): { at: string; typed?: string | undefined };
}

/** Finding a fault's line means parsing the document again with a slower parser, which is skipped above this size. */
const MAX_LOCATED = 2 ** 20;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A folder may hold anything, so a file in one is read only if it `mentions` what is sought. */
export async function* readManifests(paths: readonly string[], mentions: RegExp): AsyncGenerator<Manifest> {
  for await (const file of readFiles(paths)) if (file.isNamed || mentions.test(file.text)) yield* manifestsIn(file);
}

export function* manifestsIn(file: TextFile): Generator<Manifest> {
  for (const { part, value } of parseFile(file)) yield* objectsIn(value, locator(part), { apiVersion: '', kind: '' });
}
/** The items of a NodeList and its like do not repeat their kind. */
function* objectsIn(
  value: unknown,
  locate: Manifest['locate'],
  implied: Pick<Manifest, 'apiVersion' | 'kind'>,
): Generator<Manifest> {
  const below = (key: PropertyKey) => (path: Path) => locate([key, ...path]);
  if (value === null || value === undefined) return;
  if (Array.isArray(value)) {
    for (const [i, item] of value.entries()) yield* objectsIn(item, below(i), implied);
    return;
  }
  if (!isRecord(value)) {
    throw new UsageError(`${locate([]).at}: this is not a Kubernetes object; from kubectl, use -o yaml or -o json`);
  }
  const apiVersion = typeof value.apiVersion === 'string' ? value.apiVersion : implied.apiVersion;
  const kind = typeof value.kind === 'string' ? value.kind : implied.kind;
  if (!kind.endsWith('List'))
    yield { apiVersion, kind, object: implied.kind ? { ...implied, ...value } : value, locate };
  else yield* objectsIn(value.items, below('items'), { apiVersion, kind: kind.slice(0, -'List'.length) });
}

function locator({ name, text, offset }: Part): Manifest['locate'] {
  const lineCounter = new LineCounter();
  let document: Document | undefined;
  return (path) => {
    if (text.length > MAX_LOCATED) return { at: name };
    document ??= parseDocument(text, { lineCounter, uniqueKeys: false });
    let node: unknown = document.contents;
    let start = document.contents?.range?.[0] ?? 0;
    for (const key of path) {
      if (isAlias(node)) node = node.resolve(document);
      const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.source === key) : undefined;
      node = isSeq(node) ? node.items[Number(key)] : pair?.value;
      const marker = pair?.key ?? node;
      if (isNode(marker)) start = marker.range?.[0] ?? start;
    }
    return {
      at: `${name}:${offset + lineCounter.linePos(start).line}`,
      typed: isScalar(node) ? node.source : undefined,
    };
  };
}
