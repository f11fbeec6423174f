// What prevents a protected workload from being given a toleration. A workload with such an obstacle needs a window.
import { NAME } from '../../api/names.ts';
import type { Namespace } from '../../api/node.ts';
import type { ObstacleReason, Why } from '../../api/policy/reasons.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { WebhookConfiguration } from '../../api/webhook.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { selects } from '../kubernetes/selectors.ts';
import { covers } from '../kubernetes/tolerations.ts';
import { wantedTolerations } from './injection.ts';

/** Why the workload cannot be given a toleration for the taint. Undefined means that it can, and soon will be. */
export function obstacleTo(taint: Taint, workload: Workload, cluster: Cluster): Why<ObstacleReason> | undefined {
  const namespace = cluster.state.namespaces.get(workload.namespace);
  if (!namespace) return undefined;
  const only = (policyTaint: Taint): boolean => textOf(policyTaint) === textOf(taint) || covers(policyTaint, taint);
  const wants = wantedTolerations(workload, namespace, cluster.protections(workload), { only });
  return wants.every(({ bans }) => bans.length > 0) ? wants[0]?.bans[0] : cluster.state.obstacle(workload);
}

/**
 * Some providers rewrite a webhook's namespaceSelector to skip their own namespaces. We report that, and never undo
 * it.
 */
export function hiddenFromWebhook(
  webhook: WebhookConfiguration | undefined,
  namespace: Namespace,
): Why<ObstacleReason> | undefined {
  const entry = webhook?.webhooks.find(({ name }) => name.startsWith('daemonsets.'));
  if (!entry || selects(entry.namespaceSelector, namespace.labels)) return undefined;
  const message = `the namespaceSelector of MutatingWebhookConfiguration ${NAME} skips namespace ${namespace.name}`;
  return { reason: 'NamespaceHidden', message };
}
