// Finds out whether the cluster runs PodTolerationRestriction, once there is a pod that it would freeze.
import type { Pod } from '../../shared/api/workload.ts';
import { mayBeFrozen } from '../../shared/decide/injection/frozen-pods.ts';
import { hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { OUR_DRY_RUN, mergePatch } from '../../shared/kube/requests.ts';
import { PODS } from '../../shared/kube/resources.ts';
import type { Context } from '../context.ts';

/** The plugin comes or goes only with the API server's flags, so one pod's answer stands for all pods for this long. */
const ANSWER_STANDS_MS = 600_000;

export const refusesTolerations = (error: unknown): boolean =>
  hasStatus(error, 422) && error.fields.includes('spec.tolerations');

/**
 * Sends a dry run of an empty update, which the webhook leaves alone because it is ours. Undefined if the pod is gone, or
 * another admission rule refuses the update.
 */
export async function isUpdateRefused(client: Client, pod: Pod): Promise<boolean | undefined> {
  try {
    await mergePatch(client, PODS.path(pod), {}, OUR_DRY_RUN);
    return false;
  } catch (error) {
    if (refusesTolerations(error)) return true;
    if (hasStatus(error, 404) || isRefusal(error)) return undefined;
    throw error;
  }
}

/** Returns the function that is to be called with each pod that has changed. */
export function mergeDetector({ client, clock, observed }: Context): (pod: Pod) => Promise<void> {
  let answeredAt = -Infinity;
  return async (pod) => {
    if (clock.now() - answeredAt < ANSWER_STANDS_MS || !mayBeFrozen(pod)) return;
    const isRefused = await isUpdateRefused(client, pod);
    if (isRefused === undefined) return;
    answeredAt = clock.now();
    observed.setMergesTolerations(isRefused);
  };
}
