// Selectors, node affinity, and our record of what steering added to it.
import * as z from 'zod';
import { type Labels, readJson, textMap } from './meta.ts';

export const requirement = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).nullish() });
const requirements = z.array(requirement).nullish();
export const term = z.object({ matchExpressions: requirements, matchFields: requirements });
export type Requirement = z.output<typeof requirement>;
export type NodeSelectorTerm = z.output<typeof term>;

export const selector = z
  .object({ matchLabels: textMap, matchExpressions: requirements })
  .transform(({ matchLabels, matchExpressions }) => ({
    matchLabels: matchLabels ?? {},
    matchExpressions: matchExpressions ?? [],
  }));

export const requirementsOf = (labels: Labels): Requirement[] =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));

export const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
export const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';

export const requiredTerms = z.object({ nodeSelectorTerms: z.array(term).nullish() }).nullish();
const weightedTerm = z.object({ weight: z.number(), preference: term });
export const nodeAffinitySchema = z.object({ [REQUIRED]: requiredTerms, [PREFERRED]: z.array(weightedTerm).nullish() });
export type NodeAffinity = z.output<typeof nodeAffinitySchema>;

const additions = z.array(z.object({ policy: z.string(), matchExpressions: z.array(requirement).min(1) }));
const record = z.object({ v: z.literal(1), required: additions.optional(), preferred: additions.optional() });

/** The requirements that were made from one policy's `nodeSelector`. */
export type Addition = z.output<typeof additions>[number];
export type SteeringRecord = z.output<typeof record>;

/** A record that cannot be read counts as none, so the affinity counts as the pod's own. */
export function readSteering(annotation: string | undefined): SteeringRecord {
  return (annotation === undefined ? undefined : readJson(annotation, record)) ?? { v: 1 };
}
