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
  /** By the owner's path. */
  readonly #answers = new Map<string, { isIdle: boolean; at: number }>();
  readonly #onChange: () => void;

  constructor(onChange = (): void => undefined) {
    this.#onChange = onChange;
  }

  readonly has = (entry: WorkloadEntry): boolean => this.#answers.get(ownerPath(entry) ?? '')?.isIdle ?? false;

  /** Returns whether any of the entries names an owner that can be looked up. */
  async refresh(client: Client, entries: readonly WorkloadEntry[], now: number): Promise<boolean> {
    const paths = entries.flatMap((entry) => ownerPath(entry) ?? []);
    for (const path of paths) {
      const last = this.#answers.get(path);
      if (last && now - last.at < IDLE_RECHECK_MS) continue;
      const found = owner.optional().parse(await get(client, path));
      const isIdle = found !== undefined && (found.kind.endsWith('Job') || found.spec.replicas === 0);
      this.#answers.set(path, { isIdle, at: now });
      if (isIdle !== (last?.isIdle ?? false)) this.#onChange();
    }
    return paths.length > 0;
  }
}

export function ownerPath({ namespace, kind = '', name, apiGroup }: Partial<WorkloadEntry>): string | undefined {
  const group = KNOWN_GROUPS.get(kind);
  if (!namespace || !name || !group || kind === 'DaemonSet' || (apiGroup ?? group) !== group) return undefined;
  return pathOf(apiVersionOf(group), `${kind.toLowerCase()}s`, { namespace, name });
}
