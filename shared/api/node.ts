// Nodes and namespaces, cut down to what a decision reads. A heartbeat changes none of it.
import * as z from 'zod';
import { type Labels, type Meta, metadata, own, readJson, text, textMap, toMeta } from './meta.ts';
import { INJECT_ENABLED, INJECT_LABEL, OWNED, WINDOW } from './names.ts';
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
  /** Our two annotations, unparsed. */
  owned: string | undefined;
  window: string | undefined;
}

export const nodeSchema = z
  .object({
    metadata: metadata.extend({
      creationTimestamp: text,
      labels: textMap,
      annotations: z.object({ [OWNED]: text, [WINDOW]: text }).nullish(),
    }),
    spec: z.object({ taints: z.array(taintSchema).nullish(), unschedulable: z.boolean().nullish() }).nullish(),
    status: z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })).nullish() }).nullish(),
  })
  .transform(({ metadata, spec, status }): Node => ({
    kind: 'Node',
    ...toMeta(metadata),
    created: metadata.creationTimestamp ?? '',
    labels: metadata.labels ?? {},
    taints: spec?.taints ?? [],
    cordoned: spec?.unschedulable ?? false,
    conditions: Object.fromEntries((status?.conditions ?? []).map(({ type, status }) => [type, status])),
    owned: metadata.annotations?.[OWNED] ?? undefined,
    window: metadata.annotations?.[WINDOW] ?? undefined,
  }));

export interface Namespace extends Meta {
  labels: Labels;
  optedIn: boolean;
  /** What the PodTolerationRestriction admission plugin allows here. Empty allows everything. */
  whitelist: Toleration[];
}

export const WHITELIST = 'scheduler.alpha.kubernetes.io/tolerationsWhitelist';

export const namespaceSchema = z
  .object({ metadata: metadata.extend({ labels: textMap, annotations: z.object({ [WHITELIST]: text }).nullish() }) })
  .transform(({ metadata }): Namespace => ({
    ...toMeta(metadata),
    labels: metadata.labels ?? {},
    optedIn: own(metadata.labels ?? {}, INJECT_LABEL) === INJECT_ENABLED,
    whitelist: readJson(metadata.annotations?.[WHITELIST] ?? '[]', z.array(tolerationSchema)) ?? [],
  }));
