// The objects that decisions read. The reconciler supplies its caches, and a command supplies lists that it took once.
import type { Namespace, Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import type { DaemonSet, Pod, Workload } from '../../api/workload.ts';

export interface Lookup<T> {
  get(key: string): T | undefined;
  values(): readonly T[];
}

/** Every method must return the same object, or the same array, for as long as its answer has not changed. */
export interface State {
  nodes: Lookup<Node>;
  namespaces: Lookup<Namespace>;
  daemonSets: Lookup<DaemonSet>;
  /** Pods are watched or listed only where they matter, as `pod-scope.ts` decides. */
  knowsPodsIn: (namespace: string) => boolean;
  podsIn(namespace: string): Known<readonly Pod[]>;
  /**
   * The pods that `nodesOf` files under this node, from the namespaces whose pods are known. An empty list therefore
   * does not show that a workload has no pod there: ask `Cluster`, which can answer 'unknown'.
   */
  knownPodsOn(node: string): readonly Pod[];
  /** What went wrong at the last attempt to give this workload a toleration. */
  obstacle: (workload: Workload) => Why<ObstacleReason> | undefined;
  gateProgress: (policy: Policy, node: Node) => GateProgress;
  /** Whether the gate has been open on the node since before the reconciler started, without its tests having held. */
  wasFoundOpen: (policy: Policy, node: Node) => boolean;
  /** A number that changes whenever any of the answers above may have. Undefined for a state that never changes. */
  revision(): number | undefined;
}

/**
 * How far a gate's tests can be trusted, if they hold. 'Settling': they have not held for `stableSeconds` yet, so the gate
 * stays as it is. 'Unproven': the same on a node that has just registered or rebooted, where the gate is closed meanwhile.
 */
export type GateProgress = 'Unproven' | 'Settling' | 'Stable';

/** An answer about pods, or 'unknown' while those pods have not been listed. */
export type Known<T> = T | 'unknown';

/** The name under which `knownPodsOn` finds the pods that are not bound to a node yet. */
export const UNSCHEDULED = '';

/** A daemon pod that is not bound yet is also filed under the node that it was made for. */
export function nodesOf({ nodeName, target }: Pod): string[] {
  if (nodeName) return [nodeName];
  return target ? [UNSCHEDULED, target] : [UNSCHEDULED];
}
