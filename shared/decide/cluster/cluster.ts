// A state and the policies together: what every decision is given.
import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../../api/policy/policy.ts';
import type { WorkloadEntry } from '../../api/policy/workloads.ts';
import { type DaemonSet, type Pod, type Workload, isDaemon, isLive } from '../../api/workload.ts';
import { withImposedSelector } from '../kubernetes/namespace-defaults.ts';
import { matches, pointsTo } from './matching.ts';
import { Memo } from './memo.ts';
import { type PodScope, podsForStatus, podsToEnforce } from './pod-scope.ts';
import type { PolicySet, Protection } from './policy-set.ts';
import type { Known, State } from './state.ts';

const sameItems = <T>(a: readonly T[], b: readonly T[]): boolean =>
  a.length === b.length && a.every((item, i) => item === b[i]);

export class Cluster {
  readonly state: State;
  readonly policies: PolicySet;
  /** For results that are costly and often asked for, such as a node's plan. */
  readonly memo: Memo<Cluster>;

  constructor(state: State, policies: PolicySet) {
    this.memo = new Memo<Cluster>(state, this);
    this.state = this.memo.state;
    this.policies = policies;
  }

  /** The policies in force that protect the workload, oldest first. */
  protections(workload: Workload): Protection[] {
    const namespace = this.state.namespaces.get(workload.namespace);
    return namespace ? this.policies.protections(workload, namespace) : [];
  }

  /** Unlike `protections`, this also answers for a policy that is not in force. */
  protects(policy: Policy, workload: Workload): boolean {
    return this.entriesFor(policy, workload).length > 0;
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
    const lists = [...podsToEnforce([policy], this.state.namespaces.values())].map((name) => this.state.podsIn(name));
    if (!lists.every((pods) => pods !== 'unknown')) return 'unknown';
    return lists.flat().filter((pod) => this.protects(policy, pod));
  }

  /** The pods that the policy protects, and that are running or starting on the node. */
  protectedPodsOn(policy: Policy, node: string): Known<Pod[]> {
    if (!this.knowsPodsOf(policy)) return 'unknown';
    return this.state.knownPodsOn(node).filter((pod) => pod.nodeName && isLive(pod) && this.protects(policy, pod));
  }

  /** The DaemonSet's pods that are on the node or were made for it, in any phase. */
  daemonPods({ namespace, name }: Pick<DaemonSet, 'namespace' | 'name'>, node: string): Known<Pod[]> {
    if (!this.state.knowsPodsIn(namespace)) return 'unknown';
    return this.state
      .knownPodsOn(node)
      .filter((pod) => isDaemon(pod) && pod.owner.name === name && pod.namespace === namespace);
  }
}

function daemonSetsOf(policy: Policy, cluster: Cluster): DaemonSet[] {
  return cluster.state.daemonSets
    .values()
    .filter((one) => !one.deleting && cluster.protects(policy, one))
    .map((one) => cluster.inItsNamespace(one));
}

function inItsNamespace(daemonSet: DaemonSet, { state }: Cluster): DaemonSet {
  const namespace = state.namespaces.get(daemonSet.namespace);
  if (!namespace?.imposedSelector) return daemonSet;
  const pods = state.podsIn(namespace.name);
  const own = pods === 'unknown' ? [] : pods.filter((pod) => isDaemon(pod) && pod.owner.name === daemonSet.name);
  return withImposedSelector(daemonSet, own, namespace);
}

function scopeOf(policy: Policy, { state, policies }: Cluster): PodScope {
  const [namespaces, daemonSets] = [state.namespaces.values(), state.daemonSets.values()];
  return podsForStatus([policy], { policies: policies.valid, namespaces, daemonSets });
}

function knowsPodsOf(policy: Policy, cluster: Cluster): boolean {
  return cluster.knowsPods(podsToEnforce([policy], cluster.state.namespaces.values()));
}
