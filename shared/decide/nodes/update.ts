// What a node is to be after one write, and the patch that gets it there.
import { isDeepStrictEqual } from 'node:util';
import type { Marker } from '../../api/marker.ts';
import { own } from '../../api/meta.ts';
import { OWNED, WINDOW } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { closedRecord, closedTaints, lift } from '../kubernetes/lift.ts';
import { planOf } from './plan.ts';
import { bare, nextOn } from './planned-taints.ts';

export type Step =
  /** Bring the node to its plan. The annotation of a closed window stays for as long as its marker exists. */
  | { step: 'plan'; marker: Marker | undefined; withheld?: readonly string[] }
  /** Lifting and closing change only the window's taints, so that closing never has to wait for a precondition. */
  | { step: 'lift'; marker: Pick<Marker, 'uid' | 'taints'>; deadline: string }
  | { step: 'close'; marker: Marker | undefined };

export function desiredNode(node: Node, cluster: Cluster, next: Step): Node {
  switch (next.step) {
    case 'lift':
      return { ...node, ...lift(node, next.marker.uid, next.marker.taints, next.deadline) };
    case 'close':
      return {
        ...node,
        taints: closedTaints(node, next.marker),
        window: next.marker && closedRecord(next.marker.uid),
      };
    case 'plan': {
      const plan = planOf(node, cluster, next);
      return {
        ...node,
        taints: bare(nextOn(plan)),
        labels: plan.labels,
        owned: plan.owned,
        window: next.marker && node.window,
      };
    }
  }
}

/**
 * A merge patch, or undefined if there is nothing to change. `spec.taints` is atomic, so the patch carries the whole
 * list, and the version that the list was made from.
 */
export function nodePatch(node: Node, desired: Node): object | undefined {
  const differences = (before: Record<string, string | undefined>, after: Record<string, string | undefined>) => {
    const keys = Object.keys({ ...before, ...after }).filter((key) => own(before, key) !== own(after, key));
    return keys.length > 0 ? Object.fromEntries(keys.map((key) => [key, own(after, key) ?? null])) : undefined;
  };
  const ours = ({ owned, window }: Node) => ({ [OWNED]: owned, [WINDOW]: window });
  const labels = differences(node.labels, desired.labels);
  const annotations = differences(ours(node), ours(desired));
  const taints = desired.taints.length > 0 ? desired.taints : null;
  const spec = isDeepStrictEqual(node.taints, desired.taints) ? undefined : { taints };
  if (!labels && !annotations && !spec) return undefined;
  return { metadata: { resourceVersion: node.resourceVersion || undefined, labels, annotations }, spec };
}
