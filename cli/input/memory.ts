// A dump can need many times its size in memory, and a process cannot catch V8's running out of it. So a command that
// reads one runs in a child process, and this process turns that crash into an error.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { totalmem } from 'node:os';
import { createInterface } from 'node:readline';
import { UsageError } from '../../shared/errors.ts';

const IS_CHILD = 'TAINTKEEPER_READING_STATE';
/** How V8 begins its report, and how Node.js does where V8 makes none. */
const CRASH = /^(<--- Last few GCs|FATAL ERROR: |# Fatal )/;

export async function mindingMemory(state: string[] | undefined, run: () => Promise<void>): Promise<void> {
  if (!state || process.env[IS_CHILD]) return run();
  const available = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  // The user's own limit comes later, and so wins.
  const NODE_OPTIONS = `--max-old-space-size=${Math.floor((0.75 * available) / 2 ** 20)} ${process.env.NODE_OPTIONS ?? ''}`;
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    env: { ...process.env, NODE_OPTIONS, [IS_CHILD]: 'true' },
    stdio: ['inherit', 'inherit', 'pipe'],
  });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
  const closed = once(child, 'close');
  let hasCrashed = false;
  for await (const line of createInterface({ input: child.stderr })) {
    hasCrashed ||= CRASH.test(line);
    if (!hasCrashed && line) process.stderr.write(`${line}\n`);
  }
  await closed;
  // The kernel ends a process with SIGKILL when the machine runs out.
  if (hasCrashed || child.signalCode === 'SIGKILL') {
    throw new UsageError(
      `there is not enough memory to read ${state.join(', ')}; split it into several files, such as one for each namespace, ` +
        'and use JSON, which takes far less than YAML',
    );
  }
  process.exitCode = child.exitCode ?? 1;
}
