// A gate is a policy with `until`. It is closed on a node while it keeps its taints there, and opens once its tests
// hold.
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { PolicyRecord } from '../../api/records.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentTaint } from '../cluster/matching.ts';
import { type TestResult, runTests } from './gate-tests.ts';
import type { Ownership } from './ownership.ts';
import { type PlannedNode, presentOn } from './planned-taints.ts';
import type { Selection } from './selection.ts';

export interface GatePlan {
  /** The selecting policies that want their taints on the node now, whoever sets them. */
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

interface GateInput extends Pick<Selection, 'applied' | 'ownership'> {
  node: Node;
  outlook: PlannedNode;
  isNew: boolean | undefined;
}

export function planGates(input: GateInput, cluster: Cluster): GatePlan {
  const { node, outlook, applied, ownership } = input;
  const bootstrapped = stillBootstrapped(node, ownership, cluster);
  const plan: GatePlan = { wanting: [], retiring: [], passing: [], waiting: [], bootstrapped };
  for (const policy of applied) {
    const { name, until } = policy;
    if (!until) plan.wanting.push(policy);
    // With a damaged record we cannot tell whether the gate has opened before, or later remove what we add.
    if (!until || ownership.damaged) continue;
    const isTainted = presentOn(outlook).some(({ taint }) => matchesCurrentTaint(policy, taint));
    // A gate that has opened for good never adds its taints again, but removes them if a provisioner writes them again.
    const hasOpened = bootstrapped.has(name);
    if (hasOpened && !isTainted) continue;

    const result = runTests(until, policy, node, outlook, cluster);
    if (result.is === 'passed') plan.passing.push(policy);
    const record = ownership.records.find((one) => one.name === name);
    const isClosed = record?.taints !== undefined || (isTainted && result.is !== 'unknown');
    if (!isClosed && isSpared(result, policy, record, node, cluster)) {
      bootstrapped.set(name, foundOpenStamp(policy, node));
      continue;
    }
    const { gate, message } = judge(result, policy, input, cluster);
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

/**
 * The first release opened a gate whose agent a taint kept off, and closing it at an upgrade would taint a busy node. A
 * leader that finds a gate like that records it on the node, where the commands and later leaders read it.
 */
function isSpared(
  result: TestResult,
  policy: Policy,
  record: PolicyRecord | undefined,
  node: Node,
  { state }: Cluster,
): boolean {
  const isRecorded = record?.bootstrapped === foundOpenStamp(policy, node);
  if (result.is !== 'failed') return isRecorded && result.is === 'unknown';
  return result.isKeptOff === true && (isRecorded || state.gateProgress(policy, node) === 'FoundOpen');
}

const foundOpenStamp = ({ uid }: Policy, node: Node): string => `found/${uid}/${node.uid}`;

function judge(result: TestResult, policy: Policy, { node, isNew }: GateInput, { state }: Cluster): Verdict {
  if (result.is === 'failed') return { gate: 'closed', message: result.message };
  const { stableSeconds, workloads } = policy.until ?? {};
  const progress = state.gateProgress(policy, node);
  // No agent is Ready on a node that is only now registering, and no test has held there for any time.
  if (isNew ? (workloads ?? stableSeconds) : result.is === 'passed' && progress === 'Unproven')
    return { gate: 'closed', message: 'the node has just started, and its tests must keep holding' };
  if (result.is === 'unknown') return { gate: 'asItIs' };
  if (progress === 'Stable' || !stableSeconds) return { gate: 'open' };
  return { gate: 'asItIs', message: `the tests hold, and must do so for ${stableSeconds} s` };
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
