// Applies what is rendered from the chart, with the Service swapped for a URL.
import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { DEFAULT_NAMESPACE, DEV_RUN, GUARD_NAME, NAME } from '../../shared/api/names.ts';
import { hasStatus } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { apply, get, list, remove } from '../../shared/kube/requests.ts';
import { ADMISSION, VALIDATING_CONFIGURATIONS, WEBHOOK_CONFIGURATIONS, pathOf } from '../../shared/kube/resources.ts';
import { mutatingPolicyVersion } from '../cluster/revert-policy.ts';
import { parseFile } from '../input/syntax.ts';
import { packageFile } from '../package-files.ts';

const PLURALS: Record<string, string> = {
  CustomResourceDefinition: 'customresourcedefinitions',
  ValidatingAdmissionPolicy: 'validatingadmissionpolicies',
  ValidatingAdmissionPolicyBinding: 'validatingadmissionpolicybindings',
  MutatingAdmissionPolicy: 'mutatingadmissionpolicies',
  MutatingAdmissionPolicyBinding: 'mutatingadmissionpolicybindings',
  MutatingWebhookConfiguration: 'mutatingwebhookconfigurations',
  ValidatingWebhookConfiguration: 'validatingwebhookconfigurations',
};

const WEBHOOK_PATHS = [WEBHOOK_CONFIGURATIONS, VALIDATING_CONFIGURATIONS].map(({ path }) => path({ name: NAME }));
const GUARD_PATH = pathOf(ADMISSION, 'validatingadmissionpolicies', { name: GUARD_NAME });

const metadata = z.looseObject({
  name: z.string(),
  namespace: z.string().optional(),
  resourceVersion: z.string().optional(),
  annotations: z.record(z.string(), z.string()).default({}),
});
const object = z.looseObject({ metadata });
const manifest = object.extend({
  apiVersion: z.string(),
  kind: z.string(),
  webhooks: z.array(z.looseObject({})).optional(),
});
type Manifest = z.output<typeof manifest>;

function manifestsIn(file: string): Manifest[] {
  const text = readFileSync(packageFile(`manifests/${file}`), 'utf8');
  return [...parseFile({ name: file, text, isNamed: true })].flatMap(({ value }) =>
    value ? manifest.parse(value) : [],
  );
}

function rendered(...kinds: string[]): Manifest[] {
  return manifestsIn('install.yaml').filter(({ kind }) => kinds.includes(kind));
}

async function applyAs(client: Client, run: string, { metadata, ...rest }: Manifest): Promise<void> {
  const path = pathOf(rest.apiVersion, PLURALS[rest.kind] ?? '', metadata);
  // The chart's annotations are dropped, because one of them would have cert-manager replace our CA.
  await apply(client, path, { ...rest, metadata: { ...metadata, annotations: { [DEV_RUN]: run } } }, `${NAME}-dev`);
}

export async function refuseRealInstall(client: Client): Promise<void> {
  const refuse = (found: string): never => {
    throw new Error(`taintkeeper is installed in this cluster (${found}); uninstall it, or run dev against another`);
  };
  for (const path of [...WEBHOOK_PATHS, GUARD_PATH]) {
    const found = object.optional().parse(await get(client, path));
    if (found && !found.metadata.annotations[DEV_RUN]) refuse(path.split('/').slice(-2).join('/'));
  }
  const query = { labelSelector: `app.kubernetes.io/name=${NAME}` };
  const { items } = await list(client, pathOf('apps/v1', 'deployments'), (raw) => object.parse(raw).metadata, {
    query,
  });
  if (items[0]) refuse(`Deployment ${items[0].namespace ?? ''}/${items[0].name}`);
}

/** The namespace, the CRD, the guard, the warning about a policy with no limit, and the revert policy where it is served. */
export async function installApi(client: Client, run: string): Promise<void> {
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: DEFAULT_NAMESPACE } };
  await apply(client, pathOf('v1', 'namespaces', namespace.metadata), namespace, `${NAME}-dev`);
  const guard = rendered('ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding').filter(({ metadata }) =>
    [GUARD_NAME, `${NAME}-limits`].includes(metadata.name),
  );
  for (const item of [...rendered('CustomResourceDefinition'), ...guard]) await applyAs(client, run, item);
  const apiVersion = await mutatingPolicyVersion(client);
  if (apiVersion)
    for (const item of manifestsIn('revert-policy.yaml')) await applyAs(client, run, { ...item, apiVersion });
}

export async function installWebhook(
  client: Client,
  run: string,
  { url, ca }: { url: string; ca: string },
): Promise<void> {
  // The mutating configuration goes last, so that both are in force once it is.
  for (const item of [...manifestsIn('exclusive-pools.yaml'), ...rendered('MutatingWebhookConfiguration')]) {
    const route = item.kind === 'MutatingWebhookConfiguration' ? 'mutate' : 'validate';
    const clientConfig = { url: new URL(route, url).href, caBundle: Buffer.from(ca).toString('base64') };
    await applyAs(client, run, { ...item, webhooks: item.webhooks?.map((entry) => ({ ...entry, clientConfig })) });
  }
}

/** Removes the webhook configurations, unless a later run of `dev` has taken them over. */
export async function removeWebhook(client: Client, run: string): Promise<void> {
  await Promise.all(WEBHOOK_PATHS.map((path) => removeOwn(client, path, run)));
}

async function removeOwn(client: Client, path: string, run: string): Promise<void> {
  const found = object.optional().parse(await get(client, path));
  if (found?.metadata.annotations[DEV_RUN] !== run) return;
  try {
    await remove(client, path, { resourceVersion: found.metadata.resourceVersion });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    await removeOwn(client, path, run);
  }
}
