import { createInterface } from 'node:readline';
import { UsageError } from '../../shared/errors.ts';
import { printable } from './terminal.ts';

/** Asks on the terminal, and throws unless the answer is yes. */
export async function confirm(question: string): Promise<void> {
  process.stderr.write(`${printable(question)} [y/N] `);
  for await (const line of createInterface({ input: process.stdin })) {
    if (/^y(es)?$/i.test(line.trim())) return;
    throw new Error('nothing has been changed');
  }
  process.stderr.write('\n');
  throw new UsageError('there is no one to ask; pass --yes');
}
