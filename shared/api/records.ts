// The two annotations that we keep on a node. Later releases must read every version that is written here.
import * as z from 'zod';
import { readJson } from './meta.ts';
import { isReserved } from './names.ts';
import { objectName } from './policy/labels.ts';
import { parseTaintText, taintSchema } from './taints.ts';

// A record that names a reserved key was not written by us, and acting on it would touch that key.
const unreserved = z.string().refine((item) => !isReserved(item));

const record = z.strictObject({
  name: objectName,
  /** `key=value:Effect` */
  taints: z.array(unreserved.refine(parseTaintText)).optional(),
  /** `key=value` */
  labels: z.array(unreserved.includes('=')).optional(),
  /**
   * Set once the policy's gate has opened here. It is `<policy uid>/<node uid>`, so that it does not apply to a later
   * policy or node with the same name. With `EveryBoot`, `/<boot id>` follows. With `found/` in front, the gate was
   * found open without its agent. That shares this field because earlier releases take any other field for damage.
   */
  bootstrapped: z.string().optional(),
});
const owned = z.strictObject({ v: z.literal(1), policies: z.array(record) });

/** What one policy has on one node. */
export type PolicyRecord = z.output<typeof record>;

export function readOwned(annotation: string | undefined): PolicyRecord[] | 'damaged' {
  if (annotation === undefined) return [];
  return readJson(annotation, owned)?.policies ?? 'damaged';
}

export function writeOwned(policies: PolicyRecord[]): string | undefined {
  return policies.length > 0 ? JSON.stringify({ v: 1, policies }) : undefined;
}

const window = z.object({
  v: z.literal(1),
  /** The marker's uid. */
  id: z.string(),
  /** Absent once the window has closed. */
  open: z
    .object({
      deadline: z.string(),
      lifted: z.array(taintSchema.extend({ key: unreserved, effect: z.literal('NoSchedule') })),
      /** The identity of every taint that the node had, in order. */
      order: z.array(z.string()),
    })
    .optional(),
});

export type WindowRecord = z.output<typeof window>;

export function readWindow(annotation: string | undefined): WindowRecord | undefined {
  return annotation === undefined ? undefined : readJson(annotation, window);
}
