// The same lines as a terminal gets, as a comment for a pull request.
import { Page, type Tone, inWords } from './page.ts';
import { printable } from './terminal.ts';

/**
 * Keeps text as text. Backslashes do not stop a mention, a reference to an issue or a bare link, so a zero-width space
 * goes inside each of those.
 */
function escaped(text: string): string {
  return printable(inWords(text).replace(/\s+/g, ' '))
    .replace(/[\\`*_[\]<>|~&$!]|^[-+#]/g, '\\$&')
    .replace(/[@#]|:(?=\/\/)|www(?=\.)/g, '$&&#8203;');
}

export class MarkdownPage extends Page {
  /** A line with a tone and no lead is a heading, and one with a lead is an item of a list. */
  override text(text: string, lead = '', tone?: Tone): void {
    if (!lead) return this.code(tone ? `#### ${escaped(text)}` : escaped(text));
    const word = { '+': 'add ', '-': 'remove ', '*': '' }[lead.trim()] ?? lead.trimStart();
    this.code(`${lead.startsWith('    ') ? '  ' : ''}- ${word}${escaped(text)}`);
  }
}
