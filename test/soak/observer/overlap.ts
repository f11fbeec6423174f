// Promises 5 and 12 where policies overlap and are edited. What they protect and allow, this reads from their specs.
import { taintText } from '../../support/objects.ts';
import { METERED, SHARED, TEAMS } from '../cast.ts';
import { appOf, hasLabels, taintsOf, tolerates } from './reading.ts';
import { Versions } from './versions.ts';
import { isBySoak } from './windows.ts';

/** The scheduler may bind a pod while a taint is on its way, and nothing can prevent that. */
const BINDING_MS = 1000;

const selects = (spec, node) => spec && hasLabels(node, spec.nodeSelector.matchLabels);
const has = (node, taint) => taintsOf(node).map(taintText).includes(taintText(taint));
const isEvicting = ({ key, effect }) => key === SHARED.key && effect === 'NoExecute';
const isDaemon = (pod) => pod.metadata.ownerReferences?.[0]?.kind === 'DaemonSet';

export function overlapRules({ world, report, figures }) {
  const versions = new Versions();
  const boundAt = new Map();
  /** The nodes whose metered taint the soak removed while it was being kept. Putting that back is no new taint. */
  const drifted = new Set();

  /** A policy protects a pod for certain only if each version that may be in force does. */
  function protectedOn(node, at) {
    const protects = (spec, pod) =>
      selects(spec, node) &&
      spec.taints.some(({ key }) => key === SHARED.key) &&
      spec.workloads?.some(({ namespace, name }) => namespace === pod.metadata.namespace && name === appOf(pod));
    return world
      .podsOn(node.metadata.name)
      .filter((pod) => at - boundAt.get(pod.metadata.uid) >= BINDING_MS)
      .filter((pod) => versions.at(at).some((specs) => specs.every((spec) => protects(spec, pod))));
  }

  function checkEviction(taint, node, at) {
    for (const pod of protectedOn(node, at)) {
      figures.podsUnderEdits += 1;
      const { name, namespace } = pod.metadata;
      const needing = [pod, ...(isDaemon(pod) ? [world.get('DaemonSet', appOf(pod), namespace)] : [])];
      if (!needing.every((one) => tolerates(one, taint)))
        report(5, `${taintText(taint)} landed on ${node.metadata.name}, which evicts the protected pod ${name}`);
    }
  }

  const keeping = (at) =>
    versions
      .at(at)
      .flat()
      .filter((spec) => spec?.taints.some(({ key }) => key === METERED.key) && !spec.suspend);

  function checkLimit(node, at) {
    const countFor = (spec) => world.all('Node').filter((one) => selects(spec, one) && has(one, METERED)).length;
    const room = keeping(at).map((spec) => (spec.limits?.maxTaintedNodes ?? Infinity) - countFor(spec));
    if (drifted.delete(node.metadata.name) || room.length === 0) return;
    if (Math.max(...room) === 0) figures.limitsReached += 1;
    if (Math.max(...room) < 0) report(12, `${node.metadata.name} was tainted, beyond the limit of ${TEAMS[0]}`);
  }

  return {
    TaintPolicy(after, before, at) {
      versions.note(after, before, at);
      if (keeping(at).length === 0) drifted.clear();
    },

    Pod(after, before, at) {
      if (after?.spec.nodeName && !before?.spec.nodeName) boundAt.set(after.metadata.uid, at);
    },

    Node(after, before, at) {
      if (!after || !before) return;
      if (isBySoak(after, before)) {
        if (has(before, METERED) && !has(after, METERED) && keeping(at).length > 0) drifted.add(after.metadata.name);
        return;
      }
      const landed = taintsOf(after).filter((taint) => !has(before, taint));
      for (const taint of landed.filter(isEvicting)) checkEviction(taint, after, at);
      if (landed.some(({ key }) => key === METERED.key)) checkLimit(after, at);
    },

    DaemonSet(after, before, at) {
      if (!after || !before) return;
      const { name } = after.metadata;
      for (const node of world.all('Node')) {
        const lost = taintsOf(node).find((one) => isEvicting(one) && tolerates(before, one) && !tolerates(after, one));
        if (lost && protectedOn(node, at).some((pod) => appOf(pod) === name))
          report(5, `${name} lost its toleration while it was protected under ${taintText(lost)}`);
      }
    },
  };
}
