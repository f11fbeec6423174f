// The objects that pods refer to, or are made from. The commands read them, and the reconciler does not.
import * as z from 'zod';
import { type NodeSelectorTerm, requiredTerms } from './affinity.ts';
import { type Amounts, quantities, toAmounts } from './amounts.ts';
import type { Controller } from './controller.ts';
import { type Labels, type Meta, metadata, text, textMap, toMeta } from './meta.ts';
import { type Toleration, tolerationSchema } from './taints.ts';

export interface Claim extends Meta {
  /** Empty until the claim is bound. */
  volume: string;
  /** Whether pods on several nodes can mount it at once. */
  isShared: boolean;
}

export interface Volume extends Meta {
  nodeAffinity: NodeSelectorTerm[] | undefined;
}

export interface RuntimeClass extends Meta {
  nodeSelector: Labels;
  tolerations: Toleration[];
  overhead: Amounts;
}

/** Each by its `keyOf`, and controllers by `Kind namespace/name`. What was not read is missing. */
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
  .object({ metadata, spec: z.object({ volumeName: text, accessModes: z.array(z.string()).nullish() }) })
  .transform(({ metadata, spec }): Claim => ({
    ...toMeta(metadata),
    volume: spec.volumeName ?? '',
    isShared: spec.accessModes?.every((mode) => mode.endsWith('Many')) ?? false,
  }));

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
