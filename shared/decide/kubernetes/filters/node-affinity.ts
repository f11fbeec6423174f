// A pod's node selector and required node affinity.
import type { Node } from '../../../api/node.ts';
import type { Subject, Workload } from '../../../api/workload.ts';
import { matchesTerm, selects } from '../selectors.ts';
import type { Misfit } from './filter.ts';

/** The field of the pod's spec that rules the node out, if one does. */
export function mismatchedField(
  workload: Subject & Pick<Workload, 'imposed'>,
  { name, labels }: Pick<Node, 'name' | 'labels'>,
): 'nodeName' | 'nodeSelector' | 'nodeAffinity' | "namespace's node selector" | undefined {
  if (workload.kind === 'DaemonSet' && workload.nodeName && workload.nodeName !== name) return 'nodeName';
  if (!selects({ matchLabels: workload.nodeSelector }, labels)) return 'nodeSelector';
  if (workload.nodeAffinity?.every((term) => !matchesTerm(term, name, labels))) return 'nodeAffinity';
  if (workload.imposed?.isEnforced && !selects({ matchLabels: workload.imposed.labels }, labels))
    return "namespace's node selector";
  return undefined;
}

export function unselected(workload: Workload, node: Node): Misfit | undefined {
  const field = mismatchedField(workload, node);
  return field && { filter: 'NodeAffinity', reason: `its ${field}` };
}
