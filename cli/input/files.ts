// From the paths that a person gives to text, however it was saved.
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { compareText } from '../../shared/api/meta.ts';
import { UsageError, messageOf } from '../../shared/errors.ts';

export interface TextFile {
  name: string;
  text: string;
  /** False for a file that was found in a folder. */
  isNamed: boolean;
}

/** 5,000 real nodes are about 100 MiB as kubectl's JSON, and twice that in UTF-16. */
const MAX_MIB = 256;
const STDIN = '-';
const MANIFEST = /^[^.].*\.(ya?ml|json)$/i;

export async function* readFiles(paths: readonly string[]): AsyncGenerator<TextFile> {
  for (const path of new Set(paths)) {
    for (const file of await filesAt(path).catch(cannotRead(path))) {
      const name = nameOfFile(file);
      const text = await readBytes(file).then(decode).catch(cannotRead(name));
      yield { name, text, isNamed: file === path };
    }
  }
}

const cannotRead =
  (name: string) =>
  (error: NodeJS.ErrnoException): never => {
    throw new UsageError(`cannot read ${name}: ${getSystemErrorMap().get(error.errno ?? 0)?.[1] ?? messageOf(error)}`);
  };

/** Unlike kubectl, this goes into folders: a plan that left one out in silence would mislead. */
async function filesAt(path: string): Promise<string[]> {
  if (path === STDIN || !(await stat(path)).isDirectory()) return [path];
  const entries = (await readdir(path, { withFileTypes: true })).sort((a, b) => compareText(a.name, b.name));
  const wanted = entries.filter((entry) => (entry.isDirectory() ? /^[^.]/ : MANIFEST).test(entry.name));
  return (await Promise.all(wanted.map(({ name }) => filesAt(join(path, name))))).flat();
}

async function readBytes(file: string): Promise<Buffer> {
  const refuseOver = (size: number): void => {
    if (size > MAX_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_MIB} MiB; split it into several files`);
  };
  if (file !== STDIN) refuseOver((await stat(file)).size);
  const chunks: Buffer[] = [];
  let size = 0;
  const stream: AsyncIterable<Buffer> = file === STDIN ? process.stdin : createReadStream(file);
  for await (const chunk of stream) {
    refuseOver((size += chunk.length));
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/**
 * As for kubectl, a file is UTF-8 unless its byte order mark says UTF-16. Everything that a decision reads is ASCII,
 * so a legacy encoding such as Windows-1252 can spoil only comments and the like.
 */
function decode(bytes: Buffer): string {
  const text = legacyHookDecode(bytes);
  if (text.includes('\0'))
    throw new Error('it is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8');
  // Files that were joined keep their byte order marks.
  return text.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
}

export const nameOfFile = (file: string): string => (file === STDIN ? 'standard input' : file);
