// Whether each protected workload has its pods where it belongs.
import { type Group } from '../../api/group-by.ts';
import { compareText, inNameOrder } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Reason, Why } from '../../api/policy/reasons.ts';
import { MAX_WORKLOADS, entryKey, reportKey } from '../../api/policy/status.ts';
import { type WorkloadEntry, describeEntry, isNever } from '../../api/policy/workloads.ts';
import { type Pod, isDaemon, isLive } from '../../api/workload.ts';
import { entriesOf, heldOn } from '../actions/actions.ts';
import { entriesWithNothing, isExcused } from '../actions/unmatched-entries.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { byWorkload, identify } from '../cluster/matching.ts';
import { type Known, where } from '../cluster/state.ts';
import { commandToFree, describeFrozen, mayBeFrozen } from '../injection/frozen-pods.ts';
import { describeEntries, recordedEntries } from '../injection/template-exclusions.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { type Steps, filterInSteps } from '../kubernetes/steps.ts';
import { agentOfPod, agentsOf, byAgent, lacksAgents, promisesAgent } from '../nodes/agents.ts';
import { planOf } from '../nodes/plan.ts';
import { appliesTo } from '../nodes/planned-taints.ts';
import { poolOf } from '../nodes/selection.ts';
import { Room } from '../placement/room.ts';
import { agentCoverage } from './agent-coverage.ts';
import { banCoverage } from './ban-coverage.ts';
import { type Basis, type Coverage, NO_PODS, setbacks, wayInOf, whyMissing, withLostLabel } from './causes.ts';
import { POD_FIGHT } from './fights.ts';
import { intruderCoverage } from './intruder-coverage.ts';
import { withEntryPlacement, withPlacement } from './placement-coverage.ts';
import { queuedCoverage, withFlavorWarning } from './queue-coverage.ts';
import { isOnItsWay } from './scale-up.ts';
import { withTimeLimitFaults } from './time-limit-coverage.ts';

export function* coverage(policy: Policy, cluster: Cluster, basis: Basis): Steps<Known<Coverage[]>> {
  const pods = cluster.protectedPods(policy);
  const intruders = yield* intruderCoverage(policy, cluster);
  if (pods === 'unknown' || intruders === 'unknown') return 'unknown';
  const replicas = yield* filterInSteps(
    pods,
    (pod) => !isDaemon(pod) && isLive(pod) && !agentOfPod(pod, policy, cluster),
  );
  const all = entriesWithNothing(policy, cluster).map((entry) =>
    withFlavorWarning(withEntryPlacement(ofEntry(entry, cluster), entry, policy, cluster), entry, policy, cluster),
  );
  if (lacksAgents(policy, cluster) && all.every(({ covered }) => covered)) all.push(NO_AGENT);
  const wanting = yield* filterInSteps(poolOf(policy, cluster), (node) => appliesTo(planOf(node, cluster), policy));
  wanting.sort(inNameOrder);
  const ofAgents = byAgent(pods, policy, cluster);
  for (const agent of agentsOf(policy, cluster)) {
    const found = withLostLabel(yield* agentCoverage(agent, policy, cluster, basis), agent.template, policy, cluster);
    all.push(withTimeLimitFaults(found, ofAgents.get(agent.key) ?? [], policy, cluster));
  }
  // Only the first few workloads in trouble are shown, and finding the cause for one visits all of the policy's nodes.
  let [diagnosed, advised] = [0, 0];
  const room = new Room(cluster);
  const roomForAdvice = (): Room | undefined => (++advised <= MAX_WORKLOADS ? room : undefined);
  for (const group of byWorkload(replicas)) {
    const isDiagnosed = group.some(({ nodeName }) => !nodeName) && ++diagnosed <= MAX_WORKLOADS;
    const found = ofPods(group, isDiagnosed ? wanting : [], policy, cluster, basis);
    all.push(withPlacement(found, group, policy, cluster, roomForAdvice));
    yield;
  }
  const listed = new Set(all.map(({ key }) => key));
  const banned = yield* banCoverage({ policy, cluster, basis, room: roomForAdvice });
  // A selector may protect some pods of a workload and not others. Its trouble must not hide behind those that it does.
  for (const one of [...banned, ...intruders, ...queuedCoverage(policy, cluster)]) {
    const twin = listed.has(one.key) && one.isBanned && !one.covered ? all.findIndex(({ key }) => key === one.key) : -1;
    if (all[twin]?.covered) all[twin] = one;
    if (!listed.has(one.key)) all.push(one);
    listed.add(one.key);
  }
  const frozen = basis.observed.mergesTolerations() ? frozenTroubles(yield* filterInSteps(pods, mayBeFrozen)) : [];
  const rank = ({ covered, why }: Coverage): number =>
    covered ? (why ? 3 : 4) : (RANKS[why?.reason ?? 'PodsMissing'] ?? 1);
  return withTroubles(all, [...frozen, ...troublesOf(policy, cluster, basis)]).sort(
    (a, b) => rank(a) - rank(b) || compareText(a.key, b.key),
  );
}

/** Where a workload that is not covered is listed. A held release is usually the result of another fault. */
const RANKS: Partial<Record<Reason, number>> = { OperatorFight: 0, Intruders: 0.5, ReleaseHeld: 2 };

const NO_AGENT: Coverage = {
  ...NO_PODS,
  key: reportKey({ kind: 'DaemonSet' }),
  kind: 'DaemonSet',
  covered: false,
  why: {
    reason: 'WorkloadNotFound',
    message: 'until.workloads waits for a DaemonSet or a perNode workload, and no entry matches one',
  },
};

type Trouble = Pick<Coverage, 'namespace' | 'kind' | 'name' | 'why'>;

/**
 * What the reconciler has run into, whatever pods a workload has at this moment. A workload whose pods keep being
 * replaced does not really run, and a DaemonSet that cannot be released still passes a taint that it should not.
 */
function troublesOf(policy: Policy, cluster: Cluster, { observed }: Basis): Trouble[] {
  const why: Why = { reason: 'OperatorFight', message: POD_FIGHT };
  const replaced = observed
    .replacedWorkloads(policy)
    .map(({ namespace, kind, name }) => ({ namespace, kind, name, why }));
  const entries = entriesOf(policy);
  const unreleased = where(
    cluster.state.daemonSets,
    (one) =>
      recordedEntries(one).some((entry) => entries.includes(entry)) ||
      (one.injected.length > 0 && cluster.protects(policy, one)),
  ).flatMap((daemonSet): Trouble | [] => {
    const failure = observed.releaseFailure(daemonSet);
    if (failure) return { ...identify(daemonSet), why: { reason: 'ReleaseFailed', message: failure } };
    const { entry, cause } =
      heldOn(daemonSet, cluster).find(
        (hold) => hold.cause && (hold.cause.policies.includes(policy) || entries.includes(hold.entry)),
      ) ?? {};
    const message = `it keeps ${describeEntries([entry ?? ''])}, because ${cause?.message}`;
    return cause ? { ...identify(daemonSet), why: { reason: 'ReleaseHeld', message } } : [];
  });
  return [...unreleased, ...replaced];
}

/** A frozen pod that has finished, or is being deleted, counts too, since its finalizers cannot be removed. */
function frozenTroubles(pods: Pod[]): Trouble[] {
  return byWorkload(pods).map(([pod, ...others]): Trouble => {
    const more = others.length > 0 ? ` (taintkeeper doctor lists ${others.length} more)` : '';
    const command = commandToFree(pod);
    // A message is cut at 512 characters, and half a command is of no use.
    const message = `${describeFrozen(pod)}${more}; run ${command.length + pod.name.length < 380 ? command : 'taintkeeper doctor'}`;
    return { ...identify(pod), why: { reason: 'PodFrozen', message } };
  });
}

function withTroubles(all: Coverage[], troubles: Trouble[]): Coverage[] {
  const byKey = new Map(troubles.map((trouble) => [reportKey(trouble), trouble]));
  const troubled = [...byKey].map(([key, trouble]): Coverage => {
    const found = all.find((one) => one.key === key);
    return { ...NO_PODS, wayIn: 'Injection', key, ...found, ...trouble, covered: false };
  });
  return [...troubled, ...all.filter(({ key }) => !byKey.has(key))];
}

function ofEntry(entry: WorkloadEntry, cluster: Cluster): Coverage {
  const covered = isExcused(entry, cluster);
  const isBuiltIn = entry.kind === 'DaemonSet' && (entry.apiGroup ?? 'apps') === 'apps';
  const hint = promisesAgent(entry)
    ? '; a controller makes no pod for a node whose taints its own template does not tolerate'
    : '';
  const fact = isBuiltIn ? 'it does not exist' : `it does not exist, or has no pods${hint}`;
  const message = `${fact}; the policy releases no ${isNever(entry) ? 'node affinity' : 'toleration'} until this entry matches, is optional or is removed`;
  const why: Why | undefined = covered ? undefined : { reason: 'WorkloadNotFound', message };
  return { ...NO_PODS, key: entryKey(entry), ...describeEntry(entry), covered, why };
}

function ofPods(byName: Group<Pod>, nodes: Node[], policy: Policy, cluster: Cluster, basis: Basis): Coverage {
  // A pod behind a scheduling gate is queued, and is not missing.
  const due = byName.filter(({ isGated }) => !isGated);
  const unbound = due.filter(({ nodeName }) => !nodeName);
  const sample = unbound[0] ?? due[0] ?? byName[0];
  const { wayIn, obstacle } = wayInOf(sample, policy, cluster);
  const candidates = nodes.filter((node) => !mismatchedField(sample, node));
  const found: Coverage = {
    ...identify(sample),
    wayIn,
    desired: due.length,
    placed: due.length - unbound.length,
    covered: unbound.length === 0,
    missingNodes: [],
    ...setbacks(sample, candidates, cluster, basis),
    isScalingUp: !obstacle && unbound.every((pod) => isOnItsWay(pod, cluster, basis)),
    why:
      unbound.length === 0
        ? obstacle
        : whyMissing({ workload: sample, obstacle, waiting: sample }, candidates, cluster, basis),
  };
  return withTimeLimitFaults(withLostLabel(found, sample, policy, cluster), byName, policy, cluster);
}
