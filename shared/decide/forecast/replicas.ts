// The pods that the cluster's controllers would make if every pod were deleted.
import { maxOf } from '../../api/amounts.ts';
import type { Controller } from '../../api/controller.ts';
import { groupBy } from '../../api/group-by.ts';
import { inNameOrder } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import {
  type DaemonSet,
  type Pod,
  type Workload,
  isDaemon,
  isLive,
  isRunning,
  revisionOf,
} from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isMadeBy, workloadKey } from '../cluster/matching.ts';
import { knownPods, orNone } from '../cluster/state.ts';
import { asRequested } from '../injection/new-pod.ts';
import { withRuntimeClass } from '../kubernetes/filters/runtime-class.ts';
import { ruledOut } from '../kubernetes/scheduler.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { refuserOf } from '../nodes/exclusive-pools.ts';
import { asAdmitted } from '../placement/next-pod.ts';
import { entryTo, isEntered } from '../windows/entry.ts';
import { type Misfits, type Reach, reachOf } from './reach.ts';
import { placementOf, podsFrom } from './templates.ts';

/** One pod that a controller is to have, before admission. */
export interface PodRequest {
  /** The `workloadKey`. */
  key: string;
  pod: Pod;
  /** The node that the pod which it replaces runs on. */
  home: string;
}

/** One pod after admission, with the nodes that it may use. */
export interface Replica {
  key: string;
  /** What is counted: the workload, or for a DaemonSet, the workload on one node. */
  unit: string;
  /** The same in every forecast, so that two forecasts make the same choices wherever nothing has changed. */
  id: string;
  next: Workload;
  reach: Pick<Reach, 'open' | 'byPreference' | 'byWindow' | 'misfits'> & Partial<Reach>;
  /** The node that it runs on now, if it could stay there. */
  home: Node | undefined;
}

const isReplaced = (pod: Pod): boolean => isLive(pod) && !isDaemon(pod) && !pod.isGated;

/** A pod shows what every admission plugin adds, so it is a better guide to its successor than its template is. */
export function* requestsIn(cluster: Cluster, applied: ReadonlyMap<string, Controller>): Steps<PodRequest[]> {
  const pods = yield* flatMapInSteps(knownPods(cluster.state), (pod) =>
    isReplaced(pod) ? { pod, key: workloadKey(pod) } : [],
  );
  const groups: Map<string, typeof pods> = groupBy(pods, ({ key }) => [key]);
  for (const key of [...applied.keys(), ...cluster.state.catalog.controllers.keys()])
    if (!groups.has(key)) groups.set(key, []);
  return yield* flatMapInSteps(groups, ([key, group]) => {
    const running = group.map(({ pod }) => pod).sort(inNameOrder);
    const controller = applied.get(key);
    return controller
      ? fromTemplate(key, controller, running, cluster)
      : [...fromPods(key, running, cluster), ...refusedOf(key, running, cluster)];
  });
}

/** The pods that a controller wants and an exclusive pool refuses. They come at once if a change ends the refusal. */
function refusedOf(key: string, pods: readonly Pod[], cluster: Cluster): PodRequest[] {
  const controller = cluster.state.catalog.controllers.get(key);
  if (cluster.policies.exclusive.length === 0 || !controller || (controller.replicas ?? 0) <= pods.length) return [];
  const missing = fromTemplate(key, controller, pods, cluster).slice(pods.length);
  return missing.filter(({ pod }) => refuserOf(admittedIn(pod, cluster), cluster));
}

function fromPods(key: string, pods: readonly Pod[], cluster: Cluster): PodRequest[] {
  const template = pods[0] && cluster.controllerOf(pods[0])?.template;
  // Most pods of a workload are alike, and are then admitted only once.
  const alike = new Map<string, Pod>();
  return pods.map((pod) => {
    const shape = JSON.stringify([placementOf(pod), pod.tolerations, pod.injected]);
    const requested = alike.get(shape) ?? {
      ...asRequested(pod),
      nodeName: template?.nodeName ?? '',
      requests: maxOf([pod.requests, template?.requests]),
    };
    alike.set(shape, requested);
    return { key, pod: requested, home: pod.nodeName };
  });
}

function fromTemplate(key: string, controller: Controller, pods: readonly Pod[], cluster: Cluster): PodRequest[] {
  const podAt = podsFrom(controller, pods, cluster);
  return Array.from({ length: controller.replicas ?? Math.max(pods.length, 1) }, (_, i) => ({
    key,
    pod: podAt(i),
    home: '',
  }));
}

/** Another API group's DaemonSet chooses nodes from its own template, which has none of our tolerations. */
function admit(pod: Pod, cluster: Cluster): Pod {
  const admitted = asAdmitted(pod, cluster);
  return pod.owner.kind === 'DaemonSet'
    ? { ...pod, nodeAffinity: admitted.nodeAffinity, steered: admitted.steered }
    : admitted;
}

export const admittedIn = (pod: Pod, cluster: Cluster): Pod => cluster.memo.derive(admit, pod);

export function* replicasOf(requests: readonly PodRequest[], cluster: Cluster): Steps<(Replica & { reach: Reach })[]> {
  const replicas: (Replica & { reach: Reach })[] = [];
  let last: { next: Pod; reach: Reach } | undefined;
  let ordinal = 0;
  for (const [i, { key, pod, home }] of requests.entries()) {
    const next = admittedIn(pod, cluster);
    if (next !== last?.next) last = { next, reach: yield* reachOf(next, cluster) };
    ordinal = key === requests[i - 1]?.key ? ordinal + 1 : 0;
    const node = last.reach.lasting.has(home) ? cluster.state.nodes.get(home) : undefined;
    replicas.push({ key, unit: key, id: `${key} ${ordinal}`, ...last, home: node });
    if (i % 100 === 0) yield;
  }
  return replicas;
}

/** What the DaemonSet's pods are made from, and with what only its running pods show. */
export function daemonPodOf(daemonSet: DaemonSet, cluster: Cluster): DaemonSet {
  const classed = withRuntimeClass(cluster.inItsNamespace(daemonSet), cluster.state.catalog);
  const sample = orNone(cluster.state.podsIn(daemonSet.namespace)).find((pod) => isMadeBy(daemonSet, pod));
  if (!sample) return classed;
  // A LimitRange or another webhook may add to the requests, and a PriorityClass is resolved only in a pod.
  const requests = maxOf([
    classed.requests,
    revisionOf(sample) === revisionOf(daemonSet) ? sample.requests : undefined,
  ]);
  return { ...classed, requests, constraints: { ...classed.constraints, priority: sample.constraints.priority } };
}

export const runsOn = (daemonSet: DaemonSet, { name }: Pick<Node, 'name'>, cluster: Cluster): boolean =>
  orNone(cluster.daemonPods(daemonSet, name)).some(isRunning);

const NO_MISFITS: Misfits = new Map();

/** A pod for each node that the DaemonSet controller would make one for. */
export function* daemonReplicasIn(cluster: Cluster): Steps<Replica[]> {
  const all: Replica[][] = [];
  for (const stored of cluster.state.daemonSets.values().filter(({ deleting }) => !deleting)) {
    const [key, template, next] = [workloadKey(stored), cluster.inItsNamespace(stored), daemonPodOf(stored, cluster)];
    const replicas = yield* flatMapInSteps(cluster.state.nodes.values(), (node): Replica | [] => {
      const entry = entryTo(template, node, cluster);
      if (!isEntered(entry)) return [];
      const misfit = ruledOut(next, node, cluster.site);
      const [open, byWindow] = misfit ? [[], []] : entry === 'Open' ? [[node], []] : [[], [node]];
      const misfits = misfit ? new Map([[misfit.reason, { ...misfit, nodes: 1 }]]) : NO_MISFITS;
      const unit = unitOf(key, node.name);
      return {
        key,
        unit,
        id: unit,
        next,
        reach: { open, byPreference: [open], byWindow, misfits },
        home: runsOn(stored, node, cluster) ? node : undefined,
      };
    });
    all.push(replicas);
  }
  return all.flat();
}

export const unitOf = (key: string, node: string): string => `${key} on ${node}`;

/** The pods that nothing replaces and that stay where they are: mirror pods, and daemon pods whose DaemonSet is not known. */
export function fixedPodsIn(cluster: Cluster): Pod[] {
  const isFixed = (pod: Pod): boolean => pod.owner.kind === 'Node' || (isDaemon(pod) && !cluster.daemonSetOf(pod));
  return knownPods(cluster.state).filter(isFixed);
}
