// Takes tolerations and exclusions out of a DaemonSet's template, and leaves the field's ownership with its operator.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { type NodeSelectorTerm, REQUIRED, affinitySchema, affinityWith } from '../../shared/api/affinity.ts';
import { HAND_OVER, INJECTED, ORPHAN, RELEASE, STEERED } from '../../shared/api/names.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import type { Release } from '../../shared/decide/actions/actions.ts';
import { exclusionsOf, lacking } from '../../shared/decide/injection/exclusions.ts';
import { withoutEntries } from '../../shared/decide/injection/injection.ts';
import { describeUndoneRelease, releasesUndone } from '../../shared/decide/injection/interference.ts';
import { admitExclusions, entryOf } from '../../shared/decide/injection/template-exclusions.ts';
import { isTolerated } from '../../shared/decide/kubernetes/tolerations.ts';
import type { Client } from '../../shared/kube/client.ts';
import { DRY_RUN, mergePatch, request } from '../../shared/kube/requests.ts';
import { DAEMON_SETS } from '../../shared/kube/resources.ts';
import { NotYet } from '../context.ts';

/** Another webhook has undone our change, so trying again at once is no use. */
export class Interference extends Error {}

const NO_ASK = { [RELEASE]: null, [ORPHAN]: null };

export const bookkeeping = z.object({
  metadata: z.object({
    annotations: z.record(z.string(), z.string()).default({}),
    managedFields: z.array(z.looseObject({ operation: z.string().optional() })).optional(),
  }),
});

/** Sends a dry run with an annotation that the webhook always removes. */
export async function isSeenByWebhook(client: Client, daemonSet: DaemonSet): Promise<boolean> {
  const trial = await mergePatch(
    client,
    DAEMON_SETS.path(daemonSet),
    { metadata: { annotations: { [ORPHAN]: '' } } },
    DRY_RUN,
  );
  return !(ORPHAN in bookkeeping.parse(trial).metadata.annotations);
}

/**
 * Sends annotations that ask the webhook to remove the tolerations, because a field that admission changes keeps its
 * owner. The webhook removes those annotations too, so they are normally never stored. Returns the DaemonSet afterwards.
 */
export async function release(client: Client, action: Release): Promise<DaemonSet> {
  const { target: daemonSet, ...entries } = action;
  const path = DAEMON_SETS.path(daemonSet);
  const annotations = { [RELEASE]: entries.release.join(), [ORPHAN]: entries.orphan.join() };
  const ask = { metadata: { resourceVersion: daemonSet.resourceVersion, annotations } };
  // The annotations do get stored if the namespace opts out at that very moment. The webhook ignores stored ones as out
  // of date, so they must be removed before we can ask again.
  if (RELEASE in bookkeeping.parse(await request(client, { path })).metadata.annotations) {
    return DAEMON_SETS.parse(await mergePatch(client, path, { metadata: { annotations: NO_ASK } }));
  }
  const trial = await mergePatch(client, path, ask, DRY_RUN);
  if (RELEASE in bookkeeping.parse(trial).metadata.annotations) {
    if (entries.replacements.length + entries.exclusions.length === 0) return releaseDirectly(client, action);
    throw new Interference(
      'the webhook does not see the DaemonSet, so no narrower toleration, and no other affinity, can take the place of the one that it has',
    );
  }
  const after = DAEMON_SETS.parse(trial);
  if (stillRecorded(action, after).length === entries.release.length + entries.orphan.length)
    throw new NotYet('the webhook still wants them');
  if (!entries.replacements.every((taint) => isTolerated(taint, after.tolerations)))
    throw new NotYet('the webhook does not add the narrower tolerations');
  if (lacking(after, entries.exclusions).length > 0) throw new NotYet('the webhook does not add the new node affinity');
  // Dropping the record now would leave the toleration for good, with nothing to say so.
  const undone = releasesUndone(daemonSet, after, entries.release);
  if (undone.length > 0) throw new Interference(describeUndoneRelease(undone));
  return DAEMON_SETS.parse(await mergePatch(client, path, ask));
}

/** The entries that a release was for, and that the DaemonSet has as before. */
export function stillRecorded({ target, release, orphan }: Release, after: DaemonSet): string[] {
  const kept = exclusionsOf(after).filter((one) => exclusionsOf(target).some((old) => isDeepStrictEqual(old, one)));
  return [...release, ...orphan].filter((entry) => [...after.injected, ...kept.map(entryOf)].includes(entry));
}

const templateAffinity = z
  .object({ spec: z.object({ template: z.object({ spec: z.object({ affinity: affinitySchema }) }) }) })
  .transform(({ spec }) => spec.template.spec.affinity);

/** For a merge patch, in which null removes a field. */
function affinityPatch(stored: unknown, terms: NodeSelectorTerm[] | undefined): object | null {
  const after = affinityWith(templateAffinity.parse(stored), terms);
  if (!after) return null;
  return { nodeAffinity: after.nodeAffinity ? { [REQUIRED]: after.nodeAffinity[REQUIRED] ?? null } : null };
}

/**
 * Removes the tolerations from a DaemonSet that the webhook does not see. That write makes us the owner of the list, so
 * a second write restores `managedFields`. The revert policy may see the DaemonSet all the same, and stands aside only for a
 * request that asks for a release, so the first write does and the second takes that back.
 */
export async function releaseDirectly(client: Client, { target: daemonSet, ...entries }: Release): Promise<DaemonSet> {
  const path = DAEMON_SETS.path(daemonSet);
  const stored = await request(client, { path });
  const { managedFields } = bookkeeping.parse(stored).metadata;
  const { nodeAffinity, steered } = admitExclusions({ subject: daemonSet, old: daemonSet, ...entries });
  const affinity = isDeepStrictEqual(nodeAffinity, daemonSet.nodeAffinity)
    ? undefined
    : affinityPatch(stored, nodeAffinity);
  const { tolerations, injected } = withoutEntries(daemonSet, entries);
  const annotations = {
    [INJECTED]: injected.join() || null,
    [STEERED]: steered ?? null,
    [RELEASE]: '',
    [ORPHAN]: null,
    ...(injected.length === 0 && !steered && { [HAND_OVER]: null }),
  };
  await mergePatch(client, path, {
    metadata: { resourceVersion: daemonSet.resourceVersion, annotations },
    spec: { template: { spec: { tolerations: tolerations.length > 0 ? tolerations : null, affinity } } },
  });
  return DAEMON_SETS.parse(await mergePatch(client, path, { metadata: { managedFields, annotations: NO_ASK } }));
}
