// A state that is made from plain lists, and never changes.
import { groupBy } from '../../api/group-by.ts';
import { type Meta, keyOf } from '../../api/meta.ts';
import type { Namespace, Node } from '../../api/node.ts';
import type { DaemonSet, Pod } from '../../api/workload.ts';
import { type Lookup, type State, nodesOf } from './state.ts';

export interface Objects {
  nodes: readonly Node[];
  namespaces: readonly Namespace[];
  daemonSets: readonly DaemonSet[];
  pods: readonly Pod[];
}

/** What the lists alone do not tell. By default the pods are complete, and nothing has gone wrong. */
export type Background = Pick<State, 'knowsPodsIn' | 'obstacle' | 'gateProgress' | 'wasFoundOpen'>;

export function snapshot(
  { nodes = [], namespaces = [], daemonSets = [], pods = [] }: Partial<Objects>,
  {
    knowsPodsIn = () => true,
    obstacle = () => undefined,
    gateProgress = () => 'Settling',
    wasFoundOpen = () => false,
  }: Partial<Background> = {},
): State {
  const byNamespace = groupBy(pods, (pod) => [pod.namespace]);
  const byNode = groupBy(pods, nodesOf);
  return {
    nodes: lookupOf(nodes),
    namespaces: lookupOf(namespaces),
    daemonSets: lookupOf(daemonSets),
    knowsPodsIn,
    podsIn: (namespace) => (knowsPodsIn(namespace) ? (byNamespace.get(namespace) ?? []) : 'unknown'),
    knownPodsOn: (node) => byNode.get(node) ?? [],
    obstacle,
    gateProgress,
    wasFoundOpen,
    revision: () => undefined,
  };
}

function lookupOf<T extends Meta>(objects: readonly T[]): Lookup<T> {
  const byKey = new Map(objects.map((object) => [keyOf(object), object]));
  return { get: (key) => byKey.get(key), values: () => objects };
}

/** The pods of every namespace whose pods are known. */
export function knownPods(state: State): Pod[] {
  return state.namespaces.values().flatMap(({ name }) => {
    const pods = state.podsIn(name);
    return pods === 'unknown' ? [] : pods;
  });
}
