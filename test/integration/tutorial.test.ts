// docs/tutorial.md, followed word for word on the cluster that the demo leaves up.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import t from 'tap';
import { pause } from '../../shared/time.ts';
import { stepsOf } from '../support/manual.ts';
import { run, scratchDirectory, start } from '../support/processes.ts';

const PATIENCE_MS = 60_000;
/** The cluster may still be catching up with the step before, so these are repeated until they show what the page does. */
const READS = / (get|audit|plan|status)\b/;
/** Without the generated parts of pods' names, and the wrapping that their lengths decide. */
const plain = (text) =>
  text
    .replace(/-[a-z0-9]{6,10}-[a-z0-9]{5}\b/g, '')
    .replace(/\s+/g, ' ')
    .trim();

await t.test('every command of the tutorial gives the output that it shows', async (t) => {
  const demo = start(process.execPath, ['--import=tsx', 'scripts/demo.ts', '--keep'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.teardown(() => demo.stop('SIGTERM'));
  let exports;
  for await (const line of createInterface({ input: demo.child.stdout }))
    if ((exports = /export .*/.exec(line)?.[0])) break;
  if (!exports) throw new Error('the demo ended before it printed its export line');
  const cwd = scratchDirectory();

  const shell = (command) =>
    run('sh', ['-c', `${exports}; exec 2>&1; ${command}`], { cwd, env: { PATH: process.env.PATH, HOME: cwd } });

  for (const { file, content, command, output } of stepsOf('tutorial.md')) {
    if (file) {
      writeFileSync(join(cwd, file), content);
      continue;
    }
    const attempt = async () => plain((await shell(command)).stdout);
    let actual = await attempt();
    for (
      const deadline = Date.now() + PATIENCE_MS;
      READS.test(command) && actual !== plain(output) && Date.now() < deadline;
      await pause(200)
    )
      actual = await attempt();
    if (!t.equal(actual, plain(output), command)) return;
  }
  t.equal(await demo.stop('SIGTERM'), 0, 'the demo let no bystander in');
});
