// The nodes that a workload's next pod may go on, whatever other pods are there.
import { groupBy } from '../../api/group-by.ts';
import { compareText, own } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Misfit } from '../kubernetes/filters/filter.ts';
import { otherOs } from '../kubernetes/filters/os.ts';
import { volumeOf } from '../kubernetes/filters/volumes.ts';
import { matchesTerm } from '../kubernetes/selectors.ts';
import { type Steps, forEachInSteps } from '../kubernetes/steps.ts';
import { isTolerated } from '../kubernetes/tolerations.ts';
import { refuserOf } from '../nodes/exclusive-pools.ts';
import { planOf } from '../nodes/plan.ts';
import { bare, presentOn } from '../nodes/planned-taints.ts';
import { shapeOf } from '../windows/candidates.ts';
import { entryTo, isEntered, needsWindows, refusalBy } from '../windows/entry.ts';
import { draw, seedOf } from './draws.ts';

export interface Reach {
  /** The nodes that the scheduler may choose. */
  open: Node[];
  /** The same nodes, from those that the pod prefers to those that a PreferNoSchedule taint asks it to avoid. */
  byPreference: Node[][];
  byWindow: Node[];
  /** The names of the nodes that it could use once each cordon and passing taint has gone. */
  lasting: Set<string>;
  /** The nodes that the scheduler may choose, and whose kubelet would refuse the pod for its `spec.os`. */
  refusing: string[];
  /** How many nodes each reason rules out. */
  misfits: Misfits;
}

export type Misfits = Map<string, Misfit & { nodes: number }>;

export function countMisfit(misfits: Misfits, misfit: Misfit): void {
  const counted = misfits.get(misfit.reason);
  if (counted) counted.nodes += 1;
  else misfits.set(misfit.reason, { ...misfit, nodes: 1 });
}

/** The node without its cordon and its passing taints. A bad spell of a node must not hide what a change does to it. */
export const recovered = (node: Node, cluster: Cluster): Node => cluster.memo.derive(recover, node);

function recover(node: Node, cluster: Cluster): Node {
  const taints = bare(presentOn(planOf(node, cluster)).filter(({ lifetime }) => lifetime !== 'passing'));
  const isWell =
    !node.cordoned && !node.window && taints.length === node.taints.length && own(node.conditions, 'Ready') === 'True';
  return isWell
    ? node
    : { ...node, taints, window: undefined, cordoned: false, conditions: { ...node.conditions, Ready: 'True' } };
}

const reachesOf = (): Map<string, Reach> => new Map();

/** Finding a reach visits every node, so pods that ask for the same share one. */
export function* reachOf(pod: Pod, cluster: Cluster): Steps<Reach> {
  const { nodeName, nodeSelector, nodeAffinity, preferences, imposed, tolerations, constraints, requests, claims } =
    pod;
  const refusal = refusalBy(refuserOf(pod, cluster));
  const question = JSON.stringify([
    refusal,
    [nodeName, nodeSelector, nodeAffinity, preferences, imposed, tolerations, constraints.os],
    Object.keys(requests).filter((name) => requests[name]),
    claims.flatMap((claim) => volumeOf(pod, claim, cluster.state.catalog)?.nodeAffinity ?? []),
    needsWindows(pod, cluster) && shapeOf(pod, cluster),
  ]);
  const known = cluster.memo.derive(reachesOf, cluster);
  const reach = known.get(question) ?? (yield* findReach(pod, refusal, cluster));
  known.set(question, reach);
  return reach;
}

/** Nodes with neighbouring names are often in one zone, and a trial looks at neighbours. */
function shuffledNodes({ state }: Cluster): Node[] {
  const drawn = state.nodes.values().map((node) => ({ node, turn: draw(seedOf(node.name), 0) }));
  return drawn.sort((a, b) => a.turn - b.turn).map(({ node }) => node);
}

function* findReach(pod: Pod, refusal: Misfit | undefined, cluster: Cluster): Steps<Reach> {
  const reach: Reach = {
    open: [],
    byPreference: [],
    byWindow: [],
    lasting: new Set(),
    refusing: [],
    misfits: new Map(),
  };
  const nodes = pod.nodeName
    ? [cluster.state.nodes.get(pod.nodeName) ?? []].flat()
    : cluster.memo.derive(shuffledNodes, cluster);
  yield* forEachInSteps(nodes, (node) => {
    if (refusal) return countMisfit(reach.misfits, refusal);
    const entry = entryTo(pod, node, cluster);
    if (isEntered(entry)) (entry === 'Open' ? reach.open : reach.byWindow).push(node);
    else countMisfit(reach.misfits, entry);
    if (otherOs(pod, node) && isEntered(entryTo({ ...pod, constraints: {} }, node, cluster)))
      reach.refusing.push(node.name);
    const mayRecover =
      !isEntered(entry) && ['Cordon', 'Taints'].includes(entry.filter) && recovered(node, cluster) !== node;
    if (isEntered(entry) || (mayRecover && isEntered(entryTo(pod, recovered(node, cluster), cluster))))
      reach.lasting.add(node.name);
  });
  const rankOf = ({ name, labels, taints }: Node): number =>
    2 * Number(taints.some((taint) => taint.effect === 'PreferNoSchedule' && !isTolerated(taint, pod.tolerations))) +
    Number(!pod.preferences?.some(({ preference }) => matchesTerm(preference, name, labels)));
  const ranks = groupBy(reach.open, (node) => [String(rankOf(node))]);
  reach.byPreference = [...ranks].sort(([a], [b]) => compareText(a, b)).map(([, ranked]) => ranked);
  return reach;
}
