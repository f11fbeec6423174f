import * as z from 'zod';
import { type Owner, type Pod, podSchema } from '../../shared/api/workload.ts';

const withTemplate = z.object({
  spec: z.object({ template: z.object({ metadata: z.looseObject({}).nullish(), spec: z.unknown() }) }),
});
const cronJob = z.object({ spec: z.object({ jobTemplate: withTemplate }) }).transform(({ spec }) => spec.jobTemplate);

/** The pod itself, or a pod as the controller's template would make it. */
export function podFrom(object: unknown, owner: Owner, namespace: string): Pod {
  const { kind, name } = owner;
  if (kind === 'Pod') return { ...podSchema.parse(object), namespace };
  const parsed = (kind === 'CronJob' ? cronJob : withTemplate).safeParse(object).data;
  if (!parsed) throw new Error(`${kind} ${name} has no template of its own; give one of its pods`);
  const { metadata, spec } = parsed.spec.template;
  return { ...podSchema.parse({ metadata: { ...metadata, namespace, name }, spec }), owner };
}
