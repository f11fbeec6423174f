// Where `plan` learns about the cluster: from the API server, or from what kubectl printed of it.
import type { Budget } from '../../shared/api/budget.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import { type PodScope, type Surroundings, podsToForecast } from '../../shared/decide/cluster/pod-scope.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import type { History } from '../../shared/decide/cluster/state.ts';
import { BUDGETS, readAll } from '../../shared/kube/resources.ts';
import { readCatalog } from '../cluster/catalog.ts';
import { lookUpIdle } from '../cluster/idle.ts';
import { listPolicies, openSession, takeInventory, unlessDenied } from '../cluster/session.ts';
import type { PlanFlags } from '../flags.ts';
import { readState } from '../input/state.ts';
import { warn } from '../output/page.ts';
import type { AppliedObjects } from './applied.ts';

export interface Source {
  inventory: Inventory;
  probed?: Partial<History>;
  /** Read only if the plan has evictions. */
  budgets(): Promise<Budget[]>;
}

export async function savedSource(paths: readonly string[]): Promise<Source> {
  const { budgets, ...inventory } = await readState(paths, warn);
  return {
    inventory,
    budgets() {
      if (budgets.length === 0)
        warn(
          'the state has no PodDisruptionBudgets, so none is checked; if the cluster has any, the dump must include pdb',
        );
      return Promise.resolve(budgets);
    },
  };
}

export async function liveSource(flags: PlanFlags, planned: Policy[], others: AppliedObjects): Promise<Source> {
  const { client } = openSession(flags);
  const policies = (await listPolicies(client)) ?? [];
  // The cluster's own policies count as applied too, since the plan includes whatever they have not finished.
  const least = (surroundings: Surroundings): PodScope => {
    const all = [...planned, ...surroundings.policies];
    // A namespace whose labels change may come under a policy, or leave it.
    const namespaces = [...surroundings.namespaces, ...others.onToNamespaces(surroundings.namespaces)];
    return podsToForecast(all, { ...surroundings, namespaces, policies: all });
  };
  const [listed, catalog] = await Promise.all([
    takeInventory(client, policies, () => 'everywhere').catch((error: unknown) => {
      unlessDenied(error);
      return takeInventory(client, policies, least);
    }),
    readCatalog(client, { withControllers: true }),
  ]);
  const inventory = { ...listed, catalog };
  return {
    inventory,
    probed: await lookUpIdle(client, inventory, [...planned, ...new PolicySet(policies).valid]),
    async budgets() {
      const budgets = await readAll(client, BUDGETS).catch(unlessDenied);
      if (!budgets)
        warn('you may not list PodDisruptionBudgets, so those that the evictions would break are not shown');
      return budgets ?? [];
    },
  };
}
