// A cluster as plain objects, for tests of pure decisions.
import { nodePoolSchema } from '../../shared/api/neighbours.ts';
import { parsePolicy } from '../../shared/api/policy/policy.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { NOTHING_OBSERVED } from '../../shared/decide/cluster/observations.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { snapshot } from '../../shared/decide/cluster/state.ts';
import { settled } from '../../shared/decide/forecast/preview.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { desiredNode } from '../../shared/decide/nodes/update.ts';
import { statusOf } from '../../shared/decide/status/status.ts';
import { DAEMON_SETS, NAMESPACES, NODES, PODS } from '../../shared/kube/resources.ts';

export const namespace = (name, optedIn = true) => ({
  kind: 'Namespace',
  metadata: { name, labels: optedIn ? { 'taintkeeper.dev/inject': 'enabled' } : {} },
});

export const withMeta = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });

export function clusterOf(objects) {
  const all = (kind, parse) => objects.filter((object) => object.kind === kind).map(parse);
  const state = snapshot(
    {
      nodes: all('Node', NODES.parse),
      namespaces: all('Namespace', NAMESPACES.parse),
      daemonSets: all('DaemonSet', DAEMON_SETS.parse),
      pods: all('Pod', PODS.parse),
    },
    { neighbours: (kind) => (kind === 'nodePools' ? all('NodePool', (one) => nodePoolSchema.parse(one)) : []) },
  );
  return new Cluster(state, new PolicySet(all('TaintPolicy', parsePolicy)));
}

/** A parsed node after the reconciler's write. */
export const reconciled = (node, objects) => desiredNode(node, clusterOf(objects), { step: 'plan' });

/** The cluster once the reconciler is done with these objects. */
export const settledOf = (objects) => complete(settled(clusterOf(objects)));

/** The same cluster, once the reconciler is done with other policies. */
export const settledUnder = ({ state }, policies) =>
  complete(settled(new Cluster(state, new PolicySet(policies.map(parsePolicy)))));

export function statusIn(cluster, name, of = statusOf) {
  return complete(
    of(cluster.policies.get(name), cluster, { observed: NOTHING_OBSERVED, before: {}, now: '2030-01-01T00:00:00Z' }),
  );
}
