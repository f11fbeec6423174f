// `explain`: node by node, what keeps a workload off or lets it on.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import type { Pod, Workload } from '../../shared/api/workload.ts';
import { asAdmitted } from '../../shared/decide/admission/new-pod.ts';
import { misplacementOf } from '../../shared/decide/placement/misplaced.ts';
import { requirers, steeringFault } from '../../shared/decide/placement/pool.ts';
import { type Explanation, type Remedy, explainOn } from '../../shared/decide/reports/explain.ts';
import { withDefaultTolerations, withImposedSelector } from '../../shared/decide/scheduling/namespace-defaults.ts';
import type { Cluster } from '../../shared/decide/state/cluster.ts';
import { clusterOf, reportedObservations } from '../../shared/decide/state/inventory.ts';
import { joinScopes, podsToEnforce } from '../../shared/decide/state/pod-scope.ts';
import { hasStatus } from '../../shared/kube/client.ts';
import { NOT_INSTALLED, listPolicies, openSession, takeInventory } from '../cluster/session.ts';
import { webhookFault } from '../doctor/probes.ts';
import type { ExplainFlags } from '../flags.ts';
import { type Page, type Tone, count, print, sample } from '../output/page.ts';
import { type Fix, fixesFor } from './fixes.ts';
import { isPodOf, parseReference, readWorkload } from './reference.ts';

interface Report {
  workload: string;
  pods: { bound: number; waiting: number };
  protectedBy: string[];
  notes: string[];
  /** Nodes that have the same explanation form one group. Its verdict is about the workload's next pod. */
  groups: (Omit<Explanation, 'remedies'> & { hasPod: boolean; nodes: string[] })[];
  fixes: Fix[];
}

const VERDICTS: Record<Explanation['verdict'], [string, Tone | undefined]> = {
  KeptOff: ['Kept off', 'red'],
  Entering: ['To be let onto', 'yellow'],
  Allowed: ['Allowed on', 'green'],
  RuledOut: ['Ruled out of', undefined],
};
const MAX_GROUPS = 12;
const CONTROL_PLANE = /^node-role\.kubernetes\.io\/(control-plane|master)$/;

export async function explain(text: string, flags: ExplainFlags): Promise<void> {
  const reference = parseReference(text);
  const { client, namespace: usual } = openSession(flags);
  const namespace = flags.namespace ?? usual;
  const subject = await readWorkload(client, reference, namespace);
  const policies = await listPolicies(client);
  const inventory = await takeInventory(client, policies ?? [], (surroundings) =>
    joinScopes(podsToEnforce(surroundings.policies, surroundings.namespaces), new Set([namespace])),
  );
  const nodes = inventory.nodes.filter(({ name }) => name === (flags.node ?? name));
  if (flags.node && nodes.length === 0) throw new Error(`there is no node ${flags.node}`);

  const isOptedIn = inventory.namespaces.some(({ name, optedIn }) => name === namespace && optedIn);
  const fault = policies && isOptedIn ? await webhookFault(client, namespace).catch(unlessRefused) : undefined;
  const cluster = clusterOf(inventory, ({ kind }) => (kind === 'DaemonSet' ? fault : undefined));
  const pods = inventory.pods.filter(
    (pod) => pod.namespace === namespace && isPodOf(reference, pod) && !pod.finished && !pod.deleting,
  );
  const waiting = pods.filter(({ nodeName }) => !nodeName);
  const { workload: template, note } = inNamespace(
    reference.kind === 'Pod' ? { ...subject, nodeName: '' } : subject,
    pods,
    cluster,
  );
  const workload = nextPod(template, waiting, cluster, fault === undefined);

  const observed = reportedObservations(inventory.policies);
  const occupied = new Set(pods.map(({ nodeName }) => nodeName));
  const explained = nodes
    .sort((a, b) => compareText(a.name, b.name))
    .map((node) => ({
      node: node.name,
      hasPod: occupied.has(node.name),
      ...explainOn(workload, node, cluster, observed),
    }));
  const situation = { workload, cluster };
  const protectedBy = cluster.protections(workload).map(({ policy }) => policy.name);
  // The control plane's taint, and a taint that the workload's policies leave out, are probably meant to keep it off.
  // We suggest a policy for those only when asked about that one node.
  const hasPolicy = cluster.policies.valid.some((policy) => cluster.protects(policy, workload));
  const isSought = (remedy: Remedy): boolean =>
    remedy.to !== 'writePolicy' || nodes.length === 1 || !(hasPolicy || CONTROL_PLANE.test(remedy.taint.key));
  const fixes = fixesFor(explained.flatMap(({ remedies }) => remedies).filter(isSought), situation);
  const scheduler = waiting.find(({ unschedulable }) => unschedulable)?.unschedulable;
  const report: Report = {
    workload: `${reference.kind} ${namespace}/${reference.name}`,
    pods: { bound: pods.length - waiting.length, waiting: waiting.length },
    protectedBy,
    notes: [
      ...(policies ? [] : [`${NOT_INSTALLED}. A toleration of your own will do, unless an operator reverts it.`]),
      ...(reference.kind === 'Pod' && subject.nodeName
        ? ['A bound pod never moves, so this is about a new one like it.']
        : []),
      ...(fault ? [`In this namespace, ${fault.message}.`] : []),
      ...(note ? [note] : []),
      ...placementNotes(workload, pods, cluster),
      ...(scheduler ? [`The scheduler says: ${scheduler}`] : []),
    ],
    groups: grouped(explained),
    fixes: policies || fixes.length === 0 ? fixes : [{ advice: 'Install taintkeeper first.' }, ...fixes],
  };
  print(flags.output, report, show);
}

function inNamespace(subject: Workload, pods: Pod[], { state }: Cluster): { workload: Workload; note?: string } {
  const namespace = state.namespaces.get(subject.namespace);
  return namespace
    ? withDefaultTolerations(withImposedSelector(subject, pods, namespace), pods, namespace)
    : { workload: subject };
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

function placementNotes(workload: Workload, pods: Pod[], cluster: Cluster): string[] {
  if (workload.kind === 'DaemonSet') return [];
  const required = requirers(workload, cluster);
  const preferred = cluster
    .protections(workload)
    .flatMap(({ policy, placement }) => (placement === 'Preferred' ? policy : []));
  const steering = required.length > 0 ? required : preferred;
  if (steering.length === 0) return [];
  const fault = steeringFault(workload, steering, cluster);
  const fact = `It is ${required.length > 0 ? 'required' : 'preferred'} on the nodes of policy ${steering.map(({ name }) => name).join(' or ')}`;
  if (fault) return [`${fact}, but ${fault.message}.`];
  const [policy] = required;
  const outside = policy ? pods.filter((pod) => misplacementOf(pod, policy, cluster)).length : 0;
  return [
    `${fact}.`,
    ...(outside > 0
      ? [`It has ${count(outside, 'pod')} elsewhere; taintkeeper relocate ${policy?.name} moves them.`]
      : []),
  ];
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

function show(page: Page, { workload, pods, protectedBy, notes, groups, fixes }: Report): void {
  page.text(`${workload}: ${count(pods.bound, 'pod')} bound, ${pods.waiting} waiting`, '', 'bold');
  page.text(protectedBy.length > 0 ? `Protected by policy ${protectedBy.join(', ')}.` : 'No policy protects it.');
  for (const note of notes) page.text(note);

  for (const { verdict, hasPod, reasons, nodes } of groups.slice(0, MAX_GROUPS)) {
    const [words, tone] = VERDICTS[verdict];
    const isPrecarious = hasPod && (verdict === 'KeptOff' || verdict === 'RuledOut');
    page.blank();
    page.text(`${hasPod ? 'Runs on' : words} ${count(nodes.length, 'node')}: ${sample(nodes)}`, '', tone);
    if (isPrecarious) page.text('a new pod could not take its place', '  * ');
    for (const reason of reasons) page.text(reason, '  * ');
  }
  if (groups.length > MAX_GROUPS) page.text(`and ${groups.length - MAX_GROUPS} more groups; use --node, or -o yaml`);

  for (const { advice, command } of fixes) {
    page.blank();
    page.text(advice, '', 'bold');
    if (command) page.code(command);
  }
}
