// A cluster as a command sees it: lists taken once, and what the reconciler has said in the policies' status.
import type { Catalog } from '../../api/catalog.ts';
import { groupBy } from '../../api/group-by.ts';
import { NO_NEIGHBOURS, type Neighbours } from '../../api/neighbours.ts';
import type { StoredPolicy } from '../../api/policy/policy.ts';
import { OBSTACLE_REASONS, OUTCOME_REASONS, REFUSAL_REASONS } from '../../api/policy/reasons.ts';
import { type WorkloadStatus, entryKey, reportKey } from '../../api/policy/status.ts';
import type { WebhookConfiguration } from '../../api/webhook.ts';
import type { Pod } from '../../api/workload.ts';
import { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { NOTHING_OBSERVED, type Observations } from '../cluster/observations.ts';
import { type PodScope, isInScope } from '../cluster/pod-scope.ts';
import { PolicySet } from '../cluster/policy-set.ts';
import { type History, type Known, type Objects, type State, orNone } from '../cluster/state.ts';
import { hiddenFromWebhook } from '../injection/obstacles.ts';

export interface Inventory extends Objects {
  /** The namespaces whose pods were listed. */
  podScope: PodScope;
  policies: StoredPolicy[];
  webhook: WebhookConfiguration | undefined;
  /** Whether the ValidatingWebhookConfiguration exists. Undefined if that was not read. */
  hasValidatingWebhook?: boolean | undefined;
  /** The pods on the nodes of exclusive pools, where `pods` lacks some of them. */
  residents?: Known<Pod[]>;
  catalog?: Catalog;
  neighbours?: Neighbours;
}

function reportsIn(policies: readonly StoredPolicy[]): Map<string, WorkloadStatus> {
  const reports = policies.flatMap(({ status }) => status.workloads ?? []);
  const telling = reports.filter(({ obstacle, backingOff, reason }) => obstacle ?? backingOff ?? reason);
  return new Map(telling.map((one) => [reportKey(one), one]));
}

const isReportedUnenforced = ({ status }: StoredPolicy): boolean =>
  status.conditions?.some(({ reason }) => reason === 'ExclusiveNotEnforced') ?? false;

/** `probed` is what the command has found out by requests of its own. */
export function clusterOf(inventory: Inventory, probed: Partial<History> = {}): Cluster {
  const reports = reportsIn(inventory.policies);
  const obstacle: State['obstacle'] = (workload) => {
    const reported = reports.get(workloadKey(workload))?.obstacle;
    const reason = OBSTACLE_REASONS.find((known) => known === reported?.reason);
    const namespace = workload.kind === 'DaemonSet' ? cluster.state.namespaces.get(workload.namespace) : undefined;
    return (
      (namespace?.optedIn ? hiddenFromWebhook(inventory.webhook, namespace) : undefined) ??
      (reason && reported ? { reason, message: reported.message } : probed.obstacle?.(workload))
    );
  };
  const knowsPodsIn = (name: string): boolean => isInScope(name, inventory.podScope);
  const reported = inventory.policies.flatMap(({ status }) => status.workloads ?? []);
  const idle = new Set(
    reported.filter(({ desired, reason, wayIn }) => desired === 0 && wayIn === 'None' && !reason).map(reportKey),
  );
  const isIdle =
    probed.isIdle ??
    ((entry) => idle.has(entryKey(entry)) || inventory.catalog?.controllers.get(entryKey(entry))?.replicas === 0);
  const { residents, webhook, hasValidatingWebhook } = inventory;
  const byNode = groupBy(orNone(residents ?? []), ({ nodeName }) => [nodeName]);
  const cluster: Cluster = Cluster.of(inventory, new PolicySet(inventory.policies), {
    obstacle,
    knowsPodsIn,
    isIdle,
    residentsOn: residents && ((node) => (residents === 'unknown' ? residents : (byNode.get(node) ?? []))),
    ownNamespace: webhook?.webhooks[0]?.namespace,
    // Whoever may not read the configuration takes the reconciler's word for it.
    hasValidatingWebhook: () => hasValidatingWebhook ?? !inventory.policies.some(isReportedUnenforced),
    catalog: inventory.catalog,
    neighbours: (kind) => (inventory.neighbours ?? NO_NEIGHBOURS)[kind],
  });
  return cluster;
}

export function reportedObservations(policies: readonly StoredPolicy[]): Observations {
  const reports = reportsIn(policies);
  const problems = policies.flatMap(({ status }) => status.problems ?? []);
  return {
    ...NOTHING_OBSERVED,
    nodeFailure: (name) => problems.find(({ node, reason }) => node === name && reason === 'NodeWriteFailed')?.message,
    windowFailure(key, name) {
      const found = reports.get(key)?.backingOff?.find(({ node }) => node === name);
      const reason = [...OUTCOME_REASONS, ...REFUSAL_REASONS].find((known) => known === found?.reason);
      return found && reason && { reason, message: found.message };
    },
    isFighting: (daemonSet) => reports.get(workloadKey(daemonSet))?.reason === 'OperatorFight',
    releaseFailure(daemonSet) {
      const report = reports.get(workloadKey(daemonSet));
      return report?.reason === 'ReleaseFailed' ? report.message : undefined;
    },
    mergesTolerations: () => [...reports.values()].some(({ reason }) => reason === 'PodFrozen'),
    // A fight over a template leaves the workload covered. One over pods does not, and is listed first.
    replacedWorkloads: ({ status: { conditions = [], workloads = [] } }) =>
      conditions.some(({ status, reason }) => status === 'False' && reason === 'OperatorFight')
        ? workloads.filter(({ kind, reason }, i) => reason === 'OperatorFight' && (i === 0 || kind !== 'DaemonSet'))
        : [],
    nodeFight: ({ name }) => problems.find(({ node, reason }) => node === name && reason === 'NodeFight')?.message,
  };
}
