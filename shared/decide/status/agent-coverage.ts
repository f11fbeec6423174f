// Whether each agent has a pod on every node where it belongs. We count for ourselves, because a DaemonSet's own status
// leaves out the very nodes that a taint keeps it from.
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Why } from '../../api/policy/reasons.ts';
import { textOf } from '../../api/taints.ts';
import { type Pod, type Workload, isLive, isRunning } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentOrFormerTaint } from '../cluster/matching.ts';
import { UNSCHEDULED } from '../cluster/state.ts';
import { withOwnTolerations } from '../injection/injection.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { doubtAbout } from '../kubernetes/namespace-defaults.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { type Agent, agentOfPod, agentsOf, podsOfAgent } from '../nodes/agents.ts';
import { barriersTo, describeBarrier } from '../nodes/barriers.ts';
import { planOf } from '../nodes/plan.ts';
import { type PlannedTaint, bare, nextOn } from '../nodes/planned-taints.ts';
import { type Basis, type Coverage, setbacks, wayInOf, whyMissing } from './causes.ts';
import { TEMPLATE_FIGHT } from './fights.ts';
import { NEW_NODE_MS, hasJustJoined, isOnItsWay, isYounger } from './scale-up.ts';

const ROLLOUT_WARNING =
  'its update strategy is not honoured on these nodes, so a rollout may delete all of its pods there at once; ' +
  'Kubernetes also counts those pods as misscheduled, which fires the alert KubeDaemonSetMisScheduled';

/** A node that lacks an agent's pod, and the taints in the agent's way there. */
interface Gap {
  node: Node;
  barriers: PlannedTaint[];
}

/** A gate that waits for another agent is meant to open, so its taint is no reason for this agent to stay away. */
const isAgentGate = ({ keptBy }: PlannedTaint): boolean => keptBy.some(({ until }) => until?.workloads);

const isLasting = ({ lifetime }: PlannedTaint): boolean => lifetime === 'standing';

/** Undefined if the policy expects no pod of the agent on the node. */
function presenceOn(node: Node, agent: Agent, policy: Policy, cluster: Cluster): Gap | 'present' | undefined {
  const plan = planOf(node, cluster);
  const isSelected = plan.selected.includes(policy);
  if (node.deleting || (!isSelected && agent.template.kind === 'Pod')) return undefined;
  const barriers = barriersTo(agent.template, plan, cluster);
  if (barriers === 'ruledOut' || (barriers.length > 0 && agent.isOptional)) return undefined;
  // A passing taint is no fault, unless the policy's own gate is waiting for the agent meanwhile.
  const isFault = isSelected && (policy.until?.workloads ?? barriers.some(isLasting));
  if (!barriers.every(isAgentGate) && !isFault) return undefined;
  const runs = podsOfAgent(agent, policy, node.name, cluster).some(isRunning);
  return runs ? 'present' : { node, barriers };
}

/** The policy's agents that belong on the node and have no pod there, each with the taint in its way, if one is. */
export function missingFrom(node: Node, policy: Policy, cluster: Cluster): { key: string; barrier?: PlannedTaint }[] {
  return agentsOf(policy, cluster).flatMap((agent) => {
    const gap = presenceOn(node, agent, policy, cluster);
    return typeof gap === 'object' ? { key: agent.key, barrier: gap.barriers[0] } : [];
  });
}

export function* agentCoverage(agent: Agent, policy: Policy, cluster: Cluster, basis: Basis): Steps<Coverage> {
  const { template, key, namespace, kind, name } = agent;
  const lens = (node: Node) => presenceOn(node, agent, policy, cluster);
  const expected = yield* flatMapInSteps(cluster.state.nodes.values(lens), (node) => lens(node) ?? []);
  const gaps = expected.filter((one) => one !== 'present');
  gaps.sort((a, b) => compareText(a.node.name, b.node.name));
  const missing = gaps.map(({ node }) => node);
  const { wayIn, obstacle } = wayInOf(template, policy, cluster);
  const isFilling = ({ node, barriers }: Gap): boolean => {
    const pods = podsOfAgent(agent, policy, node.name, cluster).filter(isLive);
    if (barriers.some(isLasting)) return false;
    // A node is not Ready, or behind another gate, for its first minutes.
    if (barriers.length > 0) return isYounger(node.created, NEW_NODE_MS, basis);
    return pods.length > 0
      ? pods.every((pod) => !pod.unschedulable && isOnItsWay(pod, cluster, basis))
      : hasJustJoined(node, basis);
  };
  const isFought = template.kind === 'DaemonSet' && basis.observed.isFighting(template, policy);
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
    isScalingUp: !obstacle && gaps.every(isFilling),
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
  // A window that does not open because of the doubt has named it already.
  if (
    !node ||
    !doubt ||
    (why?.reason === 'NodeDoesNotFit' && template.imposed?.isEnforced === undefined && node === missing[0])
  )
    return why;
  return { reason: why?.reason ?? 'PodsMissing', message: `on ${node.name}, ${doubt}${why ? `; ${why.message}` : ''}` };
}

function keptOff(gaps: Gap[]): Why | undefined {
  const all = gaps.flatMap(({ node, barriers }) => barriers.map((barrier) => ({ node, barrier })));
  const found = all.find(({ barrier }) => isLasting(barrier)) ?? all.find(({ barrier }) => !isAgentGate(barrier));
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
      : podsOfAgent(agent, policy, first.name, cluster)[0];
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
  const taint = blockingTaints(withOwnTolerations(pod), bare(nextOn(planOf(node, cluster)))).find((one) =>
    matchesCurrentOrFormerTaint(policy, one),
  );
  const fact = `its controller has made no pod for ${node.name}`;
  if (!taint) return { reason: 'PodsMissing', message: fact };
  const message = `${fact}; its own template needs a toleration for ${textOf(taint)}, which taintkeeper cannot add to this kind`;
  return { reason: 'TemplateLacksToleration', message };
}
