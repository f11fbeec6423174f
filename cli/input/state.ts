// A cluster, from what `kubectl get -o yaml` or `-o json` printed of it.
import * as z from 'zod';
import { type Budget, budgetSchema } from '../../shared/api/budget.ts';
import { claimSchema, runtimeClassSchema, volumeSchema } from '../../shared/api/catalog.ts';
import type { Controller } from '../../shared/api/controller.ts';
import { type Meta, keyOf } from '../../shared/api/meta.ts';
import { API_VERSION, NAME, POLICY_KIND } from '../../shared/api/names.ts';
import { flavorSchema, nodePoolSchema, queueFrom } from '../../shared/api/neighbours.ts';
import { namespaceSchema, nodeSchema } from '../../shared/api/node.ts';
import { type StoredPolicy, parsePolicy } from '../../shared/api/policy/policy.ts';
import { readOwned } from '../../shared/api/records.ts';
import { webhookConfigurationSchema } from '../../shared/api/webhook.ts';
import { daemonSetSchema, podSchema } from '../../shared/api/workload.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import { UsageError } from '../../shared/errors.ts';
import { waitingAmong } from '../../shared/kube/neighbours.ts';
import { ADMISSION, CONTROLLERS } from '../../shared/kube/resources.ts';
import { catalogOf } from '../cluster/catalog.ts';
import { type Warn, note, sample } from '../output/page.ts';
import { about, parseIn } from './faults.ts';
import { readFiles } from './files.ts';
import { type Manifest, manifestsIn } from './manifests.ts';

const named = z.object({ metadata: z.object({ name: z.string().min(1, 'missing') }) });

/** Collects the objects of one kind. If two files hold the same object, the later file wins. */
function collector<T extends Meta>(parse: (manifest: Manifest) => T | undefined) {
  const objects = new Map<string, T>();
  return {
    add(manifest: Manifest): void {
      parseIn(manifest, named);
      const object = parse(manifest);
      if (object) objects.set(keyOf(object), object);
    },
    all: (): T[] => [...objects.values()],
  };
}

const inNamespace = <T extends Meta>(object: T): T => ({ ...object, namespace: object.namespace || 'default' });

export async function readState(
  paths: readonly string[],
  warn: Warn,
  onPod?: () => void,
): Promise<Inventory & { budgets: Budget[] }> {
  const nodes = collector((manifest) => parseIn(manifest, nodeSchema));
  const namespaces = collector((manifest) => parseIn(manifest, namespaceSchema));
  const pods = collector((manifest) => {
    onPod?.();
    return inNamespace(parseIn(manifest, podSchema));
  });
  const daemonSets = collector((manifest) => inNamespace(parseIn(manifest, daemonSetSchema)));
  const budgets = collector((manifest) => inNamespace(parseIn(manifest, budgetSchema)));
  const policies = collector(({ object }) => parsePolicy(object));
  const configurations = collector((manifest) => parseIn(manifest, webhookConfigurationSchema));
  const validating = collector((manifest) => parseIn(manifest, webhookConfigurationSchema));
  const claims = collector((manifest) => inNamespace(parseIn(manifest, claimSchema)));
  const volumes = collector((manifest) => parseIn(manifest, volumeSchema));
  const runtimeClasses = collector((manifest) => parseIn(manifest, runtimeClassSchema));
  const nodePools = collector((manifest) => parseIn(manifest, nodePoolSchema));
  const flavors = collector((manifest) => parseIn(manifest, flavorSchema));
  const queues = collector(({ object }) => queueFrom(object));
  const controllers: Controller[] = [];
  const byType = new Map<string, { add(manifest: Manifest): void }>([
    ['v1 Node', nodes],
    ['v1 Namespace', namespaces],
    ['v1 Pod', pods],
    ['apps/v1 DaemonSet', daemonSets],
    ['policy/v1 PodDisruptionBudget', budgets],
    ['v1 PersistentVolumeClaim', claims],
    ['v1 PersistentVolume', volumes],
    ['karpenter.sh/v1 NodePool', nodePools],
    ...['v1beta1', 'v1beta2'].flatMap((version) =>
      Object.entries({ ResourceFlavor: flavors, LocalQueue: queues, ClusterQueue: queues }).map(
        ([kind, found]) => [`kueue.x-k8s.io/${version} ${kind}`, found] as const,
      ),
    ),
    ['node.k8s.io/v1 RuntimeClass', runtimeClasses],
    ...Object.entries(CONTROLLERS).map(([type, { parse }]) => {
      const add = (manifest: Manifest): void => {
        parseIn(manifest, named);
        controllers.push(...[parse(manifest.object) ?? []].flat());
      };
      return [type, { add }] as const;
    }),
    [`${API_VERSION} ${POLICY_KIND}`, policies],
    [`${ADMISSION} MutatingWebhookConfiguration`, configurations],
    [`${ADMISSION} ValidatingWebhookConfiguration`, validating],
  ]);
  const unrelated: string[] = [];
  for await (const file of readFiles(paths)) {
    let isUsed = false;
    const manifests = file.isNamed || mayBeState(file.text) ? manifestsIn(file) : [];
    for (const manifest of manifests) {
      // A chart's values may have a `kind` too.
      if (!file.isNamed && !['apiVersion', 'metadata', 'items'].some((key) => key in manifest.object)) continue;
      const found = byType.get(typeOf(manifest, [...byType.keys()]));
      found?.add(manifest);
      isUsed ||= found !== undefined;
    }
    if (!isUsed && !file.isNamed) unrelated.push(file.name);
  }
  if (unrelated.length > 0)
    note(`passed over ${sample(unrelated)}: no node, namespace, DaemonSet, pod or policy was found there`);
  const inventory: Inventory = {
    nodes: nodes.all(),
    namespaces: namespaces.all(),
    daemonSets: daemonSets.all(),
    pods: pods.all(),
    podScope: 'everywhere',
    policies: policies.all(),
    webhook: configurations.all().find(({ name }) => name === NAME),
    // A dump with no configuration of either kind was probably not asked for them.
    hasValidatingWebhook:
      configurations.all().length + validating.all().length > 0
        ? validating.all().some(({ name }) => name === NAME)
        : undefined,
    neighbours: {
      unread: [],
      nodePools: nodePools.all(),
      flavors: flavors.all(),
      queues: queues.all(),
      queued: flavors.all().length > 0 ? waitingAmong(controllers) : [],
    },
    catalog: catalogOf({
      claims: claims.all(),
      volumes: volumes.all(),
      runtimeClasses: runtimeClasses.all(),
      controllers,
    }),
  };
  if (inventory.nodes.length === 0) throw new UsageError(`there is no Node in ${paths.join(', ')}; use ${DUMP}`);
  return { ...withGapsFilled(inventory, warn), budgets: budgets.all() };
}

const KINDS =
  /\bkind\W+(Node|Namespace|Pod|DaemonSet|TaintPolicy|PodDisruptionBudget|NodePool|ResourceFlavor|LocalQueue|ClusterQueue)(List)?\b/i;
/** A repository is full of these kinds, so in a folder they count only as the API server returned them. */
const STORED_KINDS = /\bkind\W+(PersistentVolume(Claim)?|RuntimeClass|Deployment|StatefulSet|Job|CronJob)(List)?\b/;

/** A file in a folder is parsed only if it may hold such an object, so that no other file can stop the command. */
function mayBeState(text: string): boolean {
  const isHelmTemplate = (): boolean => !text.includes('resourceVersion') && /^ *(?:[\w./-]+: *)?\{\{/m.test(text);
  return (
    text.includes('apiVersion') &&
    (KINDS.test(text) || (STORED_KINDS.test(text) && text.includes('resourceVersion'))) &&
    !isHelmTemplate()
  );
}

function typeOf(manifest: Manifest, known: string[]): string {
  const { apiVersion, kind } = manifest;
  if (!apiVersion || !kind) throw new UsageError(about(manifest, [], 'this has no apiVersion or kind; is it whole?'));
  const type = `${apiVersion} ${kind}`;
  const meant = known.includes(type)
    ? type
    : known.find((one) => one.toLowerCase() === type.toLowerCase().replace(/\W+$/, ''));
  if (meant && meant !== type) throw new UsageError(about(manifest, ['kind'], `did you mean ${meant}?`));
  return type;
}

const DUMP =
  'kubectl get nodes,ns,ds,deploy,sts,job,cj,pods,pdb,pv,pvc,runtimeclass -A -o json, and add taintpolicies if there are any';

/**
 * Warns of gaps in the dump, and adds placeholders for missing namespaces and policies so that they do not look
 * deleted.
 */
function withGapsFilled(inventory: Inventory, warn: Warn): Inventory {
  const { nodes, namespaces, daemonSets, pods, policies } = inventory;
  if (pods.length === 0) warn('the state has no pods, so no eviction can be foreseen');
  if (daemonSets.length === 0) warn('the state has no DaemonSets');

  const unknown = new Set([...daemonSets, ...pods].map(({ namespace }) => namespace));
  for (const { name } of namespaces) unknown.delete(name);
  if (unknown.size > 0)
    warn(`the state lacks ${unknown.size} of its workloads' namespaces; they count as not opted in`);
  const assumed = [...unknown].map((name) =>
    namespaceSchema.parse({ metadata: { name, labels: { 'kubernetes.io/metadata.name': name } } }),
  );

  const records = policies.length > 0 ? [] : nodes.map(({ owned }) => readOwned(owned));
  const owners = new Set(records.flatMap((record) => (record === 'damaged' ? [] : record.map(({ name }) => name))));
  if (owners.size > 0) warn(`the state lacks the policies that its nodes name; what they added counts as staying`);
  const unread = [...owners].map((name): StoredPolicy => parsePolicy({ metadata: { name } }));
  return { ...inventory, namespaces: [...namespaces, ...assumed], policies: [...policies, ...unread] };
}
