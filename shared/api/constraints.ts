// The scheduling constraints that few pods have. Those that most pods have are in workload.ts.
import * as z from 'zod';
import { nodeAffinitySchema, selector } from './affinity.ts';
import { footprint, isSidecar } from './amounts.ts';
import { type Labels, own, text } from './meta.ts';

type Selector = z.output<typeof selector>;

export interface HostPort {
  port: number;
  protocol: string;
  /** Undefined stands for every address of the node. */
  address: string | undefined;
}

/** Some pods, grouped by a label of their nodes. The nodes that share a value of that label are a domain. */
export interface PodGroups {
  /** Undefined selects no pod. */
  selector: Selector | undefined;
  topologyKey: string;
}

export interface PodTerm extends PodGroups {
  /** With neither of these, the term is about the pod's own namespace. */
  namespaces: string[];
  namespaceSelector: Selector | undefined;
}

export interface Spread extends PodGroups {
  maxSkew: number;
  minDomains: number;
  honorsAffinity: boolean;
  honorsTaints: boolean;
}

export interface Constraints {
  hostPorts?: HostPort[];
  /** Only the constraints and terms that are required. */
  spread?: Spread[];
  affinity?: PodTerm[];
  antiAffinity?: PodTerm[];
  os?: string;
  /** Set until admission has added the class's selector, tolerations and overhead. */
  runtimeClass?: string;
  /** Set for any but the default scheduler. */
  scheduler?: string;
  hasResourceClaims?: true;
  priority?: number;
}

const names = z.array(z.string()).nullish();
const groups = z.object({
  labelSelector: selector.nullish(),
  topologyKey: z.string(),
  matchLabelKeys: names,
  mismatchLabelKeys: names,
});
const podTerms = z
  .object({
    requiredDuringSchedulingIgnoredDuringExecution: z
      .array(groups.extend({ namespaces: names, namespaceSelector: selector.nullish() }))
      .nullish(),
  })
  .nullish();
const spread = groups.extend({
  maxSkew: z.number(),
  minDomains: z.number().nullish(),
  whenUnsatisfiable: text,
  nodeAffinityPolicy: text,
  nodeTaintsPolicy: text,
});

export const constrainedSpec = footprint.extend({
  hostNetwork: z.boolean().nullish(),
  affinity: z
    .object({ nodeAffinity: nodeAffinitySchema.nullish(), podAffinity: podTerms, podAntiAffinity: podTerms })
    .nullish(),
  topologySpreadConstraints: z.array(spread).nullish(),
  os: z.object({ name: text }).nullish(),
  runtimeClassName: text,
  schedulerName: text,
  resourceClaims: z.array(z.unknown()).nullish(),
  priority: z.number().nullish(),
});
type Spec = z.output<typeof constrainedSpec>;

/** Shared, since the reconciler may hold many thousands of pods. */
const NONE: Constraints = {};

export function toConstraints(spec: Spec, labels: Labels, { isAdmitted }: { isAdmitted: boolean }): Constraints {
  const terms = (list: z.output<typeof podTerms>): PodTerm[] | undefined =>
    list?.requiredDuringSchedulingIgnoredDuringExecution?.map((term) => ({
      ...toGroups(term, labels),
      namespaces: term.namespaces ?? [],
      namespaceSelector: term.namespaceSelector ?? undefined,
    }));
  const all = {
    hostPorts: hostPortsOf(spec),
    spread: spec.topologySpreadConstraints?.flatMap((one) =>
      one.whenUnsatisfiable === 'ScheduleAnyway' ? [] : toSpread(one, labels),
    ),
    affinity: terms(spec.affinity?.podAffinity),
    antiAffinity: terms(spec.affinity?.podAntiAffinity),
    os: spec.os?.name,
    runtimeClass: !isAdmitted && spec.runtimeClassName,
    scheduler: spec.schedulerName !== 'default-scheduler' && spec.schedulerName,
    hasResourceClaims: Boolean(spec.resourceClaims?.length),
    priority: spec.priority,
  } satisfies Record<keyof Constraints, unknown>;
  const set = Object.entries(all).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return set.length > 0 ? Object.fromEntries(set) : NONE;
}

function hostPortsOf({ containers, initContainers, hostNetwork }: Spec): HostPort[] {
  return [...(containers ?? []), ...(initContainers ?? []).filter(isSidecar)]
    .flatMap(({ ports }) => ports ?? [])
    .flatMap(({ hostPort, containerPort, protocol, hostIP }) => {
      const port = hostPort || (hostNetwork && containerPort);
      return port
        ? { port, protocol: protocol || 'TCP', address: hostIP && hostIP !== '0.0.0.0' ? hostIP : undefined }
        : [];
    });
}

function toSpread(one: z.output<typeof spread>, labels: Labels): Spread {
  return {
    ...toGroups(one, labels),
    maxSkew: one.maxSkew,
    minDomains: one.minDomains ?? 1,
    honorsAffinity: one.nodeAffinityPolicy !== 'Ignore',
    honorsTaints: one.nodeTaintsPolicy === 'Honor',
  };
}

function toGroups(
  { labelSelector, topologyKey, matchLabelKeys, mismatchLabelKeys }: z.output<typeof groups>,
  labels: Labels,
): PodGroups {
  const compare = (keys: typeof matchLabelKeys, operator: string) =>
    (keys ?? []).flatMap((key) => [own(labels, key) ?? []].flat().map((value) => ({ key, operator, values: [value] })));
  const more = [...compare(matchLabelKeys, 'In'), ...compare(mismatchLabelKeys, 'NotIn')];
  return {
    selector: labelSelector
      ? { ...labelSelector, matchExpressions: [...labelSelector.matchExpressions, ...more] }
      : undefined,
    topologyKey,
  };
}
