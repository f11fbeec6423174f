// The workloads whose next pod an exclusive pool would refuse or steer away.
import { isDeepStrictEqual } from 'node:util';
import { compareText, keyOf } from '../../api/meta.ts';
import type { Controller } from '../../api/controller.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { where } from '../cluster/state.ts';
import { exclusionsOf } from '../injection/exclusions.ts';
import { refuserOf } from '../nodes/exclusive-pools.ts';
import { asAdmitted } from '../placement/next-pod.ts';
import { nextPodsIn } from './new-pods.ts';
import { podsFrom } from './templates.ts';

export interface ShutOut {
  workload: string;
  policy: string;
  fate: 'Refused' | 'SteeredAway';
}

/** The workloads in the files that are planned along with the policies, by `workloadKey`. */
interface Written {
  controllers: ReadonlyMap<string, Controller>;
  daemonSets: ReadonlySet<string>;
}

/**
 * What the change brings about, and any refusal of a workload in the files, since applying those may replace its pods. DaemonSets
 * come first, since refusing a network agent breaks every new node.
 */
export function shutOutBy(before: Cluster, after: Cluster, written: Written): ShutOut[] {
  if (after.policies.exclusive.length === 0) return [];
  const news = (workload: string, was: Workload | undefined, is: Workload): ShutOut[] => {
    const isWritten = written.controllers.has(workload) || written.daemonSets.has(workload);
    const known = (was ? fatesOf(was, before) : []).filter(({ fate }) => !isWritten || fate !== 'Refused');
    return fatesOf(is, after).flatMap((one) =>
      known.some((old) => isDeepStrictEqual(old, one)) ? [] : { workload, ...one },
    );
  };
  const daemonSets = where(after.state.daemonSets, ({ deleting }) => !deleting).sort((a, b) =>
    compareText(keyOf(a), keyOf(b)),
  );
  const old = new Map(nextPodsIn(before));
  const templates = [...written.controllers].map(([key, one]): [string, Pod] => [key, podsFrom(one, [], after)(0)]);
  return [
    ...daemonSets.flatMap((one) => news(workloadKey(one), before.state.daemonSets.get(keyOf(one)), one)),
    ...[...new Map([...old, ...templates])].flatMap(([key, pod]) => {
      const stored = old.get(key);
      return news(key, stored && asAdmitted(stored, before), asAdmitted(pod, after));
    }),
  ];
}

function fatesOf(admitted: Workload, cluster: Cluster): Omit<ShutOut, 'workload'>[] {
  const refuser = refuserOf(admitted, cluster);
  if (refuser) return [{ policy: refuser.name, fate: 'Refused' }];
  return cluster.policies.exclusive.flatMap((pool) =>
    exclusionsOf(admitted).some(({ policy }) => policy === pool.name) && !cluster.bans(pool, admitted)
      ? { policy: pool.name, fate: 'SteeredAway' as const }
      : [],
  );
}
