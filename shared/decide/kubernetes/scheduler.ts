// A model of the scheduler: may this pod go on this node? It has the filters, and neither scoring nor preemption.
import type { Node } from '../../api/node.ts';
import type { Workload } from '../../api/workload.ts';
import { cordon } from './filters/cordon.ts';
import type { Check, Misfit, Site } from './filters/filter.ts';
import { hostPorts } from './filters/host-ports.ts';
import { unselected } from './filters/node-affinity.ts';
import { otherOs } from './filters/os.ts';
import { PlacedPods } from './filters/placed-pods.ts';
import { podAffinity, podAntiAffinity } from './filters/pod-affinity.ts';
import { type Usage, absentResource, isCounted, scarceResource } from './filters/resources.ts';
import { untoleratedTaint } from './filters/taints.ts';
import { topologySpread } from './filters/topology-spread.ts';
import { unreachableVolume, volumeOf } from './filters/volumes.ts';

/** Why the pod could not run on the node, even if that were empty, larger and had no taint. */
export function ruledOut(workload: Workload, node: Node, site: Site): Misfit | undefined {
  return (
    unselected(workload, node) ??
    otherOs(workload, node) ??
    unreachableVolume(workload, node, site.catalog) ??
    absentResource(workload, node, site)
  );
}

/** Whether the pod could run on the node, if that were empty and had no taint. */
export const couldRunOn = (workload: Workload, node: Node, site: Site): boolean =>
  !(ruledOut(workload, node, site) ?? scarceResource(workload, node, site));

/** What keeps the pod off a node where it could run. */
export const closedTo = (workload: Workload, node: Node): Misfit | undefined =>
  cordon(workload, node) ?? untoleratedTaint(workload, node);

/** Why the model cannot tell whether the pod fits a node that passes every filter. */
export function doubtOf(workload: Workload, site: Site): string | undefined {
  const { constraints, requests, claims } = workload;
  if (constraints.scheduler) return `the scheduler ${constraints.scheduler} has rules of its own`;
  if (constraints.hasResourceClaims) return 'resource claims are not modelled';
  if (constraints.runtimeClass) return `the RuntimeClass ${constraints.runtimeClass} was not found`;
  const unlisted = Object.keys(requests).find((name) => requests[name] && !isCounted(name, workload, site));
  if (unlisted) return `no node lists the resource ${unlisted}`;
  const isUnknown = claims.some((claim) => !volumeOf(workload, claim, site.catalog));
  return isUnknown ? 'a volume claim is not bound yet, or its PersistentVolume was not read' : undefined;
}

/** The labels that tell the pods of a StatefulSet, or of an indexed Job, apart. */
const ORDINAL = /\/(pod-name|pod-index|job-completion-index)$/;
const likenesses = new WeakMap<Workload, string>();

/** All that the filters which count other pods read of a pod. Pods that are alike in it share their counts. */
function likenessOf(pod: Workload): string {
  let likeness = likenesses.get(pod);
  if (likeness === undefined) {
    const { kind, namespace, labels, constraints, nodeName, nodeSelector, nodeAffinity, imposed, tolerations } = pod;
    const shared = Object.entries(labels).filter(([key]) => !ORDINAL.test(key));
    likeness = JSON.stringify([
      kind,
      namespace,
      shared,
      constraints,
      constraints.spread && [nodeName, nodeSelector, nodeAffinity, imposed, tolerations],
    ]);
    likenesses.set(pod, likeness);
  }
  return likeness;
}

export class Scheduler {
  readonly site: Site;
  readonly #placed = new PlacedPods();
  readonly #checks = new Map<string, Check[]>();

  /** `pods` are those that are on a node already. */
  constructor(site: Site, pods: Iterable<[Workload, Node]> = []) {
    this.site = site;
    for (const [pod, node] of pods) this.place(pod, node);
  }

  place(pod: Workload, node: Node): void {
    this.#placed.note({ pod, node, sign: 1 });
  }

  remove(pod: Workload, node: Node): void {
    this.#placed.note({ pod, node, sign: -1 });
  }

  usageOn(node: Node): Usage {
    return this.#placed.on(node).usage;
  }

  /** The filters that depend on other pods. Resources come last, so a lack of them means that nothing else is wrong. */
  crowdedOut(pod: Workload, node: Node): Misfit | undefined {
    if (pod.constraints.scheduler) return undefined;
    for (const check of this.#checksOf(pod)) {
      const misfit = check(node);
      if (misfit) return misfit;
    }
    const scarce = scarceResource(pod, node, this.site, this.usageOn(node));
    return scarce === undefined
      ? undefined
      : { filter: 'Resources', reason: scarce === 'pods' ? 'the limit on pods' : `a lack of ${scarce}` };
  }

  #checksOf(pod: Workload): Check[] {
    const key = likenessOf(pod);
    let checks = this.#checks.get(key);
    if (!checks) {
      const filters = [hostPorts, topologySpread, podAffinity, podAntiAffinity];
      checks = filters.flatMap((filter) => filter(pod, this.#placed, this.site) ?? []);
      this.#checks.set(key, checks);
    }
    return checks;
  }
}
