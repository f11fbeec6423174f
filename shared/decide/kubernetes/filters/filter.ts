// What the files of this folder share. Each models one of the scheduler's filters, and scheduler.ts puts them together.
import type { Catalog } from '../../../api/catalog.ts';
import type { Namespace, Node } from '../../../api/node.ts';

/** Why a pod cannot go on a node. */
export interface Misfit {
  filter:
    | 'NodeAffinity'
    | 'OS'
    | 'Volumes'
    | 'AbsentResource'
    | 'Cordon'
    | 'Taints'
    | 'Resources'
    | 'HostPorts'
    | 'TopologySpread'
    | 'PodAffinity'
    /** Not the scheduler's: an exclusive pool refuses the pod when it is created. */
    | 'Admission';
  /** It completes the sentence "... rules the node out". */
  reason: string;
}

/** One filter, prepared for one pod. It stays right while pods are placed and removed. */
export type Check = (node: Node) => Misfit | undefined;

/** The cluster without its pods. */
export interface Site {
  nodes(): readonly Node[];
  namespace(name: string): Namespace | undefined;
  /** Whether any node lists the resource. */
  lists(resource: string): boolean;
  catalog: Catalog;
}
