// Whether each agent has a pod on every node where it belongs. We count for ourselves, because a DaemonSet's own status
// leaves out the very nodes that a taint keeps it from.
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import { textOf } from '../../api/taints.ts';
import { type Pod, type Workload, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentOrFormerTaint } from '../cluster/matching.ts';
import { UNSCHEDULED } from '../cluster/state.ts';
import { withOwnTolerations } from '../injection/injection.ts';
import { blockingTaints, mismatchedField } from '../kubernetes/fit.ts';
import { doubtAbout } from '../kubernetes/namespace-defaults.ts';
import { type Steps, filterInSteps, flatMapInSteps } from '../kubernetes/steps.ts';
import { type Agent, agentOfPod, agentsOf, podsOfAgent } from '../nodes/agents.ts';
import { type Barrier, barriersTo, describeBarrier } from '../nodes/belonging.ts';
import { planOf } from '../nodes/plan.ts';
import { type Basis, type Coverage, setbacks, wayInOf, whyMissing } from './causes.ts';
import { TEMPLATE_FIGHT } from './fights.ts';

const ROLLOUT_WARNING =
  'its update strategy is not honoured on these nodes, so a rollout may delete all of its pods there at once; ' +
  'Kubernetes also counts those pods as misscheduled, which fires the alert KubeDaemonSetMisScheduled';

/** A node that lacks an agent's pod, and the taints in the agent's way there. */
interface Gap {
  node: Node;
  barriers: Barrier[];
}

/** A gate that waits for another agent is meant to open, so its taint is no reason for this agent to stay away. */
const isAgentGate = ({ policies }: Barrier): boolean => policies.some(({ until }) => until?.workloads);

/** The taints in the agent's way, if the policy expects a pod of it on the node. */
function expectation(agent: Agent, policy: Policy, node: Node, cluster: Cluster): Barrier[] | undefined {
  const { labels, taints, selected } = planOf(node, cluster);
  const isSelected = selected.includes(policy);
  if (node.deleting || (!isSelected && agent.template.kind === 'Pod')) return undefined;
  const barriers = barriersTo(agent.template, { name: node.name, labels, taints, selected }, cluster);
  if (barriers === 'ruledOut' || (barriers.length > 0 && agent.isOptional)) return undefined;
  if (barriers.every(isAgentGate)) return barriers;
  // A passing taint is no fault, unless the policy's own gate is waiting for the agent meanwhile.
  return isSelected && (policy.until?.workloads || barriers.some(({ isLasting }) => isLasting)) ? barriers : undefined;
}

function podsOn(agent: Agent, policy: Policy, { name }: Node, cluster: Cluster): Pod[] {
  const pods = podsOfAgent(agent, policy, name, cluster);
  return pods === 'unknown' ? [] : pods;
}

const runs = (pod: Pod): boolean => pod.nodeName !== '' && isLive(pod);

/** The policy's agents that belong on the node and have no pod there, each with the taint in its way, if one is. */
export function missingFrom(node: Node, policy: Policy, cluster: Cluster): { key: string; barrier?: Barrier }[] {
  return agentsOf(policy, cluster).flatMap((agent) => {
    const barriers = expectation(agent, policy, node, cluster);
    return barriers && !podsOn(agent, policy, node, cluster).some(runs) ? { key: agent.key, barrier: barriers[0] } : [];
  });
}

export function* agentCoverage(agent: Agent, policy: Policy, cluster: Cluster, basis: Basis): Steps<Coverage> {
  const { template, key, namespace, kind, name } = agent;
  const expected = yield* flatMapInSteps<Node, Gap>(cluster.state.nodes.values(), (node) => {
    const barriers = expectation(agent, policy, node, cluster);
    return barriers ? [{ node, barriers }] : [];
  });
  const gaps = yield* filterInSteps(expected, ({ node }) => !podsOn(agent, policy, node, cluster).some(runs));
  gaps.sort((a, b) => compareText(a.node.name, b.node.name));
  const missing = gaps.map(({ node }) => node);
  const { wayIn, obstacle } = wayInOf(template, policy, cluster);
  const isFought = template.kind === 'DaemonSet' && basis.observed.isFighting(template);
  const remark: Why | undefined = isFought ? { reason: 'OperatorFight', message: TEMPLATE_FIGHT } : obstacle;
  return {
    key,
    namespace,
    kind,
    name,
    wayIn,
    warning: wayIn === 'Window' && template.kind === 'DaemonSet' ? ROLLOUT_WARNING : undefined,
    desired: expected.length,
    placed: expected.length - gaps.length,
    covered: gaps.length === 0,
    missingNodes: missing.map((node) => node.name),
    ...setbacks(template, missing, cluster, basis),
    why:
      gaps.length > 0
        ? withDoubt(keptOff(gaps) ?? whyAbsent(agent, policy, missing, cluster, basis), template, missing)
        : remark,
  };
}

function withDoubt(why: Why | undefined, template: Workload, missing: Node[]): Why | undefined {
  const node = missing.find((one) => doubtAbout(template, one));
  const doubt = node && doubtAbout(template, node);
  if (!node || !doubt || why?.message.includes(doubt)) return why;
  return { reason: why?.reason ?? 'PodsMissing', message: `on ${node.name}, ${doubt}${why ? `; ${why.message}` : ''}` };
}

function keptOff(gaps: Gap[]): Why | undefined {
  const all = gaps.flatMap(({ node, barriers }) => barriers.map((barrier) => ({ node, barrier })));
  const found = all.find(({ barrier }) => barrier.isLasting) ?? all.find(({ barrier }) => !isAgentGate(barrier));
  return found && { reason: 'KeptOffByTaint', message: `on ${found.node.name} it ${describeBarrier(found.barrier)}` };
}

function whyAbsent(agent: Agent, policy: Policy, nodes: Node[], cluster: Cluster, basis: Basis): Why | undefined {
  const [first] = nodes;
  const { template } = agent;
  if (!first) return undefined;
  const isForFirst = (pod: Pod): boolean =>
    agentOfPod(pod, policy, cluster)?.key === agent.key && !mismatchedField(pod, first);
  const waiting =
    template.kind === 'Pod'
      ? cluster.state.knownPodsOn(UNSCHEDULED).find(isForFirst)
      : podsOn(agent, policy, first, cluster)[0];
  if (template.kind === 'Pod' && !waiting) return whyNoPod(template, first, policy, cluster);
  const workload = template.kind === 'Pod' && waiting ? waiting : template;
  return whyMissing(
    { workload, obstacle: wayInOf(workload, policy, cluster).obstacle, waiting },
    nodes,
    cluster,
    basis,
  );
}

/** Another controller chooses nodes from its own template, which has none of the tolerations that we gave its pods. */
function whyNoPod(pod: Pod, node: Node, policy: Policy, cluster: Cluster): Why {
  const bare = withOwnTolerations(pod);
  const taint = blockingTaints(bare, planOf(node, cluster).taints).find((one) =>
    matchesCurrentOrFormerTaint(policy, one),
  );
  const fact = `its controller has made no pod for ${node.name}`;
  if (!taint) return { reason: 'PodsMissing', message: fact };
  const message = `${fact}; its own template needs a toleration for ${textOf(taint)}, which taintkeeper cannot add to this kind`;
  return { reason: 'TemplateLacksToleration', message };
}
