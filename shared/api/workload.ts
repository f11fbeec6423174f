// Pods and DaemonSets, cut down to what a decision reads.
import * as z from 'zod';
import { type NodeSelectorTerm, type NodeAffinity, PREFERRED, termsOf } from './affinity.ts';
import { type Amounts, requestsOf } from './amounts.ts';
import { type Constraints, constrainedSpec, toConstraints } from './constraints.ts';
import { type Labels, type Meta, metadata, own, splitList, text, textMap, toMeta } from './meta.ts';
import { HAND_OVER, INJECTED, LET_GO, STEERED, TIME_LIMITS } from './names.ts';
import { type SchedulerVerdict, readVerdict } from './scheduler-verdict.ts';
import { type Toleration, tolerationSchema } from './taints.ts';

export interface Owner {
  apiGroup: string;
  kind: string;
  name: string;
}

/** What admission reads of a pod or a DaemonSet. */
export interface Subject {
  kind: 'Pod' | 'DaemonSet';
  namespace: string;
  /** The labels of the pod, or of the DaemonSet's template. */
  labels: Labels;
  /** The pod's controller. For a DaemonSet, or a pod with no controller, this is the object itself. */
  owner: Owner;
  nodeSelector: Labels;
  /** The required terms; one of them must match. */
  nodeAffinity: NodeSelectorTerm[] | undefined;
  requests: Amounts;
  /** Empty until a pod is bound. */
  nodeName: string;
  tolerations: Toleration[];
  /** Our record of the tolerations that we added. */
  injected: string[];
  /** Our record of the node affinity that we added, unparsed. */
  steered: string | undefined;
  /** Whether it has the annotation of a static pod's mirror. No kubelet runs such a pod, so forging that gains nothing. */
  isMirror?: boolean;
  /** For a pod: our record of how its time limits were fitted to PodTolerationRestriction, unparsed. */
  timeLimits?: string | undefined;
}

interface Placement {
  preferences: NonNullable<NodeAffinity[typeof PREFERRED]> | undefined;
  constraints: Constraints;
  /** Volume claims by name. `*` stands for the pod's name, after which an ephemeral volume's claim is named. */
  claims: string[];
  /** Whether it has a scheduling gate, so that the scheduler does not try it. */
  isGated: boolean;
  /** For a template: the node selector that its namespace adds to its pods. `isEnforced` is undefined if nothing tells. */
  imposed?: { annotation: string; labels: Labels; isEnforced: boolean | undefined };
}

export interface Pod extends Meta, Subject, Placement {
  kind: 'Pod';
  /** The node that the DaemonSet controller made it for. */
  target: string | undefined;
  /** For the template of one of Kueue's Jobs: the name of its LocalQueue. */
  queueName?: string;
  /** Our record of having taken it from its ReplicaSet, unparsed. */
  letGo: string | undefined;
  /** How often its index of a Job has failed before. */
  indexFailures: number;
  /** When its grace period ends, if it is being deleted. */
  deletesAt: string | undefined;
  hasEmptyDir: boolean;
  isBestEffort: boolean;
  /** For a pod with no controller: its containers' images. */
  images: string | undefined;
  /** Whether its restart policy is `Never`. */
  runsOnce: boolean;
  finished: boolean;
  failed: boolean;
  /** Since when it has been Ready, if it is. */
  readySince: string | undefined;
  /** Set while the scheduler finds no node. */
  unschedulable: SchedulerVerdict | undefined;
  /** When it was bound or, failing that, created. */
  placedAt: string;
}

export interface DaemonSet extends Meta, Subject, Placement {
  kind: 'DaemonSet';
  hostNetwork: boolean;
  /** A request for a hand-over is stored only where the webhook does not see the DaemonSet. */
  handOver: string[];
  /** Whether the DaemonSet controller has seen this template. */
  observed: boolean;
  templateGeneration: string;
  /** False for `OnDelete`, with which a new template reaches a node only when someone deletes the pod there. */
  rolls: boolean;
  surges: boolean;
  /** Whether it rolls by itself, and gives both maxSurge and maxUnavailable only as a percentage or as 0. */
  rollsByPercentage: boolean;
}

export type Workload = Pod | DaemonSet;

export const ownerReferences = z
  .array(z.object({ apiVersion: z.string(), kind: z.string(), name: z.string(), controller: z.boolean().nullish() }))
  .nullish();

export function ownerOfPod(pod: { name?: string | null; ownerReferences?: z.output<typeof ownerReferences> }): Owner {
  const controller = pod.ownerReferences?.find((reference) => reference.controller);
  if (!controller) return { apiGroup: '', kind: 'Pod', name: pod.name ?? '' };
  const { apiVersion, kind, name } = controller;
  return { apiGroup: apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/'))), kind, name };
}

export const isBare = ({ owner }: Pod): boolean => owner.kind === 'Pod' && owner.apiGroup === '';

export function isDaemon({ owner }: Subject): boolean {
  return owner.apiGroup === 'apps' && owner.kind === 'DaemonSet';
}

/** The node that a DaemonSet's controller made the pod for. */
export function targetOf({ owner, nodeAffinity }: Pick<Subject, 'owner' | 'nodeAffinity'>): string | undefined {
  return owner.kind === 'DaemonSet' ? nodeAffinity?.[0]?.matchFields?.[0]?.values?.[0] : undefined;
}

const volume = z.object({
  name: z.string(),
  persistentVolumeClaim: z.object({ claimName: z.string() }).nullish(),
  ephemeral: z.object({}).nullish(),
  emptyDir: z.object({}).nullish(),
});
const podSpec = constrainedSpec.extend({
  nodeName: text,
  nodeSelector: textMap,
  restartPolicy: text,
  tolerations: z.array(tolerationSchema).nullish(),
  volumes: z.array(volume).nullish(),
  schedulingGates: z.array(z.unknown()).nullish(),
});

function toPlacement(
  spec: z.output<typeof podSpec>,
  labels: Labels,
  isAdmitted = false,
): Placement & Pick<Subject, 'labels' | 'tolerations' | 'nodeName' | 'nodeSelector' | 'nodeAffinity' | 'requests'> {
  return {
    labels,
    nodeName: spec.nodeName ?? '',
    nodeSelector: spec.nodeSelector ?? {},
    nodeAffinity: termsOf(spec.affinity?.nodeAffinity),
    tolerations: spec.tolerations ?? [],
    preferences: spec.affinity?.nodeAffinity?.[PREFERRED] ?? undefined,
    constraints: toConstraints(spec, labels, { isAdmitted }),
    requests: requestsOf(spec),
    isGated: Boolean(spec.schedulingGates?.length),
    claims: (spec.volumes ?? []).flatMap(
      ({ name, ephemeral, persistentVolumeClaim }) =>
        persistentVolumeClaim?.claimName ?? (ephemeral ? `*-${name}` : []),
    ),
  };
}

const podConditions = z
  .array(z.object({ type: z.string(), status: z.string(), reason: text, message: text, lastTransitionTime: text }))
  .nullish();

function toProgress(conditions: z.output<typeof podConditions>, created: string) {
  const scheduled = conditions?.find(({ type }) => type === 'PodScheduled');
  const ready = conditions?.find(({ type, status }) => type === 'Ready' && status === 'True');
  return {
    readySince: ready && (ready.lastTransitionTime ?? created),
    unschedulable: scheduled?.reason === 'Unschedulable' ? readVerdict(scheduled.message ?? '') : undefined,
    placedAt: (scheduled?.status === 'True' && scheduled.lastTransitionTime) || created,
  };
}

const INDEX_FAILURES = 'batch.kubernetes.io/job-index-failure-count';
export const MIRROR = 'kubernetes.io/config.mirror';

function toRecords(annotations: Partial<Record<string, string | null>>) {
  return {
    injected: splitList(annotations[INJECTED]),
    steered: annotations[STEERED] ?? undefined,
    timeLimits: annotations[TIME_LIMITS] ?? undefined,
    letGo: annotations[LET_GO] ?? undefined,
    indexFailures: Number(annotations[INDEX_FAILURES] ?? 0),
  };
}

export const podSchema = z
  .object({
    metadata: metadata.extend({
      labels: textMap,
      annotations: z
        .object({
          [INJECTED]: text,
          [STEERED]: text,
          [TIME_LIMITS]: text,
          [LET_GO]: text,
          [MIRROR]: text,
          [INDEX_FAILURES]: text,
        })
        .nullish(),
      creationTimestamp: text,
      ownerReferences,
    }),
    spec: podSpec,
    status: z.object({ phase: text, qosClass: text, conditions: podConditions }).nullish(),
  })
  .transform(({ metadata, spec, status }): Pod => {
    const placement = toPlacement(spec, metadata.labels ?? {}, Boolean(metadata.uid));
    const annotations = metadata.annotations ?? {};
    const { phase, qosClass, conditions } = status ?? {};
    const isMirror = typeof annotations[MIRROR] === 'string';
    const owner = isMirror ? { apiGroup: '', kind: 'Node', name: placement.nodeName } : ownerOfPod(metadata);
    return {
      kind: 'Pod',
      ...toMeta(metadata),
      ...placement,
      ...toProgress(conditions, metadata.creationTimestamp ?? ''),
      owner,
      isMirror,
      target: targetOf({ owner, nodeAffinity: placement.nodeAffinity }),
      ...toRecords(annotations),
      images: owner.kind === 'Pod' ? spec.containers?.map(({ image }) => image).join() : undefined,
      isBestEffort: qosClass === 'BestEffort',
      hasEmptyDir: spec.volumes?.some(({ emptyDir }) => emptyDir) ?? false,
      deletesAt: metadata.deletionTimestamp ?? undefined,
      runsOnce: spec.restartPolicy === 'Never',
      failed: phase === 'Failed',
      finished: ['Succeeded', 'Failed'].includes(phase ?? ''),
    };
  });

const TEMPLATE_GENERATION = 'deprecated.daemonset.template.generation';
const budget = z.union([z.number(), z.string()]).nullish();
const rollingUpdate = z.object({ maxSurge: budget, maxUnavailable: budget });

function isByPercentage({ maxSurge, maxUnavailable }: z.output<typeof rollingUpdate>): boolean {
  return [maxSurge ?? 0, maxUnavailable ?? 1].every((value) => typeof value === 'string' || value === 0);
}

export const daemonSetSchema = z
  .object({
    metadata: metadata.extend({
      annotations: z
        .object({ [INJECTED]: text, [STEERED]: text, [HAND_OVER]: text, [TEMPLATE_GENERATION]: text })
        .nullish(),
      generation: z.number().nullish(),
    }),
    spec: z.object({
      template: z.object({ metadata: z.object({ labels: textMap }).nullish(), spec: podSpec }),
      updateStrategy: z.object({ type: text, rollingUpdate: rollingUpdate.nullish() }).nullish(),
    }),
    status: z.object({ observedGeneration: z.number().nullish() }).nullish(),
  })
  .transform(({ metadata, spec: { template, updateStrategy }, status }): DaemonSet => ({
    kind: 'DaemonSet',
    ...toMeta(metadata),
    ...toPlacement(template.spec, template.metadata?.labels ?? {}),
    owner: { apiGroup: 'apps', kind: 'DaemonSet', name: metadata.name ?? '' },
    injected: splitList(metadata.annotations?.[INJECTED]),
    steered: metadata.annotations?.[STEERED] ?? undefined,
    handOver: splitList(metadata.annotations?.[HAND_OVER]),
    hostNetwork: template.spec.hostNetwork === true,
    observed: status?.observedGeneration === metadata.generation,
    templateGeneration: metadata.annotations?.[TEMPLATE_GENERATION] ?? '',
    rolls: updateStrategy?.type !== 'OnDelete',
    rollsByPercentage: updateStrategy?.type !== 'OnDelete' && isByPercentage(updateStrategy?.rollingUpdate ?? {}),
    surges: updateStrategy?.type !== 'OnDelete' && parseInt(String(updateStrategy?.rollingUpdate?.maxSurge)) > 0,
  }));

/** Identifies the version of the template: the DaemonSet's present one, or the one that the pod was made from. */
export function revisionOf(workload: Workload): string {
  if (workload.kind === 'DaemonSet') return workload.templateGeneration;
  const labels = [
    'pod-template-generation',
    'pod-template-hash',
    'rollouts-pod-template-hash',
    'controller-revision-hash',
  ];
  return labels.map((label) => own(workload.labels, label)).find(Boolean) ?? '';
}

/** Neither finished, on its way out, nor the mirror of a static pod, which is the kubelet's alone. */
export function isLive(pod: Pod): boolean {
  return !pod.finished && !pod.deleting && pod.owner.kind !== 'Node';
}

/** Whether the pod is live and has a node. Its containers may still be starting. */
export const isRunning = (pod: Pod): boolean => pod.nodeName !== '' && isLive(pod);
