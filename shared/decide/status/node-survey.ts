// How many of a policy's nodes are as it wants them, and what is wrong with the others.
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { NODE_REASONS, type NodeReason, type Why } from '../../api/policy/reasons.ts';
import type { Status } from '../../api/policy/status.ts';
import { keepsPodsOff, textOf } from '../../api/taints.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Observations } from '../cluster/observations.ts';
import { closedTaints } from '../kubernetes/lift.ts';
import { forEachInSteps } from '../kubernetes/steps.ts';
import { covers } from '../kubernetes/tolerations.ts';
import { TaintCounts, limitProblems } from '../nodes/limits.ts';
import { planOf } from '../nodes/plan.ts';
import { nodesConcerning, recordFor } from '../nodes/selection.ts';
import type { Basis } from './causes.ts';
import { isOpenWithoutAgent, waitsOf } from './gate-survey.ts';
import { hasJustJoined } from './scale-up.ts';

export type NodeProblem = Why<NodeReason> & { node: string; isScalingUp?: boolean };

export function* surveyNodes(policy: Policy, cluster: Cluster, basis: Basis & { before: Status }) {
  const nodes: NonNullable<Status['nodes']> = { selected: 0, upToDate: 0, tainted: 0 };
  const concerned = nodesConcerning(policy, cluster);
  const counts = new TaintCounts(cluster, [policy], concerned);
  const problems: NodeProblem[] = [];
  yield* forEachInSteps(concerned, (node) => {
    const plan = planOf(node, cluster);
    const found = problemsOn(node, policy, cluster, basis.observed, counts);
    const isNew = !policy.limits && hasJustJoined(node, basis);
    problems.push(...found.map((one) => ({ ...one, isScalingUp: isNew && one.reason === 'Progressing' })));
    if (!plan.selected.includes(policy))
      return void (nodes.tainted += Number(leftOn(node, policy, cluster).length > 0));
    nodes.selected += 1;
    nodes.upToDate += Number(found.length === 0);
    nodes.tainted += Number(isTainted(node, policy));
    if (isOpenWithoutAgent(node, policy, cluster)) nodes.openWithoutAgent = (nodes.openWithoutAgent ?? 0) + 1;
    if (found.some(({ reason }) => reason === 'LimitReached')) nodes.limited = (nodes.limited ?? 0) + 1;
  });
  const rank = ({ reason }: NodeProblem): number => NODE_REASONS.indexOf(reason);
  problems.sort((a, b) => rank(a) - rank(b) || compareText(a.node, b.node));
  return { nodes, problems, waiting: yield* waitsOf(policy, cluster, basis.before) };
}

export function isTainted(node: Node, { taints }: Policy): boolean {
  const present = closedTaints(node);
  return taints.length > 0 && taints.every((own) => present.some((taint) => covers(own, taint)));
}

/** The taints that the policy has added to the node, and that are still there. */
function leftOn(node: Node, policy: Policy, cluster: Cluster): string[] {
  const added = recordFor(policy, node, cluster)?.taints ?? [];
  const present = closedTaints(node).map(textOf);
  return present.filter((text) => added.includes(text));
}

function describeProgress(node: Node, policy: Policy, cluster: Cluster): string {
  const plan = planOf(node, cluster);
  const pace = policy.limits?.nodesPerMinute;
  const due = `the node is being updated${pace ? `, at a pace of ${pace} node(s) a minute` : ''}`;
  const left = plan.selected.includes(policy) || policy.deleting ? [] : leftOn(node, policy, cluster);
  if (left.length === 0) return due;
  const successor = plan.taints.find(({ state, taint }) => state === 'coming' && keepsPodsOff(taint))?.keptBy[0];
  return `it is no longer selected, and still has ${left.join(', ')}; ${successor ? `that stays until policy ${successor.name} has put its taint there` : due}`;
}

function problemsOn(
  node: Node,
  policy: Policy,
  cluster: Cluster,
  observed: Observations,
  counts: TaintCounts,
): NodeProblem[] {
  const { name } = policy;
  const plan = planOf(node, cluster);
  const found: Why<NodeReason>[] = plan.problems.filter((problem) => problem.policy === name);
  const limited = policy.limits ? limitProblems(node, cluster, counts) : [];
  found.push(...limited);
  const fight = observed.nodeFight(node, policy);
  if (fight) found.push({ reason: 'NodeFight', message: fight });
  const failure = observed.nodeFailure(node.name);
  const isLeft = !plan.selected.includes(policy) && leftOn(node, policy, cluster).length > 0;
  const isPending = (plan.pending.includes(name) || isLeft) && limited.length === 0;
  if (failure && (isPending || node.window)) found.push({ reason: 'NodeWriteFailed', message: failure });
  else if (isPending) found.push({ reason: 'Progressing', message: describeProgress(node, policy, cluster) });
  return found.map(({ reason, message }) => ({ node: node.name, reason, message }));
}
