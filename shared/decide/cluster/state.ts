// The objects that decisions read. The reconciler supplies its caches, and everyone else a snapshot of plain lists.
import { type Catalog, NOTHING_READ } from '../../api/catalog.ts';
import { groupBy } from '../../api/group-by.ts';
import { type Meta, keyOf } from '../../api/meta.ts';
import { DEFAULT_NAMESPACE } from '../../api/names.ts';
import { NO_NEIGHBOURS, type Neighbours } from '../../api/neighbours.ts';
import type { Namespace, Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import type { WorkloadEntry } from '../../api/policy/workloads.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';

/**
 * All that a reader takes from each object, or undefined if it passes the object over. A change that leaves this view
 * equal cannot alter what the reader works out, and so does not wake it. With no lens, it takes the whole object.
 */
export type Lens<T> = (object: T) => unknown;

export interface Lookup<T> {
  get(key: string, lens?: Lens<T>): T | undefined;
  values(lens?: Lens<T>): readonly T[];
}

/** The objects that pass the test. The others are of no interest to the reader. */
export function where<T>(lookup: Lookup<T>, test: (object: T) => unknown): T[] {
  return lookup.values((object) => (test(object) ? object : undefined)).filter(test);
}

/** What the objects do not show, and a running reconciler has found out. Nobody else guesses it. */
export interface History {
  /** What went wrong at the last attempt to give this workload a toleration. */
  obstacle: (workload: Workload) => Why<ObstacleReason> | undefined;
  gateProgress: (policy: Policy, node: Node) => GateProgress | undefined;
  /** Whether the entry names a workload that exists and wants no pods, such as a Deployment that is scaled to zero. */
  isIdle: (entry: WorkloadEntry) => boolean;
}

/**
 * 'Stable': the gate's tests have held for `stableSeconds`. 'Unproven': the node has just rebooted, so they may be out of
 * date. 'FoundOpen': the gate was open when this leader started, and they have not held since.
 */
export type GateProgress = 'Stable' | 'Unproven' | 'FoundOpen';

/** Every method must return the same object, or the same array, for as long as its answer has not changed. */
export interface State extends History {
  nodes: Lookup<Node>;
  namespaces: Lookup<Namespace>;
  daemonSets: Lookup<DaemonSet>;
  catalog: Catalog;
  neighbours: <K extends keyof Neighbours>(kind: K) => Neighbours[K];
  /** Pods are watched or listed only where they matter, as `pod-scope.ts` decides. */
  knowsPodsIn: (namespace: string) => boolean;
  podsIn(namespace: string, lens?: Lens<Pod>): Known<readonly Pod[]>;
  /**
   * The pods that `nodesOf` files under this node, from the namespaces whose pods are known. An empty list therefore
   * does not show that a workload has no pod there: ask `Cluster`, which can answer 'unknown'.
   */
  knownPodsOn(node: string, lens?: Lens<Pod>): readonly Pod[];
  /** The pods of all namespaces that are on a node of an exclusive pool. For `UNSCHEDULED`, those that were steered away. */
  residentsOn: (node: string) => Known<readonly Pod[]>;
  /** The namespace in which taintkeeper is installed. */
  ownNamespace: string;
  /** Whether the validating webhook is configured. Undefined if that is not known. */
  hasValidatingWebhook: () => boolean | undefined;
  /** A number that changes whenever any of the answers above may have. Undefined for a state that never changes. */
  revision(): number | undefined;
}

/** An answer about pods, or 'unknown' while those pods have not been listed. */
export type Known<T> = T | 'unknown';

export const orNone = <T>(items: Known<readonly T[]>): readonly T[] => (items === 'unknown' ? [] : items);

/** The name under which `knownPodsOn` finds the pods that are not bound to a node yet. */
export const UNSCHEDULED = '';

/** A daemon pod that is not bound yet is also filed under the node that it was made for. */
export function nodesOf({ nodeName, target }: Pod): string[] {
  if (nodeName) return [nodeName];
  return target ? [UNSCHEDULED, target] : [UNSCHEDULED];
}

/** The pods of every namespace whose pods are known. */
export function knownPods(state: State): Pod[] {
  return state.namespaces.values().flatMap(({ name }) => orNone(state.podsIn(name)));
}

export interface Objects {
  nodes: readonly Node[];
  namespaces: readonly Namespace[];
  daemonSets: readonly DaemonSet[];
  pods: readonly Pod[];
}

/** What plain lists do not tell. By default the pods are complete, and there is no history. */
export type Background = Partial<
  History &
    Pick<State, 'knowsPodsIn' | 'catalog' | 'neighbours' | 'residentsOn' | 'ownNamespace' | 'hasValidatingWebhook'>
>;

export function snapshot(
  { nodes = [], namespaces = [], daemonSets = [], pods = [] }: Partial<Objects>,
  {
    knowsPodsIn = () => true,
    catalog = NOTHING_READ,
    neighbours = (kind) => NO_NEIGHBOURS[kind],
    obstacle = () => undefined,
    gateProgress = () => undefined,
    isIdle = () => false,
    residentsOn,
    ownNamespace = DEFAULT_NAMESPACE,
    hasValidatingWebhook = () => undefined,
  }: Background = {},
): State {
  const [byNamespace, byNode] = [groupBy(pods, (pod) => [pod.namespace]), groupBy(pods, nodesOf)];
  return {
    nodes: lookupOf(nodes),
    namespaces: lookupOf(namespaces),
    daemonSets: lookupOf(daemonSets),
    catalog,
    neighbours,
    knowsPodsIn,
    podsIn: (namespace) => (knowsPodsIn(namespace) ? (byNamespace.get(namespace) ?? []) : 'unknown'),
    knownPodsOn: (node) => byNode.get(node) ?? [],
    residentsOn: residentsOn ?? ((node) => byNode.get(node) ?? []),
    ownNamespace,
    hasValidatingWebhook,
    obstacle,
    gateProgress,
    isIdle,
    revision: () => undefined,
  };
}

function lookupOf<T extends Meta>(objects: readonly T[]): Lookup<T> {
  const byKey = new Map(objects.map((object) => [keyOf(object), object]));
  return { get: (key) => byKey.get(key), values: () => objects };
}
