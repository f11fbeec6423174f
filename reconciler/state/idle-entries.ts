import * as z from 'zod';
import { KNOWN_GROUPS, type WorkloadEntry, apiVersionOf } from '../../shared/api/policy/workloads.ts';
import type { Client } from '../../shared/kube/client.ts';
import { get } from '../../shared/kube/requests.ts';
import { pathOf } from '../../shared/kube/resources.ts';

/** Owners are not watched, so an answer is asked for again after this long. */
export const IDLE_RECHECK_MS = 15_000;

/** A Job or CronJob has no `replicas`, and may always be without pods. A Rollout that leaves the field out wants one. */
const owner = z.object({ kind: z.string(), spec: z.object({ replicas: z.number().optional() }) });
/** Tells a workload that wants no pods, such as a Deployment that is scaled to zero, from one that does not exist. */
export class IdleEntries {
  readonly #answers = new WeakMap<WorkloadEntry, { isIdle: boolean; at: number }>();

  has(entry: WorkloadEntry): boolean {
    return this.#answers.get(entry)?.isIdle ?? false;
  }

  /** Returns whether any of the entries names an owner that can be looked up. */
  async refresh(client: Client, entries: readonly WorkloadEntry[], now: number): Promise<boolean> {
    const named = entries.flatMap((entry) => {
      const path = ownerPath(entry);
      return path ? [{ entry, path }] : [];
    });
    for (const { entry, path } of named) {
      if (now - (this.#answers.get(entry)?.at ?? -Infinity) < IDLE_RECHECK_MS) continue;
      const found = owner.optional().parse(await get(client, path));
      const isIdle = found !== undefined && (found.kind.endsWith('Job') || found.spec.replicas === 0);
      this.#answers.set(entry, { isIdle, at: now });
    }
    return named.length > 0;
  }
}

function ownerPath({ namespace, kind = '', name, apiGroup }: WorkloadEntry): string | undefined {
  const group = KNOWN_GROUPS.get(kind);
  if (!namespace || !name || !group || kind === 'DaemonSet' || (apiGroup ?? group) !== group) return undefined;
  return pathOf(apiVersionOf(group), `${kind.toLowerCase()}s`, { namespace, name });
}
