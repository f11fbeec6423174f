// Runs the built executable for one command after another, since loading it costs far more CPU than most commands do.
import { Buffer } from 'node:buffer';
import process from 'node:process';
import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers';
import { pathToFileURL } from 'node:url';

// Each run adds its own listeners to these.
for (const emitter of [process, process.stdout, process.stderr]) emitter.setMaxListeners(0);
let runs = 0;

process.on('message', async ({ argv, env, input }) => {
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    process[name].write = (text, done) => {
      output[name] += text;
      done?.();
      return true;
    };
  }
  Object.defineProperty(process, 'stdin', { configurable: true, value: Readable.from([Buffer.from(input)]) });
  // With this variable, the executable runs the command itself and starts no child process for it.
  Object.assign(process, { argv, env: { ...env, TAINTKEEPER_MINDING_MEMORY: 'true' }, exitCode: undefined });
  process.channel.unref();
  const before = process.getActiveResourcesInfo().length;

  await new Promise((resolve) => {
    process.exit = () => setImmediate(resolve);
    // The query makes Node.js run the entry module again. The modules that the entry imports stay loaded.
    void import(`${pathToFileURL(argv[1])}?${++runs}`);
  });
  const isIdle = process.getActiveResourcesInfo().length <= before;
  process.channel.ref();
  process.send({ code: process.exitCode ?? 0, ...output, isIdle });
});
