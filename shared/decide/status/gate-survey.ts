// Since when each node has been behind a gate, and where a gate has opened with nothing to wait for.
import { compareText } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Status } from '../../api/policy/status.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { agentsOf } from '../nodes/agents.ts';
import { planOf } from '../nodes/plan.ts';
import { appliesTo, keptOn } from '../nodes/planned-taints.ts';
import { poolOf } from '../nodes/selection.ts';

export interface GateWait {
  node: string;
  message: string;
  since: string | undefined;
}

/**
 * The longest wait first. A gate closes as its node registers, or by a write of ours, whose time the API server records. A later
 * write replaces that time, so the status keeps the first.
 */
export function* waitsOf(policy: Policy, cluster: Cluster, before: Status): Steps<GateWait[]> {
  const waits = yield* flatMapInSteps(policy.until ? poolOf(policy, cluster) : [], (node): GateWait | [] => {
    const message = planOf(node, cluster).waiting.find((wait) => wait.policy === policy.name)?.message;
    if (!message) return [];
    const known = before.waiting?.find((one) => one.node === node.name)?.since;
    const isClosed = keptOn(planOf(node, cluster), policy).some(({ state }) => state !== 'coming');
    const since = known && known >= node.created ? known : (node.writtenAt ?? node.created);
    return { node: node.name, message, since: (isClosed && since) || undefined };
  });
  return waits.sort((a, b) => compareText(a.since ?? '~', b.since ?? '~') || compareText(a.node, b.node));
}

/** Whether a gate that waits for agents is open on the node, where by their selectors none of them belongs. */
export function isOpenWithoutAgent(node: Node, policy: Policy, cluster: Cluster): boolean {
  if (!policy.until?.workloads) return false;
  const [plan, agents] = [planOf(node, cluster), agentsOf(policy, cluster)];
  return (
    agents.length > 0 && !appliesTo(plan, policy) && agents.every(({ template }) => mismatchedField(template, plan))
  );
}
