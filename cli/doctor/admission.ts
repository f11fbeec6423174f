// Whether injection and the guard work.
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { GUARD_NOT_LIVE, arm, disarm, isGuardLive } from '../../reconciler/windows/guard/markers.ts';
import { INJECT_ENABLED, INJECT_LABEL } from '../../shared/api/names.ts';
import type { Namespace } from '../../shared/api/node.ts';
import type { WebhookConfiguration } from '../../shared/api/webhook.ts';
import { pointsTo } from '../../shared/decide/cluster/matching.ts';
import type { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { hiddenFromWebhook } from '../../shared/decide/injection/obstacles.ts';
import { ApiError, hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { NAMESPACES, readAll } from '../../shared/kube/resources.ts';
import { pause } from '../../shared/time.ts';
import { IN_PARALLEL } from '../cluster/session.ts';
import { type Finding, REAPPLY, failed, ok, reachWebhook, unchecked, warning } from './finding.ts';
import { PROBE, missedByAdmission, webhookFault, webhookFaultForNodes } from './probes.ts';
import { EARLIER, webhookVersions } from './versions.ts';

export interface Install {
  client: Client;
  namespace: string;
  policies: PolicySet;
  webhook: WebhookConfiguration;
}

/**
 * The probe must finish within this time, because the reconciler removes a marker that is not its own after two
 * seconds.
 */
const PROOF_MS = 1500;

export async function checkInjection(install: Install): Promise<Finding[]> {
  const entries = install.policies.enforced.flatMap(({ workloads }) => workloads);
  const namespaces = (await readAll(install.client, NAMESPACES)).filter(
    (namespace) =>
      !namespace.deleting &&
      (entries.length === 0 ? namespace.optedIn : entries.some((entry) => pointsTo(entry, namespace))),
  );
  const findings = await pMap(
    namespaces,
    (namespace) =>
      probeNamespace(namespace, install).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
        const message = `cannot check injection in namespace ${namespace.name}: ${error.message}`;
        return unchecked(message, `have that rule allow the toleration, and dry runs named ${PROBE}`);
      }),
    IN_PARALLEL,
  );
  // The webhook keeps the nodes' taints too, so it must be up even if it serves no namespace.
  const isProbed = namespaces.some((one) => one.optedIn && !hiddenFromWebhook(install.webhook, one));
  return isProbed ? findings : [await probeNodes(install), ...findings];
}

async function probeNodes({ client, namespace }: Install): Promise<Finding> {
  const cannot = (cause: string, fix: string): Finding =>
    unchecked(`cannot check the webhook: ${cause}`, `${fix}, or opt in a namespace that a policy protects`);
  const fault = await webhookFaultForNodes(client).catch((error: unknown) => {
    if (isRefusal(error) || hasStatus(error, 403)) return error;
    throw error;
  });
  if (!fault) return ok('the API server reaches the webhook');
  if (fault instanceof ApiError) return cannot(fault.message, `allow a dry run that creates the Node ${PROBE}`);
  return (await webhookVersions(client, namespace)).some(({ version }) => version === EARLIER)
    ? cannot(`it is of version ${EARLIER}`, 'upgrade the servers')
    : failed(fault.message, reachWebhook(namespace));
}

async function probeNamespace(
  namespace: Namespace,
  { client, policies, webhook, namespace: own }: Install,
): Promise<Finding> {
  const { name } = namespace;
  if (!namespace.optedIn) {
    const fix = `kubectl label namespace ${name} ${INJECT_LABEL}=${INJECT_ENABLED}`;
    return warning(`namespace ${name} has not opted in, so only windows serve it`, fix);
  }
  const hidden = hiddenFromWebhook(webhook, namespace);
  if (hidden) return warning(hidden.message, "if that is the provider's doing, leave fallback.mode at Untaint");
  const fault = await webhookFault(client, name);
  const fix = reachWebhook(own);
  if (fault) return failed(`in namespace ${name}, ${fault.message}`, fix);

  const entries = policies.enforced.flatMap(
    ({ workloads }) => workloads.find((entry) => pointsTo(entry, namespace)) ?? [],
  );
  for (const entry of entries) {
    const { missed, isUndone } = await missedByAdmission(client, entry, namespace, policies).catch((error: unknown) => {
      // The entry names a bare pod that exists, so there can be no probe of that name.
      if (hasStatus(error, 409)) return { missed: [], isUndone: false };
      throw error;
    });
    if (missed.length > 0 && isUndone)
      return failed(
        `in namespace ${name}, another mutating webhook removes ${missed.join(', ')} from new pods`,
        'have that webhook leave the toleration',
      );
    if (missed.length > 0) return failed(`in namespace ${name}, a pod was not given ${missed.join(', ')}`, fix);
  }
  return ok(`injection works in namespace ${name}`);
}

/** The guard is idle without a marker, so this makes one for a moment, for nodes that do not exist. */
export async function checkGuard(client: Client, namespace: string): Promise<Finding> {
  const name = `doctor-${randomBytes(4).toString('hex')}.invalid`;
  const passes = { pods: [], daemonSets: [], lookalikes: [], claims: [] };
  const marker = await arm(client, namespace, {
    name,
    nodes: [name, `other-${name}`],
    hostnames: [],
    taints: [],
    order: [],
    policies: [],
    passes,
  });
  try {
    for (const deadline = performance.now() + PROOF_MS; performance.now() < deadline; await pause(50)) {
      if (await isGuardLive(client, marker)) return ok('the guard is live');
    }
    return failed(`${GUARD_NOT_LIVE.message}, so no window can open`, REAPPLY);
  } finally {
    await disarm(client, marker);
  }
}
