// Policies in files, accepted exactly when `kubectl apply` would have them accepted.
import * as z from 'zod';
import { API_VERSION, GROUP, POLICY_KIND } from '../../shared/api/names.ts';
import { labelKey, labelValue, objectName } from '../../shared/api/policy/labels.ts';
import { type Policy, parsePolicy } from '../../shared/api/policy/policy.ts';
import { specSchema } from '../../shared/api/policy/spec.ts';
import { UsageError } from '../../shared/errors.ts';
import { type Warn, note } from '../output/page.ts';
import { about, nearest, parseIn } from './faults.ts';
import { readFiles } from './files.ts';
import { type Manifest, manifestsIn } from './manifests.ts';
import { withoutNulls } from './nulls.ts';

/** These metadata fields can appear in the output of `kubectl get -o yaml`. We accept them and do not read them. */
const UNREAD_METADATA = `namespace generateName uid resourceVersion generation selfLink creationTimestamp
  deletionTimestamp deletionGracePeriodSeconds finalizers ownerReferences managedFields`.split(/\s+/);

const key = labelKey('');
const badKey = { error: ({ code }: { code?: string }) => (code === 'invalid_key' ? 'not a valid key' : undefined) };

const policyManifest = z.strictObject({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal(POLICY_KIND),
  metadata: z.strictObject({
    name: objectName,
    labels: z.record(key, labelValue, badKey).optional(),
    annotations: z.record(z.string().toLowerCase().pipe(key), z.string(), badKey).optional(),
    ...Object.fromEntries(UNREAD_METADATA.map((field) => [field, z.unknown().optional()])),
  }),
  spec: specSchema,
  status: z.unknown().optional(),
});

const MENTIONS_POLICY = /taint\W?(keeper\.|polic)/i;

/** `onOther` is given every other object in the files. `mayBeNone` allows files with no policy. */
export async function readPolicies(
  paths: readonly string[],
  warn: Warn,
  { onOther, mayBeNone = false }: { onOther?: (manifest: Manifest) => void; mayBeNone?: boolean } = {},
): Promise<Policy[]> {
  const found = new Map<string, { policy: Policy; manifest: Manifest }>();
  for await (const manifest of allManifests(paths)) {
    if (!isMeantAsPolicy(manifest)) {
      onOther?.(manifest);
      continue;
    }
    const { metadata, spec } = parseIn(withoutNulls(manifest, warn), policyManifest);
    const policy = parsePolicy({ metadata: { name: metadata.name }, spec });
    if (policy.invalid !== undefined) throw new UsageError(about(manifest, [], policy.invalid));
    const earlier = found.get(policy.name)?.manifest.locate([]).at;
    if (earlier) warn(about(manifest, [], `policy ${policy.name} replaces the one at ${earlier}`));
    found.set(policy.name, { policy, manifest });
  }
  if (found.size === 0 && !mayBeNone) throw new UsageError(`there is no ${POLICY_KIND} in ${paths.join(', ')}`);
  return [...found.values()].map(({ policy }) => policy);
}

/** A folder may hold anything, such as templates. A file there that mentions no policy must not stop the command. */
async function* allManifests(paths: readonly string[]): AsyncGenerator<Manifest> {
  for await (const file of readFiles(paths)) {
    try {
      yield* manifestsIn(file);
    } catch (error) {
      if (file.isNamed || MENTIONS_POLICY.test(file.text) || !(error instanceof UsageError)) throw error;
      if (/\bkind\W+(DaemonSet|Namespace)\b/.test(file.text)) note(`passed over ${error.message}`);
    }
  }
}

/**
 * Either our API group or a kind close to ours marks a policy, so a typo in one of them is reported and not skipped.
 */
function isMeantAsPolicy({ apiVersion, kind }: Manifest): boolean {
  return apiVersion.startsWith(GROUP) || nearest(kind, [POLICY_KIND]) !== undefined;
}
