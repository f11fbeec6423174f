// Whether an autoscaler knows of the taints that its nodes will have.
import type { StoredPolicy } from '../../shared/api/policy/policy.ts';
import { findingsIn } from '../../shared/decide/advice/findings.ts';
import { clusterOf } from '../../shared/decide/advice/inventory.ts';
import { DECLARE_IT, SEVERAL_NODES, isYoung } from '../../shared/decide/advice/node-findings.ts';
import { standingTaints } from '../../shared/decide/advice/pools.ts';
import { undeclaredTaints } from '../../shared/decide/status/undeclared-taints.ts';
import type { Client } from '../../shared/kube/client.ts';
import { timestamp } from '../../shared/time.ts';
import { describe } from '../audit/report.ts';
import { withEverything } from '../cluster/catalog.ts';
import { takeInventory } from '../cluster/session.ts';
import { type Finding, failed, ok } from './finding.ts';

export async function checkAutoscalers(client: Client, policies: StoredPolicy[]): Promise<Finding[]> {
  const now = timestamp(new Date());
  const inventory = await takeInventory(client, policies, () => new Set());
  const cluster = clusterOf(inventory);
  const undeclared = cluster.policies.enforced
    .flatMap((policy) => undeclaredTaints(policy, cluster))
    .map(({ message, command }) =>
      failed(`${message}. The fix declares it. That makes Karpenter replace the NodePool's nodes`, command),
    );
  const nodePools = inventory.neighbours?.nodePools.length ?? 0;
  if (undeclared.length > 0) return undeclared;

  // Every pod is read only if the nodes alone look suspicious.
  const suspects = inventory.nodes.filter((node) => isYoung(node, now) && standingTaints(node, cluster).length > 0);
  const findings =
    suspects.length < SEVERAL_NODES ? [] : findingsIn(clusterOf(await withEverything(client, inventory)), now);
  const signs = findings.flatMap((finding) => {
    const { workload, message } = finding.kind === 'NodesBoughtInVain' ? describe(finding, cluster) : {};
    return workload ? failed(`an autoscaler seems to add nodes in vain for ${workload}: ${message}`, DECLARE_IT) : [];
  });
  return signs.length === 0 && nodePools > 0 ? [ok("Karpenter's NodePools declare the policies' taints")] : signs;
}
