// The objects that pods refer to, or are made from. The commands read them, and the reconciler does not.
import * as z from 'zod';
import { type NodeSelectorTerm, requiredTerms } from './affinity.ts';
import { type Amounts, quantities, toAmounts } from './amounts.ts';
import { type Labels, type Meta, metadata, text, textMap, toMeta } from './meta.ts';
import { type Toleration, tolerationSchema } from './taints.ts';
import { type Owner, type Pod, podSchema } from './workload.ts';

export interface Claim extends Meta {
  /** Empty until the claim is bound. */
  volume: string;
}

export interface Volume extends Meta {
  nodeAffinity: NodeSelectorTerm[] | undefined;
}

export interface RuntimeClass extends Meta {
  nodeSelector: Labels;
  tolerations: Toleration[];
  overhead: Amounts;
}

/** A workload other than a DaemonSet. */
export interface Controller {
  /** A pod as the controller would ask for it. */
  template: Pod;
  /** Undefined if the manifest leaves that to an autoscaler. A CronJob wants none, between its runs. */
  replicas: number | undefined;
}

/** Each by its `keyOf`, and controllers by their `workloadKey`. What was not read is missing. */
export interface Catalog {
  claims: ReadonlyMap<string, Claim>;
  volumes: ReadonlyMap<string, Volume>;
  runtimeClasses: ReadonlyMap<string, RuntimeClass>;
  controllers: ReadonlyMap<string, Controller>;
}

export const NOTHING_READ: Catalog = {
  claims: new Map(),
  volumes: new Map(),
  runtimeClasses: new Map(),
  controllers: new Map(),
};

export const claimSchema = z
  .object({ metadata, spec: z.object({ volumeName: text }) })
  .transform(({ metadata, spec }): Claim => ({ ...toMeta(metadata), volume: spec.volumeName ?? '' }));

export const volumeSchema = z
  .object({ metadata, spec: z.object({ nodeAffinity: z.object({ required: requiredTerms }).nullish() }) })
  .transform(({ metadata, spec }): Volume => ({
    ...toMeta(metadata),
    nodeAffinity: spec.nodeAffinity?.required?.nodeSelectorTerms ?? undefined,
  }));

export const runtimeClassSchema = z
  .object({
    metadata,
    scheduling: z.object({ nodeSelector: textMap, tolerations: z.array(tolerationSchema).nullish() }).nullish(),
    overhead: z.object({ podFixed: quantities }).nullish(),
  })
  .transform(({ metadata, scheduling, overhead }): RuntimeClass => ({
    ...toMeta(metadata),
    nodeSelector: scheduling?.nodeSelector ?? {},
    tolerations: scheduling?.tolerations ?? [],
    overhead: toAmounts(overhead?.podFixed),
  }));

const count = z.number().nullish();
const withTemplate = z.object({
  spec: z.object({
    replicas: count,
    parallelism: count,
    template: z.object({ metadata: z.looseObject({}).nullish(), spec: z.unknown() }),
  }),
});
const cronJob = z.object({ spec: z.object({ jobTemplate: withTemplate }) }).transform(({ spec }) => spec.jobTemplate);

/** Undefined for an object that has no template of its own. A pod counts as its own controller. */
export function controllerFrom(object: unknown, owner: Owner, namespace: string): Controller | undefined {
  const { kind, name } = owner;
  if (kind === 'Pod') return { template: { ...podSchema.parse(object), namespace }, replicas: 1 };
  const parsed = (kind === 'CronJob' ? cronJob : withTemplate).safeParse(object).data;
  const { template, replicas, parallelism } = parsed?.spec ?? {};
  const pod = podSchema.safeParse({ metadata: { ...template?.metadata, namespace, name }, spec: template?.spec }).data;
  return (
    pod && { template: { ...pod, owner }, replicas: kind === 'CronJob' ? 0 : (replicas ?? parallelism ?? undefined) }
  );
}
