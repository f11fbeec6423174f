// `npm run release`, and the workflows that run the commands.
import { cpSync, readFileSync, readdirSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import t from 'tap';
import { RELEASE_VERSION } from '../../shared/version.ts';
import { helmWith } from '../support/chart.ts';
import { folderWith } from '../support/cli.ts';
import { yamlUnder } from '../support/manual.ts';
import { run, scratchDirectory } from '../support/processes.ts';
import { ROOT, findExtra } from '../support/tools.ts';

const IMAGE = 'registry.example.com:5000/team/taintkeeper';

/** From a copy, since packing builds `dist` anew, and other tests are running that. */
async function release(...flags) {
  const [checkout, out] = [scratchDirectory(), scratchDirectory()];
  const linked = ['node_modules', '.cache'];
  cpSync(ROOT, checkout, {
    recursive: true,
    filter: (path) => ![...linked, 'dist', '.git', '.tap'].includes(basename(path)),
  });
  for (const name of linked) symlinkSync(join(ROOT, name), join(checkout, name));
  const args = ['--import=tsx', 'scripts/release.ts', `--out=${out}`, ...flags];
  return { out, ...(await run(process.execPath, args, { cwd: checkout, env: process.env })) };
}

await t.test('a release has the same bytes each time, and every part names its version and its image', async (t) => {
  const [first, second] = [await release(`--image=${IMAGE}`), await release(`--image=${IMAGE}`)];
  t.same([first.code, first.stderr, second.stdout], [0, '', first.stdout]);
  const suffixes = ['-chart.tgz', '-revert-policy.yaml', '-self-managed.yaml', '.cdx.json', '.tgz', '.yaml'];
  t.same(readdirSync(first.out).sort(), [
    'SHA256SUMS',
    ...suffixes.map((one) => `taintkeeper-${RELEASE_VERSION}${one}`),
  ]);
  t.match(await run('sha256sum', ['--check', 'SHA256SUMS'], { cwd: first.out }), { code: 0 });

  const path = (suffix) => join(first.out, `taintkeeper-${RELEASE_VERSION}${suffix}`);
  const rendered = await helmWith(path('-chart.tgz'), 'template', {}, '--kube-version=1.30.0');
  for (const yaml of [
    rendered.stdout,
    ...['.yaml', '-self-managed.yaml'].map((one) => readFileSync(path(one), 'utf8')),
  ]) {
    t.same(yaml.match(/image: .*/g), Array(2).fill(`image: "${IMAGE}:${RELEASE_VERSION}"`));
    t.same(new Set(yaml.match(/(?<=app.kubernetes.io\/version: "?)[\w.-]+/g)), new Set([RELEASE_VERSION]));
  }
  const { metadata, components } = JSON.parse(readFileSync(path('.cdx.json'), 'utf8'));
  const names = components.map(({ name }) => name);
  t.same(
    [metadata.component.version, names.includes('fastify'), names.includes('tap')],
    [RELEASE_VERSION, true, false],
  );
});

await t.test('an image with a tag, and a folder that has files, are refused', async (t) => {
  t.match(await release('--image=taintkeeper:1'), { code: 2, stderr: /no tag/ });
  t.match(await release(`--out=${ROOT}`), { code: 2, stderr: /must be empty/ });
});

await t.test("actionlint accepts the workflows, and the manual's job for a pull request", async (t) => {
  const job = join(folderWith({ 'plan.yaml': yamlUnder('how-to.md', 'Check a pull request') }), 'plan.yaml');
  const workflows = readdirSync(join(ROOT, '.github/workflows')).map((name) => `.github/workflows/${name}`);
  t.match(await run(findExtra('actionlint', 'actionlint'), [...workflows, job], { cwd: ROOT }), {
    code: 0,
    stdout: /^$/,
  });
});

await t.test("the files that the image's build is given are enough to build the executable", async (t) => {
  const cwd = folderWith({});
  for (const [, path] of readFileSync(join(ROOT, '.dockerignore'), 'utf8').matchAll(/^!(.+)$/gm))
    cpSync(join(ROOT, path), join(cwd, path), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  t.match(await run('npm', ['run', 'build'], { cwd }), { code: 0 });
  t.match(await run(process.execPath, ['dist/taintkeeper.js', '--version'], { cwd }), { stdout: /^\d+\.\d+\.\d+/ });
});
