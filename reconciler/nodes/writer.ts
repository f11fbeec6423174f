// Every write of the reconciler to a node goes through here, from the node loop and from windows.
import type { Node } from '../../shared/api/node.ts';
import { type UpdateNode, nodeUpdate } from '../../shared/decide/actions/actions.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import type { Step } from '../../shared/decide/nodes/update.ts';
import { messageOf } from '../../shared/errors.ts';
import { hasStatus } from '../../shared/kube/api-error.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { NODES, read } from '../../shared/kube/resources.ts';
import type { Context } from '../context.ts';
import { updateNode } from '../writes.ts';

/** Reads the node from the API server, and brings the cache up to date with it. */
export async function readNode({ client, caches }: Context, name: string): Promise<Node | undefined> {
  const node = await read(client, NODES, { name });
  if (node) caches.nodes.store.observe(node);
  return node;
}

/** Sends the update as a dry run, and throws if the API server would refuse it. */
export async function rehearse({ client }: Context, action: UpdateNode | undefined): Promise<void> {
  if (!action) return;
  const unconditional = { ...action, target: { ...action.target, resourceVersion: '' } };
  if (!(await updateNode(client, unconditional, DRY_RUN))) throw new Error(`node ${action.target.name} was deleted`);
}

/**
 * Takes the node one step, and returns the node if that took a write. After a conflict it refreshes the cache and
 * throws, so that the caller decides again.
 */
export async function writeNode(
  context: Context,
  node: Node,
  next: Step,
  { cluster = context.caches.cluster, timeoutMs }: { cluster?: Cluster; timeoutMs?: number } = {},
): Promise<Node | undefined> {
  const { client, caches, observed, metrics } = context;
  const action = nodeUpdate(node, cluster, next);
  if (!action) return void observed.nodeFailures.set(node.name, undefined);
  observed.updatesInFlight.add(action);
  try {
    const after = await updateNode(client, action, { timeoutMs });
    if (!after) return undefined;
    caches.nodes.store.observe(after);
    metrics.nodeWrites.inc({ step: action.step, result: 'written' });
    observed.nodeFailures.set(node.name, undefined);
    return after;
  } catch (error) {
    metrics.nodeWrites.inc({ step: action.step, result: hasStatus(error, 409) ? 'conflict' : 'failed' });
    if (hasStatus(error, 409)) await readNode(context, node.name);
    else observed.nodeFailures.set(node.name, messageOf(error));
    throw error;
  } finally {
    observed.updatesInFlight.delete(action);
  }
}
