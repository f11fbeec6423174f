// Which workloads a change would leave with fewer pods. Every pod is placed anew, on the cluster as it is and as it would be,
// and the two results are compared.
import type { Controller } from '../../api/controller.ts';
import { groupBy } from '../../api/group-by.ts';
import { compareText } from '../../api/meta.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { asDefaulted } from '../injection/new-pod.ts';
import { doubtOf } from '../kubernetes/scheduler.ts';
import { type Steps, flatMapInSteps, forEachInSteps } from '../kubernetes/steps.ts';
import { type Loss, compareTrials } from './comparison.ts';
import { type DaemonShortfall, daemonShortfalls, daemonUnits, rolledBy } from './daemon-shortfalls.ts';
import { withAgentsReady } from './opened-gates.ts';
import { type Misfits, type Reach, reachOf } from './reach.ts';
import { type Replica, admittedIn, daemonReplicasIn, replicasOf, requestsIn } from './replicas.ts';
import { trialsOf } from './trial.ts';

export interface Shortfall {
  key: string;
  /** The pods that it has, or that its manifest asks for, and the fewest that a trial left it with. */
  had: number;
  left: number;
  /** False if some trials left it all of its pods. */
  isCertain: boolean;
  /** Whether any node is open to it, however full. */
  hasNodes: boolean;
  /** The nodes that it runs on and could not return to. */
  lost: string[];
  misfits: Misfits;
}

export interface Forecast {
  workloads: Shortfall[];
  daemonSets: DaemonShortfall[];
  /** The workloads that some trials left short, where the change is hardly the cause. */
  shortAnyway: string[];
  /** The workloads for which the model cannot tell, by its reason. */
  doubts: Map<string, string[]>;
}

export interface Change {
  before: Cluster;
  after: Cluster;
  /** The workloads that are applied along with the policies, by `workloadKey`. */
  applied?: ReadonlyMap<string, Controller>;
}

/** A small cluster gets many trials, since there one unlucky choice decides. A large one gets as many as time allows. */
const trialsFor = (pods: number): number => Math.max(4, Math.min(60, Math.floor(100_000 / pods)));

export function* forecast(
  { before, after: previewed, applied = new Map() }: Change,
  mostTrials = Infinity,
): Steps<Forecast> {
  const after = yield* withAgentsReady(previewed);
  const requests = yield* requestsIn(before, new Map());
  const old = yield* replicasOf(requests, before);
  const replicas = yield* replicasOf(applied.size > 0 ? yield* requestsIn(before, applied) : requests, after);
  const [oldDaemons, daemons] = [yield* daemonReplicasIn(before), yield* daemonReplicasIn(after)];
  const [oldByKey, byKey] = [groupBy(old, ({ key }) => [key]), groupBy(replicas, ({ key }) => [key])];
  const running = groupBy(requests, ({ key, home }) => (home ? [key] : []));

  const units = daemonUnits(oldDaemons, daemons, rolledBy(before, after));
  yield* forEachInSteps(byKey, ([key, group]) => {
    const has = running.get(key)?.length ?? (applied.has(key) ? group.length : 0);
    const isNarrowed = group.some(({ reach }, i) => isNarrower(reach, oldByKey.get(key)?.[i]?.reach));
    units.set(key, { key, spare: Math.max(0, group.length - has), isAffected: applied.has(key) || isNarrowed });
  });
  const [was, is] = [
    [...old, ...oldDaemons],
    [...replicas, ...daemons],
  ];
  const count = Math.min(mostTrials, trialsFor(is.length));
  const { losses, anyway } = yield* compareTrials(units, trialsOf(was, before), trialsOf(is, after), count);

  const workloads = yield* flatMapInSteps(byKey, ([key, group]): Shortfall | [] => {
    const had = group.length - (units.get(key)?.spare ?? 0);
    const loss = losses.get(key) ?? (had > 0 && newlyRefused(group, oldByKey.get(key)));
    if (!loss) return [];
    const homes = new Set(running.get(key)?.map(({ home }) => home));
    const lost = [...homes].filter((home) => !group.some(({ reach }) => reach.lasting.has(home))).sort(compareText);
    const hasNodes = group.every(({ reach }) => reach.open.length + reach.byWindow.length > 0);
    return {
      key,
      had,
      left: group.length - loss.count,
      isCertain: loss.isCertain,
      hasNodes,
      lost,
      misfits: loss.misfits,
    };
  });
  const daemonSets = yield* daemonShortfalls(before, after, losses);
  const precarious = daemonSets.flatMap(({ key, fate }) => (fate === 'Precarious' ? key : []));
  return {
    workloads: [...workloads, ...(yield* idleShortfalls(before, after, applied, byKey))],
    daemonSets: daemonSets.filter(({ fate }) => fate !== 'Precarious'),
    shortAnyway: [...new Set([...precarious, ...anyway])].sort(compareText),
    doubts: doubtsAbout(is, after),
  };
}

const REFUSED = 'the scheduler does not read spec.os, and may choose a node whose kubelet refuses the pod';

function newlyRefused(group: readonly { reach: Reach }[], old: readonly { reach: Reach }[] = []): Loss | undefined {
  const nodes = group[0]?.reach.refusing.filter((name) => old[0]?.reach.refusing.includes(name) === false).length;
  const reason = 'its spec.os, which only the kubelet reads once the pod is bound,';
  return nodes
    ? { count: group.length, isCertain: false, misfits: new Map([[reason, { filter: 'OS', reason, nodes }]]) }
    : undefined;
}

const isTainted = (misfits: Misfits): boolean => [...misfits.values()].some(({ filter }) => filter === 'Taints');

const narrowings = new WeakMap<Reach, Map<Reach, boolean>>();

function isNarrower(reach: Reach, old: Reach | undefined): boolean {
  if (!old) return false;
  const known = narrowings.get(reach) ?? new Map<Reach, boolean>();
  const answer = known.get(old) ?? [...old.lasting].some((name) => !reach.lasting.has(name));
  narrowings.set(reach, known.set(old, answer));
  return answer;
}

/** A CronJob between runs, or a workload that is scaled to zero, takes no room. It must still have a node to start on. */
function* idleShortfalls(
  before: Cluster,
  after: Cluster,
  applied: ReadonlyMap<string, Controller>,
  busy: ReadonlyMap<string, unknown>,
): Steps<Shortfall[]> {
  const found: Shortfall[] = [];
  const reachIn = (cluster: Cluster, { template }: Controller): Steps<Reach> =>
    reachOf(admittedIn(asDefaulted(template, [], cluster).workload, cluster), cluster);
  for (const [key, controller] of new Map([...before.state.catalog.controllers, ...applied])) {
    if (busy.has(key) || (controller.job && !applied.has(key))) continue;
    const { lasting, misfits } = yield* reachIn(after, controller);
    if (
      lasting.size === 0 &&
      ((yield* reachIn(before, controller)).lasting.size > 0 || (applied.has(key) && isTainted(misfits)))
    )
      found.push({ key, had: 0, left: 0, isCertain: true, hasNodes: false, lost: [], misfits });
  }
  return found;
}

function doubtsAbout(replicas: readonly Replica[], { site }: Cluster): Map<string, string[]> {
  const distinct = new Map(replicas.map((replica) => [replica.next, replica]));
  const groups = groupBy(distinct.values(), ({ next, reach }) =>
    [doubtOf(next, site) ?? (reach.refusing?.length ? REFUSED : [])].flat(),
  );
  return new Map(
    [...groups].map(([reason, group]) => [reason, [...new Set(group.map(({ key }) => key))].sort(compareText)]),
  );
}
