// What is wrong with a manifest, for the person who wrote it: file, line, field and a suggestion.
import { closestMatch } from 'leven';
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { UsageError } from '../../shared/errors.ts';
import type { Manifest, Path } from './manifests.ts';

const MAX_FAULTS = 10;
/** Maps field names that people carry over from a pod's spec to the policy fields that they probably mean. */
const SYNONYMS = new Map([
  ['tolerations', 'taints'],
  ['selector', 'nodeSelector'],
  ['labels', 'nodeLabels'],
]);

export function nearest(word: string, known: readonly string[]): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[-_ ]/g, '');
  const maxDistance = Math.min(2, Math.floor(word.length / 2));
  const match = word.length < 100 && closestMatch(plain(word), known.map(plain), { maxDistance });
  return known.find((one) => plain(one) === match);
}

export function about(manifest: Manifest, path: Path, message: string): string {
  return `${manifest.locate(path).at}: ${path.length > 0 ? `${toDotPath(path)}: ` : ''}${message}`;
}

interface Reading {
  /** The part of the manifest to parse. */
  at?: Path;
  /** If this is set, an unknown field that does not look like a typo is passed to it and is not an error. */
  onUnknown?: (path: Path) => void;
}

const valueAt = (root: unknown, path: Path): unknown =>
  path.reduce((parent, key) => (typeof parent === 'object' && parent ? Reflect.get(parent, key) : undefined), root);

/** Throws every fault that the manifest has. */
export function parseIn<T>(manifest: Manifest, schema: z.ZodType<T>, { at: base = [], onUnknown }: Reading = {}): T {
  const { success, data, error } = schema.safeParse(valueAt(manifest.object, base), { reportInput: true });
  if (success) return data;
  const harmless = error.issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys' && onUnknown && !issue.path.includes('nodeSelector')
      ? issue.keys.filter((key) => !meant(key, fieldsAt(schema, issue.path))).map((key) => ({ issue, key }))
      : [],
  );
  for (const { issue, key } of harmless) {
    onUnknown?.([...base, ...issue.path, key]);
    Reflect.deleteProperty(issue.input ?? {}, key);
  }
  if (harmless.length > 0) return parseIn(manifest, schema, { at: base });

  // A misspelt field is usually the cause of the rest, so it comes first.
  const rank = ({ code }: z.core.$ZodIssue): number => Number(code !== 'unrecognized_keys');
  const faults = error.issues
    .toSorted((a, b) => rank(a) - rank(b))
    .flatMap((issue) => {
      const path = [...base, ...issue.path];
      if (issue.code !== 'unrecognized_keys')
        return about(manifest, path, describe(issue, manifest.locate(path).typed));
      const known = fieldsAt(schema, issue.path);
      return issue.keys.slice(0, MAX_FAULTS).map((key) => about(manifest, [...path, key], unknownField(key, known)));
    });
  throw new UsageError([...new Set(faults)].slice(0, MAX_FAULTS).join('\n'));
}

function meant(key: string, known: string[]): string | undefined {
  return known.find((field) => field === SYNONYMS.get(key)) ?? nearest(key, known);
}

function unknownField(key: string, known: string[]): string {
  const suggestion = meant(key, known);
  if (suggestion) return `unknown field; did you mean ${suggestion}?`;
  if (known.includes('matchLabels')) return 'unknown field; put labels under matchLabels';
  return `unknown field; the fields here are ${known.join(', ')}`;
}

function describe(issue: z.core.$ZodIssue, typed: string | undefined): string {
  const { input } = issue;
  const isUnquoted = typeof input === 'boolean' || typeof input === 'number';
  const quote = (text: string): string => `YAML reads this as a ${typeof input}; write it in quotes, as "${text}"`;
  if (issue.code === 'invalid_value') {
    const values = issue.values.map(String);
    const near = isUnquoted || typeof input === 'string' ? nearest(String(input), values) : undefined;
    if (near) return isUnquoted ? quote(near) : `${JSON.stringify(input)} is not allowed; did you mean ${near}?`;
    return `${input === undefined ? 'missing; it ' : ''}must be ${values.join(' or ')}`;
  }
  if (issue.code !== 'invalid_type') return issue.message;
  if (input === undefined) return 'missing';
  if (issue.expected === 'string') return isUnquoted ? quote(typed ?? String(input)) : 'must be text';
  return TYPES[issue.expected] ?? 'must be a map of fields';
}

const TYPES: Record<string, string> = {
  array: 'must be a list; start each entry with "- "',
  number: 'must be a whole number, with no quotes or unit',
  int: 'must be a whole number',
  boolean: 'must be true or false, with no quotes',
};

function fieldsAt(schema: z.ZodType, path: Path): string[] {
  let here: z.core.JSONSchema.JSONSchema = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  for (const key of path) {
    const child = typeof key === 'number' ? here.items : here.properties?.[String(key)];
    if (typeof child !== 'object' || Array.isArray(child)) return [];
    here = child;
  }
  return Object.keys(here.properties ?? {});
}
