// Whole objects by kind, as kubectl would handle them.
import { hasStatus } from '../../shared/kube/api-error.ts';
import * as verbs from '../../shared/kube/requests.ts';
import { pathOf } from '../../shared/kube/resources.ts';

const GROUPS = {
  v1: [
    'Node',
    'Namespace',
    'Pod',
    'LimitRange',
    'PersistentVolume',
    'PersistentVolumeClaim',
    'ServiceAccount',
    'Event',
    'Secret',
    'Service',
  ],
  'apps/v1': ['DaemonSet', 'Deployment', 'ReplicaSet', 'StatefulSet'],
  'rbac.authorization.k8s.io/v1': ['Role', 'RoleBinding', 'ClusterRole', 'ClusterRoleBinding'],
  'batch/v1': ['Job', 'CronJob'],
  'policy/v1': ['PodDisruptionBudget'],
  'coordination.k8s.io/v1': ['Lease'],
  'scheduling.k8s.io/v1': ['PriorityClass'],
  'node.k8s.io/v1': ['RuntimeClass'],
  'storage.k8s.io/v1': ['StorageClass'],
  'taintkeeper.dev/v1alpha1': ['TaintPolicy'],
  'karpenter.sh/v1': ['NodePool'],
  'kueue.x-k8s.io/v1beta2': ['ResourceFlavor', 'ClusterQueue', 'LocalQueue'],
  'apiextensions.k8s.io/v1': ['CustomResourceDefinition'],
  'admissionregistration.k8s.io/v1': [
    'MutatingWebhookConfiguration',
    'ValidatingWebhookConfiguration',
    'ValidatingAdmissionPolicy',
    'ValidatingAdmissionPolicyBinding',
  ],
};

export const versionOf = (kind) => Object.keys(GROUPS).find((version) => GROUPS[version].includes(kind));

export function pathFor(kind, address) {
  return pathOf(versionOf(kind), `${kind.toLowerCase().replace(/y$/, 'ie').replace(/ss$/, 'sse')}s`, address);
}

export const ref = (kind, name, namespace) => ({ kind, metadata: { name, namespace } });

export function apiFor(client) {
  const path = ({ kind, metadata }) => pathFor(kind, metadata);
  const typed = (object) => ({ apiVersion: versionOf(object.kind), ...object });
  const api = {
    path,
    get: (object) => verbs.get(client, path(object)),
    async list(kind, namespace, query) {
      return (await verbs.list(client, pathFor(kind, { namespace }), (item) => ({ kind, ...item }), { query })).items;
    },
    create: (object, options) =>
      verbs.create(client, pathFor(object.kind, { namespace: object.metadata.namespace }), typed(object), options),
    replace: (object, options) => verbs.replace(client, path(object), typed(object), options),
    apply: (object, manager = 'test') => verbs.apply(client, path(object), typed(object), manager),
    patch: (object, patch, options) => verbs.mergePatch(client, path(object), patch, options),
    patchStatus: (object, status) =>
      verbs.request(client, {
        method: 'PATCH',
        path: `${path(object)}/status`,
        contentType: 'application/strategic-merge-patch+json',
        body: { metadata: { uid: object.metadata.uid }, status },
      }),
    delete: (object, body = {}) => verbs.ifFound(verbs.request(client, { method: 'DELETE', path: path(object), body })),
    deleteAll: (kind, namespace) =>
      verbs.request(client, {
        method: 'DELETE',
        path: pathFor(kind, { namespace }),
        body: { propagationPolicy: 'Background' },
        // The API server deletes them one by one, and a story may leave hundreds of pods.
        timeoutMs: 60_000,
      }),
    /** Reads, changes and writes back, as a well-behaved controller does. */
    async update(object, change) {
      for (;;) {
        const current = await api.get(object);
        change(current);
        try {
          return await api.replace(current);
        } catch (error) {
          if (!hasStatus(error, 409)) throw error;
        }
      }
    },
  };
  return api;
}
