// Whether the validating webhook, which guards exclusive pools, is installed and reached.
import { NAME, POOL_PROOF } from '../../shared/api/names.ts';
import type { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { ApiError, hasStatus, isRefusal } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { DRY_RUN, create } from '../../shared/kube/requests.ts';
import { PODS, VALIDATING_CONFIGURATIONS, read } from '../../shared/kube/resources.ts';
import { type Finding, failed, ok, reachWebhook, unchecked, warning } from './finding.ts';
import { PROBE, probeSpec } from './probes.ts';

/** Every cluster has it, and the webhook does not exempt it. */
const NAMESPACE = 'default';

export async function checkExclusivePools(client: Client, own: string, { exclusive }: PolicySet): Promise<Finding[]> {
  if (exclusive.length === 0) return [];
  if (!(await read(client, VALIDATING_CONFIGURATIONS, { name: NAME }))) {
    const fix = "set the chart's value exclusive.enabled";
    const lack = `ValidatingWebhookConfiguration ${NAME} does not exist, so nothing`;
    return exclusive.map((policy) =>
      policy.exclusive === 'Enforce'
        ? failed(`${lack} refuses an intruder in the pool of policy ${policy.name}`, fix)
        : warning(`${lack} warns whoever creates an intruder in the pool of policy ${policy.name}`, fix),
    );
  }
  const tolerations = [{ key: POOL_PROOF.key, operator: 'Exists' }];
  const probe = { metadata: { name: PROBE }, spec: { ...(await probeSpec(client, NAMESPACE)), tolerations } };
  const answer = await create(client, PODS.path({ namespace: NAMESPACE }), probe, DRY_RUN).catch((error: unknown) => {
    if (isRefusal(error) || hasStatus(error, 500)) return error;
    throw error;
  });
  if (answer instanceof ApiError && answer.subject === POOL_PROOF.key) return [ok(POOL_PROOF.message)];
  if (isRefusal(answer)) {
    const fix = `have that rule allow dry runs named ${PROBE} in namespace ${NAMESPACE}`;
    return [unchecked(`cannot check the validating webhook: ${answer.message}`, fix)];
  }
  const cause = answer instanceof ApiError ? answer.message : 'a dry run that it would refuse was admitted';
  const fix = `${reachWebhook(own)}, and the configuration needs the CA`;
  return [failed(`the validating webhook is unreachable: ${cause}`, fix)];
}
