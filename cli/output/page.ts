// What the commands print: text that fits the terminal, or the same facts as JSON or YAML.
import { styleText } from 'node:util';
import wrapAnsi from 'wrap-ansi';
import { stringify } from 'yaml';
import { printable } from './terminal.ts';

export type Format = 'json' | 'yaml';
export type Tone = 'green' | 'yellow' | 'red' | 'bold';
export type Warn = (message: string) => void;

const MAX_WIDTH = 120;
const MAX_NAMES = 4;
/** A command in a sentence stays on one line, so that it can be pasted. It is in brackets, or ends with its quoted patch. */
const COMMAND = /\(kubectl [^()]+\)|kubectl patch [^']+'[^']+'/g;
const NO_BREAK = '\u00a0';

export const count = (n: number, noun: string, plural = `${noun}s`): string => `${n} ${n === 1 ? noun : plural}`;

/** The first few, and how many more. */
export function sample(names: readonly string[], most = MAX_NAMES): string {
  if (names.length <= most) return names.join(', ');
  return `${names.slice(0, most - 1).join(', ')} and ${names.length - most + 1} more`;
}

/** Messages and records write a wildcard as `*=*:*`, and any value as `key=*:Effect`. This spells those out. */
export function inWords(text: string): string {
  return text
    .replace(/\*=\*:(\*|\w*No(?:Schedule|Execute))/g, (_, effect: string) =>
      effect === '*' ? 'any taint' : `any ${effect} taint`,
    )
    .replace(/=\*:(\w*No(?:Schedule|Execute))/g, ':$1 with any value');
}

export const toYaml = (value: unknown): string =>
  stringify(value, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });

/** Writes lines to a stream. Whatever it is given stays text. */
export class Page {
  readonly #stream: NodeJS.WriteStream;
  readonly #width: number;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    this.#width = Math.min((stream.isTTY && stream.columns) || 80, MAX_WIDTH);
  }

  /** Prose, wrapped at spaces. `lead` starts the first line, and the others line up after it. */
  text(text: string, lead = '', tone?: Tone): void {
    const words = printable(inWords(text).replace(/\s+/g, ' ')).replace(COMMAND, (one) =>
      one.replaceAll(' ', NO_BREAK),
    );
    const lines = wrapAnsi(words, Math.max(1, this.#width - lead.length))
      .replaceAll(NO_BREAK, ' ')
      .split('\n');
    for (const [i, line] of lines.entries()) this.#write((i === 0 ? lead : ' '.repeat(lead.length)) + line, tone);
  }

  /** Not wrapped or indented, so that it can be pasted. */
  code(text: string): void {
    this.#write(printable(text));
  }

  blank(): void {
    this.#write('');
  }

  /** The first row is the header. The last column wraps. */
  table(rows: readonly { cells: string[]; tone?: Tone | undefined }[]): void {
    const shown = rows.map(({ cells }) => cells.map((cell) => printable(cell.replace(/\s+/g, ' '))));
    const widths = (shown[0] ?? []).map((_, i) => Math.max(...shown.map((cells) => cells[i]?.length ?? 0)) + 2);
    for (const [row, cells] of shown.entries()) {
      const lead = cells.slice(0, -1).map((cell, i) => cell.padEnd(widths[i] ?? 0));
      this.text(cells.at(-1) ?? '', lead.join(''), row === 0 ? 'bold' : rows[row]?.tone);
    }
  }

  #write(line: string, tone?: Tone): void {
    const hasColour = this.#stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
    this.#stream.write(`${tone && hasColour ? styleText(tone, line, { validateStream: false }) : line.trimEnd()}\n`);
  }
}

export const warn: Warn = (message) => new Page(process.stderr).text(message, 'warning: ', 'yellow');

export const note = (message: string): void => new Page(process.stderr).text(message, 'note: ');

export function print<T>(format: Format | undefined, report: T, show: (page: Page, report: T) => void): void {
  const page = new Page(process.stdout);
  if (format) page.code(format === 'json' ? JSON.stringify(report, null, 2) : toYaml(report));
  else show(page, report);
}
