// Whether the tests of a policy's `until` hold on a node at this moment.
import { own } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Until } from '../../api/policy/spec.ts';
import { entryKey } from '../../api/policy/status.ts';
import { selectorText } from '../../api/policy/workloads.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { doubtAbout } from '../kubernetes/namespace-defaults.ts';
import { selects } from '../kubernetes/selectors.ts';
import { absentAgents, agentsOf, lacksAgents, podsOfAgent } from './agents.ts';
import { barriersTo, describeBarrier } from './barriers.ts';
import { type PlannedNode, isRegistering, marksRemoval } from './planned-taints.ts';

export type TestResult =
  | { is: 'passed' }
  /** The agents' pods have not been listed yet. */
  | { is: 'unknown' }
  /** `isKeptOff` says that nothing is wrong but taints which keep agents off the node, and may do so for good. */
  | { is: 'failed'; message: string; isKeptOff?: boolean };

export function runTests(until: Until, policy: Policy, node: Node, planned: PlannedNode, cluster: Cluster): TestResult {
  const message = unmetConditions(until, node) ?? unmetTraits(until, node, planned);
  if (message) return { is: 'failed', message };
  if (!until.workloads) return { is: 'passed' };
  return cluster.knowsPodsOf(policy) ? testAgents(policy, node, planned, cluster) : { is: 'unknown' };
}

function unmetConditions({ conditions = [], conditionPolicy }: Until, node: Node): string | undefined {
  const unmet = conditions.flatMap(({ type, status, defaultStatus }) => {
    const found = own(node.conditions, type) ?? defaultStatus;
    return found === status ? [] : `condition ${type} is ${found}, not ${status}`;
  });
  const isMet = unmet.length === 0 || (conditionPolicy === 'AnyOf' && unmet.length < conditions.length);
  return isMet ? undefined : unmet.join('; ');
}

function unmetTraits(
  { nodeSelector, allocatable = [] }: Until,
  node: Node,
  { labels }: PlannedNode,
): string | undefined {
  if (nodeSelector && !selects(nodeSelector, labels))
    return `the node's labels do not match ${selectorText(nodeSelector)}`;
  const lacking = allocatable.filter((name) => !Object.hasOwn(node.allocatable, name) || !node.allocatable[name]);
  return lacking.length > 0 ? `the node has no allocatable ${lacking.join(', ')}` : undefined;
}

function testAgents(policy: Policy, node: Node, planned: PlannedNode, cluster: Cluster): TestResult {
  const agents = agentsOf(policy, cluster);
  const [absent] = absentAgents(policy, cluster);
  if (absent) {
    const fault = absent.kind === 'DaemonSet' && !absent.apiGroup ? 'does not exist' : 'does not exist, or has no pods';
    return { is: 'failed', message: `${entryKey(absent)} ${fault}` };
  }
  if (lacksAgents(policy, cluster)) return { is: 'failed', message: 'a protected DaemonSet does not exist' };

  // A pod outlives its node for a while, and says nothing of a new node with the same name.
  const isReadyHere = ({ readySince, placedAt, deleting }: Pod): boolean =>
    readySince !== undefined && !deleting && (placedAt >= node.created || readySince >= node.created);
  // A node that is still registering lacks some of its labels, so nothing can be ruled out or excused yet.
  const isSettled = !isRegistering(planned);

  const unready = agents.flatMap((agent) => {
    const pods = podsOfAgent(agent, policy, node.name, cluster);
    if (pods.some(isReadyHere)) return [];
    const found = barriersTo(agent.template, planned, cluster);
    const barriers = found === 'ruledOut' ? [] : found;
    const lasting = barriers.find(({ lifetime, taint }) => lifetime === 'standing' || marksRemoval(taint));
    if (isSettled && (found === 'ruledOut' || (lasting && agent.isOptional))) return [];
    const barrier = lasting ?? barriers[0];
    const doubt = doubtAbout(agent.template, planned);
    const message = `${agent.key} has no Ready pod here${barrier ? `, and ${describeBarrier(barrier)}` : ''}${doubt ? `; ${doubt}` : ''}`;
    // The controller of an agent that only pods show may be skipping the node because of a taint, and we cannot tell.
    const isSkipped = agent.template.kind === 'Pod' && pods.length === 0;
    return { message, isKeptOff: isSettled && (lasting !== undefined || isSkipped) };
  });
  // An agent that is kept off is named first, since waiting will not help it.
  const first = unready.find(({ isKeptOff }) => isKeptOff) ?? unready[0];
  if (!first) return { is: 'passed' };
  return { is: 'failed', message: first.message, isKeptOff: unready.every(({ isKeptOff }) => isKeptOff) };
}
