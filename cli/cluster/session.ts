// A command's connection, and the lists that it takes of a cluster.
import * as z from 'zod';
import { DEFAULT_NAMESPACE, GUARD_NAME, NAME } from '../../shared/api/names.ts';
import type { StoredPolicy } from '../../shared/api/policy/policy.ts';
import type { Pod } from '../../shared/api/workload.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import type { PodScope, Surroundings } from '../../shared/decide/cluster/pod-scope.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { messageOf } from '../../shared/errors.ts';
import { ApiError, hasStatus } from '../../shared/kube/api-error.ts';
import { type Client, connect, patiently } from '../../shared/kube/client.ts';
import { type ConfigOptions, loadConfig } from '../../shared/kube/config.ts';
import { readNeighbours } from '../../shared/kube/neighbours.ts';
import { CredentialError } from '../../shared/kube/plugin.ts';
import { ifFound } from '../../shared/kube/requests.ts';
import * as kinds from '../../shared/kube/resources.ts';

interface Session {
  client: Client;
  server: string;
  /** The namespace of the kubeconfig's current context. */
  namespace: string;
}

export const NOT_INSTALLED = 'taintkeeper is not installed in this cluster';
/** How many requests a command has under way at once. */
export const IN_PARALLEL = { concurrency: 16 };
/** Past this many namespaces, one list of all pods is quicker. */
const MAX_LISTS = 20;

export function openSession(flags: ConfigOptions): Session {
  const access = loadConfig(flags, process.env);
  const connection = connect(access);
  const { server } = connection;
  const client: Client = {
    open: (request) =>
      patiently(connection)
        .open(request)
        .catch((error: unknown) => {
          if (hasStatus(error, 401))
            throw new ApiError(401, `${server} does not accept your credentials; log in again`);
          throw error instanceof ApiError || error instanceof CredentialError
            ? error
            : new Error(`cannot reach ${server}: ${messageOf(error)}`);
        }),
  };
  return { client, server, namespace: access.namespace };
}

/** Undefined if the CRD is not installed. */
export function listPolicies(client: Client): Promise<StoredPolicy[] | undefined> {
  return ifFound(kinds.readAll(client, kinds.POLICIES));
}

/** Ignores a 403. Use it only for a read that adds detail, and whose absence cannot change an answer. */
export function unlessDenied(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
  return undefined;
}

/** `scopeOf` says which pods to list, once the namespaces and DaemonSets are known. */
export async function takeInventory(
  client: Client,
  policies: StoredPolicy[],
  scopeOf: (surroundings: Surroundings) => PodScope,
  onPod?: () => void,
): Promise<Inventory> {
  const [nodes, namespaces, daemonSets, webhook, hasValidatingWebhook, neighbours] = await Promise.all([
    kinds.readAll(client, kinds.NODES),
    kinds.readAll(client, kinds.NAMESPACES),
    kinds.readAll(client, kinds.DAEMON_SETS),
    kinds.read(client, kinds.WEBHOOK_CONFIGURATIONS, { name: NAME }).catch(unlessDenied),
    kinds.read(client, kinds.VALIDATING_CONFIGURATIONS, { name: NAME }).then(Boolean, unlessDenied),
    readNeighbours(client),
  ]);
  const podScope = scopeOf({ policies: new PolicySet(policies).valid, namespaces, daemonSets });
  return {
    nodes,
    namespaces,
    daemonSets,
    pods: await listPods(client, podScope, onPod),
    podScope,
    policies,
    webhook,
    hasValidatingWebhook,
    neighbours,
  };
}

export async function listPods(client: Client, scope: PodScope, onPod?: () => void): Promise<Pod[]> {
  const parse = (raw: unknown): Pod => {
    onPod?.();
    return kinds.PODS.parse(raw);
  };
  const lists = scope === 'everywhere' || scope.size > MAX_LISTS ? [undefined] : [...scope];
  return (
    await Promise.all(lists.map((namespace) => kinds.readAll(client, { ...kinds.PODS, parse }, namespace)))
  ).flat();
}

const GUARD_BINDINGS = kinds.resource(kinds.ADMISSION, 'validatingadmissionpolicybindings', (raw) =>
  z.object({ spec: z.object({ paramRef: z.object({ namespace: z.string() }) }) }).parse(raw),
);

/**
 * The namespace where taintkeeper is installed. The guard's binding wins over -n, which people often pass out of
 * habit.
 */
export async function ownNamespace(
  client: Client,
  given: string | undefined,
  { mayGuess }: { mayGuess: boolean },
): Promise<string> {
  const binding = await kinds.read(client, GUARD_BINDINGS, { name: GUARD_NAME }).catch((error: unknown) => {
    if (mayGuess || given !== undefined || !hasStatus(error, 403)) return unlessDenied(error);
    throw new Error(`cannot tell where taintkeeper is installed, so pass its namespace with -n: ${error.message}`);
  });
  return binding?.spec.paramRef.namespace ?? given ?? DEFAULT_NAMESPACE;
}

/** The name may be as `kubectl get -o name` prints it. */
export const policyName = (text: string): string => text.replace(/^taintpolic[\w.]+\//, '');

/** All policies, and the one that is named or else all again. */
export function choosePolicies(
  all: StoredPolicy[] | undefined,
  name?: string,
): Record<'all' | 'chosen', StoredPolicy[]> {
  if (!all) throw new Error(NOT_INSTALLED);
  const chosen = all.filter((policy) => name === undefined || policy.name === policyName(name));
  if (name === undefined || chosen.length > 0) return { all, chosen };
  throw new Error(`there is no policy ${name}; there are: ${all.map((policy) => policy.name).join(', ') || 'none'}`);
}
