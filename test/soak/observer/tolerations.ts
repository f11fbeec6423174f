// Promise 5: tolerations go on before a taint does, and come off after it.
import { conditionOf, taintText } from '../../support/objects.ts';
import { DEDICATED, OPTED_IN, POOLS, isPolicyKey } from '../cast.ts';
import { appOf, taintsOf, tolerates } from './reading.ts';

/** A guest may lose its place, since the soak takes it off the policy. */
const isMember = (name, node) =>
  POOLS[node.metadata.labels.pool]?.members.some(({ metadata }) => metadata.name === name);

export function tolerationRules({ world, report, figures }) {
  return {
    Node(after, before) {
      if (!after || !before) return;
      const { name } = after.metadata;
      const isNew = (taint) => !taintsOf(before).map(taintText).includes(taintText(taint));
      const landed = taintsOf(after).filter(
        (taint) => isPolicyKey(taint) && taint.effect === 'NoExecute' && isNew(taint),
      );
      for (const taint of landed) {
        figures.evictingTaints += 1;
        const affected = [
          ...world.all('DaemonSet').filter(({ metadata }) => isMember(metadata.name, after)),
          ...world.podsOn(name).filter((pod) => isMember(appOf(pod), after)),
        ];
        for (const { kind, metadata } of affected.filter((workload) => !tolerates(workload, taint)))
          report(5, `${taintText(taint)} landed on ${name} while ${kind} ${metadata.name} did not tolerate it`);
      }
    },

    DaemonSet(after, before) {
      if (!after || !before) return;
      const { name } = after.metadata;
      for (const node of world.all('Node').filter((one) => isMember(name, one))) {
        // A taint that a node registered with outlasts the policy, and so the toleration too.
        const ours = taintsOf(node).filter((taint) => isPolicyKey(taint) && taint.key !== DEDICATED.key);
        for (const taint of ours.filter((one) => tolerates(before, one) && !tolerates(after, one)))
          report(5, `${name} lost its toleration while ${taintText(taint)} was on ${node.metadata.name}`);
      }
    },

    Pod(after, before) {
      const isEvicted = (pod) => conditionOf(pod, 'DisruptionTarget')?.reason === 'DeletionByTaintManager';
      if (after?.metadata.namespace !== OPTED_IN || !isEvicted(after) || isEvicted(before)) return;
      const node = world.get('Node', after.spec.nodeName);
      if (node && isMember(appOf(after), node))
        report(5, `${after.metadata.name} was evicted from ${node.metadata.name} by a taint`);
    },
  };
}
