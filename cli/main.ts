#!/usr/bin/env node
import { CommanderError } from 'commander';
import { UsageError, messageOf } from '../shared/errors.ts';
import { printable } from './output/terminal.ts';
import { program, withCommandFirst } from './program.ts';

// A reader such as `head` may leave early. The work goes on, and its exit code stands.
for (const stream of [process.stdout, process.stderr])
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });

try {
  const [, executable = '', ...args] = process.argv;
  await program(executable).parseAsync(withCommandFirst(args), { from: 'user' });
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    process.stderr.write(`${printable(messageOf(error).trim()).replace(/^/gm, 'taintkeeper: ')}\n`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
// Watches of a server that failed to start would keep the process alive, so we exit once the output has been flushed.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
