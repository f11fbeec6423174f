// Taints and tolerations, and the one-line form in which our annotations and messages write them.
import * as z from 'zod';
import { text } from './meta.ts';

// These schemas keep unknown fields, because the lists are written back whole and must lose nothing.
export const taintSchema = z.looseObject({ key: z.string(), value: text, effect: z.string() });
export const tolerationSchema = z.looseObject({
  key: text,
  operator: text,
  value: text,
  effect: text,
  tolerationSeconds: z.number().nullish(),
});

export type Taint = z.output<typeof taintSchema>;
export type Toleration = z.output<typeof tolerationSchema>;

/** A node has at most one taint with this identity. */
export function taintId({ key, effect }: Taint): string {
  return `${key}:${effect}`;
}

/** `key=value:Effect` as kubectl writes it, with `*` for any key, value or effect. The chart's CEL builds the same text. */
export function textOf({ key, operator, value, effect }: Taint | Toleration): string {
  const shown = operator === 'Exists' ? '*' : value;
  return `${key || '*'}${shown ? `=${shown}` : ''}:${effect || '*'}`;
}

/** Whether a policy's taint stands for any key. */
export function isWildcard({ key }: Taint): boolean {
  return key === '';
}

/** Whether a policy's taint is a NoExecute taint, or stands for those among others. */
export function mayEvict({ effect }: Taint): boolean {
  return effect === 'NoExecute' || effect === '';
}

export function parseTaintText(line: string): Taint | undefined {
  const [, key, value, effect] = /^([^=:]+)(?:=([^=:]+))?:(\w+)$/.exec(line) ?? [];
  return key && effect ? { key, ...(value && { value }), effect } : undefined;
}

/** Puts missing taints back where they stood. `order` has the `taintId` of every taint that the node had, in order. */
export function withTaintsBack(
  present: readonly Taint[],
  missing: readonly Taint[],
  order: readonly string[],
): Taint[] {
  const taints = [...present];
  for (const taint of missing) {
    if (taints.some((other) => taintId(other) === taintId(taint))) continue;
    const earlier = order.slice(0, order.indexOf(taintId(taint)));
    taints.splice(taints.findLastIndex((other) => earlier.includes(taintId(other))) + 1, 0, taint);
  }
  return taints;
}

export const keepsPodsOff = ({ effect }: Taint): boolean => effect !== 'PreferNoSchedule';
