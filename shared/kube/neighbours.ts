// Lists what Karpenter and Kueue have in the cluster. That a kind is not served, or cannot be read, is no error.
import type { Controller } from '../api/controller.ts';
import { compareText } from '../api/meta.ts';
import {
  NO_NEIGHBOURS,
  type Neighbours,
  QUEUE_LABEL,
  flavorSchema,
  nodePoolSchema,
  queueFrom,
} from '../api/neighbours.ts';
import type { Pod } from '../api/workload.ts';
import { hasStatus } from './api-error.ts';
import type { Client } from './client.ts';
import { get } from './requests.ts';
import { CONTROLLERS, type Resource, readAll, resource } from './resources.ts';

/** An object of a shape that we do not know is passed over. */
const NODE_POOLS = resource('karpenter.sh/v1', 'nodepools', (raw) => nodePoolSchema.safeParse(raw).data);
const flavorsOf = (version: string) =>
  resource(`kueue.x-k8s.io/${version}`, 'resourceflavors', (raw) => flavorSchema.safeParse(raw).data);
const queuesOf = (version: string, plural: string) => resource(`kueue.x-k8s.io/${version}`, plural, queueFrom);
const JOBS = CONTROLLERS['batch/v1 Job'];
const QUEUED_JOBS = {
  ...JOBS,
  parse: (raw: unknown) => waitingAmong([JOBS.parse(raw) ?? []].flat())[0],
  query: { labelSelector: QUEUE_LABEL },
};

export const waitingAmong = (controllers: Iterable<Controller>): Pod[] =>
  [...controllers].flatMap(({ queue, template }) => (queue === 'Waiting' ? template : []));

/** What the API server fails to answer for stays as it was in `last`. */
export async function readNeighbours(client: Client, last = NO_NEIGHBOURS): Promise<Neighbours> {
  const unread: Neighbours['unread'][number][] = [];
  /** Undefined if the kind is not served. */
  async function all<T>(kinds: (typeof unread)[number]['kinds'], kind: Resource<T | undefined>, before: readonly T[]) {
    try {
      return (await readAll(client, kind)).filter((one) => one !== undefined);
    } catch (error) {
      if (hasStatus(error, 404) || (hasStatus(error, 403) && (await isUnserved(client, kind)))) return undefined;
      unread.push({ kinds, isDenied: hasStatus(error, 403) });
      return before;
    }
  }
  const flavorsIn = (version: string) => all('ResourceFlavors', flavorsOf(version), last.flavors);
  const [nodePools = [], newer] = await Promise.all([
    all('NodePools', NODE_POOLS, last.nodePools),
    flavorsIn('v1beta2'),
  ]);
  const flavors = newer ?? (await flavorsIn('v1beta1')) ?? [];
  const [queued = [], queues = []] =
    flavors.length > 0
      ? await Promise.all([
          all('queued Jobs', QUEUED_JOBS, last.queued),
          readQueues(client, newer ? 'v1beta2' : 'v1beta1', last),
        ])
      : [];
  return { nodePools, flavors, queues, queued, unread: unread.sort((a, b) => compareText(a.kinds, b.kinds)) };
}

/** The API server checks rights first, so it denies a list of a kind that it does not have. Anyone may ask what it serves. */
const isUnserved = (client: Client, kind: Resource<unknown>): Promise<boolean> =>
  get(client, kind.path().replace(/\/[^/]+$/, '')).then(
    (served) => served === undefined,
    () => false,
  );

/** A failure needs no mention: where a Job's queue is not known, every flavor counts. */
function readQueues(client: Client, version: string, last: Neighbours): Promise<Neighbours['queues']> {
  return Promise.all(['localqueues', 'clusterqueues'].map((plural) => readAll(client, queuesOf(version, plural)))).then(
    (lists) => lists.flat().filter((one) => one !== undefined),
    (error: unknown) => (hasStatus(error, 403, 404) ? [] : last.queues),
  );
}
