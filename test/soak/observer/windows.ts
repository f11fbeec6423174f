// Promises 1 and 2: a lifted taint comes back, and no one else gets in or is pushed out meanwhile.
import { isDeepStrictEqual } from 'node:util';
import { WINDOW, conditionOf, taintText } from '../../support/objects.ts';
import { CROWD, GATE, STAMP, foreign } from '../cast.ts';
import { appOf, isOpen, nodesOfMarker, taintsOf } from './reading.ts';

const texts = (node) =>
  taintsOf(node)
    .filter(({ key }) => key !== WINDOW)
    .map(taintText);

export const isBySoak = (after, before) => after.metadata.annotations?.[STAMP] !== before.metadata.annotations?.[STAMP];

export function windowRules({ world, report, figures }) {
  /** By the node's uid. */
  const windows = new Map();

  const isGuarded = (name) => world.all('LimitRange').some((marker) => nodesOfMarker(marker).includes(name));

  function opened(after, before, at) {
    const { name, uid } = after.metadata;
    const lifted = texts(before).filter((text) => !texts(after).includes(text));
    windows.set(uid, { lifted, original: taintsOf(before), at });
    figures.windows += 1;
    if (!isGuarded(name)) report(1, `${name} was opened without a marker`);
    if (lifted.some((text) => !text.endsWith(':NoSchedule'))) report(2, `${lifted} was lifted from ${name}`);
  }

  function closed(after, at) {
    const { name, uid } = after.metadata;
    const { lifted, original, isEdited, at: openedAt } = windows.get(uid);
    figures.longestWindowMs = Math.max(figures.longestWindowMs, at - openedAt);
    const missing = lifted.filter((text) => !texts(after).includes(text));
    if (missing.length > 0) report(1, `${name} was closed without ${missing}`);
    else if (!isEdited && !isDeepStrictEqual(taintsOf(after), original))
      report(3, `${name} had [${original.map(taintText)}] before its window, and [${texts(after)}] after`);
  }

  const hasGate = (node) => taintsOf(node).some(({ key }) => key === GATE.key);
  const isDisrupted = (pod) => conditionOf(pod, 'DisruptionTarget')?.status === 'True';
  const isRefused = (pod) => /is open for a moment/.test(conditionOf(pod, 'PodScheduled')?.message);

  return {
    Node(after, before, at) {
      if (!after || !before) return;
      if (isBySoak(after, before)) {
        if (isOpen(after) && !isDeepStrictEqual(texts(after), texts(before)))
          windows.get(after.metadata.uid).isEdited = true;
      } else if (isOpen(after) && !isOpen(before)) opened(after, before, at);
      else if (isOpen(before) && !isOpen(after)) closed(after, at);
      else if (hasGate(before) && !hasGate(after)) report(1, `${after.metadata.name} lost its taint outside a window`);
    },

    LimitRange(after, before) {
      if (after && !before && nodesOfMarker(after).length > 1) figures.batches += 1;
      for (const name of before ? nodesOfMarker(before) : []) {
        const node = world.get('Node', name);
        if (node && isOpen(node) && !isGuarded(name)) report(1, `the marker of ${name} went while the node was open`);
      }
    },

    Pod(after, before) {
      const pod = after ?? before;
      const { name, namespace } = pod.metadata;
      if (namespace !== CROWD) return;
      if (appOf(pod) === 'resident') {
        if (!isDisrupted(before) && (!after || isDisrupted(after))) report(2, `${name} was evicted`);
        return;
      }
      if (!before && appOf(pod) === foreign.metadata.name) report(2, `stray daemon pod ${name} was created`);
      if (after?.spec.nodeName && !before?.spec.nodeName)
        report(2, `intruder ${name} was bound to ${pod.spec.nodeName}`);
      if (isRefused(after) && !isRefused(before)) figures.refusedBindings += 1;
    },
  };
}
