// A PodDisruptionBudget, cut down to what a forecast reads.
import * as z from 'zod';
import { selector } from './affinity.ts';
import { type Meta, metadata, toMeta } from './meta.ts';

export interface Budget extends Meta {
  /** Undefined selects no pod, and an empty selector every pod of the namespace. */
  selector: z.output<typeof selector> | undefined;
  disruptionsAllowed: number;
  /** Whether enough of its pods are Ready now. */
  isMet: boolean;
}

const amount = z.number().default(0);

export const budgetSchema = z
  .object({
    metadata,
    spec: z.object({ selector: selector.nullish() }),
    status: z.object({ disruptionsAllowed: amount, currentHealthy: amount, desiredHealthy: amount }).nullish(),
  })
  .transform(({ metadata, spec: { selector }, status }): Budget => ({
    ...toMeta(metadata),
    selector: selector ?? undefined,
    disruptionsAllowed: status?.disruptionsAllowed ?? 0,
    isMet: status ? status.currentHealthy >= status.desiredHealthy : false,
  }));
