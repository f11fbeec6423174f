// Finds the programs of a control plane, or installs them from conda-forge.
import { execFileSync, execSync } from 'node:child_process';
import { accessSync, constants, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const TOOLS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl', 'helm'] as const;
const PINNED: Record<string, string> = { '1.30': '1.30.3', '1.34': '1.34.3' };
const DEFAULT_VERSION = '1.34';

type Tool = (typeof TOOLS)[number];

function find(name: string, directories = (process.env.PATH ?? '').split(delimiter)): string | undefined {
  return directories
    .map((directory) => join(directory, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

export function findTool(name: Tool): string {
  const { TAINTKEEPER_TEST_BIN: directory, TAINTKEEPER_TEST_KUBERNETES: wanted } = process.env;
  if (directory) {
    const found = find(name, [directory]);
    if (found) return found;
    throw new Error(`TAINTKEEPER_TEST_BIN is ${directory}, which has no ${name}. It needs ${TOOLS.join(', ')}.`);
  }
  const onPath = !wanted && TOOLS.every((tool) => find(tool)) && find(name);
  if (onPath) return onPath;
  const version = PINNED[wanted || DEFAULT_VERSION] ?? wanted;
  const kubernetes = [`kubernetes-server=${version}`, `kubernetes-client=${version}`];
  const packages = [...kubernetes, 'etcd=3.4.16', 'kubernetes-helm=4.2.0'];
  return join(install(`kubernetes-${version}`, packages, TOOLS), name);
}

/** A program that only one test or benchmark needs. */
export function findExtra(name: string, condaPackage: string): string {
  const { TAINTKEEPER_TEST_BIN: directory } = process.env;
  return (directory && find(name, [directory])) || find(name) || join(install(name, [condaPackage], [name]), name);
}

/** The version that the image has. */
export function findNode(major: string): string {
  if (process.versions.node.startsWith(`${major}.`)) return process.execPath;
  return join(install(`node-${major}`, [`nodejs=${major}`], [`node ${major}`]), 'node');
}

/** conda-forge has none, so it is unpacked from Debian's or Ubuntu's package, which needs no root. */
export function findPromtool(): string | undefined {
  const home = join(ROOT, '.cache', 'promtool');
  const installed = () => find('promtool') ?? find('promtool', [home]);
  if (installed() || !find('apt-get')) return installed();
  // Two test files may ask at once, so each downloads into a directory of its own.
  const cwd = join(home, `download-${process.pid}`);
  mkdirSync(join(cwd, 'lists', 'partial'), { recursive: true });
  const apt = `apt-get -qq -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD"`;
  // Later releases give it a package of its own.
  const download = `{ ${apt} download promtool || ${apt} download prometheus; }`;
  const unpack = 'dpkg-deb --extract *.deb files && mv files/usr/bin/promtool .. && rm -r "$PWD"';
  execSync(`${apt} update && ${download} && ${unpack}`, { cwd, stdio: 'pipe' });
  return installed();
}

/** Returns the directory that has the programs. */
function install(name: string, packages: string[], programs: readonly string[]): string {
  const prefix = join(ROOT, '.cache', name);
  // Written last, so that an install that was interrupted is done again.
  const complete = join(prefix, 'complete');
  if (existsSync(complete)) return join(prefix, 'bin');

  const installer = ['micromamba', 'mamba', 'conda'].map((program) => find(program)).find(Boolean);
  if (!installer) {
    throw new Error(
      `This needs ${programs.join(', ')} on PATH, or in a directory that TAINTKEEPER_TEST_BIN names. ` +
        `Or install micromamba, mamba or conda, and these are fetched from conda-forge: ${packages.join(' ')}`,
    );
  }
  console.error(`Installing ${packages.join(' ')} into ${prefix}`);
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  execFileSync(installer, [...args, ...packages], { stdio: ['ignore', 2, 2] });
  writeFileSync(complete, '');
  return join(prefix, 'bin');
}
