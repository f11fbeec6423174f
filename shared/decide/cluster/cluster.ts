// A state and the policies together: what every decision is given.
import { isDeepStrictEqual } from 'node:util';
import type { Controller } from '../../api/controller.ts';
import { keyOf } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type WorkloadEntry, isNever } from '../../api/policy/workloads.ts';
import type { Taint } from '../../api/taints.ts';
import { type DaemonSet, type Pod, type Workload, isDaemon, isRunning } from '../../api/workload.ts';
import type { Site } from '../kubernetes/filters/filter.ts';
import { withImposedSelector } from '../kubernetes/namespace-defaults.ts';
import { Scheduler } from '../kubernetes/scheduler.ts';
import {
  isMadeBy,
  matches,
  matchesCurrentOrFormerTaint,
  ownerKey,
  perNodeReason,
  pointsTo,
  workloadKey,
} from './matching.ts';
import { Memo } from './memo.ts';
import { type PodScope, podsForStatus, podsToEnforce } from './pod-scope.ts';
import type { PolicySet, Protection } from './policy-set.ts';
import { type Background, type Known, type Objects, type State, knownPods, orNone, snapshot, where } from './state.ts';

const sameItems = <T>(a: readonly T[], b: readonly T[]): boolean =>
  a.length === b.length && a.every((item, i) => item === b[i]);

export class Cluster {
  readonly state: State;
  readonly policies: PolicySet;
  /** For results that are costly and often asked for, such as a node's plan. */
  readonly memo: Memo<Cluster>;
  readonly site: Site;

  constructor(state: State, policies: PolicySet) {
    this.memo = new Memo<Cluster>(state, this);
    this.state = this.memo.state;
    this.policies = policies;
    this.site = {
      nodes: () => this.state.nodes.values(),
      namespace: (name) => this.state.namespaces.get(name),
      lists: (resource) => this.memo.derive(listedResources, this, isDeepStrictEqual).has(resource),
      catalog: state.catalog,
    };
  }

  /** The view of a command, a preview or the webhook. Only the reconciler's own view changes while it is read. */
  static of(objects: Partial<Objects>, policies: PolicySet, background?: Background): Cluster {
    return new Cluster(snapshot(objects, background), policies);
  }

  /** The policies in force that protect the workload, oldest first. */
  protections(workload: Workload): Protection[] {
    const namespace = this.state.namespaces.get(workload.namespace);
    return namespace ? this.policies.protections(workload, namespace) : [];
  }

  /** Whether a policy in force lets the workload past the taint. */
  letsPass(workload: Workload, taint: Taint): boolean {
    return this.protections(workload).some(({ policy }) => matchesCurrentOrFormerTaint(policy, taint));
  }

  isPerNode(pod: Pod): boolean {
    const entries = this.protections(pod).flatMap((protection) => protection.entries);
    return perNodeReason(pod, entries) !== undefined;
  }

  /** Unlike `protections`, this also answers for a policy that is not in force. */
  protects(policy: Policy, workload: Workload): boolean {
    const entries = this.entriesFor(policy, workload);
    return entries.length > 0 && !entries.some(isNever);
  }

  /** Whether the policy keeps the workload off its nodes, by `placement: Never`. */
  bans(policy: Policy, workload: Workload): boolean {
    return policy.workloads.some(isNever) && this.entriesFor(policy, workload).some(isNever);
  }

  /** The entries of the policy's `workloads` that match the workload. */
  entriesFor(policy: Policy, workload: Workload): WorkloadEntry[] {
    const namespace = this.state.namespaces.get(workload.namespace);
    return namespace ? policy.workloads.filter((entry) => pointsTo(entry, namespace) && matches(entry, workload)) : [];
  }

  /** The protected DaemonSets, each with the node selector that its namespace imposes. */
  daemonSetsOf(policy: Policy): DaemonSet[] {
    return this.memo.derive(daemonSetsOf, policy, sameItems);
  }

  /** The DaemonSet with the node selector that its namespace imposes. */
  inItsNamespace(daemonSet: DaemonSet): DaemonSet {
    return this.memo.derive(inItsNamespace, daemonSet, isDeepStrictEqual);
  }

  /** A model of the scheduler, with these pods on their nodes. A pod that is terminating is about to make room. */
  scheduler(pods: readonly Pod[] = knownPods(this.state)): Scheduler {
    const placed = pods.flatMap((pod): [Pod, Node][] => {
      const node = !pod.finished && !pod.deleting && this.state.nodes.get(pod.nodeName);
      return node ? [[pod, node]] : [];
    });
    return new Scheduler(this.site, placed);
  }

  /** Undefined if it was not read. A Job comes before its CronJob. */
  controllerOf(pod: Pod): Controller | undefined {
    const { controllers } = this.state.catalog;
    return controllers.get(ownerKey(pod)) ?? controllers.get(workloadKey(pod));
  }

  knowsPods(scope: PodScope): boolean {
    const namespaces = scope === 'everywhere' ? this.state.namespaces.values().map(({ name }) => name) : [...scope];
    return namespaces.every((name) => this.state.knowsPodsIn(name));
  }

  /** The pods that the policy's status depends on. */
  scopeOf(policy: Policy): PodScope {
    return this.memo.derive(scopeOf, policy);
  }

  /** Whether the pods that the policy protects have all been listed. */
  knowsPodsOf(policy: Policy): boolean {
    return this.memo.derive(knowsPodsOf, policy);
  }

  protectedPods(policy: Policy): Known<Pod[]> {
    return this.#podsOf(policy, this.memo.derive(protectedBy, policy));
  }

  /** The DaemonSets, and the pods that are known, that the policy bans. */
  banned(policy: Policy): { daemonSets: DaemonSet[]; pods: readonly Pod[] } {
    if (!policy.workloads.some(isNever)) return { daemonSets: [], pods: [] };
    return {
      daemonSets: where(this.state.daemonSets, (one) => !one.deleting && this.bans(policy, one)),
      pods: orNone(this.#podsOf(policy, this.memo.derive(bannedBy, policy))),
    };
  }

  #podsOf(policy: Policy, lens: (pod: Pod) => Pod | undefined): Known<Pod[]> {
    // The pods may yet appear in a namespace that is not there now.
    if (!this.memo.read(() => this.knowsPodsOf(policy), { kind: 'Pod', lens })) return 'unknown';
    return [...namespacesOf(policy, this)].flatMap((name) => orNone(this.state.podsIn(name, lens)).filter(lens));
  }

  /** The pods that the policy protects, and that are running or starting on the node. */
  protectedPodsOn(policy: Policy, node: string): Known<Pod[]> {
    const lens = this.memo.derive(protectedBy, policy);
    if (!this.knowsPodsOf(policy)) return 'unknown';
    return this.state.knownPodsOn(node, lens).filter((pod) => isRunning(pod) && lens(pod));
  }

  daemonSetOf(pod: Pod): DaemonSet | undefined {
    return isDaemon(pod) ? this.state.daemonSets.get(keyOf({ ...pod.owner, namespace: pod.namespace })) : undefined;
  }

  /** The DaemonSet's pods that are on the node or were made for it, in any phase. */
  daemonPods(daemonSet: DaemonSet, node: string): Known<Pod[]> {
    const lens = this.memo.derive(madeBy, daemonSet);
    return this.state.knowsPodsIn(daemonSet.namespace) ? this.state.knownPodsOn(node, lens).filter(lens) : 'unknown';
  }
}

export const protectedBy = (policy: Policy, cluster: Cluster) => (pod: Pod) =>
  cluster.protects(policy, pod) ? pod : undefined;

const bannedBy = (policy: Policy, cluster: Cluster) => (pod: Pod) => (cluster.bans(policy, pod) ? pod : undefined);

const madeBy = (daemonSet: DaemonSet) => (pod: Pod) => (isMadeBy(daemonSet, pod) ? pod : undefined);

function listedResources({ state }: Cluster): Set<string> {
  const namesOn = ({ allocatable }: Node): string[] => Object.keys(allocatable);
  return new Set(state.nodes.values(namesOn).flatMap(namesOn));
}

function daemonSetsOf(policy: Policy, cluster: Cluster): DaemonSet[] {
  const found = where(cluster.state.daemonSets, (one) => !one.deleting && cluster.protects(policy, one));
  return found.map((one) => cluster.inItsNamespace(one));
}

function inItsNamespace(daemonSet: DaemonSet, { state }: Cluster): DaemonSet {
  const namespace = state.namespaces.get(daemonSet.namespace);
  if (!namespace?.imposedSelector) return daemonSet;
  return withImposedSelector(daemonSet, orNone(state.podsIn(namespace.name)).filter(madeBy(daemonSet)), namespace);
}

function scopeOf(policy: Policy, { state, policies }: Cluster): PodScope {
  const [namespaces, daemonSets] = [state.namespaces.values(), state.daemonSets.values()];
  return podsForStatus([policy], { policies: policies.valid, namespaces, daemonSets });
}

const NOTHING = (): undefined => undefined;

/** The namespaces matter only for the pods in them, so one that comes or goes empty changes nothing. */
const namespacesOf = (policy: Policy, { state }: Cluster): ReadonlySet<string> =>
  podsToEnforce([policy], state.namespaces.values(NOTHING));

const knowsPodsOf = (policy: Policy, cluster: Cluster): boolean => cluster.knowsPods(namespacesOf(policy, cluster));
