// `explain`: node by node, what keeps a workload off or lets it on.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { Pod, Workload } from '../../shared/api/workload.ts';
import { asksForNoPool, blocksOfDaemonSet, waitOf } from '../../shared/decide/advice/blocks.ts';
import { type Explanation, type Remedy, explainOn } from '../../shared/decide/advice/explain.ts';
import { clusterOf, reportedObservations } from '../../shared/decide/advice/inventory.ts';
import { describeNearestEntry } from '../../shared/decide/advice/nearest-entry.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { asDefaulted } from '../../shared/decide/injection/new-pod.ts';
import { asAdmitted } from '../../shared/decide/placement/next-pod.ts';
import { hasStatus } from '../../shared/kube/api-error.ts';
import { NOT_INSTALLED, openSession } from '../cluster/session.ts';
import { webhookFault } from '../doctor/probes.ts';
import type { ExplainFlags } from '../flags.ts';
import { print } from '../output/page.ts';
import { causeOf, describeDoubt, describeTolerations, flavorFaultsOf, placementNotes, soughtAmong } from './advice.ts';
import { CHOOSE_A_POOL, type Fix, fixesFor, flavorFix } from './fixes.ts';
import { type Report, VERDICTS, showExplanation } from './page.ts';
import { isPodOf, parseReference, readWorkload } from './reference.ts';
import { type Sight, lookAround } from './surroundings.ts';

export async function explain(text: string, flags: ExplainFlags): Promise<void> {
  const reference = parseReference(text);
  const { client, namespace: usual } = openSession(flags);
  const namespace = flags.namespace ?? usual;
  const { subject, isQueued } = await readWorkload(client, reference, namespace);
  const { inventory, isInstalled, unread } = await lookAround(client, namespace, (pod) => isPodOf(reference, pod));
  const nodes = inventory.nodes.filter(({ name }) => name === (flags.node ?? name));
  if (flags.node && nodes.length === 0 && !unread.includes('nodes')) throw new Error(`there is no node ${flags.node}`);

  const isOptedIn = inventory.namespaces.some(({ name, optedIn }) => name === namespace && optedIn);
  const fault = isInstalled && isOptedIn ? await webhookFault(client, namespace).catch(unlessRefused) : undefined;
  const cluster = clusterOf(inventory, { obstacle: ({ kind }) => (kind === 'DaemonSet' ? fault : undefined) });
  const pods = inventory.pods.filter(
    (pod) => pod.namespace === namespace && isPodOf(reference, pod) && !pod.finished && !pod.deleting,
  );
  const waiting = pods.filter(({ nodeName }) => !nodeName);
  const { workload: template, note } = asDefaulted(
    reference.kind === 'Pod' ? { ...subject, nodeName: '' } : subject,
    pods,
    cluster,
  );
  const workload = nextPod(template, waiting, cluster, fault === undefined);

  const observed = reportedObservations(inventory.policies);
  const occupied = new Set(pods.map(({ nodeName }) => nodeName));
  const model = cluster.scheduler();
  const explained = nodes
    .sort((a, b) => compareText(a.name, b.name))
    .map((node) => {
      const { reasons, ...rest } = explainOn(workload, node, cluster, observed);
      const misfit =
        workload === waiting[0] && rest.verdict !== 'RuledOut' ? model.crowdedOut(workload, node) : undefined;
      const more = misfit ? [`${misfit.reason} rules the node out for now`] : [];
      return { node: node.name, hasPod: occupied.has(node.name), reasons: [...reasons, ...more], ...rest };
    });
  const wait = waitOfAny(workload, cluster);
  const blocks = wait.lacksRoom ? [] : wait.blocks;
  const remedies = explained.flatMap(({ remedies }) => remedies);
  const sought = flags.node ? remedies : soughtAmong(remedies, blocks, workload, cluster);
  const mustChoose = sought.length === 0 && asksForNoPool(workload, blocks, cluster);
  const scheduler = waiting.find(({ unschedulable }) => unschedulable)?.unschedulable;
  const flavors = flavorFaultsOf(subject, waiting, cluster, isQueued);
  const report: Report = {
    workload: `${reference.kind} ${namespace}/${reference.name}`,
    pods: { bound: pods.length - waiting.length, waiting: waiting.length },
    cause: flavors[0] ? `${flavors[0].message}.` : causeOf(waiting, wait, cluster),
    protectedBy: cluster.protections(workload).map(({ policy }) => policy.name),
    notes: [
      !isInstalled && notInstalled(sought),
      reference.kind === 'Pod' && subject.nodeName && 'A bound pod never moves, so this is about a new one like it.',
      fault && `In this namespace, ${fault.message}.`,
      scheduler && `The scheduler says: ${scheduler.message}`,
      note,
      describeDoubt(workload, cluster),
      describeNearestEntry(workload, policiesInTheWay(remedies, workload, cluster), cluster),
      ...(unread.includes('nodes') ? [describeTolerations(workload)] : placementNotes(workload, pods, cluster)),
    ].flatMap((one) => one || []),
    unread,
    groups: grouped(explained),
    fixes: [
      ...flavors.map(flavorFix),
      ...(mustChoose ? [CHOOSE_A_POOL] : withinSight(fixesFor(sought, { workload, cluster }), { isInstalled, unread })),
    ],
  };
  print(flags.output, report, showExplanation);
}

function waitOfAny(workload: Workload, cluster: Cluster): ReturnType<typeof waitOf> {
  return workload.kind === 'Pod'
    ? waitOf(workload, cluster)
    : { blocks: blocksOfDaemonSet(workload, cluster), lacksRoom: false };
}

/** The policies whose taints keep the workload off. If none does and none protects it, any may have been meant for it. */
function policiesInTheWay(remedies: Remedy[], workload: Workload, cluster: Cluster): readonly Policy[] {
  const named = cluster.policies.valid.filter(({ name }) =>
    remedies.some((one) => one.to === 'protect' && one.policy === name),
  );
  return named.length > 0 || cluster.protections(workload).length > 0 ? named : cluster.policies.valid;
}

function notInstalled(sought: Remedy[]): string {
  const needsToleration = sought.some(({ to }) => to === 'writePolicy');
  return `${NOT_INSTALLED}.${needsToleration ? ' A toleration of your own will do, unless an operator reverts it.' : ''}`;
}

function withinSight(fixes: Fix[], { isInstalled, unread }: Omit<Sight, 'inventory'>): Fix[] {
  // Without the policies or the namespace, any advice could be wrong.
  if (unread.includes('policies') || unread.includes('namespaces')) return [];
  return isInstalled || fixes.length === 0 ? fixes : [{ advice: 'Install taintkeeper first.' }, ...fixes];
}

/** The probe only adds detail, and a person or an admission rule may not allow it. */
function unlessRefused(error: unknown): undefined {
  if (!hasStatus(error, 400, 403, 422)) throw error;
  return undefined;
}

/**
 * Returns a pod of the workload that waits to be scheduled. If none waits, returns a new pod as the webhook would
 * admit it.
 */
function nextPod(subject: Workload, [waiting]: Pod[], cluster: Cluster, isAdmitted: boolean): Workload {
  if (subject.kind === 'DaemonSet') return subject;
  if (waiting) return waiting;
  return isAdmitted ? asAdmitted(subject, cluster) : subject;
}

function grouped(explained: (Explanation & { node: string; hasPod: boolean })[]): Report['groups'] {
  const alike = groupBy(explained, ({ verdict, hasPod, reasons }) => [JSON.stringify([verdict, hasPod, reasons])]);
  const rank = ({ verdict }: Pick<Explanation, 'verdict'>): number => Object.keys(VERDICTS).indexOf(verdict);
  return [...alike.values()]
    .flatMap((group) =>
      group
        .slice(0, 1)
        .map(({ verdict, hasPod, reasons }) => ({ verdict, hasPod, reasons, nodes: group.map(({ node }) => node) })),
    )
    .sort((a, b) => rank(a) - rank(b) || Number(a.hasPod) - Number(b.hasPod) || b.nodes.length - a.nodes.length);
}
