// The node affinity of the volumes that a pod's claims are bound to.
import type { Catalog, Volume } from '../../../api/catalog.ts';
import { keyOf } from '../../../api/meta.ts';
import type { Node } from '../../../api/node.ts';
import type { Workload } from '../../../api/workload.ts';
import { matchesTerm } from '../selectors.ts';
import type { Misfit } from './filter.ts';

/** Undefined if the claim is not bound, or if it or its volume was not read. */
export function volumeOf({ namespace }: Workload, name: string, { claims, volumes }: Catalog): Volume | undefined {
  return volumes.get(claims.get(keyOf({ namespace, name }))?.volume ?? '');
}

export function unreachableVolume(workload: Workload, { name, labels }: Node, catalog: Catalog): Misfit | undefined {
  const claim = workload.claims.find((one) =>
    volumeOf(workload, one, catalog)?.nodeAffinity?.every((term) => !matchesTerm(term, name, labels)),
  );
  return claim === undefined ? undefined : { filter: 'Volumes', reason: 'the node affinity of its volume' };
}
