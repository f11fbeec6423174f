// A gate is a policy with `until`: it keeps its taints on a node until its tests hold there.
import { keyOf, own } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Until, WorkloadEntry } from '../../api/policy/spec.ts';
import { textOf } from '../../api/taints.ts';
import type { DaemonSet, Pod } from '../../api/workload.ts';
import type { Cluster } from '../state/cluster.ts';
import { closedTaints } from '../windows/lift.ts';
import { type PlannedNode, barriersTo, isRegistering } from './belonging.ts';
import type { Ownership } from './ownership.ts';

/** What a policy's `until` still waits for on a node. */
export interface Waiting {
  policy: string;
  message: string;
}

type UntilState = { is: 'met' } | { is: 'unknown' } | { is: 'unmet'; message: string };

/** Sorts the selecting policies by whether their `until` holds. */
export function planGates(node: Node, planned: PlannedNode, ownership: Ownership, cluster: Cluster) {
  const stamp = (policy: Policy): string => `${policy.uid}/${node.uid}`;
  const wanting: Policy[] = [];
  const retiring: Policy[] = [];
  const waiting: Waiting[] = [];
  // The record stays while the policy does not select the node, so relabelling it out and back in does not taint it.
  const bootstrapped = new Map<string, string>();
  for (const { name, bootstrapped: recorded } of ownership.records) {
    const policy = recorded && cluster.policies.active.find((active) => active.name === name);
    if (policy && policy.until?.mode === 'BootstrapOnly' && recorded === stamp(policy))
      bootstrapped.set(name, recorded);
  }

  for (const policy of planned.selected) {
    const { name, until } = policy;
    if (!until) wanting.push(policy);
    // With a damaged record we cannot tell whether the gate has opened before, or later remove what we add.
    if (!until || ownership.damaged || bootstrapped.has(name)) continue;
    const state = untilState(until, policy, node, planned, cluster);
    if (state.is === 'met') {
      retiring.push(policy);
      if (until.mode === 'BootstrapOnly') bootstrapped.set(name, stamp(policy));
    } else if (state.is === 'unmet') {
      wanting.push(policy);
      waiting.push({ policy: name, message: state.message });
    } else if (ownership.records.some((record) => record.name === name && record.taints)) {
      wanting.push(policy);
    }
  }
  return { wanting, retiring, waiting, bootstrapped };
}

function untilState(until: Until, policy: Policy, node: Node, planned: PlannedNode, cluster: Cluster): UntilState {
  const message = unmetConditions(until, node);
  if (message) return { is: 'unmet', message };
  if (!until.workloads) return { is: 'met' };
  if (!cluster.knowsPodsOf(policy)) return { is: 'unknown' };
  const workload = unreadyWorkload(policy, node, planned, cluster);
  return workload ? { is: 'unmet', message: workload } : { is: 'met' };
}

function unmetConditions({ conditions = [], conditionPolicy }: Until, node: Node): string | undefined {
  const unmet = conditions.flatMap(({ type, status, defaultStatus }) => {
    const found = own(node.conditions, type) ?? defaultStatus;
    return found === status ? [] : `condition ${type} is ${found}, not ${status}`;
  });
  const isMet = unmet.length === 0 || (conditionPolicy === 'AnyOf' && unmet.length < conditions.length);
  return isMet ? undefined : unmet.join('; ');
}

function unreadyWorkload(policy: Policy, node: Node, planned: PlannedNode, cluster: Cluster): string | undefined {
  const daemonSets = cluster.daemonSetsOf(policy);
  const exists = (entry: WorkloadEntry): boolean =>
    daemonSets.some((daemonSet) => cluster.entriesFor(policy, daemonSet).includes(entry));
  const missing = policy.workloads.find((entry) => entry.kind === 'DaemonSet' && !exists(entry));
  if (missing?.name)
    return `DaemonSet ${keyOf({ namespace: missing.namespace ?? '', name: missing.name })} does not exist`;
  if (missing || daemonSets.length === 0) return 'a protected DaemonSet does not exist';

  // A pod outlives its node for a while, and says nothing of a new node with the same name.
  const isReadyHere = ({ readySince, placedAt, deleting }: Pod): boolean =>
    readySince !== undefined && !deleting && (placedAt >= node.created || readySince >= node.created);
  // The taints of other policies count even if they are not on the node yet.
  const coming = planned.selected.filter(({ until, taintManagement }) => !until && taintManagement === 'Managed');
  const expected = { ...planned, taints: [...planned.taints, ...coming.flatMap(({ taints }) => taints)] };
  const belongs = (daemonSet: DaemonSet): boolean => {
    const barriers = barriersTo(daemonSet, expected, cluster);
    return isRegistering(planned) || (barriers !== 'ruledOut' && !barriers.some(({ isLasting }) => isLasting));
  };
  const isReady = (daemonSet: DaemonSet): boolean => {
    const pods = cluster.daemonPods(daemonSet, node.name);
    return pods !== 'unknown' && pods.some(isReadyHere);
  };
  const unready = daemonSets.find((daemonSet) => belongs(daemonSet) && !isReady(daemonSet));
  if (!unready) return undefined;
  const barriers = barriersTo(unready, { ...planned, taints: closedTaints(node) }, cluster);
  const [barrier] = barriers === 'ruledOut' ? [] : barriers;
  return `DaemonSet ${keyOf(unready)} has no Ready pod here${barrier ? `, and cannot pass ${textOf(barrier.taint)}` : ''}`;
}
