// Programs of a control plane that share a folder for their files and logs.
import { openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readText } from '../../shared/kube/client.ts';
import { pause } from '../../shared/time.ts';
import { scratchDirectory, start } from './processes.ts';
import { findTool } from './tools.ts';

export class Programs {
  /** By the program's name. */
  running = {};
  #directory = scratchDirectory();

  /** Returns the file's path, and writes the content if there is any. */
  file(name, content) {
    if (content) writeFileSync(join(this.#directory, name), content, { mode: 0o600 });
    return join(this.#directory, name);
  }

  launch(tool, args) {
    const log = openSync(this.file(`${tool}.log`), 'a');
    // Memory is cheaper than CPU here.
    const env = { GOGC: '400', GOMAXPROCS: process.env.GOMAXPROCS };
    this.running[tool] = start(findTool(tool), args, { stdio: ['ignore', log, log], env });
  }

  /** Resolves once the API server answers at the path, which shows that the tool is up. */
  async awaitPath(client, path, tool) {
    for (const deadline = Date.now() + 120_000; ; await pause(100)) {
      if (await client.open({ path }).then(readText, () => undefined)) return;
      const dead = Object.keys(this.running).find((name) => !this.running[name].isRunning());
      if (!dead && Date.now() < deadline) continue;
      const tail = readFileSync(this.file(`${dead ?? tool}.log`), 'utf8')
        .split('\n')
        .slice(-8)
        .join('\n');
      throw new Error(`${dead ?? tool} did not start:\n${tail}`);
    }
  }

  stop() {
    return Promise.all(Object.values(this.running).map((program) => program.stop()));
  }
}
