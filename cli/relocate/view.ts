// What `relocate` knows of the cluster. It lists afresh in each round, so it needs no right to watch.
import { groupBy } from '../../shared/api/group-by.ts';
import type { Policy, StoredPolicy } from '../../shared/api/policy/policy.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { clusterOf } from '../../shared/decide/advice/inventory.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { podsToEnforce } from '../../shared/decide/cluster/pod-scope.ts';
import type { Client } from '../../shared/kube/client.ts';
import { choosePolicies, listPolicies, takeInventory } from '../cluster/session.ts';

export interface View {
  policy: Policy;
  cluster: Cluster;
  /** By `workloadKey`, for the namespaces that were asked for. */
  podsOf: ReadonlyMap<string, Pod[]>;
}

/** With no `namespaces`, it reads those that the policies point to. */
export async function readView(client: Client, name: string, namespaces?: ReadonlySet<string>): Promise<View> {
  const { all, chosen } = choosePolicies(await listPolicies(client), name);
  const policy = enforced(chosen[0]);
  const inventory = await takeInventory(
    client,
    all,
    (around) => namespaces ?? podsToEnforce(around.policies, around.namespaces),
  );
  return { policy, cluster: clusterOf(inventory), podsOf: groupBy(inventory.pods, (pod) => [workloadKey(pod)]) };
}

/** Unless the policy is in force, a replacement would not land anywhere better. */
function enforced(policy: StoredPolicy | undefined): Policy {
  const refusal = (state: string): Error => new Error(`policy ${policy?.name} ${state}, so no pod is moved`);
  if (!policy || policy.invalid !== undefined) throw refusal('cannot be read by this version');
  if (policy.deleting) throw refusal('is being deleted');
  if (policy.mode === 'DryRun') throw refusal('is a dry run');
  if (policy.suspend) throw refusal('is suspended');
  return policy;
}
