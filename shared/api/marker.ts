// A window lifts a node's taints for a moment. Its marker is the object that tells the guard, an admission policy,
// which node is open and who may enter. There is one marker for each open node, so it also serves as a lock.
//
// It is an empty LimitRange, named after the node, because the API server always caches that kind. A custom resource
// leaves the guard blind for 30 s after some API server restarts, a ConfigMap freezes once the guard is reinstalled,
// and a Node slows every binding in a large cluster.
import * as z from 'zod';
import { type Meta, metadata, own, splitList, text, textMap, toMeta } from './meta.ts';
import * as names from './names.ts';
import { type Taint, parseTaintText, textOf } from './taints.ts';

/** Who may enter through the window. Everything is `namespace/name`, where `?` stands for one generated character. */
export interface Passes {
  pods: string[];
  daemonSets: string[];
  /** Waiting pods that fit a pattern in `pods` but are not the DaemonSet's. */
  lookalikes: string[];
  claims: string[];
}

export interface Marker extends Meta {
  created: string;
  finalizers: string[];
  taints: Taint[];
  /**
   * The key and effect of every taint that the node had, in order. With `taints`, it lets us close the window even if
   * someone removes the node's annotation.
   */
  order: string[];
  policies: string[];
  passes: Passes;
}

export const markerSchema = z
  .object({
    metadata: metadata.extend({
      annotations: textMap,
      creationTimestamp: text,
      finalizers: z.array(z.string()).nullish(),
    }),
  })
  .transform(({ metadata }): Marker => {
    const list = (key: string): string[] => splitList(own(metadata.annotations ?? {}, key));
    return {
      ...toMeta(metadata),
      created: metadata.creationTimestamp ?? '',
      finalizers: metadata.finalizers ?? [],
      taints: list(names.MARKER_TAINTS).flatMap((line) => parseTaintText(line) ?? []),
      order: list(names.MARKER_ORDER),
      policies: list(names.MARKER_POLICIES),
      passes: {
        pods: list(names.MARKER_PODS),
        daemonSets: list(names.MARKER_DAEMON_SETS),
        lookalikes: list(names.MARKER_LOOKALIKES),
        claims: list(names.MARKER_CLAIMS),
      },
    };
  });

export interface NewMarker extends Pick<Marker, 'name' | 'taints' | 'order' | 'policies' | 'passes'> {
  /** The node's hostname label, by which a local volume names it. */
  hostname: string;
}

export function markerObject({ name, hostname, taints, order, policies, passes }: NewMarker): object {
  return {
    apiVersion: 'v1',
    kind: 'LimitRange',
    metadata: {
      name,
      labels: { [names.WINDOW]: 'marker' },
      finalizers: [names.MARKER_FINALIZER],
      annotations: {
        [names.MARKER_TAINTS]: taints.map(textOf).join(),
        [names.MARKER_ORDER]: order.join(),
        [names.MARKER_HOSTNAME]: hostname,
        [names.MARKER_POLICIES]: policies.join(),
        [names.MARKER_PODS]: passes.pods.join(),
        [names.MARKER_DAEMON_SETS]: passes.daemonSets.join(),
        [names.MARKER_LOOKALIKES]: passes.lookalikes.join(),
        [names.MARKER_CLAIMS]: passes.claims.join(),
      },
    },
    spec: { limits: [] },
  };
}
