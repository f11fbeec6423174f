// Our record on a pod whose time limits had to be fitted to the admission plugin PodTolerationRestriction.
import * as z from 'zod';
import { readJson } from './meta.ts';
import { tolerationSchema } from './taints.ts';

const record = z.object({
  v: z.literal(1),
  /** The tolerations that the pod had, and whose place one of ours has taken. */
  displaced: z.array(tolerationSchema).optional(),
  /** The taints, as text, whose time limit the pod could not be given. */
  omitted: z.array(z.string()).optional(),
});

export type TimeLimitRecord = z.output<typeof record>;

/** A record that cannot be read counts as none. */
export function readTimeLimits(annotation: string | undefined): TimeLimitRecord {
  return (annotation === undefined ? undefined : readJson(annotation, record)) ?? { v: 1 };
}
