// The namespaces and workloads that stand in the same files as the policies. A plan counts them as applied.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { NOTHING_READ, type RuntimeClass, runtimeClassSchema } from '../../shared/api/catalog.ts';
import { type Controller, controllerFrom } from '../../shared/api/controller.ts';
import { type Meta, keyOf, own, text } from '../../shared/api/meta.ts';
import { INJECT_ENABLED, INJECT_LABEL } from '../../shared/api/names.ts';
import {
  type Flavor,
  NO_NEIGHBOURS,
  type NodePool,
  type Queue,
  flavorSchema,
  nodePoolSchema,
  queueFrom,
} from '../../shared/api/neighbours.ts';
import { type Namespace, namespaceSchema } from '../../shared/api/node.ts';
import { objectName } from '../../shared/api/policy/labels.ts';
import { KNOWN_GROUPS } from '../../shared/api/policy/workloads.ts';
import { type DaemonSet, daemonSetSchema } from '../../shared/api/workload.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { admitDaemonSet } from '../../shared/decide/injection/injection.ts';
import { admitExclusions } from '../../shared/decide/injection/template-exclusions.ts';
import { UsageError } from '../../shared/errors.ts';
import { about, parseIn } from '../input/faults.ts';
import type { Manifest } from '../input/manifests.ts';
import { note } from '../output/page.ts';

const WORKLOAD_KINDS = ['Deployment', 'StatefulSet', 'ReplicaSet', 'Job', 'CronJob', 'Rollout', 'Pod'];
/** The uid of a pod that stands in for a workload which has none yet. */
export const STAND_IN = 'planned';

const named = z.object({ metadata: z.looseObject({ name: objectName, namespace: text }) });
/** A kustomize patch has a workload's kind and name too, but not the field that the API server requires of that kind. */
const whole = z.union([
  z.object({ kind: z.enum(['Namespace', 'RuntimeClass', 'Pod', 'Job']) }),
  z.object({ spec: z.object({ selector: z.object({}) }) }),
  z.object({ spec: z.object({ schedule: z.string() }) }),
]);

export class AppliedObjects {
  readonly #namespace: string;
  readonly #namespaces: Namespace[] = [];
  readonly #daemonSets: DaemonSet[] = [];
  readonly #runtimeClasses: RuntimeClass[] = [];
  readonly #nodePools: NodePool[] = [];
  readonly #flavors: Flavor[] = [];
  readonly #queues: Queue[] = [];
  /** By `workloadKey`. */
  readonly controllers = new Map<string, Controller>();

  /** `namespace` is for objects that name none. */
  constructor(namespace: string) {
    this.#namespace = namespace;
  }

  /** By `workloadKey`. */
  get daemonSets(): ReadonlySet<string> {
    return new Set(this.#daemonSets.map(workloadKey));
  }

  add(manifest: Manifest): void {
    const { apiVersion, kind, object } = manifest;
    const apiGroup = apiVersion.replace(/\/?[^/]*$/, '');
    this.#addNeighbour(manifest, apiGroup);
    const isWorkload = KNOWN_GROUPS.get(kind) === apiGroup && (kind === 'DaemonSet' || WORKLOAD_KINDS.includes(kind));
    if (!isWorkload && !['v1 Namespace', 'node.k8s.io/v1 RuntimeClass'].includes(`${apiVersion} ${kind}`)) return;
    if (!whole.safeParse(object).success) return;
    try {
      const { metadata } = parseIn(manifest, named);
      const namespace = metadata.namespace ?? this.#namespace;
      if (kind === 'Namespace') this.#namespaces.push(parseIn(manifest, namespaceSchema));
      else if (kind === 'DaemonSet') this.#daemonSets.push({ ...parseIn(manifest, daemonSetSchema), namespace });
      else if (kind === 'RuntimeClass') this.#runtimeClasses.push(parseIn(manifest, runtimeClassSchema));
      else {
        const controller = controllerFrom(object, { apiGroup, kind, name: metadata.name }, namespace);
        if (!controller) throw new Error('it has no template');
        this.controllers.set(workloadKey(controller.template), controller);
      }
    } catch (error) {
      note(
        `passed over ${error instanceof UsageError ? error.message : about(manifest, [], `this ${kind} has no pod template`)}`,
      );
    }
  }

  #addNeighbour({ apiVersion, kind, object }: Manifest, apiGroup: string): void {
    if (`${apiVersion} ${kind}` === 'karpenter.sh/v1 NodePool')
      this.#nodePools.push(...[nodePoolSchema.safeParse(object).data ?? []].flat());
    if (apiGroup !== 'kueue.x-k8s.io') return;
    if (kind === 'ResourceFlavor') this.#flavors.push(...[flavorSchema.safeParse(object).data ?? []].flat());
    if (/^(Local|Cluster)Queue$/.test(kind)) this.#queues.push(...[queueFrom(object, this.#namespace) ?? []].flat());
  }

  onToNamespaces(namespaces: readonly Namespace[]): Namespace[] {
    return replacing(namespaces, this.#namespaces, (written, stored) => {
      // `kubectl apply` removes the labels that it set before, and leaves those that someone has set by hand.
      const kept = Object.entries(stored?.labels ?? {}).filter(([key]) => !stored?.appliedLabels.includes(key));
      const labels = { 'kubernetes.io/metadata.name': written.name, ...Object.fromEntries(kept), ...written.labels };
      const imposedSelector = written.imposedSelector ?? stored?.imposedSelector;
      const lists = (['defaultTolerations', 'whitelist'] as const).filter((field) => written[field].length > 0);
      return {
        ...(stored ?? written),
        ...Object.fromEntries(lists.map((field) => [field, written[field]])),
        labels,
        optedIn: own(labels, INJECT_LABEL) === INJECT_ENABLED,
        imposedSelector,
      };
    });
  }

  /** The cluster with these objects, before any policy has changed. */
  onTo(inventory: Inventory): Inventory {
    const namespaces = this.onToNamespaces(inventory.namespaces);
    const daemonSets = replacing(inventory.daemonSets, this.#daemonSets, (written, old) => ({
      ...written,
      ...admitDaemonSet({ subject: written, old }, undefined, new PolicySet([])),
      ...admitExclusions({ subject: written, old }),
      kind: written.kind,
      uid: old?.uid ?? STAND_IN,
      templateGeneration: old?.templateGeneration ?? '',
    }));
    const running = new Set(inventory.pods.map(workloadKey));
    const pods = [...this.controllers].flatMap(([key, { template }]) =>
      running.has(key) ? [] : { ...template, uid: STAND_IN, nodeName: '' },
    );
    const { nodePools, flavors, queues, ...rest } = inventory.neighbours ?? NO_NEIGHBOURS;
    const neighbours = {
      nodePools: replacing(nodePools, this.#nodePools, (one, stored) => ({ ...one, used: (stored ?? one).used })),
      flavors: replacing(flavors, this.#flavors, (one) => one),
      queues: replacing(queues, this.#queues, (one) => one),
      ...rest,
    };
    return { ...inventory, neighbours, namespaces, daemonSets, pods: [...inventory.pods, ...pods] };
  }

  /** A running pod stands for its successor, which is wrong if the API server would give the successor other defaults. */
  changedDefaults({ namespaces, catalog }: Inventory): string[] {
    const differs = <T extends Meta>(written: T, stored: T | undefined, fields: (keyof T)[]): boolean =>
      stored !== undefined && fields.some((field) => !isDeepStrictEqual(written[field], stored[field]));
    const edited = this.#namespaces.filter((one) =>
      differs(
        one,
        namespaces.find(({ name }) => name === one.name),
        ['imposedSelector', 'defaultTolerations'],
      ),
    );
    return [
      ...edited.map(({ name }) => `namespace ${name}`),
      ...this.#runtimeClasses.flatMap((one) =>
        differs(one, catalog?.runtimeClasses.get(one.name), ['nodeSelector', 'tolerations', 'overhead'])
          ? `RuntimeClass ${one.name}`
          : [],
      ),
    ];
  }

  /** A new RuntimeClass changes no pod that runs, so the cluster as it is can be taken to have it too. */
  withRuntimeClasses(inventory: Inventory): Inventory {
    const { catalog = NOTHING_READ } = inventory;
    const runtimeClasses = new Map([
      ...catalog.runtimeClasses,
      ...this.#runtimeClasses.map((one) => [one.name, one] as const),
    ]);
    return { ...inventory, catalog: { ...catalog, runtimeClasses } };
  }
}

/** Stored objects keep their places, and new ones follow. */
function replacing<T extends Meta>(
  stored: readonly T[],
  written: readonly T[],
  merge: (written: T, stored: T | undefined) => T,
): T[] {
  const byKey = new Map(stored.map((object) => [keyOf(object), object]));
  for (const object of written) byKey.set(keyOf(object), merge(object, byKey.get(keyOf(object))));
  return [...byKey.values()];
}
