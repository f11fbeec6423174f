import * as z from 'zod';
import { type Labels, type Meta, metadata, text, toMeta } from '../meta.ts';
import { type PolicyTaint, type Spec, type WorkloadEntry, specSchema } from './spec.ts';
import { type Status, statusSchema } from './status.ts';

interface PolicyMeta extends Meta {
  generation: number;
  /** RFC 3339 in UTC, so it sorts as text. */
  created: string;
  finalizers: string[];
  status: Status;
}

/** A policy with every default filled in. */
export interface Policy extends PolicyMeta, Spec {
  invalid?: undefined;
  taints: PolicyTaint[];
  nodeLabels: Labels;
  workloads: WorkloadEntry[];
  fallback: Required<Spec['fallback']>;
}

/**
 * A policy that this version cannot read, for example one with a field from a newer CRD. What it added is left alone.
 */
export interface InvalidPolicy extends PolicyMeta {
  invalid: string;
}

export type StoredPolicy = Policy | InvalidPolicy;

const envelope = z.object({
  metadata: metadata.extend({
    generation: z.number().nullish(),
    creationTimestamp: text,
    finalizers: z.array(z.string()).nullish(),
  }),
  spec: z.unknown().optional(),
  status: statusSchema.catch({}),
});

export function parsePolicy(raw: unknown): StoredPolicy {
  const object = envelope.parse(raw);
  const meta: PolicyMeta = {
    ...toMeta(object.metadata),
    generation: object.metadata.generation ?? 0,
    created: object.metadata.creationTimestamp ?? '',
    finalizers: object.metadata.finalizers ?? [],
    status: object.status,
  };
  const { data: spec, error } = specSchema.safeParse(object.spec);
  if (error) {
    const faults = error.issues.map(({ path, message }) => `${z.core.toDotPath(['spec', ...path])}: ${message}`);
    return { ...meta, invalid: faults.join('; ') };
  }
  const mode = spec.fallback.mode ?? (spec.taintManagement === 'External' ? 'None' : 'Untaint');
  return {
    ...meta,
    ...spec,
    taints: spec.taints ?? [],
    nodeLabels: spec.nodeLabels ?? {},
    workloads: spec.workloads ?? [],
    fallback: { ...spec.fallback, mode },
  };
}

/** Whether two versions of a policy ask for the same. A change of status or finalizers does not count. */
export function sameIntent(a: StoredPolicy | undefined, b: StoredPolicy | undefined): boolean {
  return a?.uid === b?.uid && a?.generation === b?.generation && a?.deleting === b?.deleting;
}
