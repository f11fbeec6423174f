// Where `plan` learns about the cluster: from the API server, or from what kubectl printed of it.
import type { Budget } from '../../shared/api/budget.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { Pod } from '../../shared/api/workload.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { podsToForecast } from '../../shared/decide/cluster/pod-scope.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import type { History } from '../../shared/decide/cluster/state.ts';
import { BUDGETS, readAll } from '../../shared/kube/resources.ts';
import { lookUpIdle } from '../cluster/idle.ts';
import { listResidents, withoutResidents } from '../cluster/misplaced.ts';
import { listPolicies, openSession, takeInventory, unlessDenied } from '../cluster/session.ts';
import type { PlanFlags } from '../flags.ts';
import { readState } from '../input/state.ts';
import { warn } from '../output/page.ts';
import type { AppliedObjects } from './applied.ts';

export interface Source {
  inventory: Inventory;
  probed?: Partial<History>;
  /** The next two are read only once the plan shows what is needed. */
  residents(policies: readonly Policy[], cluster: Cluster, changedNodes: ReadonlySet<string>): Promise<Pod[]>;
  budgets(): Promise<Budget[]>;
}

export async function savedSource(paths: readonly string[]): Promise<Source> {
  const { budgets, ...inventory } = await readState(paths, warn);
  return {
    inventory,
    residents: () => Promise.resolve(inventory.pods),
    budgets() {
      if (budgets.length === 0)
        warn('the state has no PodDisruptionBudgets; add pdb to see which the evictions would break');
      return Promise.resolve(budgets);
    },
  };
}

export async function liveSource(flags: PlanFlags, planned: Policy[], others: AppliedObjects): Promise<Source> {
  const { client } = openSession(flags);
  const inventory = await takeInventory(client, (await listPolicies(client)) ?? [], (surroundings) => {
    // The cluster's own policies count as applied too, since the plan includes whatever they have not finished.
    const all = [...planned, ...surroundings.policies];
    return podsToForecast(all, {
      ...surroundings,
      // A namespace whose labels change may come under a policy, or leave it.
      namespaces: [...surroundings.namespaces, ...others.onToNamespaces(surroundings.namespaces)],
      policies: all,
    });
  });
  return {
    inventory,
    probed: await lookUpIdle(client, inventory, [...planned, ...new PolicySet(inventory.policies).valid]),
    residents: async (policies, cluster, changedNodes) =>
      inventory.podScope === 'everywhere'
        ? inventory.pods
        : listResidents(client, policies, cluster, changedNodes).catch(withoutResidents),
    async budgets() {
      const budgets = await readAll(client, BUDGETS).catch(unlessDenied);
      if (!budgets)
        warn('you may not list PodDisruptionBudgets, so those that the evictions would break are not shown');
      return budgets ?? [];
    },
  };
}
