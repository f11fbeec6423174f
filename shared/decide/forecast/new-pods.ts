// What a change does to the pods that are made after it: what they may pass, for how long, and where they are steered.
import { readSteering } from '../../api/affinity.ts';
import { groupBy } from '../../api/group-by.ts';
import { compareText } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { entryKey } from '../../api/policy/status.ts';
import { type WorkloadEntry, selectorText } from '../../api/policy/workloads.ts';
import { textOf } from '../../api/taints.ts';
import { type Pod, isDaemon, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { knownPods } from '../cluster/state.ts';
import { ourTolerations } from '../injection/injection.ts';
import { asRequested } from '../injection/new-pod.ts';
import { asAdmitted } from '../placement/next-pod.ts';
import { wayInOf } from '../status/causes.ts';

/** Something that new pods would gain or lose. `what` completes "its new pods ...". */
export interface NewPodChange {
  action: 'add' | 'remove';
  what: string;
  who: string;
}

const passing = (taint: string, seconds: number | null | undefined): string =>
  typeof seconds === 'number' ? `stay ${seconds} s under ${taint}` : `pass ${taint}`;

const VERBS = { Required: 'run only on', Preferred: 'prefer', Never: 'stay off' };

const UNLISTED = {
  Report: ['count as intruders in the pool'],
  Enforce: ['count as intruders in the pool', 'stay out of the pool'],
};

const steering = (placement: keyof typeof VERBS, { name, nodeSelector }: Policy): string =>
  `${VERBS[placement]} the nodes of policy ${name} (${selectorText(nodeSelector)})`;

function differences(who: string, before: readonly string[], after: readonly string[]): NewPodChange[] {
  return [
    ...before.flatMap((what): NewPodChange | [] => (after.includes(what) ? [] : { action: 'remove', what, who })),
    ...after.flatMap((what): NewPodChange | [] => (before.includes(what) ? [] : { action: 'add', what, who })),
  ];
}

/** By entry, and so also for pods that do not exist yet. */
export function changedGrants(before: Policy | undefined, after: Policy): NewPodChange[] {
  const grantsOf = (policy: Policy | undefined): Map<string, string[]> => {
    const entries = groupBy(policy?.workloads ?? [], (entry) => [entryKey(entry)]);
    const grants = ({ placement, podInjection }: WorkloadEntry): string[] => [
      ...((placement !== 'Never' && policy?.taints) || []).map((taint) =>
        podInjection === 'Disabled'
          ? `pass ${textOf(taint)} by windows only`
          : passing(textOf(taint), taint.tolerationSeconds),
      ),
      ...(policy && placement && podInjection !== 'Disabled' ? [steering(placement, policy)] : []),
    ];
    const byEntry = [...entries].map(([who, alike]): [string, string[]] => [who, [...new Set(alike.flatMap(grants))]]);
    return new Map([
      ...byEntry,
      ['pods that no policy lists there', policy?.exclusive ? UNLISTED[policy.exclusive] : []],
    ]);
  };
  const [old, grants] = [grantsOf(before), grantsOf(after)];
  return [...new Set([...old.keys(), ...grants.keys()])].flatMap((who) =>
    differences(who, old.get(who) ?? [], grants.get(who) ?? []),
  );
}

/** By `workloadKey`, in order: a pod as each workload's controller would ask for it. DaemonSets are left out. */
export function nextPodsIn(cluster: Cluster): [string, Pod][] {
  const running = knownPods(cluster.state).filter((pod) => isLive(pod) && !isDaemon(pod));
  const samples = new Map<string, Pod>();
  for (const [key, pod] of new Map(running.map((one) => [workloadKey(one), one])))
    samples.set(key, { ...asRequested(pod), nodeName: cluster.controllerOf(pod)?.template.nodeName ?? '' });
  for (const [key, { template, job }] of cluster.state.catalog.controllers)
    if (!job && !samples.has(key)) samples.set(key, template);
  return [...samples].sort(([a], [b]) => compareText(a, b));
}

/** By workload, under all policies together. A DaemonSet's change is that of its template. */
export function changesForNewPods(before: Cluster, after: Cluster): NewPodChange[] {
  return nextPodsIn(before).flatMap(([who, pod]) => differences(who, givenTo(pod, before), givenTo(pod, after)));
}

function givenTo(pod: Pod, cluster: Cluster): string[] {
  const protections = cluster.protections(pod);
  const admitted = asAdmitted(pod, cluster);
  const { required = [], preferred = [], away = [] } = readSteering(admitted.steered);
  const isSteered = ({ name }: Policy): boolean => [...required, ...preferred].some(({ policy }) => policy === name);
  return [
    ...[...ourTolerations(admitted)].map(([taint, { tolerationSeconds }]) => passing(taint, tolerationSeconds)),
    ...cluster.policies.enforced.flatMap((policy) =>
      away.some((one) => one.policy === policy.name) ? steering('Never', policy) : [],
    ),
    ...protections.flatMap(({ policy, placement }) => [
      ...(wayInOf(admitted, policy, cluster).wayIn === 'Window'
        ? [`get onto the nodes of policy ${policy.name} by windows`]
        : []),
      ...(placement && isSteered(policy) ? [steering(placement, policy)] : []),
    ]),
  ];
}
