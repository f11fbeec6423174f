// A gate is a policy with `until`. It is closed on a node while it keeps its taints there, and opens once its tests
// hold.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentTaint } from '../cluster/matching.ts';
import type { PlannedNode } from './belonging.ts';
import { type TestResult, runTests } from './gate-tests.ts';
import type { Ownership } from './ownership.ts';

export interface GatePlan {
  /** The selecting policies that want their taints on the node now. */
  wanting: Policy[];
  /** The gates that open now. They remove their taints even if someone else added them. */
  retiring: Policy[];
  /** The gates whose tests hold at this moment, whether or not they have held for long enough. */
  passing: Policy[];
  /** What each gate still waits for. */
  waiting: { policy: string; message: string }[];
  /** By policy: the record that its gate has opened on this node, for the modes that do not close again. */
  bootstrapped: Map<string, string>;
}

/** 'asItIs' keeps a closed gate closed, and an open one open. */
type Verdict = { gate: 'open' | 'closed' | 'asItIs'; message?: string };

export function planGates(node: Node, planned: PlannedNode, ownership: Ownership, cluster: Cluster): GatePlan {
  const bootstrapped = stillBootstrapped(node, ownership, cluster);
  const plan: GatePlan = { wanting: [], retiring: [], passing: [], waiting: [], bootstrapped };
  for (const policy of planned.selected) {
    const { name, until } = policy;
    if (!until) plan.wanting.push(policy);
    // With a damaged record we cannot tell whether the gate has opened before, or later remove what we add.
    if (!until || ownership.damaged) continue;
    const isTainted = planned.taints.some((taint) => matchesCurrentTaint(policy, taint));
    // A gate that has opened for good never adds its taints again, but removes them if a provisioner writes them again.
    const hasOpened = bootstrapped.has(name);
    if (hasOpened && !isTainted) continue;

    const result = runTests(until, policy, node, planned, cluster);
    if (result.is === 'passed') plan.passing.push(policy);
    const isRecorded = ownership.records.some((record) => record.name === name && record.taints);
    const isClosed = isRecorded || (isTainted && result.is !== 'unknown');
    const { gate, message } = judge(result, policy, node, cluster);
    if (gate === 'open') {
      plan.retiring.push(policy);
      if (until.mode !== 'Continuous') bootstrapped.set(name, stampOf(policy, node));
    } else if (gate === 'closed' || isClosed) {
      if (!hasOpened) plan.wanting.push(policy);
      if (message) plan.waiting.push({ policy: name, message });
    }
  }
  return plan;
}

function judge(result: TestResult, policy: Policy, node: Node, { state }: Cluster): Verdict {
  if (result.is === 'unknown') return { gate: 'asItIs' };
  if (result.is === 'failed') {
    // The first release opened a gate whose agent a taint kept off. Closing it at an upgrade would taint a busy node.
    const isSpared = result.isKeptOff && state.wasFoundOpen(policy, node);
    return { gate: isSpared ? 'asItIs' : 'closed', message: result.message };
  }
  const seconds = policy.until?.stableSeconds;
  const progress = state.gateProgress(policy, node);
  if (progress === 'Unproven')
    return { gate: 'closed', message: 'the node has just started, and its tests must keep holding' };
  if (progress === 'Stable' || !seconds) return { gate: 'open' };
  return { gate: 'asItIs', message: `the tests hold, and must do so for ${seconds} s` };
}

function stampOf({ uid, until }: Policy, node: Node): string {
  return [uid, node.uid, ...(until?.mode === 'EveryBoot' ? [node.bootID] : [])].join('/');
}

/** The record stays while the policy does not select the node, so relabelling it out and back in does not taint it. */
function stillBootstrapped(node: Node, { records }: Ownership, { policies }: Cluster): Map<string, string> {
  const found = new Map<string, string>();
  for (const { name, bootstrapped } of records) {
    const policy = bootstrapped && policies.unsuspended.find((active) => active.name === name);
    if (!policy || !policy.until || policy.until.mode === 'Continuous') continue;
    // An edit between BootstrapOnly and EveryBoot leaves the gate open, so a boot counts only if both sides name one.
    const [recorded, current] = [bootstrapped.split('/'), stampOf(policy, node).split('/')];
    if (recorded.length >= 2 && recorded.every((part, i) => part === (current[i] ?? part)))
      found.set(name, current.join('/'));
  }
  return found;
}
