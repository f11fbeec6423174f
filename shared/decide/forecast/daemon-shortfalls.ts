// The nodes on which a change would leave a DaemonSet without a pod. A pod on another node is no substitute.
import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../api/group-by.ts';
import { keyOf, sortedSet } from '../../api/meta.ts';
import type { Node } from '../../api/node.ts';
import type { DaemonSet } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { excluderOf, withoutExclusions } from '../injection/exclusions.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { couldRunOn } from '../kubernetes/scheduler.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { entryTo, isEntered } from '../windows/entry.ts';
import type { Loss, Unit } from './comparison.ts';
import { recovered } from './reach.ts';
import { type Replica, daemonPodOf, runsOn, unitOf } from './replicas.ts';

export interface DaemonShortfall extends Partial<Pick<Loss, 'isCertain' | 'needsClosedGate'>> {
  key: string;
  /**
   * 'Stranded': its controller would make no pod there any more. 'RolledOff': it would not now either, but the change replaces
   * the pod that it has. 'Pending': its controller would make a pod that cannot run there. 'Precarious': it has a pod that
   * would not come back, with or without the change. 'KeptOff': a new exclusion rules the node out. 'ClosesGate':
   * its pod may not come back, and a new gate waits for it.
   */
  fate: 'KeptOff' | 'Stranded' | 'RolledOff' | 'Pending' | 'ClosesGate' | 'Precarious';
  nodes: string[];
  reasons: string[];
}

/** The DaemonSets whose pods the change replaces, as they are afterwards. */
function rolledBy(before: Cluster, after: Cluster): DaemonSet[] {
  return after.state.daemonSets.values().filter((one) => {
    const old = before.state.daemonSets.get(keyOf(one));
    return (
      one.rolls && old && !isDeepStrictEqual([old.tolerations, old.nodeAffinity], [one.tolerations, one.nodeAffinity])
    );
  });
}

/** A daemon pod that waits now has nothing to lose. */
export function daemonUnits(before: readonly Replica[], after: readonly Replica[]): Map<string, Unit> {
  const wanted = new Set(before.map(({ unit }) => unit));
  const counted = after.filter(({ unit, home }) => home ?? !wanted.has(unit));
  return new Map(
    counted.map(({ key, unit }) => [unit, { key, spare: 0, stake: wanted.has(unit) ? 'Indirect' : 'New' }]),
  );
}

interface NodeShortfall extends Pick<DaemonShortfall, 'fate'> {
  node: string;
  reason: string;
  /** What the trials found, if they are the evidence. */
  loss?: Loss;
}

function pendingOn({ name }: Node, loss: Loss | undefined): NodeShortfall[] {
  const fate = loss?.isAwaited ? 'ClosesGate' : 'Pending';
  return [...(loss?.misfits.keys() ?? [])].map((reason) => ({ fate, reason, node: name, loss }));
}

/** `unplaced` has what the trials found, by unit. */
export function* daemonShortfalls(
  before: Cluster,
  after: Cluster,
  unplaced: ReadonlyMap<string, Loss>,
): Steps<DaemonShortfall[]> {
  const rolled = rolledBy(before, after);
  const found: DaemonShortfall[] = [];
  for (const stored of after.state.daemonSets.values().filter(({ deleting }) => !deleting)) {
    const [key, daemonSet] = [workloadKey(stored), after.inItsNamespace(stored)];
    const old = before.state.daemonSets.get(keyOf(stored));
    const own = { ...stored, ...withoutExclusions(stored) };
    const oldPod = old && daemonPodOf(old, before);
    const hadPlaceOn = (node: Node): boolean => {
      const template = old && before.inItsNamespace(old);
      if (!template || !oldPod || !isEntered(entryTo(template, recovered(node, before), before))) return false;
      return runsOn(template, node, before) || couldRunOn(oldPod, node, before.site);
    };
    const losses = yield* flatMapInSteps(after.state.nodes.values(), (node): NodeShortfall | NodeShortfall[] => {
      const loss = (fate: DaemonShortfall['fate'], reason = '') => ({ fate, reason, node: node.name });
      const entry = entryTo(daemonSet, recovered(node, after), after);
      const was = before.state.nodes.get(node.name) ?? node;
      if (old && mismatchedField(stored, was) && !mismatchedField(old, was)) {
        // Its own manifest may take it off the node.
        const isOurDoing = !mismatchedField(own, was) && (runsOn(stored, was, before) || hadPlaceOn(was));
        return isOurDoing ? loss('KeptOff', excluderOf(stored, was)) : [];
      }
      if (!isEntered(entry) && hadPlaceOn(was)) return loss('Stranded', entry.reason);
      const now = entryTo(daemonSet, node, after);
      if (isEntered(now)) return pendingOn(node, unplaced.get(unitOf(key, node.name)));
      return runsOn(stored, was, before)
        ? loss(rolled.includes(stored) && !isEntered(entry) ? 'RolledOff' : 'Precarious', now.reason)
        : [];
    });
    for (const alike of groupBy(losses, ({ fate }) => [fate]).values()) {
      const distinct = (field: 'node' | 'reason'): string[] => sortedSet(alike.map((one) => one[field]));
      const holds = (field: 'isCertain' | 'needsClosedGate'): boolean => alike.every(({ loss }) => loss?.[field]);
      found.push({
        key,
        fate: alike[0].fate,
        nodes: distinct('node'),
        reasons: distinct('reason'),
        isCertain: holds('isCertain'),
        needsClosedGate: holds('needsClosedGate'),
      });
    }
  }
  return found;
}
