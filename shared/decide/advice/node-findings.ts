// What only the age of a node shows: an autoscaler that buys nodes in vain, and a node that never opened.
import { groupBy } from '../../api/group-by.ts';
import type { Node } from '../../api/node.ts';
import { keepsPodsOff, textOf } from '../../api/taints.ts';
import { type Workload, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { planOf } from '../nodes/plan.ts';
import { marksStartup, presentOn } from '../nodes/planned-taints.ts';
import { isYounger } from '../status/scale-up.ts';
import type { Block } from './blocks.ts';

export const SEVERAL_NODES = 3;
const YOUNG_MS = 30 * 60_000;
const STARTUP_MS = 15 * 60_000;

export const isYoung = ({ created }: Node, now: string): boolean => isYounger(created, YOUNG_MS, { now });

/** The young, empty, tainted nodes that have come while the pod waited for one, if there are several. */
export function boughtInVain(pod: Workload, blocks: readonly Block[], cluster: Cluster, now: string): Block[] {
  if (pod.kind !== 'Pod') return [];
  // Times have whole seconds. A pod that asks for these very nodes more likely came after them.
  const asksForThem = Object.keys(pod.nodeSelector).length > 0 || pod.nodeAffinity !== undefined;
  const isLater = ({ created }: Node): boolean => created > pod.placedAt || (created === pod.placedAt && !asksForThem);
  const isEmpty = ({ name }: Node): boolean =>
    cluster.state.knownPodsOn(name).every((one) => !isLive(one) || cluster.isPerNode(one));
  const found = blocks.filter(({ node }) => isYoung(node, now) && isLater(node) && isEmpty(node));
  return found.length >= SEVERAL_NODES ? found : [];
}

export const DECLARE_IT =
  "Declare the taint in the template of the autoscaler's node group, so that it stops adding nodes for this pod. Do not let the pod in.";

/** By the text of a startup taint: the nodes that still have it, although they are no longer new. */
export function stuckNodes(cluster: Cluster, now: string): Map<string, Node[]> {
  const declared = cluster.state.neighbours('nodePools').flatMap(({ startupTaints }) => startupTaints.map(textOf));
  const nodes = cluster.state.nodes
    .values()
    .filter(({ created }) => created && !isYounger(created, STARTUP_MS, { now }));
  return groupBy(nodes, (node) =>
    presentOn(planOf(node, cluster)).flatMap(({ taint, lifetime, keptBy }) => {
      const since =
        keptBy.flatMap(({ status }) => status.waiting ?? []).find((one) => one.node === node.name)?.since ??
        node.writtenAt;
      const isStuck =
        lifetime === 'gated'
          ? !isYounger(since ?? node.created, STARTUP_MS, { now })
          : keptBy.every(({ taintManagement }) => taintManagement === 'External') &&
            (marksStartup(taint) || declared.includes(textOf(taint)));
      return isStuck && keepsPodsOff(taint) ? textOf(taint) : [];
    }),
  );
}
