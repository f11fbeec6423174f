// Stand-ins for the objects of Karpenter and Kueue: their kinds and fields, and no controller.
import { dirname } from 'node:path';
import { pathFor, ref, versionOf } from './api.ts';
import { folderWith } from './cli.ts';
import { run } from './processes.ts';
import { findTool } from './tools.ts';

export const nodePool = (name, { labels = { pool: name }, limits, ...spec } = {}) => ({
  apiVersion: versionOf('NodePool'),
  kind: 'NodePool',
  metadata: { name },
  spec: { limits, template: { metadata: { labels }, spec } },
});

export const flavor = (name, spec) => ({
  apiVersion: versionOf('ResourceFlavor'),
  kind: 'ResourceFlavor',
  metadata: { name },
  spec: { nodeLabels: { pool: name }, ...spec },
});

export const clusterQueue = (...flavors) => ({
  apiVersion: versionOf('ClusterQueue'),
  ...ref('ClusterQueue', 'shared'),
  spec: { resourceGroups: [{ flavors: flavors.map((name) => ({ name })) }] },
});

export const localQueue = (namespace) => ({
  apiVersion: versionOf('LocalQueue'),
  ...ref('LocalQueue', 'team', namespace),
  spec: { clusterQueue: 'shared' },
});

/** As Kueue's webhook leaves a new Job. */
export const queued = (job) => ({
  ...job,
  metadata: { ...job.metadata, labels: { 'kueue.x-k8s.io/queue-name': 'team' } },
  spec: { ...job.spec, suspend: true },
});

/** Creates the object, and serves its kind first if the cluster does not yet. The story's end removes the object. */
export async function addStandIn(cluster, object) {
  const { kind } = object;
  const [[group, name], plural] = [versionOf(kind).split('/'), pathFor(kind, {}).split('/').at(-1)];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name, served: true, storage: true, schema }];
  await cluster.api.apply({
    ...ref('CustomResourceDefinition', `${plural}.${group}`),
    spec: { group, scope: object.metadata.namespace ? 'Namespaced' : 'Cluster', names: { kind, plural }, versions },
  });
  cluster.deferred.push(() => cluster.api.delete(object));
  return cluster.until(`${kind} is served`, () => cluster.api.create(object).catch(() => false));
}

/** As Karpenter does: the node registers bare, and one write adds the NodePool's taints and ends the registration. */
export async function launchNode(cluster, pool, name) {
  const { metadata, spec } = pool.spec.template;
  const unregistered = { key: 'karpenter.sh/unregistered', effect: 'NoExecute' };
  const labels = { ...metadata.labels, 'karpenter.sh/nodepool': pool.metadata.name };
  const node = await cluster.addNode(name, { labels, taints: [unregistered] });
  const declared = [...(spec.taints ?? []), ...(spec.startupTaints ?? [])];
  const stays = ({ key }) => ![unregistered, ...declared].some((one) => one.key === key);
  return cluster.setTaints(node, (taints) => [...taints.filter(stays), ...declared]);
}

/** Runs the kubectl patch that the text recommends, as pasted into a shell: up to the end of its line. */
export function runPatchIn(cluster, text) {
  const [HOME, PATH] = [folderWith({}), `${dirname(findTool('kubectl'))}:${process.env.PATH}`];
  const [command] = /kubectl patch .*/.exec(text);
  return run('sh', ['-ec', command], { env: { PATH, HOME, KUBECONFIG: cluster.plane.kubeconfig } });
}
