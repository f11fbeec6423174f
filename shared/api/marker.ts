// A window lifts a node's taints for a moment. A marker is the object that tells the guard, an admission policy, which
// nodes may be open and who may enter them. One marker serves a batch of nodes that have the same taints and entrants.
//
// It is an empty LimitRange, because the API server always caches that kind. A custom resource leaves the guard blind
// for 30 s after some API server restarts, a ConfigMap freezes once the guard is reinstalled, and a Node slows every
// binding in a large cluster.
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
  nodes: string[];
  /** Each node's hostname label, by which a local volume names it. */
  hostnames: string[];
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
      // A marker of the first release has no list, and is for the node that it is named after.
      nodes: list(names.MARKER_NODES).length > 0 ? list(names.MARKER_NODES) : [metadata.name ?? ''],
      hostnames: list(names.MARKER_HOSTNAME),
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

export type NewMarker = Pick<Marker, 'name' | 'nodes' | 'hostnames' | 'taints' | 'order' | 'policies' | 'passes'>;

export function markerObject({ name, nodes, hostnames, taints, order, policies, passes }: NewMarker): object {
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
        [names.MARKER_NODES]: nodes.join(),
        [names.MARKER_HOSTNAME]: hostnames.join(),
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
