// The pods that a manifest would give. A template lacks what admission adds, and only the workload's running pods show that.
import { isDeepStrictEqual } from 'node:util';
import { sumOf } from '../../api/amounts.ts';
import type { Controller } from '../../api/controller.ts';
import { own } from '../../api/meta.ts';
import { textOf } from '../../api/taints.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { asDefaulted, asRequested } from '../injection/new-pod.ts';

const PLACING = ['labels', 'nodeSelector', 'nodeAffinity', 'preferences', 'constraints', 'requests', 'claims'] as const;

/** What decides where the pod goes, apart from its tolerations and its `nodeName`. */
export const placementOf = (pod: Pod): unknown[] => PLACING.map((field) => pod[field]);

/** The manifests that would change where a workload's pods go, or how many there are. A repository mostly holds what runs already. */
export function changedAmong(manifests: ReadonlyMap<string, Controller>, { state }: Cluster): Map<string, Controller> {
  const gist = (pod: Pod): unknown[] => [placementOf(pod), pod.nodeName, pod.tolerations.map(textOf)];
  const isChanged = ([key, { template, replicas, job }]: [string, Controller]): boolean => {
    const stored = state.catalog.controllers.get(key);
    const isScaled = !job && replicas !== undefined && replicas !== stored?.replicas;
    return !stored || isScaled || !isDeepStrictEqual(gist(template), gist(stored.template));
  };
  return new Map([...manifests].filter(isChanged));
}

/** Returns the pod with a given ordinal. `pods` are the workload's present ones. */
export function podsFrom(
  { template, claimTemplates = [] }: Controller,
  pods: readonly Pod[],
  cluster: Cluster,
): (ordinal: number) => Pod {
  const [sample] = pods;
  const defaulted = (one: Pod): Pod => asDefaulted(one, pods, cluster).workload;
  const stored = cluster.controllerOf(template)?.template;
  const pod = sample
    ? withAdditions(defaulted(template), asRequested(sample), stored && defaulted(stored))
    : defaulted(template);
  const claimsOf = (ordinal: number): string[] => claimTemplates.map((name) => `${name}-${pod.owner.name}-${ordinal}`);
  return (ordinal) => (claimTemplates.length > 0 ? { ...pod, claims: [...pod.claims, ...claimsOf(ordinal)] } : pod);
}

/** Gives the template what `sample` has beyond the template that it was made from: a LimitRange's defaults, a sidecar, a toleration. */
function withAdditions(template: Pod, sample: Pod, stored: Pod | undefined): Pod {
  const old = stored?.requests ?? {};
  const added = Object.entries(sample.requests).flatMap(([name, amount]): [string, number][] =>
    name in old === name in template.requests ? [[name, Math.max(0, amount - (old[name] ?? 0))]] : [],
  );
  const had = new Set((stored ?? sample).tolerations.map(textOf));
  const selected = Object.entries(sample.nodeSelector).filter(
    ([key]) => own((stored ?? sample).nodeSelector, key) === undefined,
  );
  return {
    ...template,
    requests: sumOf([template.requests, Object.fromEntries(added)]),
    tolerations: [...template.tolerations, ...sample.tolerations.filter((one) => !had.has(textOf(one)))],
    nodeSelector: { ...Object.fromEntries(selected), ...template.nodeSelector },
    constraints: { priority: sample.constraints.priority, ...template.constraints },
  };
}
