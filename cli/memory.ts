// A large cluster can need more memory than there is, and a process cannot catch its own running out of it. So a command runs
// in a child process, and this process turns that crash into an error.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants, totalmem } from 'node:os';
import { UsageError } from '../shared/errors.ts';

const IS_CHILD = 'TAINTKEEPER_MINDING_MEMORY';
/** How V8, Node.js and the C++ runtime begin their reports. */
const CRASH = /^\s*(<--- Last few GCs|FATAL ERROR: |#$|# +(Fatal |\S+\[\d+\]: )|terminate called)/m;
/** An allocation that fails ends in one of the first five. The kernel sends SIGKILL when the machine runs out. */
const FATAL_SIGNALS = ['SIGABRT', 'SIGSEGV', 'SIGTRAP', 'SIGILL', 'SIGBUS', 'SIGKILL'];

/** A terminal that is closed sends SIGHUP. */
export const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export async function mindingMemory(state: string[] | undefined, run: () => Promise<void>): Promise<void> {
  const outOfMemory = new UsageError(
    state
      ? `there is not enough memory to read ${state.join(', ')}; split it into several files, such as one for each namespace, and use JSON, which takes far less than YAML`
      : 'there is not enough memory for this command; run it where there is more',
  );
  if (process.env[IS_CHILD]) {
    // Whoever kills the command means this process too.
    process.channel?.unref();
    process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
    return run().catch((error: unknown) => {
      // eslint-disable-next-line no-restricted-syntax -- V8 gives a failed allocation no code.
      throw error instanceof RangeError && /alloc|memory/i.test(error.message) ? outOfMemory : error;
    });
  }
  const available = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  // The user's own limit comes later, and so wins.
  const NODE_OPTIONS = `--max-old-space-size=${Math.floor((0.75 * available) / 2 ** 20)} ${process.env.NODE_OPTIONS ?? ''}`;
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    env: { ...process.env, NODE_OPTIONS, [IS_CHILD]: 'true' },
    // A terminal is handed on for the sake of prompts and colours, and then shows the report of a crash too.
    stdio: ['inherit', 'inherit', process.stderr.isTTY ? 'inherit' : 'pipe', 'ipc'],
  });
  for (const signal of ENDING_SIGNALS) process.on(signal, () => child.kill(signal));
  let hasCrashed = false;
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    const at = hasCrashed ? 0 : text.search(CRASH);
    hasCrashed = at >= 0;
    process.stderr.write(hasCrashed ? text.slice(0, at) : text);
  });
  await once(child, 'close');
  if (FATAL_SIGNALS.includes(child.signalCode ?? '')) throw outOfMemory;
  process.exitCode = child.exitCode ?? 128 + constants.signals[child.signalCode ?? 'SIGTERM'];
}
