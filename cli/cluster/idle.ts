// Asks which of the workloads that have no pods want none, as the reconciler does.
import { IdleEntries } from '../../reconciler/state/idle-entries.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import { entriesWithNothing } from '../../shared/decide/actions/unmatched-entries.ts';
import { type Inventory, clusterOf } from '../../shared/decide/advice/inventory.ts';
import type { History } from '../../shared/decide/cluster/state.ts';
import type { Client } from '../../shared/kube/client.ts';
import { unlessDenied } from './session.ts';

/** Without the right to ask, the policies' status has to tell. */
export async function lookUpIdle(
  client: Client,
  inventory: Inventory,
  policies: readonly Policy[],
): Promise<Partial<History>> {
  const [idle, cluster] = [new IdleEntries(), clusterOf(inventory)];
  const entries = policies.flatMap((policy) => entriesWithNothing(policy, cluster));
  const isKnown = await idle.refresh(client, entries, 0).catch(unlessDenied);
  return isKnown ? { isIdle: idle.has } : {};
}
