// `relocate`: moves the pods that are on the wrong side of a policy, with the caller's rights.
import pMap from 'p-map';
import { groupBy } from '../../shared/api/group-by.ts';
import { keyOf } from '../../shared/api/meta.ts';
import { ownerKey, workloadKey } from '../../shared/decide/cluster/matching.ts';
import { knownPods } from '../../shared/decide/cluster/state.ts';
import { type Misplaced, misplacedAmong } from '../../shared/decide/placement/misplaced.ts';
import { type Go, describeStay, planMoves } from '../../shared/decide/placement/moves.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Client } from '../../shared/kube/client.ts';
import { pause } from '../../shared/time.ts';
import { withRetries } from '../cluster/retry.ts';
import { IN_PARALLEL, choosePolicies, openSession, policyName } from '../cluster/session.ts';
import type { RelocateFlags } from '../flags.ts';
import { ENDING_SIGNALS } from '../memory.ts';
import { confirm } from '../output/confirm.ts';
import { toMisplacedPod } from '../output/misplaced.ts';
import { Page, count, note, print, sample, warn } from '../output/page.ts';
import { Mover } from './mover.ts';
import { askBudget, probe } from './probes.ts';
import { type Report, showOutcome, showPlanned, toPlanned } from './report.ts';
import { Traffic } from './traffic.ts';
import { type View, Viewer } from './view.ts';
import { giveAllBack, listLetGo } from './writes.ts';

const LEAST_PAUSE_MS = 500;
/** Reading a large cluster takes seconds. It gets at most a quarter of the time. */
const PAUSE_FACTOR = 3;

export async function relocate(given: string, flags: RelocateFlags): Promise<boolean> {
  const { client, server } = openSession(flags);
  const name = policyName(given);
  const givenBack = (await (flags.dryRun ? listLetGo : giveAllBack)(client, name)).map(keyOf);
  if (givenBack.length > 0)
    note(
      `an earlier run let go of ${sample(givenBack)}, which ${flags.dryRun ? 'a real run gives' : 'this one has given'} back`,
    );
  const viewer = new Viewer(client, name);
  const view = await viewer.read();
  const misplaced = misplacedIn(view);
  // This names the policies that there are.
  if (misplaced.length + givenBack.length === 0) choosePolicies([...view.cluster.policies.stored], name);

  const report: Report = { policy: name, planned: [], moved: [], left: [], givenBack };
  const movable = await choose(misplaced, report, view, client, flags);
  if (flags.dryRun) {
    print(flags.output, report, (page) => {
      showPlanned(page, report);
      page.text(misplaced.length > 0 ? 'This is a dry run: nothing has been changed.' : 'There is nothing to move.');
    });
    return true;
  }

  if (movable.length > 0) {
    showPlanned(new Page(flags.output ? process.stderr : process.stdout), report);
    if (!flags.yes) await confirm(`Move ${count(movable.length, 'pod')} on ${server}?`);
    await move(movable, report, viewer, client, flags);
  }
  print(flags.output, report, showOutcome);
  return report.left.length === 0;
}

const misplacedIn = ({ policy, cluster }: View): Misplaced[] =>
  misplacedAmong(
    knownPods(cluster.state).filter(({ letGo }) => !letGo),
    policy,
    cluster,
  );

/** Fills in the report, and returns the pods to move. Those that risk the least come first. */
async function choose(
  misplaced: Misplaced[],
  report: Report,
  view: View,
  client: Client,
  flags: RelocateFlags,
): Promise<Misplaced[]> {
  const samples = new Map(misplaced.map(({ pod }) => [ownerKey(pod), pod]));
  const probed = new Map(
    await pMap(
      samples,
      async ([key, pod]) =>
        [key, { ...(await withRetries(() => probe(client, pod, view))), wait: await askBudget(client, pod) }] as const,
      IN_PARALLEL,
    ),
  );
  if ([...probed.values()].some(({ isUnproven }) => isUnproven))
    warn('you may not get and create pods, so no dry run shows that the webhook steers their replacements');
  const moves = planMoves(misplaced, view.policy, new Room(view.cluster), flags, (pod) => probed.get(ownerKey(pod)));
  const rank = ({ how, node }: Go): number => 2 * Number(!node) + Number(how === 'Evict');
  const going = moves.flatMap(({ move, ...one }) => {
    if (move.how === 'Stay') report.left.push({ ...toMisplacedPod(one), reason: describeStay(move) });
    else
      report.planned.push(
        toPlanned(one, move, view.podsOf.get(workloadKey(one.pod)) ?? [], probed.get(ownerKey(one.pod))?.wait),
      );
    return move.how === 'Stay' ? [] : { ...one, rank: one.pod.nodeName ? rank(move) : -1 };
  });
  return going.sort((a, b) => a.rank - b.rank);
}

/** Only the pods that were listed are ever moved. Whatever ends the work, no pod stays let go, and the report says what is left. */
async function move(
  pods: Misplaced[],
  report: Report,
  viewer: Viewer,
  client: Client,
  flags: RelocateFlags,
): Promise<void> {
  const progress = new Page(process.stderr);
  const tell = (lead: string, message: string): void =>
    progress.text(message, `[${report.moved.length}/${pods.length}] ${lead} `);
  const context = { client, flags, ledger: report, traffic: new Traffic(flags.maxMoving), tell };
  const movers = [...groupBy(pods, ({ pod }) => [workloadKey(pod)])].map(
    ([key, group]) => new Mover(context, key, group),
  );
  const namespaces = new Set(pods.map(({ pod }) => pod.namespace));
  const ending = new AbortController();
  for (const signal of ENDING_SIGNALS) process.on(signal, () => ending.abort('interrupted'));
  if (flags.timeout > 0) setTimeout(() => ending.abort('timed out'), flags.timeout * 1000).unref();
  try {
    await runRounds(movers, () => viewer.read(namespaces), context.traffic, ending);
  } catch (error) {
    ending.abort(messageOf(error));
  }
  await withRetries(() => giveAllBack(client, report.policy)).catch((error: unknown) => {
    throw new Error(`a pod may still be without its ReplicaSet, so run this again: ${messageOf(error)}`);
  });
  if (ending.signal.aborted) return movers.forEach((mover) => mover.stop(String(ending.signal.reason)));

  const listed = new Set(pods.map(({ pod }) => pod.uid));
  const told = new Set(report.left.map(({ workload }) => workload));
  for (const one of misplacedIn(await withRetries(() => viewer.read()))) {
    if (!listed.has(one.pod.uid) && !told.has(workloadKey(one.pod)))
      report.left.push({ ...toMisplacedPod(one), reason: 'it was not on the list when this run began' });
  }
}

/** The movers take their steps in turn, so that each counts the moves that the others have just begun. */
async function runRounds(
  movers: Mover[],
  read: () => Promise<View>,
  traffic: Traffic,
  ending: AbortController,
): Promise<void> {
  const { signal } = ending;
  const goesOn = (): boolean => !signal.aborted && movers.some(({ isDone }) => !isDone);
  while (goesOn()) {
    const started = performance.now();
    const view = await withRetries(read, signal);
    const readMs = performance.now() - started;
    for (const mover of movers) {
      if (!signal.aborted) await mover.step(view);
      if (traffic.halt) ending.abort(traffic.halt);
    }
    if (goesOn()) await pause(Math.max(LEAST_PAUSE_MS, PAUSE_FACTOR * readMs), signal);
  }
}
