// Takes tolerations out of a DaemonSet's template, and leaves the field's ownership with its operator.
import * as z from 'zod';
import { HAND_OVER, INJECTED, ORPHAN, RELEASE } from '../../shared/api/names.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import type { ReleaseTolerations } from '../../shared/decide/actions/actions.ts';
import { withoutEntries } from '../../shared/decide/injection/injection.ts';
import { describeUndoneRelease, releasesUndone } from '../../shared/decide/injection/interference.ts';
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
export async function releaseTolerations(client: Client, action: ReleaseTolerations): Promise<DaemonSet> {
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
    if (entries.replacements.length === 0) return releaseDirectly(client, action);
    throw new Interference(
      'the webhook does not see the DaemonSet, so no narrower toleration can take the place of the one that it has',
    );
  }
  const after = DAEMON_SETS.parse(trial);
  const left = after.injected;
  if ([...entries.release, ...entries.orphan].every((entry) => left.includes(entry))) {
    throw new NotYet('the webhook still wants the tolerations');
  }
  if (!entries.replacements.every((taint) => isTolerated(taint, after.tolerations)))
    throw new NotYet('the webhook does not add the narrower tolerations');
  // Dropping the record now would leave the toleration for good, with nothing to say so.
  const undone = releasesUndone(daemonSet, after, entries.release);
  if (undone.length > 0) throw new Interference(describeUndoneRelease(undone));
  return DAEMON_SETS.parse(await mergePatch(client, path, ask));
}

/**
 * Removes the tolerations from a DaemonSet that the webhook does not see. That write makes us the owner of the list, so
 * a second write restores `managedFields`. The revert policy may see the DaemonSet all the same, and stands aside only for a
 * request that asks for a release, so the first write does and the second takes that back.
 */
export async function releaseDirectly(
  client: Client,
  { target: daemonSet, ...entries }: ReleaseTolerations,
): Promise<DaemonSet> {
  const path = DAEMON_SETS.path(daemonSet);
  const { managedFields } = bookkeeping.parse(await request(client, { path })).metadata;
  const { tolerations, injected } = withoutEntries(daemonSet, entries);
  const annotations = {
    [INJECTED]: injected.join() || null,
    [RELEASE]: '',
    [ORPHAN]: null,
    ...(injected.length === 0 && { [HAND_OVER]: null }),
  };
  await mergePatch(client, path, {
    metadata: { resourceVersion: daemonSet.resourceVersion, annotations },
    spec: { template: { spec: { tolerations: tolerations.length > 0 ? tolerations : null } } },
  });
  return DAEMON_SETS.parse(await mergePatch(client, path, { metadata: { managedFields, annotations: NO_ASK } }));
}
