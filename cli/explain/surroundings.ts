// As much of the cluster as the caller may read. Someone with rights in one namespace still gets an answer.
import { NAME } from '../../shared/api/names.ts';
import type { Namespace } from '../../shared/api/node.ts';
import type { Pod } from '../../shared/api/workload.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import { type PodScope, joinScopes, podsToEnforce } from '../../shared/decide/cluster/pod-scope.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import type { Client } from '../../shared/kube/client.ts';
import { readNeighbours } from '../../shared/kube/neighbours.ts';
import { DAEMON_SETS, NAMESPACES, NODES, WEBHOOK_CONFIGURATIONS, read, readAll } from '../../shared/kube/resources.ts';
import { readCatalog } from '../cluster/catalog.ts';
import { listPods, listPolicies, unlessDenied } from '../cluster/session.ts';

export interface Sight {
  inventory: Inventory;
  isInstalled: boolean;
  unread: string[];
}

/** `isOwn` tells the pods of the workload that is asked about. */
export async function lookAround(client: Client, namespace: string, isOwn: (pod: Pod) => boolean): Promise<Sight> {
  const unread = new Set<string>();
  const or =
    <T>(what: string, otherwise: () => T | Promise<T>) =>
    (error: unknown) => {
      unlessDenied(error);
      if (what) unread.add(what);
      return otherwise();
    };
  // Whoever works in a namespace may usually get it, and list what is in it.
  const ownNamespace = async (): Promise<Namespace[]> => {
    const found = await read(client, NAMESPACES, { name: namespace }).catch(or('namespaces', () => undefined));
    return found ? [found] : [];
  };
  const [policies, nodes, namespaces, daemonSets, webhook, catalog, neighbours] = await Promise.all([
    listPolicies(client).catch(or('policies', () => [])),
    readAll(client, NODES).catch(or('nodes', () => [])),
    readAll(client, NAMESPACES).catch(or('', ownNamespace)),
    readAll(client, DAEMON_SETS).catch(
      or('', () => readAll(client, DAEMON_SETS, namespace).catch(or('DaemonSets', () => []))),
    ),
    read(client, WEBHOOK_CONFIGURATIONS, { name: NAME }).catch(unlessDenied),
    readCatalog(client, { namespace }),
    readNeighbours(client),
  ]);
  const own = new Set([namespace]);
  const listIn = async (podScope: PodScope) => ({ podScope, pods: await listPods(client, podScope) });
  const nothing = { podScope: new Set<string>(), pods: [] };
  const near = await listIn(joinScopes(podsToEnforce(new PolicySet(policies ?? []).valid, namespaces), own)).catch(
    or('', () => listIn(own).catch(or('pods', () => nothing))),
  );
  // Any pod may be in the way of one that waits.
  const isWaiting = near.pods.some((pod) => pod.namespace === namespace && !pod.nodeName && isOwn(pod));
  const pods = isWaiting ? await listIn('everywhere').catch(or('', () => near)) : near;
  const inventory = { nodes, namespaces, daemonSets, webhook, catalog, neighbours, policies: policies ?? [], ...pods };
  return { inventory, isInstalled: policies !== undefined, unread: [...unread].sort() };
}
