// What is probably a mistake in a change of policies, although taintkeeper would carry it out.
import { groupBy } from '../../api/group-by.ts';
import { compareText, keyOf } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { entryKey } from '../../api/policy/status.ts';
import { isWildcard, textOf } from '../../api/taints.ts';
import { type Pod, isDaemon, isLive } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { pointsTo, workloadKey } from '../cluster/matching.ts';
import { asAdmitted, asRequested } from '../injection/new-pod.ts';
import { mismatchedField } from '../kubernetes/fit.ts';
import { promisesAgent } from '../nodes/agents.ts';
import { isStanding } from '../nodes/planned-taints.ts';
import { poolOf } from '../nodes/selection.ts';
import { requirers } from '../placement/pool.ts';
import { type Block, blockOn, blocksOfDaemonSet, blocksOfPod, worthOpening } from './blocks.ts';
import { standingTaints } from './pools.ts';

export interface PlanWarning {
  kind:
    | 'NoNodesSelected'
    | 'NoSuchNamespace'
    | 'WildcardPassesCordons'
    | 'TimeLimitOnStandingTaint'
    | 'StrandedDaemonSet'
    | 'PoolTakenAway'
    | 'WouldStayPending'
    | 'NoUntaintedNode';
  message: string;
  policy?: string;
  workload?: string;
  nodes?: string[];
}

export function policyWarnings(policy: Policy, after: Cluster): PlanWarning[] {
  const { name, taints, workloads } = policy;
  const about = (kind: PlanWarning['kind'], message: string): PlanWarning => ({
    kind,
    policy: name,
    message: `policy ${name}: ${message}`,
  });
  const passesCordons = taints.some((taint) => isWildcard(taint) && ['', 'NoSchedule'].includes(taint.effect));
  return [
    ...(poolOf(policy, after).length > 0 ? [] : [about('NoNodesSelected', 'its nodeSelector matches no node')]),
    ...taints.flatMap((taint) =>
      isStanding(policy) && taint.tolerationSeconds !== undefined
        ? about(
            'TimeLimitOnStandingTaint',
            `${textOf(taint)} never goes, so its tolerationSeconds evicts each protected pod again and again`,
          )
        : [],
    ),
    ...workloads.flatMap((entry, i) => {
      if (after.state.namespaces.values().some((namespace) => pointsTo(entry, namespace))) return [];
      const fault = entry.namespace
        ? `names namespace ${entry.namespace}, which does not exist`
        : 'has a namespaceSelector that matches no namespace';
      return about('NoSuchNamespace', `workloads[${i}] ${fault}`);
    }),
    ...workloads.flatMap((entry, i) =>
      passesCordons && !promisesAgent(entry)
        ? about(
            'WildcardPassesCordons',
            `workloads[${i}] (${entryKey(entry)}) lets pods that are not per-node tolerate any taint, so they would pass cordons ` +
              'and land on nodes that are being drained or are lost; give the entry kind: DaemonSet or perNode: true, or name the taints',
          )
        : [],
    ),
  ];
}

/** Each workload that is applied along with the policies, as a pod, by `workloadKey`. */
type Templates = ReadonlyMap<string, Pod>;

/** `pods` are the running pods that the change could affect. */
export function changeWarnings(
  before: Cluster,
  after: Cluster,
  pods: readonly Pod[],
  templates: Templates,
): PlanWarning[] {
  const hasOpenNode = (cluster: Cluster): boolean =>
    cluster.state.nodes
      .values()
      .some((node) => standingTaints(node, cluster).every(({ effect }) => effect === 'PreferNoSchedule'));
  const closed: PlanWarning = {
    kind: 'NoUntaintedNode',
    message: 'no node is left without a taint, so a pod with no toleration could run nowhere',
  };
  const takenAway = poolsTakenAway(before, after, pods, templates);
  const pending = keptPending(templates, after).filter(
    (one) => !takenAway.some(({ workload }) => workload === one.workload),
  );
  return [
    ...(hasOpenNode(before) && !hasOpenNode(after) ? [closed] : []),
    ...[...strandedDaemonSets(before, after), ...takenAway, ...pending].sort((a, b) =>
      compareText(a.message, b.message),
    ),
  ];
}

const namesOf = (blocks: readonly Block[]): string[] =>
  [...new Set(blocks.map(({ node }) => node.name))].sort(compareText);
const taintsOf = (blocks: readonly Block[]): string =>
  [...new Set(blocks.flatMap(({ taints }) => taints.map(textOf)))].sort(compareText).join(', ');

function strandedDaemonSets(before: Cluster, after: Cluster): PlanWarning[] {
  return after.state.daemonSets.values().flatMap((daemonSet) => {
    const old = before.state.daemonSets.get(keyOf(daemonSet));
    const already = new Set(old ? namesOf(blocksOfDaemonSet(old, before)) : []);
    const all = blocksOfDaemonSet(daemonSet, after);
    const blocks = (old ? all : worthOpening(daemonSet, all, after)).filter(({ node }) => !already.has(node.name));
    const workload = workloadKey(daemonSet);
    const message =
      `${workload} could not pass ${taintsOf(blocks)}, so a pod that it has there would not come back after its next ` +
      'rollout; add it to the policy, or keep it off those nodes by its own selector';
    return blocks.length > 0 ? { kind: 'StrandedDaemonSet', workload, message, nodes: namesOf(blocks) } : [];
  });
}

function keptPending(templates: Templates, after: Cluster): PlanWarning[] {
  return [...templates].flatMap(([workload, template]) => {
    const blocks = blocksOfPod(asAdmitted(template, after), after);
    const message = `${workload} could not pass ${taintsOf(blocks)}, so its new pods would stay Pending; add it to a policy, or give it the toleration`;
    return blocks.length > 0 ? { kind: 'WouldStayPending', workload, message, nodes: namesOf(blocks) } : [];
  });
}

/** A pod that only happens to run on a node that is tainted now is what the taint is for, and no warning. */
function poolsTakenAway(before: Cluster, after: Cluster, pods: readonly Pod[], templates: Templates): PlanWarning[] {
  const running = pods.filter((pod) => pod.nodeName && isLive(pod) && !isDaemon(pod));
  return [...groupBy(running, (pod) => [workloadKey(pod)])].flatMap(([workload, group]) => {
    const template = templates.get(workload);
    const lost = group.filter((pod) => losesItsNode(pod, template ?? asRequested(pod), before, after));
    const [first] = lost;
    if (!first) return [];
    const next = asAdmitted(template ?? asRequested(first), after);
    const itsNode = before.state.nodes.get(first.nodeName);
    const choosesToLeave = template && itsNode && mismatchedField(template, itsNode);
    const wasProtected = before.protections(first).length > 0;
    const hasElsewhere = (): boolean => after.state.nodes.values().some((node) => mayStayOn(next, node, after));
    if ((!wasProtected || choosesToLeave) && hasElsewhere()) return [];
    const message = `${workload} runs on nodes that its new pods could not use${hasElsewhere() ? '' : ', and they would stay Pending'}`;
    return {
      kind: 'PoolTakenAway',
      workload,
      message,
      nodes: [...new Set(lost.map(({ nodeName }) => nodeName))].sort(compareText),
    };
  });
}

function mayStayOn(pod: Pod, node: Node | undefined, cluster: Cluster): boolean {
  return node !== undefined && !mismatchedField(pod, node) && !blockOn(pod, node, cluster);
}

function losesItsNode(pod: Pod, next: Pod, before: Cluster, after: Cluster): boolean {
  const mayReturn = (requested: Pod, cluster: Cluster): boolean =>
    mayStayOn(asAdmitted(requested, cluster), cluster.state.nodes.get(pod.nodeName), cluster);
  // A pod that is steered onto a pool for the first time is misplaced, and is listed as that.
  const isNewlySteered = requirers(pod, before).length === 0 && requirers(pod, after).length > 0;
  return !isNewlySteered && !mayReturn(next, after) && mayReturn(asRequested(pod), before);
}
