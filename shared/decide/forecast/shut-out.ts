// The workloads whose next pod an exclusive pool would refuse or steer away.
import { compareText, keyOf } from '../../api/meta.ts';
import type { Controller } from '../../api/controller.ts';
import type { DaemonSet, Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { exclusionsOf } from '../injection/exclusions.ts';
import { admitExclusions } from '../injection/template-exclusions.ts';
import { openPoolsIn, refuserOf } from '../nodes/exclusive-pools.ts';
import { asAdmitted } from '../placement/next-pod.ts';
import { nextPodsIn } from './new-pods.ts';
import { podsFrom } from './templates.ts';

export interface ShutOut {
  workload: string;
  policy: string;
  fate: 'Refused' | 'SteeredAway';
}

/** Only what the change brings about. DaemonSets come first, since refusing a network agent breaks every new node. */
export function shutOutBy(before: Cluster, after: Cluster, applied: ReadonlyMap<string, Controller>): ShutOut[] {
  if (after.policies.exclusive.length === 0) return [];
  const old = new Map(nextPodsIn(before));
  const written = [...applied].map(([key, one]): [string, Pod] => [key, podsFrom(one, [], after)(0)]);
  const changes = [
    ...after.state.daemonSets
      .values()
      .filter(({ deleting }) => !deleting)
      .sort((a, b) => compareText(keyOf(a), keyOf(b)))
      .map((one) => {
        const stored = before.state.daemonSets.get(keyOf(one));
        return {
          key: workloadKey(one),
          was: stored && fatesOf(stored, before),
          is: fatesOf(stored ? one : created(one, after), after),
        };
      }),
    ...[...new Map([...old, ...written])].map(([key, pod]) => {
      const stored = old.get(key);
      return {
        key,
        was: stored && fatesOf(asAdmitted(stored, before), before),
        is: fatesOf(asAdmitted(pod, after), after),
      };
    }),
  ];
  return changes.flatMap(({ key, was = [], is }) =>
    is.flatMap((one) =>
      was.some(({ policy, fate }) => policy === one.policy && fate === one.fate) ? [] : { workload: key, ...one },
    ),
  );
}

function created(subject: DaemonSet, cluster: Cluster): DaemonSet {
  const namespace = cluster.state.namespaces.get(subject.namespace);
  return {
    ...subject,
    ...admitExclusions({ subject }, namespace, cluster.policies, namespace && openPoolsIn(namespace, cluster)),
  };
}

function fatesOf(admitted: Pod | DaemonSet, cluster: Cluster): Omit<ShutOut, 'workload'>[] {
  const refuser = refuserOf(admitted, cluster);
  if (refuser) return [{ policy: refuser.name, fate: 'Refused' }];
  return cluster.policies.exclusive.flatMap((pool) =>
    exclusionsOf(admitted).some(({ policy }) => policy === pool.name) && !cluster.bans(pool, admitted)
      ? { policy: pool.name, fate: 'SteeredAway' as const }
      : [],
  );
}
