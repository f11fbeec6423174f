// Live probes of admission. The objects are only ever sent as dry runs.
import * as z from 'zod';
import { annotationsSchema } from '../../shared/api/meta.ts';
import { RELEASE } from '../../shared/api/names.ts';
import type { Namespace } from '../../shared/api/node.ts';
import type { LabelSelector } from '../../shared/api/policy/labels.ts';
import type { ObstacleReason, Why } from '../../shared/api/policy/reasons.ts';
import { KNOWN_GROUPS, type WorkloadEntry, apiVersionOf } from '../../shared/api/policy/workloads.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { injectableTaints } from '../../shared/decide/injection/injection.ts';
import { injectionsUndone } from '../../shared/decide/injection/interference.ts';
import { admitPod } from '../../shared/decide/injection/new-pod.ts';
import { isTolerated } from '../../shared/decide/kubernetes/tolerations.ts';
import type { Client } from '../../shared/kube/client.ts';
import { DRY_RUN, create, request } from '../../shared/kube/requests.ts';
import { DAEMON_SETS, NODES, PODS } from '../../shared/kube/resources.ts';

export const PROBE = 'taintkeeper-probe';
const SMALL = { cpu: '10m', memory: '16Mi' };
const firstPod = z.object({
  items: z.array(z.object({ spec: z.object({ containers: z.array(z.object({ image: z.string() })) }) })),
});

/**
 * Made to pass Pod Security "restricted" and quotas, and with an image that the namespace's rules have let in before.
 */
export async function probeSpec(client: Client, namespace: string, resource?: string): Promise<object> {
  // Only an extended resource has a prefix, and those come in whole numbers.
  const amounts = { ...SMALL, ...(resource?.includes('/') && { [resource]: '1' }) };
  const { items } = firstPod.parse(await request(client, { path: PODS.path({ namespace }), query: { limit: '1' } }));
  const container = {
    name: 'probe',
    image: items[0]?.spec.containers[0]?.image ?? 'probe.invalid/never-pulled:1',
    resources: { requests: amounts, limits: amounts },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  };
  return {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [container],
  };
}

/** Tests whether the webhook is called for a namespace's workloads. */
export async function webhookFault(client: Client, namespace: string): Promise<Why<ObstacleReason> | undefined> {
  const labels = { app: PROBE };
  const template = { metadata: { labels }, spec: await probeSpec(client, namespace) };
  return faultAt(client, DAEMON_SETS.path({ namespace }), { selector: { matchLabels: labels }, template });
}

export const webhookFaultForNodes = (client: Client): Promise<Why | undefined> => faultAt(client, NODES.path(), {});

/** Makes a dry run that has an annotation which the webhook always removes. */
async function faultAt(client: Client, path: string, spec: object): Promise<Why<ObstacleReason> | undefined> {
  const probe = { metadata: { name: PROBE, annotations: { [RELEASE]: '' } }, spec };
  const annotations = annotationsSchema.parse(await create(client, path, probe, DRY_RUN));
  if (!(RELEASE in annotations)) return undefined;
  return { reason: 'WebhookUnreachable', message: 'the webhook is unreachable: a dry run came back untouched' };
}

/** Creates a pod that the entry matches, and returns what it should have been given and was not. */
export async function missedByAdmission(
  client: Client,
  entry: WorkloadEntry,
  namespace: Namespace,
  policies: PolicySet,
): Promise<{ missed: string[]; isUndone: boolean }> {
  const probe = {
    metadata: { ...metadataFor(entry), namespace: namespace.name },
    spec: {
      ...(await probeSpec(client, namespace.name, entry.podResource)),
      nodeSelector: labelsFor(entry.podNodeSelector),
    },
  };
  const admitted = PODS.parse(await create(client, PODS.path({ namespace: namespace.name }), probe, DRY_RUN));
  const protections = policies.protections(admitted, namespace);
  const missed = injectableTaints(admitted, namespace, protections).filter(
    (taint) => !isTolerated(taint, admitted.tolerations),
  );
  const isUnsteered =
    !admitted.steered && admitPod(admitted, { affinity: {}, steered: undefined }, namespace, policies).steering.steered;
  return {
    missed: [...missed.map(textOf), ...(isUnsteered ? ['node affinity'] : [])],
    isUndone: injectionsUndone(admitted).length > 0,
  };
}

function metadataFor({
  kind = 'Pod',
  apiGroup = KNOWN_GROUPS.get(kind),
  name = PROBE,
  podSelector,
}: WorkloadEntry): object {
  const labels = labelsFor(podSelector);
  if (kind === 'Pod') return { name, labels };
  const apiVersion = apiVersionOf(apiGroup ?? '');
  return { name: PROBE, labels, ownerReferences: [{ apiVersion, kind, name, uid: PROBE, controller: true }] };
}

function labelsFor({ matchLabels, matchExpressions = [] }: LabelSelector = {}): Record<string, string> {
  const needed = matchExpressions.filter(({ operator }) => operator === 'In' || operator === 'Exists');
  return { ...Object.fromEntries(needed.map(({ key, values }) => [key, values?.[0] ?? PROBE])), ...matchLabels };
}
