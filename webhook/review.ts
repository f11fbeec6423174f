// An AdmissionReview, and the little that we read of the object in it.
import * as z from 'zod';
import { affinitySchema, termsOf } from '../shared/api/affinity.ts';
import { footprint, requestsOf } from '../shared/api/amounts.ts';
import { type Labels, splitList, text, textMap } from '../shared/api/meta.ts';
import { HAND_OVER, INJECTED, ORPHAN, OWNED, RELEASE, REVERTED, STEERED, TIME_LIMITS } from '../shared/api/names.ts';
import { type Node, nodeSchema } from '../shared/api/node.ts';
import { tolerationSchema } from '../shared/api/taints.ts';
import { MIRROR, type Subject, ownerOfPod, ownerReferences } from '../shared/api/workload.ts';
import type { Steerable } from '../shared/decide/injection/steering.ts';

export const reviewSchema = z.compile(
  z.object({
    apiVersion: z.literal('admission.k8s.io/v1'),
    kind: z.literal('AdmissionReview'),
    request: z.object({
      uid: z.string().min(1),
      kind: z.object({ group: text, kind: z.string() }),
      operation: z.string(),
      subResource: text,
      namespace: text,
      userInfo: z.object({ username: text }).nullish(),
      options: z.object({ fieldManager: text }).nullish(),
      dryRun: z.boolean().nullish(),
      object: z.unknown().optional(),
      oldObject: z.unknown().optional(),
    }),
  }),
);

export type Review = z.output<typeof reviewSchema>['request'];

/** The pod or DaemonSet under review, with the paths and annotations that are needed to build a JSON Patch for it. */
export interface Target extends Subject {
  uid: string;
  /** A pod may have only the prefix of its name so far. */
  name: string;
  specPath: string;
  affinity: z.input<typeof affinitySchema>;
  /** Undefined if the object has no annotations at all. */
  annotations: Partial<Labels> | undefined;
}

/**
 * Validates without copying. A failed parse would describe every fault, which for a crafted object takes over 100 MiB,
 * whereas validating stops at the first.
 */
function checked<S extends z.ZodType>(schema: S, raw: unknown): z.input<S> {
  if (z.validate(schema, raw)) return raw;
  throw new Error('a field has a type or size that the API server does not store');
}

/** The API server allows an object 256 KiB of annotations in all. */
const annotation = z
  .string()
  .max(256 * 1024)
  .optional();
const annotations = z
  .object({
    [INJECTED]: annotation,
    [STEERED]: annotation,
    [TIME_LIMITS]: annotation,
    [RELEASE]: annotation,
    [ORPHAN]: annotation,
    [HAND_OVER]: annotation,
    [MIRROR]: annotation,
  })
  .nullish();
const compute = z.object({ cpu: z.unknown().optional(), memory: z.unknown().optional() }).nullish();
const containers = z.array(z.object({ resources: z.object({ requests: compute }).nullish() })).nullish();
const podSpec = z.object({
  containers,
  initContainers: containers,
  resources: z.unknown().optional(),
  tolerations: z.array(tolerationSchema).nullish(),
  nodeSelector: textMap,
  nodeName: text,
  affinity: affinitySchema,
});

const pod = z.compile(
  z.object({
    metadata: z.object({ name: text, generateName: text, labels: textMap, annotations, ownerReferences }),
    spec: podSpec,
  }),
);

const daemonSet = z.object({
  metadata: z.object({ name: text, uid: text, annotations }),
  spec: z.object({
    template: z.object({ metadata: z.object({ labels: textMap }).nullish(), spec: podSpec }),
  }),
  status: z.object({ conditions: z.array(z.object({ type: z.string() })).nullish() }).nullish(),
});

const asksForCompute = ({ resources }: NonNullable<z.input<typeof containers>>[number]): boolean =>
  Boolean(resources?.requests?.cpu ?? resources?.requests?.memory);

export type PodTarget = Target & { steering: Steerable; isBestEffort: boolean };

/** Reading the requests would slow every pod down, and few policies ask for them. */
export function readPod(raw: unknown, namespace: string, withRequests = false): PodTarget {
  const { metadata, spec } = checked(pod, raw);
  return {
    kind: 'Pod',
    uid: '',
    name: metadata.name || (metadata.generateName ?? ''),
    namespace,
    labels: metadata.labels ?? {},
    owner: ownerOfPod(metadata),
    tolerations: spec.tolerations ?? [],
    injected: splitList(metadata.annotations?.[INJECTED]),
    timeLimits: metadata.annotations?.[TIME_LIMITS],
    nodeSelector: spec.nodeSelector ?? {},
    nodeName: spec.nodeName ?? '',
    nodeAffinity: termsOf(spec.affinity?.nodeAffinity),
    steered: metadata.annotations?.[STEERED],
    isMirror: metadata.annotations?.[MIRROR] !== undefined,
    requests: withRequests ? requestsOf(checked(footprint, spec)) : {},
    steering: { affinity: spec.affinity?.nodeAffinity ?? {}, steered: metadata.annotations?.[STEERED] },
    // The API server has turned each limit into a request by now.
    isBestEffort: !spec.resources && ![spec.containers, spec.initContainers].some((list) => list?.some(asksForCompute)),
    affinity: spec.affinity,
    specPath: '/spec',
    annotations: metadata.annotations ?? undefined,
  };
}

export interface DaemonSetTarget extends Target {
  wasReverted: boolean;
}

export function readDaemonSet(raw: unknown, namespace: string): DaemonSetTarget {
  const { metadata, spec, status } = checked(daemonSet, raw);
  return {
    kind: 'DaemonSet',
    uid: metadata.uid ?? '',
    name: metadata.name ?? '',
    wasReverted: status?.conditions?.some(({ type }) => type === REVERTED) ?? false,
    namespace,
    labels: spec.template.metadata?.labels ?? {},
    owner: { apiGroup: 'apps', kind: 'DaemonSet', name: metadata.name ?? '' },
    tolerations: spec.template.spec.tolerations ?? [],
    injected: splitList(metadata.annotations?.[INJECTED]),
    nodeSelector: spec.template.spec.nodeSelector ?? {},
    nodeName: spec.template.spec.nodeName ?? '',
    nodeAffinity: termsOf(spec.template.spec.affinity?.nodeAffinity),
    steered: metadata.annotations?.[STEERED],
    requests: requestsOf(checked(footprint, spec.template.spec)),
    affinity: spec.template.spec.affinity,
    specPath: '/spec/template/spec',
    annotations: metadata.annotations ?? undefined,
  };
}

const nodeFrame = z.object({
  metadata: z.object({ annotations: z.object({ [OWNED]: annotation }).nullish() }),
  spec: z.object({}),
});

export function readNode(raw: unknown): { node: Node } & Pick<Target, 'annotations'> {
  const { metadata } = checked(nodeFrame, raw);
  return { node: nodeSchema.parse(checked(nodeSchema, raw)), annotations: metadata.annotations ?? undefined };
}
