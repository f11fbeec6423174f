// Reads the commands out of the manual, so that tests can run them as they are written.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { folderWith } from './cli.ts';
import { run } from './processes.ts';
import { BIN } from './servers.ts';
import { ROOT, findTool } from './tools.ts';

export const readPage = (name) => readFileSync(join(ROOT, 'docs', name), 'utf8');

/** The first shell block under the heading. */
export const scriptUnder = (page, heading) => /```sh\n([^]*?)```/.exec(readPage(page).split(`# ${heading}\n`)[1])[1];

/** The first YAML block under the heading. */
export const yamlUnder = (page, heading) => /```yaml\n([^]*?)```/.exec(readPage(page).split(`# ${heading}\n`)[1])[1];

/** In order: each file that the page says to save, and each command of a console block with the output shown for it. */
export function stepsOf(page) {
  const blocks = readPage(page).matchAll(/Save this as `(.+)`:\n\n```yaml\n([^]*?)```|```console\n([^]*?)```/g);
  return [...blocks].flatMap(([, file, content, session]) =>
    file
      ? { file, content }
      : session
          .split(/^\$ /m)
          .slice(1)
          .map((part) => {
            const [command, ...lines] = part.split('\n');
            return { command, output: lines.join('\n') };
          }),
  );
}

/** Runs the commands under a heading of the how-to page, in a folder with these files. */
export function follow(cluster, heading, variables, files = {}) {
  const [cwd, PATH] = [folderWith(files), `${dirname(findTool('kubectl'))}:${process.env.PATH}`];
  const script = `taintkeeper() { "${process.execPath}" "${BIN}" "$@"; }\n${scriptUnder('how-to.md', heading)}`;
  return run('sh', ['-ec', script], {
    cwd,
    env: { PATH, HOME: cwd, KUBECONFIG: cluster.plane.kubeconfig, ...variables },
  });
}
