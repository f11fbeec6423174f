// `import`: other tools' configuration, as policies.
import { API_VERSION, POLICY_KIND } from '../../shared/api/names.ts';
import { parsePolicy } from '../../shared/api/policy/policy.ts';
import { UsageError } from '../../shared/errors.ts';
import type { CommonFlags } from '../flags.ts';
import { about, nearest } from '../input/faults.ts';
import { nameOfFile } from '../input/files.ts';
import { type Manifest, readManifests } from '../input/manifests.ts';
import { withoutNulls } from '../input/nulls.ts';
import { Page, print, toYaml, warn } from '../output/page.ts';
import type { Draft, Note } from './draft.ts';
import { fromNodeTainter, isNodeTainter } from './node-tainter.ts';
import { fromReadinessRule } from './readiness-rule.ts';

export async function runImport(paths: readonly string[], { output }: CommonFlags): Promise<void> {
  const policies = new Map<string, object>();
  for await (const manifest of readManifests(paths, /INSPECT_NS|TAINT_KEY|NodeReadiness/i)) {
    const note: Note = (path, message) => warn(about(manifest, path, message));
    for (const { name: wanted, spec } of draftsOf(manifest, note)) {
      let name = wanted;
      for (let i = 2; policies.has(name); i++) name = `${wanted}-${i}`;
      if (name !== wanted) note(['metadata', 'name'], `there is a policy ${wanted} already, so this one is ${name}`);
      const policy = { apiVersion: API_VERSION, kind: POLICY_KIND, metadata: { name }, spec };
      const { invalid } = parsePolicy(policy);
      if (invalid !== undefined) throw new UsageError(about(manifest, [], `the policy would be refused: ${invalid}`));
      policies.set(name, policy);
    }
  }
  const items = [...policies.values()];
  if (items.length === 0) {
    throw new UsageError(
      `there is no node-tainter DaemonSet and no NodeReadinessRule in ${paths.map(nameOfFile).join(', ')}`,
    );
  }
  if (output === 'json') print(output, { apiVersion: 'v1', kind: 'List', items }, () => undefined);
  else new Page(process.stdout).code(items.map(toYaml).join('---\n'));
}

function draftsOf(manifest: Manifest, note: Note): Draft[] {
  if (isNodeTainter(manifest)) return fromNodeTainter(withoutNulls(manifest, warn), note);
  return nearest(manifest.kind, ['NodeReadinessRule']) ? [fromReadinessRule(withoutNulls(manifest, warn), note)] : [];
}
