// A Job counts an eviction as a failure, unless the first rule of its `podFailurePolicy` that matches says to ignore it.
import type { JobRules } from '../../api/controller.ts';
import type { Pod } from '../../api/workload.ts';

/** How evicting the pod could fail its Job, or its index. `siblings` are the Job's pods, of which `planned` are to be evicted first. */
export function riskToJob(pod: Pod, job: JobRules, siblings: readonly Pod[], planned: number): string | undefined {
  if (job.hasDeadline) return 'its Job has a deadline, which a pod that starts again could miss';
  // An evicted container may end with any exit code, so every rule up to the first for a disruption may be the one that matches.
  const last = job.rules.findIndex(({ matches }) => matches === 'Disruption');
  const possible = job.rules
    .filter(({ matches }, i) => matches !== 'Other' && (last < 0 || i <= last))
    .map(({ action }) => action);
  if (possible.some((action) => action.startsWith('Fail')))
    return 'the podFailurePolicy of its Job could take the eviction for a fatal failure';
  if (last >= 0 && possible.every((action) => action === 'Ignore')) return undefined;
  if (pod.indexFailures >= (job.backoffLimitPerIndex ?? Infinity)) return 'its index has no retry left, and would fail';
  // The Job may not have counted its latest failures yet.
  const counted = Math.max(job.failures, siblings.filter(({ failed, deleting }) => failed && !deleting).length);
  const failures = counted + planned + siblings.filter(({ deleting }) => deleting).length;
  return failures >= job.backoffLimit ? 'its Job has no retry left, and would fail' : undefined;
}
