// The writes of `cleanup`. It carries out the actions that the reconciler would, if every policy were being deleted.
import pMap from 'p-map';
import { pino } from 'pino';
import { disarmFor } from '../../reconciler/windows/guard/markers.ts';
import { outlastStaleViews } from '../../reconciler/windows/guard/stale-views.ts';
import { releaseDirectly, stillRecorded } from '../../reconciler/workloads/release.ts';
import { setFinalizer, updateNode } from '../../reconciler/writes.ts';
import type { Marker } from '../../shared/api/marker.ts';
import { type Meta, keyOf } from '../../shared/api/meta.ts';
import { NAME, OWNED } from '../../shared/api/names.ts';
import type { Node } from '../../shared/api/node.ts';
import type { DaemonSet } from '../../shared/api/workload.ts';
import { dueActions, finalizerChange, nextAction, nodeUpdate } from '../../shared/decide/actions/actions.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { recordedEntries } from '../../shared/decide/injection/template-exclusions.ts';
import { isLifted } from '../../shared/decide/kubernetes/lift.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Client } from '../../shared/kube/client.ts';
import { remove } from '../../shared/kube/requests.ts';
import {
  DAEMON_SETS,
  MARKERS,
  NODES,
  POLICIES,
  VALIDATING_CONFIGURATIONS,
  WEBHOOK_CONFIGURATIONS,
  read,
  readAll,
} from '../../shared/kube/resources.ts';
import { Clock } from '../../shared/time.ts';
import { withRetries } from '../cluster/retry.ts';
import { findRevertPolicy } from '../cluster/revert-policy.ts';
import { IN_PARALLEL } from '../cluster/session.ts';
import { Page } from '../output/page.ts';
import { GUARD_DELAYS } from '../servers/flags.ts';

/** Whether the object still has one of taintkeeper's records. */
export function isMarked(object: Node | DaemonSet): boolean {
  if (object.kind === 'DaemonSet') return recordedEntries(object).length > 0 && !object.deleting;
  return object.owned !== undefined || object.window !== undefined || isLifted(object);
}

/** Returns a message for each thing that it had to leave. `look` lists the cluster afresh. */
export async function undo(client: Client, namespace: string, look: () => Promise<Cluster>): Promise<string[]> {
  /** By the name that messages give the object. One object's failure does not hold up the others. */
  const left = new Map<string, string>();
  async function forEach<T>(
    items: T[],
    nameOf: (item: T) => string,
    work: (item: T) => Promise<unknown>,
  ): Promise<void> {
    const attempt = (item: T): Promise<unknown> =>
      withRetries(() => work(item)).catch((error: unknown) => left.set(nameOf(item), messageOf(error)));
    await pMap(items, attempt, IN_PARALLEL);
  }

  for (const kind of [VALIDATING_CONFIGURATIONS, WEBHOOK_CONFIGURATIONS])
    await remove(client, kind.path({ name: NAME }));
  for (const path of (await findRevertPolicy(client))?.paths ?? []) await remove(client, path);
  let cluster = await look();
  const markers = await readAll(client, MARKERS, namespace);
  const windows = markers.flatMap((marker) => marker.nodes.map((name) => ({ name, marker })));
  await forEach(windows, windowName, ({ name, marker }) => closeWindow(client, name, marker, cluster));
  const closedOf = ({ nodes }: Marker): string[] => nodes.filter((name) => !left.has(windowName({ name })));
  const closed = markers.filter((marker) => closedOf(marker).length > 0);
  if (closed.length > 0) cluster = await look();

  // After each round the cluster is listed again, since removing a taint makes the release of its tolerations due.
  const tried = new Set<string>();
  for (;;) {
    const targets = complete(dueActions(cluster)).flatMap(({ target }) =>
      target.kind === 'Pod' || tried.has(versionOf(target)) || isLeft(target, left) ? [] : target,
    );
    if (targets.length === 0) break;
    for (const target of targets) tried.add(versionOf(target));
    await forEach(targets, nameOfObject, (target) => bringUpToDate(client, target, cluster));
    cluster = await look();
  }

  if (closed.length > 0) new Page(process.stderr).text('until no scheduler can still see an open node', 'waiting: ');
  await forEach(
    closed,
    ({ name }) => `the marker of ${name}`,
    (marker) => removeMarker(client, marker, closedOf(marker)),
  );

  const { state, policies } = cluster;
  for (const object of [...state.nodes.values(), ...state.daemonSets.values()].filter(isMarked)) {
    if (!isLeft(object, left)) left.set(nameOfObject(object), whyStillMarked(object));
  }
  // If an Orphan policy went while anything is left, a second run would remove what that policy meant to keep.
  const mayGo = policies.stored.filter(
    (policy) => left.size === 0 || policy.invalid !== undefined || policy.deletionPolicy !== 'Orphan',
  );
  await forEach(
    mayGo,
    ({ name }) => `policy ${name}`,
    (policy) => dropFinalizer(client, policy),
  );
  return [...left].map(([name, message]) => `${name}: ${message}`);
}

const windowName = ({ name }: Pick<Meta, 'name'>): string => `the window on ${name}`;
const nameOfObject = (object: Node | DaemonSet): string =>
  `${object.kind === 'Node' ? 'node' : object.kind} ${keyOf(object)}`;

function isLeft(object: Node | DaemonSet, left: ReadonlyMap<string, string>): boolean {
  return left.has(nameOfObject(object)) || (object.kind === 'Node' && left.has(windowName(object)));
}

/** Identifies an object and our annotation on it. `undo` tries each such state once, so a useless write cannot loop. */
function versionOf(object: Node | DaemonSet): string {
  return `${object.uid} ${object.kind === 'Node' ? (object.owned ?? '') : recordedEntries(object).join()}`;
}

function whyStillMarked(object: Node | DaemonSet): string {
  if (object.kind === 'Node') return `this version cannot read ${OWNED}, or a policy that it names`;
  return `it may still need ${recordedEntries(object).join(', ')} on a node that was left`;
}

async function closeWindow(client: Client, name: string, marker: Marker, cluster: Cluster): Promise<void> {
  const node = await read(client, NODES, { name });
  const action = node && nodeUpdate(node, cluster, { step: 'close', marker });
  if (action) await updateNode(client, action);
}

/** Reads the object again and decides from that, so that a retry after a conflict can succeed. */
async function bringUpToDate(client: Client, target: Node | DaemonSet, cluster: Cluster): Promise<void> {
  const fresh = await read<Node | DaemonSet>(client, target.kind === 'Node' ? NODES : DAEMON_SETS, target);
  const action = fresh && nextAction(fresh, cluster);
  if (action?.type === 'UpdateNode') await updateNode(client, action);
  if (action?.type !== 'Release') return;
  const after = await releaseDirectly(client, action);
  // An API server goes on calling a webhook for a moment after its configuration is deleted.
  if (stillRecorded(action, after).length > 0) throw new Error('admission put it back');
}

async function removeMarker(client: Client, marker: Marker, nodes: string[]): Promise<void> {
  const quietly = { clock: new Clock(), log: pino({ enabled: false }), signal: new AbortController().signal };
  await outlastStaleViews({ ...GUARD_DELAYS, ...quietly, client, namespace: marker.namespace }, marker);
  await disarmFor(client, marker, nodes);
}

async function dropFinalizer(client: Client, { name }: Meta): Promise<void> {
  const policy = await read(client, POLICIES, { name });
  const action = policy && finalizerChange(policy, false);
  if (action) await setFinalizer(client, action);
}
