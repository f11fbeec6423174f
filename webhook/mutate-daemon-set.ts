// From the review of a DaemonSet to its patch. No I/O.
import { isDeepStrictEqual } from 'node:util';
import { affinityWith } from '../shared/api/affinity.ts';
import { splitList } from '../shared/api/meta.ts';
import { HAND_OVER, INJECTED, ORPHAN, RELEASE, STEERED } from '../shared/api/names.ts';
import type { Namespace } from '../shared/api/node.ts';
import type { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import {
  type Affine,
  type OpenPools,
  excessWarnings,
  exclusionsOf,
  lacking,
  wantedExclusions,
} from '../shared/decide/injection/exclusions.ts';
import { MAX_INJECTED, TOO_MANY, admitDaemonSet, droppedTolerations } from '../shared/decide/injection/injection.ts';
import { admitExclusions, recordedEntries } from '../shared/decide/injection/template-exclusions.ts';
import { type Operation, injectionPatch } from './patch.ts';
import { type DaemonSetTarget, type Review, readDaemonSet } from './review.ts';

interface DaemonSetMutation {
  target: DaemonSetTarget;
  patch: Operation[];
  warnings: string[];
  /** The stored DaemonSet, if the request would have undone something that we added to it. */
  reverted: DaemonSetTarget | undefined;
}

export function mutateDaemonSet(
  review: Review,
  namespace: Namespace | undefined,
  policies: PolicySet,
  openPools: OpenPools | undefined,
): DaemonSetMutation {
  const target = readDaemonSet(review.object, review.namespace ?? '');
  const old = review.oldObject ? readDaemonSet(review.oldObject, target.namespace) : undefined;
  // The reconciler asks for a release with an annotation. If the stored object has it too, it is left over from a
  // request that the webhook did not see, and is ignored.
  const asked = (key: string): string[] =>
    old && old.annotations?.[key] === undefined ? splitList(target.annotations?.[key]) : [];
  const recorded = old ? recordedEntries(old) : [];
  const handOver = asked(HAND_OVER).flatMap((entry) => (entry === 'all' ? recorded : entry));
  const asks = { old, release: asked(RELEASE), orphan: asked(ORPHAN), handOver };
  const subject = { ...target, ...admitDaemonSet({ subject: target, ...asks }, namespace, policies) };
  const after = { ...subject, ...admitExclusions({ subject, ...asks }, namespace, policies, openPools) };

  const isMistaken = target.annotations?.[HAND_OVER] !== undefined && !handOver.some((one) => recorded.includes(one));
  const warnings = [
    isMistaken &&
      `nothing was handed over: give all, or entries of ${INJECTED}, which has ${recorded.join() || 'none'}`,
    after.injected.length >= MAX_INJECTED && `this DaemonSet gets no more from taintkeeper: ${TOO_MANY.message}`,
  ].filter((one) => one !== false);
  const unrecorded = (namespace ? wantedExclusions(after, namespace, policies) : []).filter(
    ({ policy }) => !exclusionsOf(after).some((one) => one.policy === policy),
  );
  const isRevert =
    old &&
    (target.wasReverted || droppedTolerations(target, old).length + lacking(target, exclusionsOf(old)).length > 0);
  return {
    target,
    patch: [
      ...injectionPatch(target, after, { [HAND_OVER]: undefined, [STEERED]: after.steered }),
      ...affinityPatch(target, after),
    ],
    warnings: [...warnings, ...excessWarnings(after, unrecorded)],
    reverted: isRevert ? old : undefined,
  };
}

function affinityPatch(target: DaemonSetTarget, { nodeAffinity }: Affine): Operation[] {
  if (isDeepStrictEqual(nodeAffinity, target.nodeAffinity)) return [];
  const [path, value] = [`${target.specPath}/affinity`, affinityWith(target.affinity, nodeAffinity)];
  return [value ? { op: 'add', path, value } : { op: 'remove', path }];
}
