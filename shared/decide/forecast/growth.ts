// Which shortfalls Karpenter could mend by adding nodes.
import { groupBy } from '../../api/group-by.ts';
import { own } from '../../api/meta.ts';
import { NODE_POOL_LABEL, type NodePool } from '../../api/neighbours.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { growersFor, hasHeadroom } from '../cluster/node-pools.ts';
import { lacksRoom } from './comparison.ts';
import type { Misfits } from './reach.ts';

interface Shortfall {
  pod: Workload;
  had: number;
  left: number;
  misfits: Misfits;
}

/** By the name of the NodePool, or by '' if there is none. The workloads share each NodePool's limits. */
export function byGrowerOf<S extends Shortfall>(shortfalls: readonly S[], cluster: Cluster): Map<string, S[]> {
  const taken = new Map<NodePool, Pod[]>();
  return groupBy(shortfalls, ({ pod, had, left, misfits }) => {
    if (pod.kind !== 'Pod' || !isMendable(pod, misfits)) return [''];
    const withIt = (pool: NodePool): Pod[] => [
      ...(taken.get(pool) ?? []),
      ...Array<Pod>(Math.max(1, had - left)).fill(pod),
    ];
    const grower = growersFor(pod, cluster).find(
      (pool) => hasHeadroom(pool, withIt(pool)) && hasDevices(pool, pod, cluster),
    );
    if (grower) taken.set(grower, withIt(grower));
    return [grower?.name ?? ''];
  });
}

/** A new node has room. It does not mend a spread constraint or pod affinity that fails for another reason. */
function isMendable({ constraints: { spread, affinity, antiAffinity } }: Pod, misfits: Misfits): boolean {
  const isByHost = antiAffinity?.every(({ topologyKey }) => topologyKey === 'kubernetes.io/hostname') ?? true;
  return (
    lacksRoom(misfits) ||
    (!spread && !affinity && isByHost && ![...misfits.values()].some(({ filter }) => filter === 'OS'))
  );
}

/** Only a node that the NodePool has made shows that it can make one with a GPU. */
function hasDevices({ name }: NodePool, { requests }: Pod, { state }: Cluster): boolean {
  const devices = Object.keys(requests).filter((one) => one.includes('/') && requests[one]);
  return (
    devices.length === 0 ||
    state.nodes
      .values()
      .some((node) => own(node.labels, NODE_POOL_LABEL) === name && devices.every((one) => node.allocatable[one]))
  );
}
