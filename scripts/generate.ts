// Writes the chart's version from package.json, the CRD from the zod schema, and the plain YAML from the chart. With --check,
// fails if any is stale.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { parseAllDocuments, stringify } from 'yaml';
import { DEFAULT_NAMESPACE } from '../shared/api/names.ts';
import { policyCrd } from '../shared/api/policy/crd.ts';
import { RELEASE_VERSION } from '../shared/version.ts';
import { findTool } from '../test/support/tools.ts';

function emit(path: string, content: string): void {
  if (!process.argv.includes('--check')) return writeFileSync(path, content);
  if (existsSync(path) && readFileSync(path, 'utf8') === content) return;
  console.error(`${path} is stale: run "npm run generate"`);
  process.exitCode = 1;
}

const header = (source: string): string => `# Generated from ${source} by "npm run generate". Do not edit.\n`;

const chart = 'manifests/chart/Chart.yaml';
emit(chart, readFileSync(chart, 'utf8').replace(/^(version|appVersion): .*/gm, `$1: ${RELEASE_VERSION}`));

// YAML 1.1, as kubectl reads it: there an unquoted True is a boolean.
const crd = stringify(policyCrd(), { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });
emit('manifests/chart/templates/crd.yaml', header('shared/api') + crd);

function render(...flags: string[]): string {
  const args = [
    'template',
    'taintkeeper',
    'manifests/chart',
    '--namespace',
    DEFAULT_NAMESPACE,
    '--kube-version=1.30.0',
  ];
  const yaml = execFileSync(findTool('helm'), [...args, '--set=createNamespace=true', ...flags], { encoding: 'utf8' });
  return header('manifests/chart') + yaml.replace(/^# Generated .*\n/m, '').replace(/\n+---/g, '\n---');
}

const rendered = render();
emit('manifests/install.yaml', rendered);
emit('manifests/self-managed/install.yaml', render('--set=tls.mode=selfManaged'));

// For `dev`, and for those who use the plain YAML on a cluster that serves this API.
const served = '--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy';
emit('manifests/revert-policy.yaml', render(served, '--show-only=templates/revert-policy.yaml'));

// For `dev`, and for those who use the plain YAML and want exclusive pools.
emit(
  'manifests/exclusive-pools.yaml',
  render('--set=exclusive.enabled=true', '--show-only=templates/exclusive-pools.yaml'),
);

// For `doctor`, which checks that the accounts still have these rights.
const roles = parseAllDocuments(rendered)
  .map((document) => document.toJS())
  .filter(({ kind, metadata }) => kind.endsWith('Role') && metadata.name !== 'taintkeeper-view')
  .flatMap(({ kind, metadata, rules }) =>
    rules.flatMap(({ apiGroups: [group], resources, resourceNames: [name] = [], verbs }) =>
      resources.map((resource) => ({
        account: metadata.name,
        isNamespaced: kind === 'Role',
        group,
        resource,
        name,
        verbs,
      })),
    ),
  );
emit('cli/doctor/roles.json', `[\n${roles.map((role) => JSON.stringify(role)).join(',\n')}\n]\n`);
