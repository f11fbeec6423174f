// Logs, Events and metrics for what was changed on nodes.
import { groupBy } from '../../shared/api/group-by.ts';
import type { Node } from '../../shared/api/node.ts';
import type { NodeChange } from '../../shared/decide/nodes/ownership.ts';
import { type Context, makeQueue, nodeEvent, policyEvent } from '../context.ts';

/** A policy gets one Event for all the nodes that it changed in this time. */
const GATHER_MS = 1000;

function describeChange({ action, field, text }: NodeChange): string {
  return `${action === 'add' ? 'added' : 'removed'} ${field === 'taints' ? 'taint' : 'label'} ${text}`;
}

export function nodeReporter(
  context: Context,
): (node: Node, changes: readonly NodeChange[], drift: readonly NodeChange[]) => void {
  const gathered = new Map<string, { nodes: Set<string>; changes: Set<string> }>();
  const queue = makeQueue(context, 'events', {
    concurrency: 1,
    handle(policy) {
      const { nodes = new Set(), changes = [] } = gathered.get(policy) ?? {};
      gathered.delete(policy);
      const where = nodes.size > 3 ? `${nodes.size} nodes` : [...nodes].join(', ');
      if (where) policyEvent(context, policy, 'NodesUpdated', `${[...changes].join(', ')} on ${where}`);
    },
  });

  return (node, changes, drift) => {
    for (const { field } of new Map(drift.map((change) => [change.text, change])).values())
      context.metrics.drift.inc({ field });
    for (const [policy, own] of groupBy(changes, (change) => [change.policy])) {
      const described = own.map(describeChange);
      const isDrift = own.some((change) => drift.includes(change));
      context.log.info({ node: node.name, policy, changes: described, drift: isDrift }, 'updated a node');
      const cause = isDrift ? `, which someone had removed, for policy ${policy}` : ` for policy ${policy}`;
      nodeEvent(context, node, isDrift ? 'DriftRepaired' : 'NodeUpdated', described.join(', ') + cause);

      const batch = gathered.get(policy) ?? { nodes: new Set<string>(), changes: new Set<string>() };
      gathered.set(policy, batch);
      batch.nodes.add(node.name);
      for (const line of described) batch.changes.add(line);
      queue.addAfter(policy, GATHER_MS);
    }
  };
}
