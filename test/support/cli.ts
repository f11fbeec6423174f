// The commands of the built executable.
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { run, scratchDirectory, start } from './processes.ts';
import { BIN } from './servers.ts';
import { ROOT } from './tools.ts';

const HOST = join(ROOT, 'test', 'support', 'command-host.js');
const idleHosts = [];

async function runInHost(command, args, { env, input = '' }) {
  const host = idleHosts.pop() ?? start(command, [HOST], { env: {}, stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
  const { child } = host;
  child.ref();
  child.send({ argv: [command, ...args], env, input });
  const crash = host.exited.then((code) => Promise.reject(new Error(`${args.join(' ')} crashed with ${code}`)));
  const [{ isIdle, ...result }] = await Promise.race([once(child, 'message'), crash]);
  // What a command leaves running must end with it, as it does when a real process exits.
  if (isIdle) idleHosts.push(host);
  else await host.stop();
  child.unref();
  child.channel?.unref();
  return result;
}

/** `said` is both streams with the wrapping undone. With `-o json`, `json` is what it printed. */
async function runCommand(runner, args, { kubeconfig = '/nowhere', env, ...options } = {}) {
  const words = Array.isArray(args) ? args : args.split(' ');
  const result = await runner(process.execPath, [BIN, ...words], {
    env: { KUBECONFIG: kubeconfig, ...env },
    ...options,
  });
  const json = words.includes('json') && result.stdout ? JSON.parse(result.stdout) : undefined;
  return { ...result, json, said: `${result.stderr} ${result.stdout}`.replace(/\s+/g, ' ') };
}

/** Runs a command in a process of its own, as users do. */
export const taintkeeper = (args, options) => runCommand(run, args, options);

/** Runs a command in a process that may have run others, unless it is given any option but these two. */
export function quickly(args, { kubeconfig, input, ...more } = {}) {
  return runCommand(Object.keys(more).length > 0 ? run : runInHost, args, { kubeconfig, input, ...more });
}

export const commandsFor =
  ({ plane }) =>
  (args, options) =>
    quickly(args, { kubeconfig: plane.kubeconfig, ...options });

/** Returns a folder with these files. */
export function folderWith(files) {
  const root = scratchDirectory();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}
