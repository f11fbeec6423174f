// One rehearsal of `relocate`: make a change that leaves pods on the wrong side, kill the command at random moments, and run it again.
import { once } from 'node:events';
import { pause } from '../../shared/time.ts';
import * as o from '../support/objects.ts';
import { start } from '../support/processes.ts';
import { BIN } from '../support/servers.ts';
import { keyOf, setUp } from './rehearsal.ts';
import { NAMESPACES, plainScript } from './script.ts';
import { POOLS, poolTaint, randomSpec, times } from './world.ts';

const DISRUPTION = { onPodConditions: [{ type: 'DisruptionTarget' }] };
const JOB_RULES = [
  { backoffLimit: 0 },
  { backoffLimit: 1 },
  { backoffLimit: 0, podFailurePolicy: { rules: [{ action: 'Ignore', ...DISRUPTION }] } },
  { podFailurePolicy: { rules: [{ action: 'FailJob', ...DISRUPTION }] } },
  {
    podFailurePolicy: {
      rules: [
        { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [1] } },
        { action: 'Ignore', ...DISRUPTION },
      ],
    },
  },
  { completionMode: 'Indexed', completions: 2, backoffLimitPerIndex: 0 },
];
const STRATEGIES = [
  undefined,
  undefined,
  undefined,
  { type: 'Recreate' },
  { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } },
];

export function randomMoves(random, id) {
  const script = plainScript(random, id);
  const workloads = script.workloads.map((one) =>
    one.kind === 'Deployment' ? { ...one, spec: { ...one.spec, strategy: random.pick(STRATEGIES) } } : one,
  );
  if (random.chance(0.4)) {
    const job = o.job(
      NAMESPACES[0],
      `w${id}-job`,
      randomSpec(random, { app: `w${id}-job`, others: [], namespaces: NAMESPACES }),
    );
    workloads.push({ ...job, spec: { ...job.spec, parallelism: random.between(1, 2), ...random.pick(JOB_RULES) } });
  }
  const pool = random.pick(POOLS);
  const entries = workloads
    .filter(({ kind }) => kind === 'DaemonSet' || random.chance(0.5))
    .map((one) => o.entryFor(one, { placement: one.kind === 'DaemonSet' ? undefined : 'Required' }));
  const policyFor = (selected) =>
    o.policy(`p${id}`, {
      nodeSelector: { matchLabels: { pool: selected } },
      taints: [poolTaint(pool)],
      workloads: entries,
      fallback: { timeoutSeconds: 2 },
    });
  const moves = {
    ...script,
    workloads,
    budgets: workloads
      .filter(() => random.chance(0.1))
      .map((one) => o.budget(one, { maxUnavailable: random.pick([0, 1, 1]) })),
    before: random.pick([[], [], [], [policyFor(random.pick(POOLS))], [policyFor('misspelt')]]),
    after: [policyFor(pool)],
    lateTaint: undefined,
    kills: times(random.between(1, 2), () => ({
      signal: random.pick(['SIGKILL', 'SIGKILL', 'SIGINT']),
      afterMs: random.below(1500),
    })),
    startupMs: random.below(800),
  };
  if (random.chance(0.6)) return moves;
  // The pods that the policy does not list tolerate its taint, and are intruders or are banned.
  const { spec } = moves.after[0];
  const others = workloads.filter((one) => !entries.some(({ name }) => name === one.metadata.name));
  for (const one of others) one.spec.template.spec.tolerations = [o.tolerationFor(poolTaint(pool))];
  spec.exclusive = random.pick(['Enforce', 'Enforce', 'Report', undefined]);
  if (!spec.exclusive) spec.workloads = [...entries, ...others.map((one) => o.entryFor(one, { placement: 'Never' }))];
  return moves;
}

/** A pod takes a while to be Ready, and one that is deleted ends with SIGTERM's exit code. */
function actAsKubelets(cluster, startupMs) {
  cluster.becomesReady = (pod) => {
    setTimeout(() => cluster.setReady(pod, true).catch(() => undefined), startupMs + 100);
    return false;
  };
  const stop = (pod) => {
    if (!pod?.metadata.deletionTimestamp || ['Failed', 'Succeeded'].includes(pod.status.phase)) return;
    const containerStatuses = [
      { name: 'main', image: '', imageID: '', ready: false, restartCount: 0, state: { terminated: { exitCode: 143 } } },
    ];
    cluster.api.patchStatus(pod, { phase: 'Failed', containerStatuses }).catch(() => undefined);
  };
  cluster.mirror.on('Pod', stop);
  return () => {
    cluster.becomesReady = () => true;
    cluster.mirror.off('Pod', stop);
  };
}

async function relocate({ plane }, policy, kill) {
  const args = [BIN, 'relocate', policy.metadata.name, '--yes', '--replacement-timeout=3s', '--timeout=12s'];
  const running = start(process.execPath, args, { env: { KUBECONFIG: plane.kubeconfig } });
  let said = '';
  for (const stream of [running.child.stdout, running.child.stderr]) stream.on('data', (chunk) => (said += chunk));
  // It writes to standard error once it begins to move pods.
  if (kill)
    void once(running.child.stderr, 'data')
      .then(() => pause(kill.afterMs))
      .then(() => running.child.kill(kill.signal));
  const [code, signal] = await once(running.child, 'close');
  return { said, code, wasKilled: signal !== null || said.includes('interrupted') };
}

const maySurge = ({ kind, spec }) => kind === 'Deployment' && !spec.strategy;

export async function rehearseMoves(stage, script) {
  const { cluster } = stage;
  const { mirror } = cluster;
  const { workloads, budgets, after, kills, startupMs } = script;
  await setUp(stage, script);
  await Promise.all(budgets.map((budget) => cluster.api.create(budget)));
  await stage.apply(after);
  await stage.settle();

  const readyOf = (workload) =>
    cluster.podsOf(workload).filter((pod) => o.conditionOf(pod, 'Ready')?.status === 'True').length;
  const had = new Map(workloads.map((one) => [one, readyOf(one)]));
  const faults = new Set();
  const watch = () => {
    for (const one of workloads)
      if (maySurge(one) && readyOf(one) < had.get(one)) faults.add(`${keyOf(one)} had fewer Ready pods`);
  };
  const orphans = () =>
    mirror.all('Pod').filter(({ metadata }) => !metadata.ownerReferences && !metadata.deletionTimestamp);
  const undo = actAsKubelets(cluster, startupMs);
  mirror.on('Pod', watch);
  const runs = [];
  for (const kill of [...kills, undefined]) runs.push(await relocate(cluster, after[0], kill));

  const short = () => workloads.filter((one) => readyOf(one) < had.get(one));
  await mirror
    .until('every workload has its pods', () => short().length + orphans().length === 0)
    .catch(() => undefined);
  mirror.off('Pod', watch);
  undo();
  for (const one of short()) faults.add(`${keyOf(one)} has fewer pods`);
  for (const pod of orphans()) faults.add(`${keyOf(pod)} has no owner`);
  for (const job of mirror.all('Job'))
    if (job.status.failedIndexes || o.conditionOf(job, 'FailureTarget') || o.conditionOf(job, 'Failed'))
      faults.add(`${keyOf(job)} has failed`);
  if (![0, 1].includes(runs.at(-1).code) || /^taintkeeper: /m.test(runs.at(-1).said))
    faults.add('the last run ended with an error');

  const countOf = (pattern) => runs.flatMap(({ said }) => said.match(pattern) ?? []).length;
  const figures = {
    'runs killed while they moved pods': runs.filter(({ wasKilled }) => wasKilled).length,
    'pods let go': countOf(/\] replacing /g),
    'pods evicted with no surge': countOf(/\] evicted /g),
    'runs that gave back what a killed run had let go': countOf(/an earlier run let go/g),
  };
  const verdict = faults.size > 0 ? 'missed' : countOf(/\] (replacing|evicted) /g) > 0 ? 'moved' : 'idle';
  return { verdict, figures, evidence: { faults: [...faults], runs, end: cluster.describe().split('\n') } };
}

export const MOVE_VERDICTS = {
  moved: 'pods were moved, and nothing was lost',
  idle: 'no pod was to be moved',
  missed: 'a promise was broken',
};
