// `relocate`: moves the pods that are on the wrong side of a policy, through the Eviction API, with the caller's rights.
import pMap from 'p-map';
import { groupBy } from '../../shared/api/group-by.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import type { Misplaced } from '../../shared/decide/placement/misplaced.ts';
import { reasonToStay } from '../../shared/decide/placement/moves.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Client } from '../../shared/kube/client.ts';
import { pause } from '../../shared/time.ts';
import { findMisplaced, listResidents } from '../cluster/misplaced.ts';
import { withRetries } from '../cluster/retry.ts';
import { IN_PARALLEL, openSession } from '../cluster/session.ts';
import type { RelocateFlags } from '../flags.ts';
import { section } from '../output/changes.ts';
import { confirm } from '../output/confirm.ts';
import { MISPLACEMENTS, type MisplacedPod, toMisplacedPod } from '../output/misplaced.ts';
import { Page, count, print } from '../output/page.ts';
import { type Ledger, Mover } from './mover.ts';
import { type View, readView } from './view.ts';

interface Report extends Ledger {
  policy: string;
  /** What it set out to move. */
  planned: MisplacedPod[];
}

const LEAST_PAUSE_MS = 500;
/** Reading a large cluster takes seconds. It gets at most a quarter of the time. */
const PAUSE_FACTOR = 3;

export async function relocate(name: string, flags: RelocateFlags): Promise<boolean> {
  const { client, server } = openSession(flags);
  const { policy, cluster, misplaced } = await survey(client, name);
  const report: Report = { policy: policy.name, planned: [], moved: [], left: [] };
  const movable = misplaced.filter((one) => {
    const reason = reasonToStay(one, policy, cluster, flags);
    if (reason) report.left.push({ ...toMisplacedPod(one), reason });
    else report.planned.push(toMisplacedPod(one));
    return !reason;
  });
  if (flags.dryRun) {
    print(flags.output, report, (page) => {
      showPlanned(page, report);
      page.text(misplaced.length > 0 ? 'This is a dry run: nothing has been changed.' : 'There is nothing to move.');
    });
    return true;
  }

  if (movable.length > 0) {
    showPlanned(new Page(flags.output ? process.stderr : process.stdout), report);
    if (!flags.yes) await confirm(`Evict ${count(movable.length, 'pod')} on ${server}?`);
    await move(movable, report, client, flags);
  }
  print(flags.output, report, showOutcome);
  return report.left.length === 0;
}

async function survey(client: Client, name: string): Promise<View & { misplaced: Misplaced[] }> {
  const view = await readView(client, name);
  const { policy, cluster } = view;
  return { ...view, misplaced: findMisplaced(await listResidents(client, [policy], cluster), policy, cluster) };
}

/** Only the pods that were listed are ever evicted. Whatever ends the work, the report says what is left. */
async function move(pods: Misplaced[], report: Report, client: Client, flags: RelocateFlags): Promise<void> {
  const progress = new Page(process.stderr);
  const tell = (lead: string, message: string): void =>
    progress.text(message, `[${report.moved.length}/${pods.length}] ${lead} `);
  const movers = [...groupBy(pods, ({ pod }) => [workloadKey(pod)]).values()].map(
    (group) => new Mover({ client, flags, ledger: report, tell }, group),
  );
  const ending = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => ending.abort('interrupted'));
  if (flags.timeout > 0) setTimeout(() => ending.abort('timed out'), flags.timeout * 1000).unref();
  try {
    await runRounds(movers, (namespaces) => readView(client, report.policy, namespaces), ending.signal);
  } catch (error) {
    ending.abort(messageOf(error));
  }
  if (ending.signal.aborted) return movers.forEach((mover) => mover.stop(String(ending.signal.reason)));

  const listed = new Set(pods.map(({ pod }) => pod.uid));
  const told = new Set(report.left.map(({ workload }) => workload));
  for (const one of (await withRetries(() => survey(client, report.policy))).misplaced) {
    if (!listed.has(one.pod.uid) && !told.has(workloadKey(one.pod)))
      report.left.push({ ...toMisplacedPod(one), reason: 'it was not on the list when this run began' });
  }
}

async function runRounds(
  movers: Mover[],
  read: (namespaces: Set<string>) => Promise<View>,
  signal: AbortSignal,
): Promise<void> {
  const unfinished = (): Set<string> => new Set(movers.flatMap(({ namespace }) => namespace ?? []));
  while (!signal.aborted && unfinished().size > 0) {
    const started = performance.now();
    const view = await withRetries(() => read(unfinished()), signal);
    const readMs = performance.now() - started;
    await pMap(movers, (mover) => (signal.aborted ? undefined : mover.step(view)), IN_PARALLEL);
    if (unfinished().size > 0) await pause(Math.max(LEAST_PAUSE_MS, PAUSE_FACTOR * readMs), signal);
  }
}

function showPlanned(page: Page, { planned, left }: Report): void {
  section(page, `${count(planned.length, 'pod')} to move`, planned, ({ workload, why, name }) => [
    `${workload}, ${MISPLACEMENTS[why]}:`,
    name,
  ]);
  showLeft(page, left, 'to leave');
}

function showLeft(page: Page, left: Report['left'], fate: string): void {
  section(page, `${count(left.length, 'pod')} ${fate}`, left, ({ reason, name }) => [`${reason}:`, name], 'red');
}

function showOutcome(page: Page, { planned, moved, left }: Report): void {
  showLeft(page, left, 'left');
  if (planned.length + left.length === 0) page.text('There is nothing to move.');
  else
    page.text(
      `Moved ${count(moved.length, 'pod')}.${left.length > 0 ? ' Resolve the reasons above, and run this again.' : ''}`,
    );
}
