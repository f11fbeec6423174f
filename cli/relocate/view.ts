// What `relocate` knows of the cluster. It lists afresh in each round, so it needs no right to watch.
import { groupBy } from '../../shared/api/group-by.ts';
import type { Policy, StoredPolicy } from '../../shared/api/policy/policy.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { type Inventory, clusterOf } from '../../shared/decide/advice/inventory.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { isInScope } from '../../shared/decide/cluster/pod-scope.ts';
import type { Steerer } from '../../shared/decide/placement/misplaced.ts';
import type { Client } from '../../shared/kube/client.ts';
import { withEverything } from '../cluster/catalog.ts';
import { choosePolicies, listPolicies, takeInventory } from '../cluster/session.ts';

export interface View {
  policy: Steerer;
  cluster: Cluster;
  /** By `workloadKey`. */
  podsOf: ReadonlyMap<string, Pod[]>;
}

/** Reading every pod of a large cluster takes a minute. It gets at most a tenth of the time. */
const WHOLE_FACTOR = 10;

export class Viewer {
  readonly #client: Client;
  readonly #name: string;
  #whole: { inventory: Inventory; staleAt: number } | undefined;

  /** `name` is the policy's. */
  constructor(client: Client, name: string) {
    this.#client = client;
    this.#name = name;
  }

  /** With `namespaces`, only their pods are sure to be fresh. */
  async read(namespaces?: ReadonlySet<string>): Promise<View> {
    const client = this.#client;
    const { all } = choosePolicies(await listPolicies(client));
    const stored = all.find(({ name }) => name === this.#name);
    if (!stored && this.#whole?.inventory.policies.some(({ name }) => name === this.#name))
      throw new Error(`policy ${this.#name} has been deleted`);
    const policy = stored ? enforced(stored) : { name: this.#name };
    const started = performance.now();
    const old = namespaces && this.#whole && started < this.#whole.staleAt ? this.#whole.inventory : undefined;
    const fresh = await takeInventory(client, all, () => (old && namespaces) ?? new Set());
    const inventory = old ? overlaid(old, fresh) : await withEverything(client, fresh);
    this.#whole = {
      inventory,
      staleAt: old ? (this.#whole?.staleAt ?? 0) : started + WHOLE_FACTOR * (performance.now() - started),
    };
    return { policy, cluster: clusterOf(inventory), podsOf: groupBy(inventory.pods, (pod) => [workloadKey(pod)]) };
  }
}

function overlaid({ pods, catalog }: Inventory, fresh: Inventory): Inventory {
  const isFresh = ({ namespace }: Pod): boolean => isInScope(namespace, fresh.podScope);
  return {
    ...fresh,
    catalog,
    podScope: 'everywhere',
    pods: [...pods.filter((pod) => !isFresh(pod)), ...fresh.pods.filter(isFresh)],
  };
}

/** Unless the policy is in force, a replacement would not land anywhere better. */
function enforced(policy: StoredPolicy): Policy {
  const refusal = (state: string): Error => new Error(`policy ${policy.name} ${state}, so no pod is moved`);
  if (policy.invalid !== undefined) throw refusal('cannot be read by this version');
  if (policy.deleting) throw refusal('is being deleted');
  if (policy.mode === 'DryRun') throw refusal('is a dry run');
  if (policy.suspend) throw refusal('is suspended');
  return policy;
}
