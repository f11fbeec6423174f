// Which workloads a change would leave with fewer pods. Every pod is placed anew, on the cluster as it is and as it would be,
// and the two results are compared.
import type { Controller } from '../../api/controller.ts';
import { groupBy } from '../../api/group-by.ts';
import { compareText, sortedSet } from '../../api/meta.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Pod, Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { scarceResource } from '../kubernetes/filters/resources.ts';
import { doubtOf } from '../kubernetes/scheduler.ts';
import { type Steps, flatMapInSteps, forEachInSteps } from '../kubernetes/steps.ts';
import { gatesThatClose } from './closing-gates.ts';
import { type Loss, compareTrials, withClosedGates } from './comparison.ts';
import { type DaemonShortfall, daemonShortfalls, daemonUnits } from './daemon-shortfalls.ts';
import { byGrowerOf } from './growth.ts';
import { awaitedUnits, withAgentsReady } from './opened-gates.ts';
import { type Misfits, type Reach, countMisfit, reachOf } from './reach.ts';
import { type PodRequest, type Replica, admittedIn, daemonReplicasIn, replicasOf, requestsIn } from './replicas.ts';
import { changedAmong, podsFrom } from './templates.ts';
import { trialsOf } from './trial.ts';

export interface Shortfall extends Pick<Loss, 'needsClosedGate'> {
  key: string;
  /** The pods that it has, or that its manifest asks for, and the fewest that a trial left it with. */
  had: number;
  left: number;
  /** False if some trials left it all of its pods. */
  isCertain: boolean;
  /** Whether any node is open to it, however full. */
  hasNodes: boolean;
  /** Its next pod. */
  pod: Workload;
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
  { before, after: previewed, applied: manifests = new Map() }: Change,
  mostTrials = Infinity,
): Steps<Forecast> {
  const after = yield* withAgentsReady(previewed);
  const applied = changedAmong(manifests, before);
  const requests = yield* requestsIn(before, new Map());
  const old = yield* replicasOf(requests, before);
  const replicas = yield* replicasOf(applied.size > 0 ? yield* requestsIn(before, applied) : requests, after);
  const [oldDaemons, daemons] = [yield* daemonReplicasIn(before), yield* daemonReplicasIn(after)];
  const [oldByKey, byKey] = [groupBy(old, ({ key }) => [key]), groupBy(replicas, ({ key }) => [key])];
  const running = groupBy(requests, ({ key, home }) => (home ? [key] : []));

  const units = daemonUnits(oldDaemons, daemons);
  /** By workload: the nodes that it runs on, and that the change closes to it. */
  const closed = new Map<string, string[]>();
  yield* forEachInSteps(byKey, ([key, group]) => {
    const homes = oldByKey.get(key)?.flatMap(({ home }) => home?.name ?? []) ?? [];
    const reaches = [...new Set(group.map(({ reach }) => reach))];
    const lost = sortedSet(homes.filter((home) => !reaches.some(({ lasting }) => lasting.has(home))));
    closed.set(key, lost);
    const has = running.get(key)?.length ?? (applied.has(key) ? group.length : 0);
    const stake = applied.has(key) || lost.length > 0 ? 'Direct' : 'Indirect';
    units.set(key, { key, spare: Math.max(0, group.length - has), stake });
  });
  const awaitedBefore = awaitedUnits(before);
  for (const name of awaitedUnits(after)) {
    const unit = units.get(name);
    if (unit) unit.isAwaited = !awaitedBefore.has(name);
  }
  const [was, is] = [
    [...old, ...oldDaemons],
    [...replicas, ...daemons],
  ];
  const count = Math.min(mostTrials, trialsFor(is.length));
  const compare = (oldGates: Policy[], gates: Policy[]) =>
    compareTrials(units, trialsOf(was, before, oldGates), trialsOf(is, after, gates), count);
  const [open, gates] = [yield* compare([], []), gatesThatClose(after)];
  const { losses, anyway } =
    gates.length > 0 ? withClosedGates(open, yield* compare(gatesThatClose(before), gates), units) : open;

  const workloads = yield* flatMapInSteps(byKey, ([key, group]): Shortfall | [] => {
    const had = group.length - (units.get(key)?.spare ?? 0);
    const loss = losses.get(key) ?? (had > 0 && newlyRefused(group, oldByKey.get(key)));
    if (!loss) return [];
    const lost = closed.get(key) ?? [];
    const hasNodes = group.every(({ reach }) => reach.open.length + reach.byWindow.length > 0);
    return {
      key,
      had,
      left: group.length - loss.count,
      isCertain: loss.isCertain,
      needsClosedGate: loss.needsClosedGate,
      pod: group[0].next,
      hasNodes,
      lost,
      misfits: loss.misfits,
    };
  });
  const daemonSets = yield* daemonShortfalls(before, after, losses);
  const precarious = daemonSets.flatMap(({ key, fate }) => (fate === 'Precarious' ? key : []));
  const idle = yield* idleShortfalls(
    { before, after, applied },
    requests,
    (key) => running.has(key) || losses.has(key),
  );
  const byGrower = byGrowerOf([...workloads, ...idle], after);
  const doubts = doubtsAbout(is, closed, after);
  for (const [name, grown] of byGrower)
    if (name)
      doubts.set(
        `it needs nodes that NodePool ${name} could add, and the sizes of those are not known`,
        grown.map(({ key }) => key).sort(compareText),
      );
  return {
    workloads: byGrower.get('') ?? [],
    daemonSets: daemonSets.filter(({ fate }) => fate !== 'Precarious'),
    shortAnyway: sortedSet([...precarious, ...anyway]),
    doubts,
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

/** A CronJob between runs, a workload that is scaled to zero, or one whose pods all wait, must still have a node to start on. */
function* idleShortfalls(
  { before, after, applied }: Required<Change>,
  requests: readonly PodRequest[],
  isJudged: (key: string) => boolean,
): Steps<Shortfall[]> {
  const stored = [...before.state.catalog.controllers].filter(([, { job }]) => !job);
  const podsOf = (controllers: Iterable<[string, Controller]>): [string, Pod][] =>
    [...controllers].flatMap(([key, one]): [string, Pod][] =>
      isJudged(key) ? [] : [[key, podsFrom(one, [], before)(0)]],
    );
  const waiting = requests.flatMap(({ key, pod }): [string, Pod][] => (isJudged(key) ? [] : [[key, pod]]));
  const found: Shortfall[] = [];
  for (const [key, pod] of new Map([...podsOf(stored), ...waiting, ...podsOf(applied)])) {
    const misfits = yield* whyNoNode(pod, after);
    const isTainted = applied.has(key) && [...(misfits?.values() ?? [])].some(({ filter }) => filter === 'Taints');
    if (misfits && (isTainted || !(yield* whyNoNode(pod, before))))
      found.push({
        key,
        had: 0,
        left: 0,
        isCertain: true,
        hasNodes: false,
        pod: admittedIn(pod, after),
        lost: [],
        misfits,
      });
  }
  return found;
}

/** Undefined if some node would take the pod once it was empty and well. */
function* whyNoNode(pod: Pod, cluster: Cluster): Steps<Misfits | undefined> {
  const next = admittedIn(pod, cluster);
  const reach = yield* reachOf(next, cluster);
  const misfits: Misfits = new Map();
  for (const name of reach.lasting) {
    const node = cluster.state.nodes.get(name);
    const scarce = node && scarceResource(next, node, cluster.site);
    if (!scarce) return undefined;
    countMisfit(misfits, { filter: 'Resources', reason: `a lack of ${scarce}` });
  }
  return new Map([...misfits, ...reach.misfits]);
}

const HELD =
  'its pod affinity may hold a new pod to nodes that are closed to it, and stall a rollout, while the old pods are there';

function doubtsAbout(
  replicas: readonly Replica[],
  closed: ReadonlyMap<string, string[]>,
  { site }: Cluster,
): Map<string, string[]> {
  const distinct = new Map(replicas.map((replica) => [replica.next, replica]));
  const groups = groupBy(distinct.values(), ({ key, next, reach }) =>
    [
      doubtOf(next, site),
      reach.refusing?.length && REFUSED,
      next.constraints.affinity && closed.get(key)?.length && HELD,
    ].filter((one) => typeof one === 'string'),
  );
  return new Map([...groups].map(([reason, group]) => [reason, sortedSet(group.map(({ key }) => key))]));
}
