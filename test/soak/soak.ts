// One run: a control plane, taintkeeper, an observer, and faults.
import { pause } from '../../shared/time.ts';
import { startCluster } from '../support/cluster.ts';
import { endLastingFaults } from './faults/nodes.ts';
import { schedule } from './faults/schedule.ts';
import { resetTeams } from './faults/teams.ts';
import { provokeWindow } from './faults/workloads.ts';
import { recordHistory } from './observer/history.ts';
import { judge } from './observer/judge.ts';
import { startWitness } from './observer/witness.ts';
import { checkGreen, settle } from './settle.ts';
import { LEASE_MS, populate, startServers } from './stage.ts';

/** Long enough for a standby to take over and open a window. */
const AIM_MS = LEASE_MS + 2000;
/** The longest backoff of a window, and a margin. */
const PATIENCE_MS = 330_000;
/** After this many faults the cluster may settle, and what the statuses claim is checked. */
const CHECK_EVERY = 10;

/** Hands the stage to `play`, and takes everything down afterwards. */
export async function withStage({ guard = true, restarts = true }, play) {
  const cluster = await startCluster();
  const ending = new AbortController();
  const deferred = [() => cluster.stop()];
  const defer = (action) => deferred.unshift(action);
  try {
    const [servers, client] = await Promise.all([
      startServers(cluster, { guard }, defer),
      restarts ? startWitness(cluster, defer) : cluster.plane.client,
    ]);
    const history = await recordHistory(client, ending.signal);
    const operators = await populate(cluster, defer);
    return await play({ cluster, ...servers, history, operators, restarts, ...restorer(cluster, ending.signal) });
  } finally {
    ending.abort();
    for (const action of deferred) await action();
  }
}

/** Brings back what a fault has deleted, once its finalizers and the API server allow. */
function restorer({ api }, signal) {
  const pending = new Map();
  async function recreate(object, delayMs) {
    await pause(delayMs, signal);
    while (!signal.aborted && !(await api.create(object).catch(() => false))) {
      const present = await api.get(object).catch(() => undefined);
      if (present && !present.metadata.deletionTimestamp) break;
      await pause(200, signal);
    }
    pending.delete(object.metadata.name);
  }
  return {
    restore(object, delayMs) {
      if (!pending.has(object.metadata.name)) pending.set(object.metadata.name, recreate(object, delayMs));
    },
  };
}

/** Resolves with the moment at which it struck, if it caught a window, and with why it did nothing, if so. */
async function inflict(stage, { fault, moment, random }) {
  async function strike(node) {
    const struck = { name: fault.name, at: Date.now(), ...(node && { moment, node }) };
    try {
      return (await fault.strike(stage, random, node)) === false ? { ...struck, missed: 'no target' } : struck;
    } catch (error) {
      // Earlier faults get in the way of later ones. Without an API server, though, the run cannot go on.
      if (fault.restartsApiServer) throw error;
      return { ...struck, missed: error.message };
    }
  }
  if (!moment) return strike();
  const provoked = provokeWindow(stage, random.fork()).catch(() => undefined);
  const [struck] = await Promise.all([stage.aim.at(moment, AIM_MS, strike), provoked]);
  return struck;
}

/**
 * A guard outlasts a restart of the API server by a minute, and each new leader starts that wait again. Without this
 * pause in the faults, the guards would stay, and few windows would open in the rest of the run.
 */
async function outlastGuards({ cluster }) {
  const held = (await cluster.api.list('LimitRange')).map(({ metadata }) => metadata.uid);
  const isOver = () => !cluster.markers().some(({ metadata }) => held.includes(metadata.uid));
  await cluster.until('the guards from before the restart are gone', isOver, PATIENCE_MS);
}

/** A fault that misses does not count towards `faults`. */
export async function soak(stage, { seed, faults, quietMs, onFault = () => undefined }) {
  const [struck, missed] = [[], []];
  const greenChecks = { green: 0, violations: [] };
  let hasRestarted = false;
  async function letSettle() {
    await Promise.all(stage.replicas.map((replica) => replica.recovered()));
    if (hasRestarted) await outlastGuards(stage);
    hasRestarted = false;
    const { lies, green } = await checkGreen(stage);
    greenChecks.green += green;
    greenChecks.violations.push(...lies.map((message) => ({ promise: 10, message })));
  }
  for (const next of schedule(seed, stage)) {
    if (struck.length >= faults) break;
    if (missed.length > faults + 20) throw new Error(`most faults miss, the last with: ${missed.at(-1).missed}`);
    const outcome = await inflict(stage, next);
    (outcome.missed ? missed : struck).push(outcome);
    onFault(outcome, struck.length);
    if (next.fault.restartsApiServer) hasRestarted = true;
    await pause(next.gapMs);
    if (!outcome.missed && struck.length % CHECK_EVERY === 0) await letSettle();
  }

  await letSettle();
  await endLastingFaults(stage);
  await resetTeams(stage);
  const { problems, settledMs } = await settle(stage, { quietMs, patienceMs: PATIENCE_MS });
  await letSettle();
  const { figures, violations } = judge(stage.history());
  violations.push(
    ...greenChecks.violations,
    ...problems.map((message) => ({ promise: 6, message })),
    ...stage.replicas.flatMap(({ crashes }) => crashes).map((message) => ({ message })),
  );
  return { struck, missed, figures: { ...figures, settledMs, greenChecked: greenChecks.green }, violations };
}
