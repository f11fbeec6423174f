// A pod is frozen if PodTolerationRestriction drops one of its tolerations at every update, because of one that we added.
// The API server then refuses to label it, or to remove its finalizers, unless our webhook puts the toleration back.
import { isReserved } from '../../api/names.ts';
import type { Why } from '../../api/policy/reasons.ts';
import { type Toleration, textOf } from '../../api/taints.ts';
import type { Pod } from '../../api/workload.ts';
import { MEMORY_PRESSURE, includes, lostInMerge, secondsOf } from '../kubernetes/toleration-merge.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { ourTolerations } from './injection.ts';

/** Whether the pod is frozen if the cluster runs the plugin. Only a dry run of an update can tell whether it does. */
export function mayBeFrozen(pod: Pod): boolean {
  if (pod.injected.length === 0 || pod.isBestEffort || !isTolerated(MEMORY_PRESSURE, pod.tolerations)) return false;
  const ours = [...ourTolerations(pod).values()];
  return lostInMerge(pod.tolerations).some((lost) => ours.some((one) => includes(one, lost)));
}

const commandToDelete = ({ namespace, name }: Pod): string => `kubectl delete pod ${name} -n ${namespace}`;

/** Ten years, for a toleration that was to last for ever and must be given a time. */
const AS_GOOD_AS_FOR_EVER = 315_360_000;

/**
 * The command that frees a frozen pod. Only a toleration's time can change, so each one that the plugin drops is made to
 * outlast those that include it. No time can be set on a toleration without the effect NoExecute, so that may not do.
 */
export function commandToFree(pod: Pod): string {
  const { namespace, name, tolerations } = pod;
  const times = new Map<Toleration, number>();
  for (const lost of lostInMerge(tolerations).filter(({ effect }) => effect === 'NoExecute')) {
    const wider = tolerations.filter((one) => one !== lost && one.effect === 'NoExecute' && includes(one, lost));
    // Kubernetes' own taints have no values, so there the wider toleration is never used, and can be the one to give way.
    if (secondsOf(lost) < Infinity && wider.every(({ key }) => isReserved(key ?? ''))) {
      for (const one of wider) times.set(one, secondsOf(lost) - 1);
      continue;
    }
    for (const one of wider) if (typeof one.tolerationSeconds !== 'number') times.set(one, AS_GOOD_AS_FOR_EVER);
    times.set(lost, Math.max(0, ...wider.map((one) => one.tolerationSeconds ?? AS_GOOD_AS_FOR_EVER)) + 1);
  }
  const after = tolerations.map((one) => ({ ...one, tolerationSeconds: times.get(one) ?? one.tolerationSeconds }));
  if (lostInMerge(after).length > 0) return commandToDelete(pod);
  const patch = [...times].map(([one, value]) => ({
    op: 'add',
    path: `/spec/tolerations/${tolerations.indexOf(one)}/tolerationSeconds`,
    value,
  }));
  return `kubectl patch pod ${name} -n ${namespace} --type=json -p '${JSON.stringify(patch)}'`;
}

export const describeFrozen = ({ namespace, name }: Pod): string =>
  `PodTolerationRestriction has frozen pod ${namespace}/${name} against updates`;

/** Why the API server refuses to give a live pod these tolerations, if the plugin's merge is the cause. */
export function mergeRefusal(pod: Pod, tolerations: readonly Toleration[]): Why<'TolerationMerged'> | undefined {
  const [lost] = lostInMerge(tolerations);
  if (!lost) return undefined;
  const message =
    `PodTolerationRestriction would merge ${textOf(lost)} into the new toleration, and a live pod may lose none; ` +
    `a new pod can be given it, so replace this one (${commandToDelete(pod)})`;
  return { reason: 'TolerationMerged', message };
}
