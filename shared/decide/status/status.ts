// A policy's status, from the state of the cluster.
import type { InvalidPolicy, Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Observations } from '../cluster/observations.ts';
import type { Steps } from '../kubernetes/steps.ts';
import { appliedTaints } from './applied-taints.ts';
import type { Basis, Coverage } from './causes.ts';
import { coverage } from './coverage.ts';
import { type NodeProblem, surveyNodes } from './node-survey.ts';
import { undeclaredTaints } from './undeclared-taints.ts';
import * as api from '../../api/policy/status.ts';

export interface StatusBasis extends Basis {
  /** The status that the policy has now. */
  before: api.Status;
  /** A timestamp, for a condition that changes. */
  now: string;
}

type Verdict = Why & { status: api.Condition['status'] };

const MAX_MESSAGE = 512;
/** Leaves room under 32 kB for what the API server adds. */
const MAX_BYTES = 28_000;

const cut = (message: string): string =>
  message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE - 3).replace(/[\uD800-\uDBFF]$/, '')}...` : message;

const shortened = <T extends { message: string }>(item: T): T => ({ ...item, message: cut(item.message) });

export function* statusOf(policy: Policy, cluster: Cluster, basis: StatusBasis): Steps<api.Status> {
  const { observed, before, now } = basis;
  const { nodes, problems, waiting } = yield* surveyNodes(policy, cluster, basis);
  const found = yield* coverage(policy, cluster, basis);
  const workloads = found === 'unknown' ? undefined : found;
  const lastWindow = observed.lastWindow(policy) ?? before.lastWindow;
  const previous = { generation: policy.generation, status: before };
  const blindness = blindVerdict(observed);
  const wasTrue = (type: string): boolean =>
    before.conditions?.some(
      (one) => one.type === type && one.status === 'True' && one.observedGeneration === policy.generation,
    ) ?? false;
  const lasting = wasTrue('Ready') ? problems.filter(({ isScalingUp }) => !isScalingUp) : problems;
  const ready = readiness(policy, nodes, lasting, cluster);
  const conditions = [
    condition(previous, 'Ready', blindness ?? ready, now),
    condition(previous, 'WorkloadsCovered', blindness ?? coveredness(workloads, wasTrue('WorkloadsCovered')), now),
  ];
  return withinSize({
    observedGeneration: policy.generation,
    conditions,
    nodes,
    problems: problems.slice(0, api.MAX_PROBLEMS).map(shortened),
    waiting: waiting.slice(0, api.MAX_SAMPLES).map(shortened),
    coverage: workloads && { workloads: workloads.length, covered: workloads.filter(({ covered }) => covered).length },
    workloads: workloads?.slice(0, api.MAX_WORKLOADS).map(toWorkloadStatus),
    lastWindow: lastWindow && shortened(lastWindow),
    lastIntrusion: observed.lastIntrusion(policy) ?? before.lastIntrusion,
    appliedTaints: yield* appliedTaints(policy, cluster),
  });
}

/** With a watch failing, whatever the caches say may be untrue. */
function blindVerdict(observed: Observations): Verdict | undefined {
  const message = observed.watchFailure();
  return message === undefined ? undefined : { status: 'Unknown', reason: 'WatchFailing', message };
}

/** Adds the reason that `kubectl get` shows: that of a condition which is not true, or else anything worth knowing. */
export function withHeadline(status: api.Status): api.Status {
  const { conditions = [] } = status;
  const unmet =
    conditions.find(({ status }) => status === 'False') ?? conditions.find(({ status }) => status !== 'True');
  return {
    ...status,
    reason: (unmet ?? conditions.find(({ reason }) => reason === 'OperatorFight') ?? conditions[0])?.reason,
  };
}

export function invalidStatus({ generation, invalid }: InvalidPolicy, { before, now }: StatusBasis): api.Status {
  const message = `this version cannot read the policy, and leaves what it added alone: ${invalid}`;
  const previous = { generation, status: before };
  return withinSize({
    observedGeneration: generation,
    conditions: [
      condition(previous, 'Ready', { status: 'False', reason: 'InvalidPolicy', message }, now),
      condition(previous, 'WorkloadsCovered', { status: 'Unknown', reason: 'InvalidPolicy', message }, now),
    ],
    // They are kept for a later version that can read the policy.
    appliedTaints: before.appliedTaints,
  });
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

function readiness(
  policy: Policy,
  { selected, upToDate }: { selected: number; upToDate: number },
  problems: NodeProblem[],
  cluster: Cluster,
): Verdict {
  const [undeclared] = undeclaredTaints(policy, cluster);
  const [worst] = problems;
  const others = new Set(problems.map(({ node }) => node)).size - 1;
  const detail = worst && `node ${worst.node}${others > 0 ? ` (and ${others} more)` : ''}: ${worst.message}`;
  if (policy.deleting) {
    return { status: 'False', reason: 'Releasing', message: detail ?? 'waiting for windows and DaemonSets' };
  }
  if (policy.suspend) {
    return {
      status: 'False',
      reason: 'Suspended',
      message:
        'no node is written, no window opens, nothing is released and nothing is refused, but new pods are still given tolerations and steered; ' +
        'to undo the policy, correct it and resume it, or delete it, which no limit slows down',
    };
  }
  if (policy.exclusive === 'Enforce' && cluster.state.hasValidatingWebhook() !== true && !worst)
    return unenforced(cluster);
  if (undeclared && (!worst || worst.reason === 'Progressing'))
    return {
      status: 'False',
      reason: 'TaintNotDeclared',
      message: `${undeclared.message}; taintkeeper doctor prints the patch`,
    };
  if (worst && detail) return { status: 'False', reason: worst.reason, message: detail };
  if (selected === 0) return { status: 'True', reason: 'NoNodesSelected', message: 'nodeSelector matches no node' };
  const message = `${upToDate} of ${selected} nodes are as the policy wants them`;
  return { status: 'True', reason: upToDate < selected ? 'ScalingUp' : 'NodesUpToDate', message };
}

export const NOT_ENFORCED =
  "the validating webhook is not installed, so nothing refuses an intruder; set the chart's value exclusive.enabled";

function unenforced({ state }: Cluster): Verdict {
  return state.hasValidatingWebhook() === undefined
    ? {
        status: 'Unknown',
        reason: 'Progressing',
        message: 'it is not known yet whether the validating webhook is installed',
      }
    : { status: 'False', reason: 'ExclusiveNotEnforced', message: NOT_ENFORCED };
}

function coveredness(workloads: Coverage[] | undefined, wasTrue: boolean): Verdict {
  if (!workloads) return { status: 'Unknown', reason: 'Progressing', message: 'the protected pods are being listed' };
  const uncovered = workloads.filter(({ covered }) => !covered);
  const [first] = uncovered;
  const isPassing = ({ isScalingUp, why }: Coverage): boolean =>
    isScalingUp === true && ['PodsMissing', 'NoNodesSelected', 'KeptOffByTaint'].includes(why?.reason ?? 'PodsMissing');
  if (first && wasTrue && uncovered.every(isPassing))
    return { status: 'True', reason: 'ScalingUp', message: describeGap(first) };
  if (first) {
    const others = uncovered.length > 1 ? ` (and ${uncovered.length - 1} more)` : '';
    return { status: 'False', reason: first.why?.reason ?? 'PodsMissing', message: `${describeGap(first)}${others}` };
  }
  const fight = workloads.find(({ why }) => why?.reason === 'OperatorFight');
  if (fight?.why) return { status: 'True', reason: 'OperatorFight', message: `${fight.key}: ${fight.why.message}` };
  const message = `${workloads.length} of ${workloads.length} workloads have their pods`;
  return { status: 'True', reason: 'AllCovered', message };
}

function describeGap({ key, desired, placed, missingNodes, why, isBanned }: Coverage): string {
  const names =
    missingNodes.slice(0, api.MAX_SAMPLES).join(', ') + (missingNodes.length > api.MAX_SAMPLES ? ', ...' : '');
  const counts = names
    ? ` is on ${placed} of ${desired} nodes, missing from ${names}`
    : ` has ${placed} of ${desired} pods ${why?.reason === 'Misplaced' ? 'in place' : 'bound'}`;
  return `${key}${desired > 0 && !isBanned ? counts : ''}: ${why?.message ?? ''}`;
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
