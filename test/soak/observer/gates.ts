// Promise 11: a gate does not open without its agent.
import { STARTING, cni } from '../cast.ts';
import { appOf, isReady, taintsOf } from './reading.ts';
import { isBySoak } from './windows.ts';

export function gateRules({ world, report, figures }) {
  /** The uids of the nodes that have had a Ready agent since their gate closed. A cache may trail a pod's deletion. */
  const served = new Set();
  const isClosed = (node) => taintsOf(node).some(({ key }) => key === STARTING.key);
  const isAgent = (pod) => appOf(pod) === cni.metadata.name && isReady(pod);

  return {
    Node(after, before) {
      if (!after) return;
      const { name, uid } = after.metadata;
      if (isClosed(after) && !(before && isClosed(before))) {
        if (world.podsOn(name).some(isAgent)) served.add(uid);
        else served.delete(uid);
      }
      if (!before || !isClosed(before) || isClosed(after) || isBySoak(after, before)) return;
      figures.gatesOpened += 1;
      if (!served.has(uid)) report(11, `the gate of ${name} opened, and its agent has not been Ready there`);
    },

    Pod(after) {
      const node = after && isAgent(after) && world.get('Node', after.spec.nodeName);
      if (node) served.add(node.metadata.uid);
    },
  };
}
