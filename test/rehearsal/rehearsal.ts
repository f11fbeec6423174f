// One rehearsal: ask `plan` about a change, make the change, replace every pod, and compare.
import { isRefusal } from '../../shared/kube/api-error.ts';
import { ref } from '../support/api.ts';
import { commandsFor } from '../support/cli.ts';
import { FOREIGN, addDisk } from './world.ts';

const ABOUT_PLACEMENT = [
  'RefusedByPool',
  'DaemonSetKeptOff',
  'StrandedDaemonSet',
  'DaemonPodPending',
  'PoolTakenAway',
  'WouldStayPending',
  'NoRoom',
];
const DUMP = 'nodes,ns,ds,deploy,sts,job,cj,pods,pdb,pv,pvc,runtimeclass,taintpolicies';

export const keyOf = ({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`;

/** The nodes of the workload's running pods, and of its daemon pods that wait. A kubelet would refuse a pod for another OS. */
function census(cluster, workload) {
  const runs = ({ spec }) =>
    spec.nodeName &&
    (spec.os?.name ?? 'any') !==
      (cluster.mirror.get(ref('Node', spec.nodeName)).metadata.labels['kubernetes.io/os'] === 'linux'
        ? 'windows'
        : 'linux');
  const pods = cluster.podsOf(workload);
  const targetOf = ({ spec }) =>
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchFields[0]
      .values[0];
  return {
    running: pods.filter(runs).map(({ spec }) => spec.nodeName),
    stuck: workload.kind === 'DaemonSet' ? pods.filter((pod) => !runs(pod)).map(targetOf) : [],
  };
}

/** A DaemonSet is harmed on each node that it loses, and by each new pod that cannot run. */
function isHarmed({ kind }, before, after) {
  if (kind !== 'DaemonSet') return after.running.length < before.running.length;
  return (
    before.running.some((node) => !after.running.includes(node)) ||
    after.stuck.some((node) => !before.stuck.includes(node))
  );
}

export async function setUp(stage, { nodes, disks, workloads, before, lateTaint }) {
  const { cluster } = stage;
  await Promise.all([...nodes.map((node) => cluster.api.create(node)), ...disks.map((disk) => addDisk(cluster, disk))]);
  const isNew = ({ key }) => key === 'node.kubernetes.io/not-ready';
  await Promise.all(nodes.map((node) => cluster.setTaints(node, (taints) => taints.filter((taint) => !isNew(taint)))));
  await stage.apply(before);
  // An exclusive pool may refuse a DaemonSet.
  for (const workload of workloads)
    await cluster.api.create(workload).catch((error) => isRefusal(error) || Promise.reject(error));
  await stage.settle();
  if (!lateTaint) return;
  await cluster.setTaints(ref('Node', lateTaint), (taints) => [
    ...taints.filter(({ key }) => key !== FOREIGN.key),
    FOREIGN,
  ]);
  await stage.settle();
}

export async function rehearsePlan(stage, script) {
  const { cluster } = stage;
  const { workloads, after, isOneByOne } = script;
  await setUp(stage, script);
  const had = workloads.map((one) => census(cluster, one));
  const [plan, dump] = await Promise.all([
    commandsFor(cluster)('plan -f - --prune --strict --fail-on-warnings -o json', { input: JSON.stringify(after) }),
    cluster.kubectl(['get', DUMP, '-A', '-o', 'json']),
  ]);
  if (!plan.json) throw new Error(plan.stderr);

  await stage.apply(after);
  await stage.settle();
  for (const batch of isOneByOne ? workloads.map((one) => [one]) : [workloads]) {
    await stage.delete(batch.flatMap((one) => cluster.podsOf(one)));
    await stage.settle();
  }
  const harmed = workloads.filter((one, i) => isHarmed(one, had[i], census(cluster, one))).map(keyOf);
  const warned = plan.json.warnings.filter(({ kind }) => ABOUT_PLACEMENT.includes(kind));
  const named = plan.json.unchecked.flatMap((one) => one.workloads);
  return {
    verdict: verdictOn({ harmed, warned, named, passed: plan.code === 0 }),
    evidence: { harmed, plan: plan.json, state: JSON.parse(dump.stdout), end: cluster.describe().split('\n') },
  };
}

export const VERDICTS = {
  quiet: 'harmless, with no warning about capacity or placement',
  falseAlarm: 'harmless, with such a warning',
  caught: 'harmful, with such a warning',
  failedOtherwise: 'harmful, and plan failed for another reason',
  named: 'harmful only to workloads that plan named as not checked',
  missed: 'harmful, and plan passed',
};

function verdictOn({ harmed, warned, named, passed }) {
  if (harmed.length === 0) return warned.length > 0 ? 'falseAlarm' : 'quiet';
  if (warned.length > 0) return 'caught';
  if (harmed.every((key) => named.includes(key))) return 'named';
  return passed ? 'missed' : 'failedOtherwise';
}
