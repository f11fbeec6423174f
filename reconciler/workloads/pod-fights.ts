// Notices an operator that keeps deleting the pods that we injected a toleration into, or keeps rolling their
// DaemonSet.
//
// An incident is the deletion of a young pod that was created after the last incident, and so was itself a replacement.
// A rollout, a scale-down or a drain deletes each pod once, which makes at most one incident.
import * as z from 'zod';
import { keyOf } from '../../shared/api/meta.ts';
import { textOf } from '../../shared/api/taints.ts';
import { type Pod, isDaemon, isLive, revisionOf } from '../../shared/api/workload.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { identify, workloadKey } from '../../shared/decide/cluster/matching.ts';
import { POD_FIGHT, REPEATED_REMOVALS, Runs } from '../../shared/decide/status/fights.ts';
import { get } from '../../shared/kube/requests.ts';
import { type Context, follow, policyEvent } from '../context.ts';
import { ownerPath } from '../state/idle-entries.ts';

/** An operator that objects to a pod does so at once. A pod with a new name that has run for this long, or that is meant to run once, was doing its work. */
const WORKING_MS = 5000;
const scaled = z.object({ metadata: z.object({ generation: z.number() }) });

export function followPodFights(context: Context): void {
  const { caches, client, clock, observed } = context;
  const runs = new Runs(REPEATED_REMOVALS);
  /** When each young pod was created, by its uid, oldest first. */
  const young = new Map<string, number>();
  /** By lineage: the generation of the pods' controller at the last incident. */
  const generations = new Map<string, number>();

  /** A controller's generation grows when it is scaled, and not when someone deletes its pod. */
  async function forgetIfScaled(key: string, { namespace, owner }: Pod): Promise<void> {
    const path = ownerPath({ namespace, ...owner });
    const generation = path
      ? scaled.safeParse(await get(client, path).catch(() => undefined)).data?.metadata.generation
      : undefined;
    for (const other of generations.keys()) if (!runs.get(other)) generations.delete(other);
    if (generation === undefined) return;
    if (generation !== (generations.get(key) ?? generation)) runs.forget(key);
    generations.set(key, generation);
  }

  follow(context, (change) => {
    if (change.of !== 'pod' || !change.event || !mayBeFoughtOver(change.pod, caches.cluster)) return;
    const { pod } = change;
    const now = clock.now();
    for (const [uid, createdAt] of young) {
      if (now - createdAt <= REPEATED_REMOVALS.maxGapMs) break;
      young.delete(uid);
    }
    if (change.event === 'created') young.set(pod.uid, now);
    else noteDeletion(pod, now);
  });

  function noteDeletion(pod: Pod, now: number): void {
    const [key, createdAt] = [lineageOf(pod, caches.cluster), young.get(pod.uid)];
    const run = runs.get(key);
    if (createdAt === undefined || createdAt < (run?.lastAt ?? 0)) return;
    const hasWorked = pod.runsOnce || (pod.readySince !== undefined && now - createdAt >= WORKING_MS);
    if (pod.owner.kind === 'Pod' && run && run.label !== pod.name && hasWorked) return;
    // If a pod like it has been left alone all along, the injection is not the cause: this is scaling, or a queue of
    // work. Such pods have new names each time, whereas an operator may fight over one named pod of several.
    const isLeftAlone = (other: Pod): boolean =>
      isLive(other) &&
      (other.injected.length > 0 || other.steered !== undefined) &&
      (young.get(other.uid) ?? 0) < (run?.startedAt ?? 0) &&
      lineageOf(other, caches.cluster) === key;
    const neighbours =
      run && now - run.lastAt <= REPEATED_REMOVALS.maxGapMs && run.label !== pod.name
        ? caches.cluster.state.podsIn(pod.namespace)
        : [];
    if (neighbours !== 'unknown' && neighbours.some(isLeftAlone)) return;
    const { fightUntil } = runs.count(key, now, pod.name);
    if (run) void forgetIfScaled(key, pod);
    if (fightUntil === undefined) return;
    const policies = caches.cluster.protections(pod).map(({ policy }) => policy);
    observed.fights.notePods(key, {
      workload: identify(pod),
      policies: policies.map(({ uid }) => uid),
      until: fightUntil,
    });
    for (const { name } of policies) policyEvent(context, name, 'OperatorFight', `${workloadKey(pod)}: ${POD_FIGHT}`);
  }
}

/** A Job's pods are meant to come and go. */
function mayBeFoughtOver(pod: Pod, { state }: Cluster): boolean {
  if (pod.owner.kind === 'Job') return false;
  const daemonSet = isDaemon(pod)
    ? state.daemonSets.get(keyOf({ namespace: pod.namespace, name: pod.owner.name }))
    : undefined;
  return pod.steered !== undefined || pod.injected.length + (daemonSet?.injected.length ?? 0) > 0;
}

/**
 * The same for a pod and its replacement. A new revision starts a new lineage, except for a DaemonSet, which an operator
 * may restart by changing its template. New tolerations start one too, since that rollout is our own doing.
 */
function lineageOf(pod: Pod, cluster: Cluster): string {
  const place = pod.owner.kind === 'DaemonSet' ? (pod.target ?? pod.nodeName) : revisionOf(pod);
  // A pod with no controller may come back under another name, and is then known by its labels and images.
  const isNameless = pod.owner.kind === 'Pod' && Object.keys(pod.labels).length > 0;
  return [
    isNameless ? JSON.stringify([pod.namespace, pod.labels, pod.images]) : workloadKey(pod),
    place,
    ...pod.tolerations.map(textOf),
    ...cluster.protections(pod).map(({ policy }) => policy.uid),
  ].join(' ');
}
