// `status`: workloads against nodes. It is worked out afresh, so it is true even while no reconciler runs.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import type { Policy, StoredPolicy } from '../../shared/api/policy/policy.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { clusterOf, reportedObservations } from '../../shared/decide/advice/inventory.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import {
  type PodScope,
  type Surroundings,
  joinScopes,
  podsForStatus,
  podsToEnforce,
} from '../../shared/decide/cluster/pod-scope.ts';
import { PolicySet, asEnforced } from '../../shared/decide/cluster/policy-set.ts';
import { orNone } from '../../shared/decide/cluster/state.ts';
import { currentStatus } from '../../shared/decide/forecast/dry-run.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { agentOfPod } from '../../shared/decide/nodes/agents.ts';
import { poolOf } from '../../shared/decide/nodes/selection.ts';
import { misplacedAmong, outdatedSteerers } from '../../shared/decide/placement/misplaced.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { missingFrom } from '../../shared/decide/status/agent-coverage.ts';
import type { Client } from '../../shared/kube/client.ts';
import { backoff, pause, timestamp } from '../../shared/time.ts';
import { withEverything } from '../cluster/catalog.ts';
import { lookUpIdle } from '../cluster/idle.ts';
import { listResidents, withoutResidents, worthMoving } from '../cluster/misplaced.ts';
import { withRetries } from '../cluster/retry.ts';
import { choosePolicies, listPolicies, openSession, takeInventory, unlessDenied } from '../cluster/session.ts';
import type { StatusFlags } from '../flags.ts';
import { withProspects } from '../output/misplaced.ts';
import { Page, print } from '../output/page.ts';
import { showStatus } from './page.ts';
import type { PolicyReport, Report } from './report.ts';

const POLL_MS = 500;
const MAX_RECHECK_MS = 10_000;

export async function status(name: string | undefined, flags: StatusFlags): Promise<boolean> {
  const { client } = openSession(flags);
  const deadline = performance.now() + flags.timeout * 1000;
  for (let round = 0; ; round++) {
    if (flags.wait) await waitUntilReported(client, name, deadline);
    const { policies, gonePolicies } = await reports(client, name);
    const isHealthy = policies.every(({ healthy }) => healthy) && !(flags.wait && policies.length === 0);
    if (isHealthy || !flags.wait || performance.now() >= deadline) {
      print(flags.output, { policies, gonePolicies }, showStatus);
      return isHealthy;
    }
    if (round === 1)
      new Page(process.stderr).text('the reconciler is behind; if that lasts, run taintkeeper doctor', 'waiting: ');
    await pause(Math.min(backoff(round + 1, POLL_MS, MAX_RECHECK_MS), deadline - performance.now()));
  }
}

async function reports(client: Client, name: string | undefined): Promise<Report> {
  const { all, chosen } = choosePolicies(await listPolicies(client), name);
  const scopeOf = (surroundings: Surroundings): PodScope =>
    joinScopes(
      podsToEnforce(surroundings.policies, surroundings.namespaces),
      podsForStatus(new PolicySet(chosen).valid, surroundings),
    );
  const inventory = await takeInventory(client, all, scopeOf);
  const idle = await lookUpIdle(client, inventory, new PolicySet(all).valid);
  const near = clusterOf(inventory, idle);
  const listed = await listResidents(client, new PolicySet(chosen).valid, near).catch(withoutResidents);
  const residents = [...orNone(listed)];
  const hasMisplaced = near.policies.valid.some(
    (policy) => chosen.includes(policy) && worthMoving(residents, policy, near).length > 0,
  );
  // Whether a pod can be moved depends on every other pod, and on its volumes and its controller.
  const whole = hasMisplaced && (await withEverything(client, inventory).catch(unlessDenied));
  const cluster = clusterOf(whole || { ...inventory, residents: listed }, idle);
  const gone = name
    ? []
    : new Set(residents.flatMap((pod) => outdatedSteerers(pod, near)).filter((one) => !near.policies.get(one)));
  return {
    policies: chosen.map((policy) => report(policy, cluster, whole ? whole.pods : residents)),
    gonePolicies: [...gone].sort().map((one) => ({
      name: one,
      misplaced: withProspects(misplacedAmong(residents, { name: one }, cluster), { name: one }, new Room(cluster)),
    })),
  };
}

/** Reads only the policies, so that waiting costs a large cluster next to nothing. */
async function waitUntilReported(client: Client, name: string | undefined, deadline: number): Promise<void> {
  const progress = new Page(process.stderr);
  let last: string[] = [];
  for (;;) {
    const { chosen } = choosePolicies(await withRetries(() => listPolicies(client)), name);
    const lines = chosen.flatMap(({ name, generation, status: { observedGeneration, conditions = [], nodes } }) => {
      if (observedGeneration !== generation) return `${name}: the reconciler has not seen this version yet`;
      const unmet = conditions.find((condition) => condition.status !== 'True');
      return unmet
        ? `${name}: ${nodes?.upToDate ?? 0} of ${nodes?.selected ?? 0} nodes are ready; ${unmet.message}`
        : [];
    });
    if (chosen.length === 0) lines.push('there is no policy yet');
    for (const line of lines) if (!last.includes(line)) progress.text(line, 'waiting: ');
    if (lines.length === 0) return;
    if (performance.now() >= deadline) return progress.text('the time is up', 'waiting: ', 'red');
    last = lines;
    await pause(POLL_MS);
  }
}

function report(policy: StoredPolicy, cluster: Cluster, residents: readonly Pod[]): PolicyReport {
  const { name } = policy;
  const observed = policy.status.observedGeneration === policy.generation;
  const status = complete(
    currentStatus(policy, cluster, {
      observed: reportedObservations([policy]),
      before: policy.status,
      now: timestamp(new Date()),
    }),
  );
  const healthy = observed && (status.conditions ?? []).every((condition) => condition.status === 'True');
  if (policy.invalid !== undefined) return { name, healthy, observed, status, nodes: [], misplaced: [] };
  const misplaced = withProspects(worthMoving(residents, policy, cluster), policy, new Room(cluster));
  const setsTaints = policy.taintManagement === 'Managed' && policy.taints.length > 0;
  return { name, healthy, observed, setsTaints, status, nodes: podsByNode(policy, cluster), misplaced };
}

function podsByNode(policy: Policy, cluster: Cluster): PolicyReport['nodes'] {
  const enforced = asEnforced({ ...policy, deleting: false });
  const underIt = new Cluster(cluster.state, cluster.policies.enforcing(enforced));
  return poolOf(enforced, underIt)
    .toSorted((a, b) => compareText(a.name, b.name))
    .map((node) => {
      const here = cluster.protectedPodsOn(policy, node.name);
      const byWorkload = groupBy(orNone(here), (pod) => [agentOfPod(pod, policy, cluster)?.key ?? workloadKey(pod)]);
      const counts = [
        ...missingFrom(node, enforced, underIt).map(({ key }) => [key, 0] as const),
        ...[...byWorkload].map(([key, pods]) => [key, pods.length] as const),
      ];
      return { name: node.name, pods: Object.fromEntries(counts) };
    });
}
