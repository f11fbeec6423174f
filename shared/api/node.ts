// Nodes and namespaces, cut down to what a decision reads. A heartbeat changes none of it.
import * as z from 'zod';
import { type Amounts, quantities, toAmounts } from './amounts.ts';
import {
  type Labels,
  type Meta,
  compareText,
  metadata,
  own,
  readJson,
  splitList,
  text,
  textMap,
  toMeta,
} from './meta.ts';
import { INJECT_ENABLED, INJECT_LABEL, NAME, OWNED, WINDOW } from './names.ts';
import { type Taint, type Toleration, taintSchema, tolerationSchema } from './taints.ts';

export interface Node extends Meta {
  kind: 'Node';
  /** RFC 3339 in UTC. */
  created: string;
  labels: Labels;
  taints: Taint[];
  cordoned: boolean;
  /** Status by type. */
  conditions: Labels;
  /** Empty if the node has not reported it. */
  allocatable: Amounts;
  /** Changes when the node reboots. Empty until the kubelet has reported it. */
  bootID: string;
  /** From `managedFields`: when taintkeeper last wrote to the node, and who else wrote to it last. */
  writtenAt: string | undefined;
  lastWriter: { manager: string; time: string } | undefined;
  /** Our two annotations, unparsed. */
  owned: string | undefined;
  window: string | undefined;
}

const managedFields = z.array(z.object({ manager: text, time: text, subresource: text })).nullish();

function toWriters(entries: z.output<typeof managedFields>): Pick<Node, 'writtenAt' | 'lastWriter'> {
  const writers = (entries ?? [])
    .flatMap(({ manager, time, subresource }) => (manager && time && !subresource ? { manager, time } : []))
    .sort((a, b) => compareText(a.time, b.time));
  return {
    writtenAt: writers.findLast(({ manager }) => manager === NAME)?.time,
    lastWriter: writers.findLast(({ manager }) => manager !== NAME),
  };
}

export const nodeSchema = z
  .object({
    metadata: metadata.extend({
      creationTimestamp: text,
      managedFields,
      labels: textMap,
      annotations: z.object({ [OWNED]: text, [WINDOW]: text }).nullish(),
    }),
    spec: z.object({ taints: z.array(taintSchema).nullish(), unschedulable: z.boolean().nullish() }).nullish(),
    status: z
      .object({
        conditions: z.array(z.object({ type: z.string(), status: z.string() })).nullish(),
        nodeInfo: z.object({ bootID: text }).nullish(),
        allocatable: quantities,
      })
      .nullish(),
  })
  .transform(({ metadata, spec, status }): Node => ({
    kind: 'Node',
    ...toMeta(metadata),
    created: metadata.creationTimestamp ?? '',
    labels: metadata.labels ?? {},
    taints: spec?.taints ?? [],
    cordoned: spec?.unschedulable ?? false,
    conditions: Object.fromEntries((status?.conditions ?? []).map(({ type, status }) => [type, status])),
    allocatable: toAmounts(status?.allocatable),
    bootID: status?.nodeInfo?.bootID ?? '',
    ...toWriters(metadata.managedFields),
    owned: metadata.annotations?.[OWNED] ?? undefined,
    window: metadata.annotations?.[WINDOW] ?? undefined,
  }));

export interface Namespace extends Meta {
  kind: 'Namespace';
  labels: Labels;
  /** The keys of the labels that `kubectl apply` set last. */
  appliedLabels: string[];
  optedIn: boolean;
  /** What the PodTolerationRestriction admission plugin allows here. Empty allows everything. */
  whitelist: Toleration[];
  /** The annotation by which an admission plugin adds to the `nodeSelector` of each pod here, if there is one. */
  imposedSelector: { annotation: string; labels: Labels } | undefined;
  /** What PodTolerationRestriction gives each new pod here. */
  defaultTolerations: Toleration[];
}

export const WHITELIST = 'scheduler.alpha.kubernetes.io/tolerationsWhitelist';

export const DEFAULT_TOLERATIONS = 'scheduler.alpha.kubernetes.io/defaultTolerations';

/** PodNodeSelector reads the first, and OpenShift's own plugin the second. Both hold `key=value,key=value`. */
const NODE_SELECTORS = ['scheduler.alpha.kubernetes.io/node-selector', 'openshift.io/node-selector'];

function imposedSelector(annotations: Labels): Namespace['imposedSelector'] {
  const annotation = NODE_SELECTORS.find((key) => annotations[key]);
  if (!annotation) return undefined;
  const pairs = splitList(annotations[annotation]).map((pair) => pair.split('=').map((part) => part.trim()));
  return { annotation, labels: Object.fromEntries(pairs.map(([key = '', value = '']) => [key, value])) };
}

function appliedLabels(annotations: Labels): string[] {
  const applied = annotations['kubectl.kubernetes.io/last-applied-configuration'];
  return Object.keys(readJson(applied ?? '{}', lastApplied)?.metadata?.labels ?? {});
}

const lastApplied = z.object({ metadata: z.object({ labels: textMap }).optional() });

export const namespaceSchema = z
  .object({ metadata: metadata.extend({ labels: textMap, annotations: textMap }) })
  .transform(({ metadata }): Namespace => ({
    kind: 'Namespace',
    ...toMeta(metadata),
    labels: metadata.labels ?? {},
    appliedLabels: appliedLabels(metadata.annotations ?? {}),
    optedIn: own(metadata.labels ?? {}, INJECT_LABEL) === INJECT_ENABLED,
    whitelist: readJson(metadata.annotations?.[WHITELIST] ?? '[]', z.array(tolerationSchema)) ?? [],
    defaultTolerations: readJson(metadata.annotations?.[DEFAULT_TOLERATIONS] ?? '[]', z.array(tolerationSchema)) ?? [],
    imposedSelector: imposedSelector(metadata.annotations ?? {}),
  }));
