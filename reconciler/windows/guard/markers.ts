// The guard is an admission policy that keeps other pods off an open node. Creating a marker arms it for that node,
// and deleting the marker disarms it.
import { type Marker, type NewMarker, markerObject } from '../../../shared/api/marker.ts';
import {
  BATCH_PROOF_MESSAGE,
  GUARD_NAME,
  MARKER_FINALIZER,
  MARKER_HOSTNAME,
  MARKER_NODES,
  MARKER_PROOF,
  PROOF_MESSAGE,
} from '../../../shared/api/names.ts';
import type { Outcome } from '../../../shared/decide/windows/outcome.ts';
import { hasStatus, isRefusal } from '../../../shared/kube/api-error.ts';
import type { Client } from '../../../shared/kube/client.ts';
import { DRY_RUN, create, get, ifFound, mergePatch, remove } from '../../../shared/kube/requests.ts';
import { MARKERS } from '../../../shared/kube/resources.ts';

export const GUARD_NOT_LIVE: Outcome = {
  reason: 'GuardNotLive',
  message: `ValidatingAdmissionPolicy ${GUARD_NAME} or its binding is not in force, or is from an older release`,
};

export async function arm(client: Client, namespace: string, marker: NewMarker): Promise<Marker> {
  return MARKERS.parse(await create(client, MARKERS.path({ namespace }), markerObject(marker)));
}

/**
 * The guard refuses this dry run only if it is installed, enforcing, and has this very marker as a parameter, and if
 * the marker still lists the same nodes.
 */
export async function isGuardLive(client: Client, marker: Marker, timeoutMs?: number): Promise<boolean> {
  try {
    await mergePatch(
      client,
      MARKERS.path(marker),
      { metadata: { annotations: { [MARKER_PROOF]: marker.uid, [MARKER_NODES]: marker.nodes.join() } } },
      { ...DRY_RUN, timeoutMs },
    );
    return false;
  } catch (error) {
    if (!isRefusal(error) && !hasStatus(error, 404)) throw error;
    // eslint-disable-next-line no-restricted-syntax -- The text is the guard's answer to the proof, and no release may change it.
    return error.message.includes(marker.nodes.join() === marker.name ? PROOF_MESSAGE : BATCH_PROOF_MESSAGE);
  }
}

/**
 * Deletes the marker, and then removes its finalizer. If we stop in between, the marker still guards the node, and the
 * next leader still finds it.
 */
export async function disarm(client: Client, marker: Marker): Promise<void> {
  const path = MARKERS.path(marker);
  try {
    await remove(client, path, { uid: marker.uid });
  } catch (error) {
    // A conflict means that our marker is gone, and that a later window has created a marker with the same name.
    if (hasStatus(error, 409)) return;
    throw error;
  }
  const raw = await get(client, path);
  const { uid, resourceVersion, finalizers } = raw ? MARKERS.parse(raw) : marker;
  if (!raw || uid !== marker.uid || !finalizers.includes(MARKER_FINALIZER)) return;
  const metadata = { resourceVersion, finalizers: finalizers.filter((name) => name !== MARKER_FINALIZER) };
  await ifFound(mergePatch(client, path, { metadata }));
}

/** Disarms the guard for these nodes of the marker. The others stay guarded. */
export async function disarmFor(client: Client, marker: Marker, nodes: readonly string[]): Promise<void> {
  const stays = marker.nodes.map((name) => !nodes.includes(name));
  if (!stays.includes(true)) return disarm(client, marker);
  const rest = (list: string[]): string => list.filter((_, i) => stays[i]).join();
  const annotations = { [MARKER_NODES]: rest(marker.nodes), [MARKER_HOSTNAME]: rest(marker.hostnames) };
  await ifFound(mergePatch(client, MARKERS.path(marker), { metadata: { uid: marker.uid, annotations } }));
}
