// Where each kind lives in the API, and how it is read.
import * as z from 'zod';
import { type Budget, budgetSchema } from '../api/budget.ts';
import { claimSchema, runtimeClassSchema, volumeSchema } from '../api/catalog.ts';
import { type Controller, controllerFrom } from '../api/controller.ts';
import { type Marker, markerSchema } from '../api/marker.ts';
import { metadata, toMeta } from '../api/meta.ts';
import { API_VERSION, LET_GO, WINDOW } from '../api/names.ts';
import { type Namespace, type Node, namespaceSchema, nodeSchema } from '../api/node.ts';
import { type StoredPolicy, parsePolicy } from '../api/policy/policy.ts';
import { type Secret, type WebhookConfiguration, secretSchema, webhookConfigurationSchema } from '../api/webhook.ts';
import { type DaemonSet, type Pod, daemonSetSchema, podSchema } from '../api/workload.ts';
import type { Client } from './client.ts';
import { get, list } from './requests.ts';

interface Address {
  namespace?: string | undefined;
  name?: string | undefined;
}

export function pathOf(apiVersion: string, plural: string, { namespace, name }: Address = {}): string {
  const root = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  const parts = [...(namespace ? ['namespaces', namespace] : []), plural, ...(name ? [name] : [])];
  return `${root}/${parts.map(encodeURIComponent).join('/')}`;
}

export interface Resource<T> {
  path: (address?: Address) => string;
  parse: (raw: unknown) => T;
  /** Narrows lists and watches. */
  query?: Record<string, string>;
}

export function resource<T>(apiVersion: string, plural: string, parse: (raw: unknown) => T): Resource<T> {
  return { path: (address) => pathOf(apiVersion, plural, address), parse };
}

export const POLICIES: Resource<StoredPolicy> = resource(API_VERSION, 'taintpolicies', parsePolicy);
export const NODES: Resource<Node> = resource('v1', 'nodes', (raw) => nodeSchema.parse(raw));
export const NAMESPACES: Resource<Namespace> = resource('v1', 'namespaces', (raw) => namespaceSchema.parse(raw));
export const PODS: Resource<Pod> = resource('v1', 'pods', (raw) => podSchema.parse(raw));
export const LET_GO_PODS: Resource<Pod> = { ...PODS, query: { labelSelector: LET_GO } };
export const DAEMON_SETS: Resource<DaemonSet> = resource('apps/v1', 'daemonsets', (raw) => daemonSetSchema.parse(raw));
export const BUDGETS: Resource<Budget> = resource('policy/v1', 'poddisruptionbudgets', (raw) =>
  budgetSchema.parse(raw),
);
export const CLAIMS = resource('v1', 'persistentvolumeclaims', (raw) => claimSchema.parse(raw));
export const VOLUMES = resource('v1', 'persistentvolumes', (raw) => volumeSchema.parse(raw));
export const RUNTIME_CLASSES = resource('node.k8s.io/v1', 'runtimeclasses', (raw) => runtimeClassSchema.parse(raw));

function controllers(apiGroup: string, kind: string): Resource<Controller | undefined> {
  return resource(`${apiGroup}/v1`, `${kind.toLowerCase()}s`, (raw) => {
    const { name, namespace } = toMeta(z.object({ metadata }).parse(raw).metadata);
    return controllerFrom(raw, { apiGroup, kind, name }, namespace || 'default');
  });
}

/** By apiVersion and kind. */
export const CONTROLLERS = {
  'apps/v1 Deployment': controllers('apps', 'Deployment'),
  'apps/v1 StatefulSet': controllers('apps', 'StatefulSet'),
  'batch/v1 Job': controllers('batch', 'Job'),
  'batch/v1 CronJob': controllers('batch', 'CronJob'),
};
export const MARKERS: Resource<Marker> = {
  ...resource('v1', 'limitranges', (raw) => markerSchema.parse(raw)),
  query: { labelSelector: `${WINDOW}=marker` },
};
export const SECRETS: Resource<Secret> = resource('v1', 'secrets', (raw) => secretSchema.parse(raw));

export const ADMISSION = 'admissionregistration.k8s.io/v1';
export const WEBHOOK_CONFIGURATIONS: Resource<WebhookConfiguration> = resource(
  ADMISSION,
  'mutatingwebhookconfigurations',
  (raw) => webhookConfigurationSchema.parse(raw),
);

export const VALIDATING_CONFIGURATIONS = resource(
  ADMISSION,
  'validatingwebhookconfigurations',
  WEBHOOK_CONFIGURATIONS.parse,
);

/** Narrowed to one object, which RBAC can then grant by name. */
export function named<T>(whole: Resource<T>, name: string): Resource<T> {
  return { ...whole, query: { fieldSelector: `metadata.name=${name}` } };
}

/** Undefined for an object that does not exist. */
export async function read<T>(client: Client, { path, parse }: Resource<T>, address: Address): Promise<T | undefined> {
  const raw = await get(client, path(address));
  return raw === undefined ? undefined : parse(raw);
}

export async function readAll<T>(
  client: Client,
  { path, parse, query }: Resource<T>,
  namespace?: string,
): Promise<T[]> {
  return (await list(client, path({ namespace }), parse, { query })).items;
}

/**
 * 'cached' asks the API server's cache, which is indexed by node but may be arbitrarily old. 'fresh' is never out of
 * date, but makes an API server before 1.31, or one with an old etcd, read every pod of the cluster.
 */
export async function listPodsOn(client: Client, node: string, age: 'cached' | 'fresh'): Promise<Pod[]> {
  const query = { fieldSelector: `spec.nodeName=${node}`, resourceVersion: age === 'cached' ? '0' : undefined };
  return (await list(client, PODS.path(), PODS.parse, { query })).items;
}
