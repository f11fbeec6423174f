// A policy's status, from the state of the cluster.
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { InvalidPolicy, Policy } from '../../api/policy/policy.ts';
import * as api from '../../api/policy/status.ts';
import { planOf } from '../nodes/plan.ts';
import { covers } from '../scheduling/tolerations.ts';
import type { Cluster } from '../state/cluster.ts';
import type { Observations } from '../state/observations.ts';
import { closedTaints } from '../windows/lift.ts';
import { appliedTaints } from './applied-taints.ts';
import type { Basis, Coverage } from './causes.ts';
import { coverage } from './coverage.ts';

export interface StatusBasis extends Basis {
  /** The status that the policy has now. */
  before: api.Status;
  /** A timestamp, for a condition that changes. */
  now: string;
}

type Verdict = api.Why & { status: api.Condition['status'] };
type NodeProblem = api.Why<api.NodeReason> & { node: string };

const MAX_MESSAGE = 512;
/** Leaves room under 32 kB for what the API server adds. */
const MAX_BYTES = 28_000;

const cut = (message: string): string =>
  message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE - 3).replace(/[\uD800-\uDBFF]$/, '')}...` : message;

const shortened = <T extends { message: string }>(item: T): T => ({ ...item, message: cut(item.message) });

export function statusOf(policy: Policy, cluster: Cluster, basis: StatusBasis): api.Status {
  const { observed, before, now } = basis;
  const { nodes, problems, waiting } = surveyNodes(policy, cluster, observed);
  const found = coverage(policy, cluster, basis);
  const workloads = found === 'unknown' ? undefined : found;
  const lastWindow = observed.lastWindow(policy) ?? before.lastWindow;
  const previous = { generation: policy.generation, status: before };
  const blindness = blindVerdict(observed);
  const conditions = [
    condition(previous, 'Ready', blindness ?? readiness(policy, nodes, problems), now),
    condition(previous, 'WorkloadsCovered', blindness ?? coveredness(workloads), now),
  ];
  return withinSize({
    observedGeneration: policy.generation,
    conditions,
    nodes,
    problems: problems.slice(0, api.MAX_PROBLEMS).map(shortened),
    waiting: waiting.slice(0, api.MAX_SAMPLES),
    coverage: workloads && { workloads: workloads.length, covered: workloads.filter(({ covered }) => covered).length },
    workloads: workloads?.slice(0, api.MAX_WORKLOADS).map(toWorkloadStatus),
    lastWindow: lastWindow && shortened(lastWindow),
    lastIntrusion: observed.lastIntrusion(policy) ?? before.lastIntrusion,
    appliedTaints: appliedTaints(policy, cluster),
  });
}

/** With a watch failing, whatever the caches say may be untrue. */
function blindVerdict(observed: Observations): Verdict | undefined {
  const message = observed.watchFailure();
  return message === undefined ? undefined : { status: 'Unknown', reason: 'WatchFailing', message };
}

/** The reason that `kubectl get` shows: that of a condition which is not true, or else anything worth knowing. */
export function headline({ conditions = [] }: api.Status): string | undefined {
  const unmet =
    conditions.find(({ status }) => status === 'False') ?? conditions.find(({ status }) => status !== 'True');
  return (unmet ?? conditions.find(({ reason }) => reason === 'OperatorFight') ?? conditions[0])?.reason;
}

export function invalidStatus(policy: InvalidPolicy, now: string): api.Status {
  const message = `this version cannot read the policy, and leaves what it added alone: ${policy.invalid}`;
  return {
    observedGeneration: policy.generation,
    conditions: [
      condition(policy, 'Ready', { status: 'False', reason: 'InvalidPolicy', message }, now),
      condition(policy, 'WorkloadsCovered', { status: 'Unknown', reason: 'InvalidPolicy', message }, now),
    ],
  };
}

function condition(
  policy: Pick<Policy, 'generation' | 'status'>,
  type: string,
  verdict: Verdict,
  now: string,
): api.Condition {
  const before = policy.status.conditions?.find((other) => other.type === type);
  return {
    type,
    status: verdict.status,
    reason: verdict.reason,
    message: cut(verdict.message),
    observedGeneration: policy.generation,
    lastTransitionTime: before?.status === verdict.status ? before.lastTransitionTime : now,
  };
}

function surveyNodes(policy: Policy, cluster: Cluster, observed: Observations) {
  const nodes = { selected: 0, upToDate: 0, tainted: 0 };
  const problems: NodeProblem[] = [];
  const waiting: { node: string; message: string }[] = [];
  for (const node of cluster.state.nodes.values()) {
    const plan = planOf(node, cluster);
    const isSelected = plan.selected.some(({ name }) => name === policy.name);
    if (!isSelected && !plan.owners.includes(policy.name) && plan.problems.length === 0) continue;
    const found = problemsOn(node, policy, cluster, observed);
    problems.push(...found);
    if (!isSelected) continue;
    nodes.selected += 1;
    nodes.upToDate += Number(found.length === 0);
    nodes.tainted += Number(isTainted(node, policy));
    const message = plan.waiting.find((wait) => wait.policy === policy.name)?.message;
    if (message) waiting.push({ node: node.name, message: cut(message) });
  }
  const rank = ({ reason }: NodeProblem): number => api.NODE_REASONS.indexOf(reason);
  problems.sort((a, b) => rank(a) - rank(b) || compareText(a.node, b.node));
  waiting.sort((a, b) => compareText(a.node, b.node));
  return { nodes, problems, waiting };
}

export function isTainted(node: Node, { taints }: Policy): boolean {
  const present = closedTaints(node);
  return taints.length > 0 && taints.every((own) => present.some((taint) => covers(own, taint)));
}

function problemsOn(node: Node, policy: Policy, cluster: Cluster, observed: Observations): NodeProblem[] {
  const { name } = policy;
  const plan = planOf(node, cluster);
  const found: api.Why<api.NodeReason>[] = plan.problems.filter((problem) => problem.policy === name);
  const fight = observed.nodeFight(node, policy);
  if (fight) found.push({ reason: 'NodeFight', message: fight });
  const failure = observed.nodeFailure(node.name);
  const isPending = plan.pending.includes(name);
  if (failure && (isPending || node.window)) found.push({ reason: 'NodeWriteFailed', message: failure });
  else if (isPending) found.push({ reason: 'Progressing', message: 'the node is being updated' });
  return found.map(({ reason, message }) => ({ node: node.name, reason, message }));
}

function readiness(policy: Policy, { selected }: { selected: number }, problems: NodeProblem[]): Verdict {
  const [worst] = problems;
  const others = new Set(problems.map(({ node }) => node)).size - 1;
  const detail = worst && `node ${worst.node}${others > 0 ? ` (and ${others} more)` : ''}: ${worst.message}`;
  if (policy.deleting) {
    return { status: 'False', reason: 'Releasing', message: detail ?? 'waiting for windows and DaemonSets' };
  }
  if (worst && detail) return { status: 'False', reason: worst.reason, message: detail };
  if (selected === 0) return { status: 'True', reason: 'NoNodesSelected', message: 'nodeSelector matches no node' };
  const message = `${selected} of ${selected} nodes are as the policy wants them`;
  return { status: 'True', reason: 'NodesUpToDate', message };
}

function coveredness(workloads: Coverage[] | undefined): Verdict {
  if (!workloads) return { status: 'Unknown', reason: 'Progressing', message: 'the protected pods are being listed' };
  const uncovered = workloads.filter(({ covered }) => !covered);
  const [first] = uncovered;
  if (first) {
    const others = uncovered.length > 1 ? ` (and ${uncovered.length - 1} more)` : '';
    return { status: 'False', reason: first.why?.reason ?? 'PodsMissing', message: `${describeGap(first)}${others}` };
  }
  const fight = workloads.find(({ why }) => why?.reason === 'OperatorFight');
  if (fight?.why) return { status: 'True', reason: 'OperatorFight', message: `${fight.key}: ${fight.why.message}` };
  const message = `${workloads.length} of ${workloads.length} workloads have their pods`;
  return { status: 'True', reason: 'AllCovered', message };
}

function describeGap({ key, desired, placed, missingNodes, why }: Coverage): string {
  const names =
    missingNodes.slice(0, api.MAX_SAMPLES).join(', ') + (missingNodes.length > api.MAX_SAMPLES ? ', ...' : '');
  const counts = names
    ? ` is on ${placed} of ${desired} nodes, missing from ${names}`
    : ` has ${placed} of ${desired} pods bound`;
  return `${key}${desired > 0 ? counts : ''}: ${why?.message ?? ''}`;
}

function toWorkloadStatus({ missingNodes, why, obstacle, backingOff, ...rest }: Coverage): api.WorkloadStatus {
  return {
    ...rest,
    missingNodes: missingNodes.length > 0 ? missingNodes.slice(0, api.MAX_SAMPLES) : undefined,
    ...(why && shortened(why)),
    obstacle: obstacle && shortened(obstacle),
    backingOff: backingOff?.slice(0, api.MAX_SAMPLES).map(shortened),
  };
}

/** Drops empty lists, then samples from the end until the rest fits. The counts always stay. */
export function withinSize(status: api.Status): api.Status {
  const samples = Object.values(status.dryRun ?? {}).map((tally) => tally.samples);
  const lists = [status.workloads, status.problems, status.waiting, ...samples];
  for (const list of lists) {
    while (list && list.length > 1 && Buffer.byteLength(JSON.stringify(status)) > MAX_BYTES) list.pop();
  }
  const entries = Object.entries(status).filter(([, value]) => !Array.isArray(value) || value.length > 0);
  // A round trip through JSON drops undefined fields, so that the result compares equal to what the API server returns.
  return api.statusSchema.parse(JSON.parse(JSON.stringify(Object.fromEntries(entries))));
}
