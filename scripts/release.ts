// `npm run release`: the files of a release. The same commit and the same tools give the same bytes.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readFileSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { RELEASE_VERSION } from '../shared/version.ts';
import { scratchDirectory } from '../test/support/processes.ts';
import { findTool } from '../test/support/tools.ts';

function repository(text: string): string {
  if (/^([\w.-]+:\d+\/)?[a-z0-9]+([._/-]+[a-z0-9]+)*$/.test(text)) return text;
  throw new InvalidArgumentError('It must be in lower case and have no tag, as in ghcr.io/example/taintkeeper.');
}

function emptyFolder(text: string): string {
  // npm runs a script in the package's root, wherever it was called from.
  const folder = resolve(process.env.INIT_CWD ?? '.', text);
  if (!existsSync(folder) || readdirSync(folder).length === 0) return folder;
  throw new InvalidArgumentError('It must be empty, so that the checksums are of this release alone.');
}

const { out, image } = new Command('npm run release --')
  .requiredOption('--out <folder>', 'where the files go', emptyFolder)
  .option('--image <repository>', 'the image that the chart and the plain YAML name', repository, 'taintkeeper')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

/** npm gives every file of a package this time, and so do we for the chart. */
const FIXED_TIME = new Date('1985-10-26T08:15:00Z');
const run = (command: string, ...args: string[]): string =>
  execFileSync(command, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 2 ** 26 });
const write = (suffix: string, content: string): void =>
  writeFileSync(join(out, `taintkeeper-${RELEASE_VERSION}${suffix}`), content);
mkdirSync(out, { recursive: true });

const staged = scratchDirectory();
const chart = join(staged, 'chart');
cpSync('manifests/chart', chart, { recursive: true });
const values = readFileSync(join(chart, 'values.yaml'), 'utf8');
writeFileSync(join(chart, 'values.yaml'), values.replace('repository: taintkeeper\n', `repository: ${image}\n`));
for (const file of readdirSync(chart, { recursive: true }))
  utimesSync(join(chart, String(file)), FIXED_TIME, FIXED_TIME);
run(findTool('helm'), 'package', chart, '--destination', staged);
// Helm and npm give their archives the same name.
cpSync(join(staged, `taintkeeper-${RELEASE_VERSION}.tgz`), join(out, `taintkeeper-${RELEASE_VERSION}-chart.tgz`));
run('npm', 'pack', '--silent', '--pack-destination', out);

const PLAIN = {
  '.yaml': 'install.yaml',
  '-self-managed.yaml': 'self-managed/install.yaml',
  '-revert-policy.yaml': 'revert-policy.yaml',
};
for (const [suffix, file] of Object.entries(PLAIN))
  write(suffix, readFileSync(join('manifests', file), 'utf8').replaceAll('image: "taintkeeper:', `image: "${image}:`));

// The bundle holds these dependencies. The serial number and the time are optional, and differ in every run. npm takes
// the package's own name from its folder.
const sbom = JSON.parse(run('npm', 'sbom', '--sbom-format=cyclonedx', '--omit=dev', '--package-lock-only'));
delete sbom.serialNumber;
delete sbom.metadata.timestamp;
sbom.metadata.component.name = 'taintkeeper';
write('.cdx.json', `${JSON.stringify(sbom, null, 2)}\n`);

const sumOf = (file: string): string =>
  createHash('sha256')
    .update(readFileSync(join(out, file)))
    .digest('hex');
const sums = readdirSync(out)
  .sort()
  .map((file) => `${sumOf(file)}  ${file}\n`)
  .join('');
writeFileSync(join(out, 'SHA256SUMS'), sums);
process.stdout.write(sums);
