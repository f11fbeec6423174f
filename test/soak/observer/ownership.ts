// Promises 3, 4 and 9: what others wrote stays as they wrote it.
import { isDeepStrictEqual } from 'node:util';
import { WINDOW, taintText } from '../../support/objects.ts';
import { DECLARED, OPTED_IN, PROWLERS, REGISTERED, REMOVED, TEAMS, TIER, isPolicyKey } from '../cast.ts';
import { allTolerations, isOpen, taintsOf } from './reading.ts';
import { isBySoak } from './windows.ts';

const isReserved = ({ key }) => /^node\.(cloudprovider\.)?kubernetes\.io\//.test(key);
const entries = (map = {}) => Object.entries(map).map(([key, value]) => ({ key, value }));

/** What no policy of the soak asks for. */
const theirs = (node) => [
  ...taintsOf(node).filter((taint) => !isPolicyKey(taint) && taint.key !== WINDOW),
  ...entries(node.metadata.labels).filter(({ key }) => key !== TIER),
  ...entries(node.metadata.annotations).filter(({ key }) => !key.startsWith('taintkeeper.dev/')),
];

/** What a policy may ask for, whoever wrote it. */
const wanted = (node) => [
  ...taintsOf(node).filter(isPolicyKey).map(taintText),
  ...(TIER in node.metadata.labels ? [`${TIER}=${node.metadata.labels[TIER]}`] : []),
];

export function ownershipRules({ report }) {
  /** By the node's uid: what it registered with, less what the soak has removed since. */
  const registered = new Map();

  function checkNothingAdded(workload) {
    const { namespace, name, annotations } = workload.metadata;
    const isMarked = entries(annotations).some(({ key }) => key.startsWith('taintkeeper.dev/'));
    if (
      ![OPTED_IN, PROWLERS[0], ...TEAMS].includes(namespace) &&
      (isMarked || allTolerations(workload).some(isPolicyKey))
    )
      report(3, `something was added to ${namespace}/${name}, which must get nothing`);
  }

  return {
    Node(after, before) {
      if (!after) return;
      const { name, uid } = after.metadata;
      if (!before) return void registered.set(uid, new Set(after.metadata.annotations?.[REGISTERED]?.split(',')));
      const removed = wanted(before).filter((text) => !wanted(after).includes(text));
      if (isBySoak(after, before))
        return [...removed, after.metadata.annotations[REMOVED]].forEach((text) => registered.get(uid).delete(text));

      const [was, is] = [theirs(before), theirs(after)];
      if (!isDeepStrictEqual(was, is)) {
        const promise = isDeepStrictEqual(was.filter(isReserved), is.filter(isReserved)) ? 3 : 9;
        report(promise, `on ${name}, ${JSON.stringify(was)} became ${JSON.stringify(is)}`);
      }
      const isLift = isOpen(after) && !isOpen(before);
      for (const text of removed) {
        if (registered.get(uid).has(text) && !(isLift && text.endsWith(':NoSchedule')))
          report(4, `${text} was removed from ${name}, which registered with it`);
      }
    },

    DaemonSet(after) {
      if (!after) return;
      checkNothingAdded(after);
      const declared = after.metadata.annotations?.[DECLARED];
      const stored = allTolerations(after).filter((toleration) => !isPolicyKey(toleration));
      if (!isDeepStrictEqual(stored, JSON.parse(declared ?? '[]')))
        report(3, `the owner of ${after.metadata.name} wrote ${declared}, and it has ${JSON.stringify(stored)}`);
    },

    Pod(after, before) {
      if (!after) return;
      checkNothingAdded(after);
      const was = before ? allTolerations(before) : [];
      if (!isDeepStrictEqual(allTolerations(after).slice(0, was.length), was))
        report(3, `the tolerations of ${after.metadata.name} were reordered`);
    },
  };
}
