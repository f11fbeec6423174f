// The names by which the guard knows who may enter through a window.
import type { Passes } from '../../api/marker.ts';
import { keyOf } from '../../api/meta.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { UNSCHEDULED } from '../cluster/state.ts';

/** The API server cuts a generateName to this length, then adds five characters. */
const MAX_PREFIX = 58;

export function passesFor(entrants: readonly Workload[], cluster: Cluster): Passes {
  const podName = ({ kind, name }: Workload): string =>
    kind === 'Pod' ? name : `${`${name}-`.slice(0, MAX_PREFIX)}?????`;
  const podKey = (entrant: Workload): string => `${entrant.namespace}/${podName(entrant)}`;
  const daemonSets = entrants.filter(({ kind }) => kind === 'DaemonSet');
  const isLookalike = (pod: Pod): boolean =>
    daemonSets.some((daemonSet) => fitsPattern(podKey(daemonSet), keyOf(pod))) &&
    !entrants.some((entrant) => workloadKey(entrant) === workloadKey(pod));
  const claims = entrants.flatMap((entrant) =>
    entrant.claims.map((claim) => `${entrant.namespace}/${claim.replace('*', podName(entrant))}`),
  );
  return {
    pods: entrants.map(podKey),
    daemonSets: daemonSets.map(keyOf),
    lookalikes: cluster.state.knownPodsOn(UNSCHEDULED).filter(isLookalike).map(keyOf),
    claims: [...new Set(claims)],
  };
}

/** The characters that the API server draws from. The guard has the same list. */
export const GENERATED = '[bcdfghjklmnpqrstvwxz2456789]';

export function fitsPattern(pattern: string, key: string): boolean {
  return new RegExp(`^${pattern.replace(/[^-\w/?]/g, '\\$&').replaceAll('?', GENERATED)}$`).test(key);
}
