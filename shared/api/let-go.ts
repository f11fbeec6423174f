// A ReplicaSet lets go of a pod that loses its `pod-template-hash`, and makes another. It takes the pod back when the label returns.
import * as z from 'zod';
import { own, readJson } from './meta.ts';
import { LET_GO } from './names.ts';
import type { Pod } from './workload.ts';

const HASH = 'pod-template-hash';
const record = z.object({ v: z.literal(1), policy: z.string(), replicaSet: z.string() });

export const readLetGo = ({ letGo }: Pod): z.output<typeof record> | undefined =>
  letGo === undefined ? undefined : readJson(letGo, record);

/** The uid in these merge patches keeps them from landing on another pod of that name. */
export function lettingGo({ uid, labels, owner }: Pod, policy: string): object {
  const annotation = JSON.stringify({ v: 1, policy, replicaSet: owner.name } satisfies z.output<typeof record>);
  return {
    metadata: { uid, labels: { [HASH]: null, [LET_GO]: own(labels, HASH) }, annotations: { [LET_GO]: annotation } },
  };
}

export function givingBack({ uid, labels }: Pod): object {
  return {
    metadata: {
      uid,
      labels: { [HASH]: own(labels, LET_GO) ?? own(labels, HASH), [LET_GO]: null },
      annotations: { [LET_GO]: null },
    },
  };
}
