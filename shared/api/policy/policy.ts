import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
// By way of `z.core`, the bundle would get zod's messages in every language.
import { toDotPath } from 'zod/v4/core';
import { type Labels, type Meta, metadata, text, toMeta } from '../meta.ts';
import { isReserved } from '../names.ts';
import { isWildcard, parseTaintText, textOf } from '../taints.ts';
import { type Spec, specSchema } from './spec.ts';
import { BY_WILDCARD, type Status, statusSchema } from './status.ts';
import type { PolicyTaint } from './taints.ts';
import type { WorkloadEntry } from './workloads.ts';

interface PolicyMeta extends Meta {
  generation: number;
  /** RFC 3339 in UTC, so it sorts as text. */
  created: string;
  finalizers: string[];
  status: Status;
}

/** A policy with every default filled in. */
export interface Policy extends PolicyMeta, Omit<Spec, 'taints'> {
  invalid?: undefined;
  taints: PolicyTaint[];
  /**
   * What the protected workloads must be able to pass: `taints`, and then the taints that the policy used to list and
   * that are still on its nodes. The reconciler records those in the status, because the webhook does not watch nodes.
   */
  taintsToPass: PolicyTaint[];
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
    const faults = error.issues.map(({ path, message }) => `${toDotPath(['spec', ...path])}: ${message}`);
    return { ...meta, invalid: faults.join('; ') };
  }
  const mode = spec.fallback.mode ?? (spec.taintManagement === 'External' ? 'None' : 'Untaint');
  const taints = (spec.taints ?? []).map((taint) => ({ key: '', effect: '', ...taint }));
  return {
    ...meta,
    ...spec,
    ...withStatus({ taints }, meta.status),
    nodeLabels: spec.nodeLabels ?? {},
    workloads: spec.workloads ?? [],
    fallback: { ...spec.fallback, mode },
  };
}

/** The policy with this status, and so with the former taints that the status names. */
export function withStatus<P extends Pick<Policy, 'taints'>>(
  policy: P,
  status: Status,
): P & Pick<Policy, 'status' | 'taintsToPass'> {
  return { ...policy, status, taintsToPass: [...policy.taints, ...formerTaints(policy.taints, status)] };
}

function formerTaints(listed: PolicyTaint[], { appliedTaints = [] }: Status): PolicyTaint[] {
  return appliedTaints.flatMap((text) => {
    const taint = parseTaintText(text.replace(BY_WILDCARD, ''));
    if (!taint || isReserved(taint.key)) return [];
    const { key, value, effect } = taint;
    const isListed = (one: PolicyTaint): boolean =>
      isWildcard(one) ? ['', effect].includes(one.effect) : textOf(one) === textOf(taint);
    if (listed.some(isListed)) return [];
    if (text.endsWith(BY_WILDCARD)) return { key, ...(value && { value }), effect, byWildcard: true };
    return value === '*' ? { key, operator: 'Exists', effect } : { key, ...(value && { value }), effect };
  });
}

/** Whether two versions of a policy ask for the same. A change of status or finalizers does not count. */
export function sameIntent(a: StoredPolicy | undefined, b: StoredPolicy | undefined): boolean {
  return a?.uid === b?.uid && a?.generation === b?.generation && a?.deleting === b?.deleting;
}

/** Whether every decision comes out the same under either version of a policy. */
export function decidesAlike(a: StoredPolicy | undefined, b: StoredPolicy | undefined): boolean {
  const passed = (policy?: StoredPolicy): string =>
    policy && policy.invalid === undefined ? policy.taintsToPass.map(textOf).join() : '';
  return sameIntent(a, b) && passed(a) === passed(b);
}

/** Unlike `sameIntent`, this also holds for a policy that is written out again with no change. */
export function hasSameSpec(a: Policy, b: Policy): boolean {
  return (Object.keys(specSchema.shape) as (keyof Policy)[]).every((field) => isDeepStrictEqual(a[field], b[field])); // A policy has every field of its spec.
}
