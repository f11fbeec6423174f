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
const exclusion = z.object({ policy: z.string(), terms: z.array(z.array(requirement).min(1)).min(1) });

/** The most terms that exclusions may leave a node affinity with. The scheduler tries each of them on every node. */
export const MAX_TERMS = 64;

const record = z.object({
  v: z.literal(1),
  required: additions.optional(),
  preferred: additions.optional(),
  away: z
    .array(exclusion)
    .refine((all) => all.length <= MAX_TERMS && all.reduce((count, { terms }) => count * terms.length, 1) <= MAX_TERMS)
    .optional(),
});

/** What keeps a workload off one policy's nodes. A node must meet all the requirements of one of the terms. */
export type Exclusion = z.output<typeof exclusion>;

/** The requirements that were made from one policy's `nodeSelector`. */
export type Addition = z.output<typeof additions>[number];
export type SteeringRecord = z.output<typeof record>;

/** A record that cannot be read counts as none, so the affinity counts as the pod's own. */
export function readSteering(annotation: string | undefined): SteeringRecord {
  return (annotation === undefined ? undefined : readJson(annotation, record)) ?? { v: 1 };
}

export function termsOf(affinity: NodeAffinity | null | undefined): NodeSelectorTerm[] | undefined {
  return affinity?.[REQUIRED] ? (affinity[REQUIRED].nodeSelectorTerms ?? []) : undefined;
}

/** The node affinity with these required terms in place of its own. */
export function withTerms(affinity: NodeAffinity, nodeSelectorTerms: NodeSelectorTerm[] | undefined): NodeAffinity {
  const others = Object.fromEntries(Object.entries(affinity).filter(([key]) => key !== REQUIRED));
  return nodeSelectorTerms ? { ...others, [REQUIRED]: { nodeSelectorTerms } } : others;
}

/** The `affinity` of a pod's spec, as far as it is read in order to be written back. */
export const affinitySchema = z.looseObject({ nodeAffinity: nodeAffinitySchema.nullish() }).nullish();

/** The `affinity` with these required terms. A part that is left empty goes, as its owner would not have written it. */
export function affinityWith(
  affinity: z.input<typeof affinitySchema>,
  terms: NodeSelectorTerm[] | undefined,
): { nodeAffinity?: NodeAffinity } | undefined {
  const { nodeAffinity: before, ...others } = affinity ?? {};
  const nodeAffinity = withTerms(before ?? {}, terms);
  const after = Object.keys(nodeAffinity).length > 0 ? { ...others, nodeAffinity } : others;
  return Object.keys(after).length > 0 ? after : undefined;
}
