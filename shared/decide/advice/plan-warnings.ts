// What is probably a mistake in a change of policies, although taintkeeper would carry it out.
import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../api/group-by.ts';
import { compareText, keyOf } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { entryKey } from '../../api/policy/status.ts';
import { type WorkloadEntry, isNever } from '../../api/policy/workloads.ts';
import { isWildcard, textOf } from '../../api/taints.ts';
import { WARNING_KINDS } from '../../api/warning-kinds.ts';
import { entriesWithNothing, isExcused } from '../actions/unmatched-entries.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { pointsTo, workloadKey } from '../cluster/matching.ts';
import { growerOf } from '../cluster/node-pools.ts';
import { orNone, where } from '../cluster/state.ts';
import { lacksRoom } from '../forecast/comparison.ts';
import type { DaemonShortfall } from '../forecast/daemon-shortfalls.ts';
import type { Forecast, Shortfall } from '../forecast/shortfalls.ts';
import type { ShutOut } from '../forecast/shut-out.ts';
import { type StuckGate, stuckGatesOn } from '../forecast/stuck-gates.ts';
import { promisesAgent } from '../nodes/agents.ts';
import { isStanding } from '../nodes/planned-taints.ts';
import { poolOf } from '../nodes/selection.ts';
import { whyNoNodeLeft } from '../status/ban-coverage.ts';
import { NOT_ENFORCED } from '../status/status.ts';
import { blocksOfDaemonSet, worthOpening } from './blocks.ts';
import { standingTaints } from './pools.ts';

export interface PlanWarning {
  kind: (typeof WARNING_KINDS)[number];
  message: string;
  policy?: string;
  workload?: string;
  nodes?: string[];
}

export function policyWarnings(policy: Policy, before: Cluster, after: Cluster): PlanWarning[] {
  const { name, taints, workloads } = policy;
  const about = (kind: PlanWarning['kind'], message: string): PlanWarning => ({
    kind,
    policy: name,
    message: `policy ${name}: ${message}`,
  });
  const stopped = entriesThatStopMatching(policy, before, after);
  const consequence = policy.until?.workloads ? ', so the gate may never open' : '; is it misspelt?';
  const passesCordons = taints.some((taint) => isWildcard(taint) && ['', 'NoSchedule'].includes(taint.effect));
  return [
    ...(poolOf(policy, after).length > 0 || growerOf(policy, after)
      ? []
      : [about('NoNodesSelected', 'its nodeSelector matches no node')]),
    ...(policy.exclusive === 'Enforce' && after.state.hasValidatingWebhook() === false
      ? [about('ExclusiveNotEnforced', NOT_ENFORCED)]
      : []),
    ...taints.flatMap((taint) =>
      isStanding(policy) && taint.tolerationSeconds !== undefined
        ? about(
            'TimeLimitOnStandingTaint',
            `${textOf(taint)} never goes, so its tolerationSeconds evicts each protected pod again and again`,
          )
        : [],
    ),
    ...workloads.flatMap((entry, i) => {
      if (after.state.namespaces.values().some((namespace) => pointsTo(entry, namespace)))
        return stopped.includes(entry)
          ? about('EntryMatchesNothing', `workloads[${i}] (${entryKey(entry)}) would match nothing${consequence}`)
          : [];
      const fault = entry.namespace
        ? `names namespace ${entry.namespace}, which does not exist`
        : 'has a namespaceSelector that matches no namespace';
      return about('NoSuchNamespace', `workloads[${i}] ${fault}`);
    }),
    ...workloads.flatMap((entry, i) =>
      passesCordons && !promisesAgent(entry) && !isNever(entry)
        ? about(
            'WildcardPassesCordons',
            `workloads[${i}] (${entryKey(entry)}) lets pods that are not per-node tolerate any taint, so they would pass cordons ` +
              'and land on nodes that are being drained or are lost; give the entry kind: DaemonSet or perNode: true, or name the taints',
          )
        : [],
    ),
  ];
}

/** An entry for a workload that is yet to come is no mistake, unless it displaces another or a gate waits for it. */
function entriesThatStopMatching(policy: Policy, before: Cluster, after: Cluster): WorkloadEntry[] {
  const old = before.policies.valid.find(({ name }) => name === policy.name);
  const known = old ? entriesWithNothing(old, before) : [];
  const unmatched = entriesWithNothing(policy, after).filter(
    (entry) => !isExcused({ ...entry, optional: false }, after) && !known.some((one) => isDeepStrictEqual(one, entry)),
  );
  const matchedBefore =
    old && unmatched.length > 0
      ? [before.daemonSetsOf(old), orNone(before.protectedPods(old)), ...Object.values(before.banned(old))].flat()
      : [];
  if (matchedBefore.some((workload) => after.entriesFor(policy, workload).length === 0)) return unmatched;
  return policy.until?.workloads ? unmatched.filter(({ optional }) => !optional) : [];
}

export function changeWarnings(
  before: Cluster,
  after: Cluster,
  { workloads, daemonSets }: Forecast,
  shutOut: readonly ShutOut[] = [],
): PlanWarning[] {
  const hasOpenNode = (cluster: Cluster): boolean =>
    cluster.state.nodes
      .values()
      .some((node) => standingTaints(node, cluster).every(({ effect }) => effect === 'PreferNoSchedule'));
  const closed: PlanWarning = {
    kind: 'NoUntaintedNode',
    message: 'no node is left without a taint, so a pod with no toleration could run nowhere',
  };
  const losses = [
    ...[...daemonSets, ...strandedNewcomers(before, after)].map(aboutDaemonSet),
    ...workloads.map(aboutWorkload),
  ];
  const refusals = shutOut.filter(({ fate }) => fate === 'Refused').map(aboutRefusal);
  // A refusal says more than the forecast can of the same loss. A DaemonSet may lose other nodes for other causes.
  const isTold = ({ workload }: PlanWarning): boolean =>
    !workload?.startsWith('DaemonSet ') && refusals.some((one) => one.workload === workload);
  return [
    ...refusals,
    ...(hasOpenNode(before) && !hasOpenNode(after) ? [closed] : []),
    ...newlyStuckGates(before, after),
    ...losses.filter((one) => !isTold(one)).sort((a, b) => compareText(a.message, b.message)),
  ];
}

function newlyStuckGates(before: Cluster, after: Cluster): PlanWarning[] {
  const idOf = ({ gate, agent }: StuckGate): string => `${gate.name} ${agent}`;
  const nodes = after.policies.unsuspended.some(({ until }) => until) ? after.state.nodes.values() : [];
  const stuck = nodes.flatMap((node) => {
    const known = stuckGatesOn(before.state.nodes.get(node.name) ?? node, before).map(idOf);
    return stuckGatesOn(node, after).filter((one) => !known.includes(idOf(one)));
  });
  return [...groupBy(stuck, (one) => [`${idOf(one)} ${one.cause}`]).values()].map((alike) => {
    const [{ gate, agent, cause }] = alike;
    const fact = `once its gate has closed on a node like these, it ${gate.until?.workloads ? 'would' : 'might'} never open`;
    return {
      kind: 'GateStaysClosed',
      policy: gate.name,
      workload: agent,
      message: `policy ${gate.name}: ${fact}, because ${agent} cannot pass ${cause}`,
      nodes: alike.map(({ node }) => node).sort(compareText),
    };
  });
}

function aboutRefusal({ workload, policy }: ShutOut): PlanWarning {
  const message = workload.startsWith('DaemonSet ')
    ? `would have its pods refused on the nodes of the exclusive policy ${policy}, which stalls its rollouts and can leave other new nodes without it; list it in the policy if those nodes need it, or with placement: Never if they do not`
    : `would have every new pod refused, since it could get onto the nodes of the exclusive policy ${policy}; list it in the policy, take its toleration away, or opt its namespace in so that it is steered away`;
  return { kind: 'RefusedByPool', workload, policy, message: `${workload} ${message}` };
}

/** A DaemonSet that is new in the files has no pods to lose, but is meant to have some. */
function strandedNewcomers(before: Cluster, after: Cluster): DaemonShortfall[] {
  return where(after.state.daemonSets, (one) => !before.state.daemonSets.get(keyOf(one))).flatMap((daemonSet) => {
    const excluder = after.policies.enforced.find((policy) => whyNoNodeLeft(daemonSet, policy, after));
    if (excluder) {
      const nodes = poolOf(excluder, after).map(({ name }) => name);
      return { key: workloadKey(daemonSet), fate: 'KeptOff' as const, nodes, reasons: [excluder.name] };
    }
    const blocks = worthOpening(daemonSet, blocksOfDaemonSet(daemonSet, after), after);
    const reasons = [...new Set(blocks.flatMap(({ taints }) => taints.map((taint) => `the taint ${textOf(taint)}`)))];
    const nodes = blocks.map(({ node }) => node.name).sort(compareText);
    return blocks.length > 0 ? { key: workloadKey(daemonSet), fate: 'Stranded' as const, nodes, reasons } : [];
  });
}

const whileClosed = ({ needsClosedGate }: Shortfall | DaemonShortfall): string =>
  needsClosedGate ? ', if pods are replaced while a Continuous gate is closed and so crowd other nodes' : '';

function aboutDaemonSet(shortfall: DaemonShortfall): PlanWarning {
  const { key: workload, fate, nodes, reasons, isCertain } = shortfall;
  const cause = reasons.slice(0, MAX_REASONS).join(' or ') + whileClosed(shortfall);
  const message = {
    KeptOff: `would be kept off the nodes of policy ${cause}, so any pods that it has there are deleted, and its others are rolled`,
    Stranded: `could not get onto nodes where it belongs, because of ${cause}, so a pod that it has there would not come back after its next rollout; list it in a policy for that taint, or keep it off those nodes by its own selector`,
    RolledOff: `would be rolled by this change, and would not get back onto nodes where it runs, because of ${cause}; let it past that first`,
    Pending: `${isCertain ? 'would' : 'could'} have a pod that stays Pending, because of ${cause}; such a pod uses up maxUnavailable, and stalls the next rollout`,
    ClosesGate: `could have a pod that stays Pending, because of ${cause}; a gate waits for that pod, and would keep other pods off its node`,
    Precarious: `would not get back onto nodes where it runs, because of ${cause}`,
  }[fate];
  const isPending = fate === 'Pending' || fate === 'ClosesGate';
  return {
    kind: isPending ? 'DaemonPodPending' : fate === 'KeptOff' ? 'DaemonSetKeptOff' : 'StrandedDaemonSet',
    workload,
    message: `${workload} ${message}`,
    nodes,
  };
}

const MAX_REASONS = 4;

function aboutWorkload(shortfall: Shortfall): PlanWarning {
  const { key: workload, had, left, isCertain, hasNodes, lost, misfits } = shortfall;
  const causes = [...misfits.values()]
    .slice(0, MAX_REASONS)
    .map(({ reason, nodes }) => `${reason} rules out ${nodes} node${nodes === 1 ? '' : 's'}`);
  const cause = causes.join(', and ') || 'there is no node';
  const fact = hasNodes
    ? `${isCertain ? 'would' : 'could'} be left with ${left} of its ${had} pods${whileClosed(shortfall) || ' once pods are replaced'}`
    : 'has no node for its new pods, so they would stay Pending';
  const kind = lacksRoom(misfits) ? 'NoRoom' : !hasNodes && lost.length > 0 ? 'PoolTakenAway' : 'WouldStayPending';
  const message = `${workload} ${fact}: ${cause}`;
  if (lost.length === 0) return { kind, workload, message };
  return { kind, workload, message: `${message}; it could not return to nodes where it runs now`, nodes: lost };
}
