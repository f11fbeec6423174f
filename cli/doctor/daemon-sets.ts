// Whether the DaemonSets' tolerations can be added and released, or another webhook gets in the way. Only dry runs.
import pMap from 'p-map';
import { isSeenByWebhook } from '../../reconciler/workloads/release.ts';
import { describeFailure, fenceRefusal } from '../../reconciler/workloads/repairs.ts';
import { ORPHAN, RELEASE } from '../../shared/api/names.ts';
import type { StoredPolicy } from '../../shared/api/policy/policy.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import { exclusionRepair, releaseOf, tolerationRepair } from '../../shared/decide/actions/actions.ts';
import { clusterOf } from '../../shared/decide/advice/inventory.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { exclusionsOf, lacking } from '../../shared/decide/injection/exclusions.ts';
import { describeUndoneRelease, injectionsUndone, releasesUndone } from '../../shared/decide/injection/interference.ts';
import { recordedEntries } from '../../shared/decide/injection/template-exclusions.ts';
import { hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { DRY_RUN, mergePatch } from '../../shared/kube/requests.ts';
import { DAEMON_SETS } from '../../shared/kube/resources.ts';
import { IN_PARALLEL, takeInventory } from '../cluster/session.ts';
import { type Finding, failed, warning } from './finding.ts';

const FIX =
  "have that webhook leave these tolerations alone, or skip taintkeeper's account; " +
  'kubectl get mutatingwebhookconfigurations lists the candidates';

/** `asReconciler` impersonates the reconciler's account, to which alone the fence applies. */
export async function checkDaemonSets(
  client: Client,
  asReconciler: Client,
  policies: StoredPolicy[],
): Promise<Finding[]> {
  const cluster = clusterOf(await takeInventory(client, policies, () => new Set()));
  const ours = cluster.state.daemonSets
    .values()
    .filter(
      (one) =>
        recordedEntries(one).length > 0 ||
        cluster.policies.enforced.some((policy) => cluster.entriesFor(policy, one).length > 0),
    )
    .filter((one) => !one.deleting && cluster.state.namespaces.get(one.namespace)?.optedIn);
  return (await pMap(ours, (daemonSet) => probe({ client, asReconciler }, daemonSet, cluster), IN_PARALLEL)).flat();
}

async function probe(
  { client, asReconciler }: Record<'client' | 'asReconciler', Client>,
  daemonSet: DaemonSet,
  cluster: Cluster,
): Promise<Finding[]> {
  const name = workloadKey(daemonSet);
  const due = releaseOf(daemonSet, cluster);
  const annotations = due && { [RELEASE]: due.release.join(), [ORPHAN]: due.orphan.join() };
  const send = async (by: Client): Promise<DaemonSet> =>
    DAEMON_SETS.parse(await mergePatch(by, DAEMON_SETS.path(daemonSet), { metadata: { annotations } }, DRY_RUN));
  const isDue = (due ?? tolerationRepair(daemonSet, cluster) ?? exclusionRepair(daemonSet, cluster)) !== undefined;
  let after: DaemonSet;
  try {
    after = await send(client);
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    if (!isRefusal(error) && !hasStatus(error, 500)) throw error;
    return due
      ? [failed(`${name} cannot be released: ${error.message}`, 'allow that update, and it is tried again')]
      : [];
  }

  const removed = [
    ...injectionsUndone(after),
    ...(lacking(after, exclusionsOf(after)).length > 0 ? ['the node affinity'] : []),
  ];
  if (removed.length > 0 && (await isSeenByWebhook(client, daemonSet)))
    return [failed(`another mutating webhook removes ${removed.join(', ')} from ${name}`, FIX)];
  const undone = releasesUndone(daemonSet, after, due?.release ?? []);
  if (undone.length > 0) return [failed(`${name} cannot be released: ${describeUndoneRelease(undone)}`, FIX)];
  const [had, has] = [daemonSet.tolerations.map(textOf), after.tolerations.map(textOf)];
  const changed = [
    ...has.filter((text) => !had.includes(text) && !after.injected.includes(text)),
    ...had.filter((text) => !has.includes(text) && !daemonSet.injected.includes(text)),
  ];
  // Any other failure says only that the caller may not impersonate, or that there is no such account.
  const refusal = isDue ? await send(asReconciler).catch((error: unknown) => error) : undefined;
  if (fenceRefusal(refusal)) return [failed(`${name} cannot be updated: ${describeFailure(refusal)}`, FIX)];
  if (changed.length === 0) return [];
  const message = `another mutating webhook changes the toleration ${changed.join(', ')} whenever ${name} is patched, so taintkeeper cannot add or release its own`;
  return [(isDue ? failed : warning)(message, FIX)];
}
