// Finds the pods that are on the wrong side of a policy. Any pod can be, so the namespaces' lists are not enough.
import pMap from 'p-map';
import type { Node } from '../../shared/api/node.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import { type Pod, isDaemon } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { UNSCHEDULED, orNone } from '../../shared/decide/cluster/state.ts';
import { selects } from '../../shared/decide/kubernetes/selectors.ts';
import { selectionOf } from '../../shared/decide/nodes/selection.ts';
import { type Misplaced, misplacedAmong, reservingTaints } from '../../shared/decide/placement/misplaced.ts';
import type { Client } from '../../shared/kube/client.ts';
import { listPodsOn } from '../../shared/kube/resources.ts';
import { warn } from '../output/page.ts';
import { IN_PARALLEL, listPods, unlessDenied } from './session.ts';

/** Past this many nodes, one list of all pods is quicker. */
const MAX_NODE_LISTS = 100;

/** The pods, of any namespace, that have no node or are on the nodes that these policies keep for their workloads. */
export async function listResidents(client: Client, policies: readonly Policy[], cluster: Cluster): Promise<Pod[]> {
  const isReserved = (node: Node, policy: Policy): boolean =>
    policy.exclusive
      ? selects(policy.nodeSelector, selectionOf(node, cluster).labels)
      : reservingTaints(policy, node, cluster).length > 0;
  const nodes = cluster.state.nodes.values().filter((node) => policies.some((policy) => isReserved(node, policy)));
  if (nodes.length > MAX_NODE_LISTS) return listPods(client, 'everywhere');
  return (
    await pMap(
      [...nodes.map(({ name }) => name), UNSCHEDULED],
      (name) => listPodsOn(client, name, 'cached'),
      IN_PARALLEL,
    )
  ).flat();
}

/** For a command that can do without those pods. */
export function withoutResidents(error: unknown): 'unknown' {
  unlessDenied(error);
  warn('you may not list the pods of all namespaces, so unprotected pods on the tainted nodes are not shown');
  return 'unknown';
}

/** Those that we point out unasked. A gate's taints are expected to go, so they are no reason to evict a pod. */
export function worthMoving(residents: readonly Pod[], policy: Policy, cluster: Cluster): Misplaced[] {
  const others = new Set(residents.filter((pod) => cluster.entriesFor(policy, pod).length === 0));
  // A DaemonSet's controller deletes the pods that its template rules out.
  const banned = cluster.banned(policy).pods.filter((pod) => !isDaemon(pod));
  const misplaced = misplacedAmong([...orNone(cluster.protectedPods(policy)), ...banned, ...others], policy, cluster);
  return misplaced.filter(({ why }) => !policy.until || why !== 'Unprotected');
}
