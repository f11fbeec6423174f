// YAML and JSON as kubectl reads them. With js-yaml, which reads a cluster's dump many times faster than `yaml`.
import { FAILSAFE_SCHEMA, Type, YAMLException, load } from 'js-yaml';
import { UsageError } from '../../shared/errors.ts';
import type { TextFile } from './files.ts';

/** One document of a file. */
export interface Part extends Omit<TextFile, 'isNamed'> {
  /** How many of the file's lines come before it. */
  offset: number;
}

const MAX_DEPTH = 100;
/** How many values a file's aliases may add. */
const MAX_EXPANSION = 1_000_000;

const scalar = (tag: string, pattern: RegExp, construct: (text: string) => unknown): Type =>
  new Type(`tag:yaml.org,2002:${tag}`, {
    kind: 'scalar',
    resolve: (text: string | null) => pattern.test(text ?? ''),
    construct,
  });
const toNumber = (text: string): number =>
  (text.startsWith('-') ? -1 : 1) * Number(text.replace(/^[-+]|_/g, '').replace(/^0(?=[0-7]+$)/, '0o'));

/** YAML 1.1, where `yes` and `on` are booleans, but with times left as text. */
const KUBECTL = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', /^(~|null|Null|NULL|)$/, () => null),
    scalar('bool', /^([yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF|[tT]rue|TRUE|[fF]alse|FALSE)$/, (text) =>
      /^(y|t|on)/i.test(text),
    ),
    scalar('int', /^[-+]?(0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|\d[\d_]*)$/, toNumber),
    scalar('float', /^[-+]?(\.\d+|\d[\d_]*(\.\d*)?)([eE][-+]?\d{1,2})?$/, toNumber),
    scalar('merge', /^<<$/, String),
  ],
  explicit: ['binary', 'timestamp'].map((tag) => scalar(tag, /^/, String)),
});

/** Before `---`, after `...`, and between JSON objects that follow each other. */
const BOUNDARY = /^(?=---(?:\s|$))|(?<=^\.\.\.\n)|(?<=\}\n{1,9})(?=\{)|(?<=^\})(?=\{)/m;

export function* parseFile(file: TextFile): Generator<{ part: Part; value: unknown }> {
  let offset = 0;
  const budget = { values: file.text.length + MAX_EXPANSION };
  for (const text of file.text.replace(/^%YAML .*/gm, '').split(BOUNDARY)) {
    const part = { name: file.name, text, offset };
    const value = parsePart(part);
    const excess = excessIn(value, 1, budget);
    if (excess) throw new UsageError(`${file.name}:${offset + 1}: ${excess}`);
    yield { part, value };
    for (let i = text.indexOf('\n'); i >= 0; i = text.indexOf('\n', i + 1)) offset += 1;
  }
}

/** These patterns show that a file was pasted from a web page or is an unrendered template. Each has its remedy. */
const HINTS = [
  [/^```/m, "remove Markdown's ``` lines"],
  [/(^ *|:)\u00a0/m, 'replace its no-break spaces with spaces'],
  [/^\s*\/\//m, 'a comment starts with #, not //'],
  [/\{\{.*\}\}/, 'if it is a template, render it first'],
] as const;

function parsePart({ name, text, offset }: Part): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // Then it may be YAML, whose parser also says where a fault is.
  }
  try {
    const limits = { maxDepth: MAX_DEPTH, maxTotalMergeKeys: MAX_EXPANSION };
    return load(text, { schema: KUBECTL, ...limits });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    // The library's types say that every error has a position, but an error about the whole text has none.
    const line = offset + 1 + ((error as Partial<YAMLException>).mark?.line ?? 0);
    const hint = HINTS.find(([pattern]) => pattern.test(text))?.[1];
    throw new UsageError(`${name}:${line}: not valid YAML or JSON: ${error.reason}${hint ? `; ${hint}` : ''}`);
  }
}

/** A small file can expand enormously through YAML aliases, so this limits the size and depth of the parsed value. */
function excessIn(value: unknown, depth: number, budget: { values: number }): string | undefined {
  if (--budget.values < 0) return `its aliases expand to more than ${MAX_EXPANSION} values`;
  if (typeof value !== 'object' || value === null) return undefined;
  if (depth > MAX_DEPTH) return `it is nested more than ${MAX_DEPTH} deep`;
  for (const child of Object.values(value)) {
    const excess = excessIn(child, depth + 1, budget);
    if (excess) return excess;
  }
  return undefined;
}
