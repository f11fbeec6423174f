// The objects of Karpenter and Kueue that bear on taints. A cluster may serve neither, and taintkeeper only reads them.
import * as z from 'zod';
import { type Requirement, requirement, requirementsOf } from './affinity.ts';
import { type Amounts, quantities, toAmounts } from './amounts.ts';
import { type Labels, type Meta, metadata, text, textMap, toMeta } from './meta.ts';
import { type Taint, type Toleration, taintSchema, tolerationSchema } from './taints.ts';
import type { Pod } from './workload.ts';

export const NODE_POOL_LABEL = 'karpenter.sh/nodepool';
export const QUEUE_LABEL = 'kueue.x-k8s.io/queue-name';

export interface NodePool extends Meta {
  /** What each of its nodes meets, its fixed labels included. */
  requirements: Requirement[];
  taints: Taint[];
  startupTaints: Taint[];
  limits: Amounts;
  /** What its nodes count against those. */
  used: Amounts;
  /** Whether it has a fixed number of nodes, whatever pods wait. */
  isStatic: boolean;
}

export interface Flavor extends Meta {
  nodeLabels: Labels;
  nodeTaints: Taint[];
  tolerations: Toleration[];
  /** With a topology, Kueue reads the nodes' own taints. */
  hasTopology: boolean;
}

/** A LocalQueue names its ClusterQueue, and a ClusterQueue its flavors. */
export interface Queue extends Meta {
  clusterQueue: string | undefined;
  flavors: string[];
}

export interface Neighbours {
  nodePools: readonly NodePool[];
  flavors: readonly Flavor[];
  queues: readonly Queue[];
  /** The templates of the Jobs that wait in one of Kueue's queues. */
  queued: readonly Pod[];
  /** The kinds that may be served, and could not be listed. */
  unread: readonly { kinds: 'NodePools' | 'ResourceFlavors' | 'queued Jobs'; isDenied: boolean }[];
}

export const NO_NEIGHBOURS: Neighbours = { nodePools: [], flavors: [], queues: [], queued: [], unread: [] };

const taints = z.array(taintSchema).nullish();

export const nodePoolSchema = z
  .object({
    metadata,
    spec: z.object({
      limits: quantities,
      replicas: z.number().nullish(),
      template: z.object({
        metadata: z.object({ labels: textMap }).nullish(),
        spec: z.object({ requirements: z.array(requirement).nullish(), taints, startupTaints: taints }).nullish(),
      }),
    }),
    status: z.object({ resources: quantities }).nullish(),
  })
  .transform(({ metadata, spec: { limits, replicas, template }, status }): NodePool => {
    const meta = toMeta(metadata);
    return {
      ...meta,
      requirements: [
        ...requirementsOf({ ...template.metadata?.labels, [NODE_POOL_LABEL]: meta.name }),
        ...(template.spec?.requirements ?? []),
      ],
      taints: template.spec?.taints ?? [],
      startupTaints: template.spec?.startupTaints ?? [],
      limits: toAmounts(limits),
      used: toAmounts(status?.resources),
      isStatic: typeof replicas === 'number',
    };
  });

export const flavorSchema = z
  .object({
    metadata,
    spec: z
      .object({
        nodeLabels: textMap,
        nodeTaints: taints,
        tolerations: z.array(tolerationSchema).nullish(),
        topologyName: text,
      })
      .nullish(),
  })
  .transform(({ metadata, spec }): Flavor => ({
    ...toMeta(metadata),
    nodeLabels: spec?.nodeLabels ?? {},
    nodeTaints: spec?.nodeTaints ?? [],
    tolerations: spec?.tolerations ?? [],
    hasTopology: Boolean(spec?.topologyName),
  }));

const resourceGroup = z.object({ flavors: z.array(z.object({ name: z.string() })) });

const queueSchema = z.object({
  // The version is left out, since it changes with the status at every admission.
  metadata: metadata.pick({ name: true, namespace: true }),
  spec: z.union([z.object({ clusterQueue: z.string() }), z.object({ resourceGroups: z.array(resourceGroup) })]),
});

/** Undefined for an object that says too little, such as a patch. `fallback` is the namespace of a LocalQueue that names none. */
export function queueFrom(raw: unknown, fallback = 'default'): Queue | undefined {
  const { metadata, spec } = queueSchema.safeParse(raw).data ?? {};
  if (!metadata || !spec) return undefined;
  const meta = toMeta(metadata);
  if ('clusterQueue' in spec) return { ...meta, namespace: meta.namespace || fallback, ...spec, flavors: [] };
  const flavors = spec.resourceGroups.flatMap((group) => group.flavors.map(({ name }) => name));
  return { ...meta, namespace: '', clusterQueue: undefined, flavors };
}
