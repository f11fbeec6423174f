// May a window open on this node, for this workload?
import { own } from '../../api/meta.ts';
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { RefusalReason, Why } from '../../api/policy/reasons.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { scarceResource } from '../kubernetes/filters/resources.ts';
import { isBlockedBy } from '../kubernetes/filters/taints.ts';
import { doubtAbout } from '../kubernetes/namespace-defaults.ts';
import { ruledOut } from '../kubernetes/scheduler.ts';
import { bannerOn } from '../nodes/barriers.ts';
import { isRepair, movesOf, withheldBy } from '../nodes/limits.ts';
import { type NodePlan, planOf } from '../nodes/plan.ts';
import { type PlannedTaint, bare, marksRemoval, nextOn } from '../nodes/planned-taints.ts';

export interface Permit {
  /** What has to be lifted. */
  taints: Taint[];
  /** Every policy that wants one of them. */
  policies: Policy[];
}

type Refusal = Why<RefusalReason>;

export function mayOpen(workload: Workload, node: Node, cluster: Cluster): Permit | Refusal {
  const unfit = unfitNode(node);
  if (unfit) return unfit;
  const plan = cluster.memo.derive(planWithoutLimitedChanges, node);
  const misfit = ruledOut(workload, node, cluster.site);
  if (misfit) return { reason: 'NodeDoesNotFit', message: `${misfit.reason} rules the node out` };
  const banner = bannerOn(plan, workload, cluster);
  if (banner) return { reason: 'NodeDoesNotFit', message: `policy ${banner.name} keeps it off the node` };
  // With no pod to tell by, a window would most likely make one that stays Pending for good.
  const doubt = workload.imposed?.isEnforced === undefined && doubtAbout(workload, node);
  if (doubt) return { reason: 'NodeDoesNotFit', message: doubt };
  const scarce = scarceResource(workload, node, cluster.site);
  if (scarce) return { reason: 'NodeDoesNotFit', message: `it requests more ${scarce} than the node has` };
  if (workload.isGated) return { reason: 'NodeDoesNotFit', message: 'its pods have a scheduling gate' };
  if (plan.changes.length > 0) return { reason: 'Progressing', message: 'the node is being updated' };

  const blocking = nextOn(plan).filter(({ taint }) => isBlockedBy(taint, workload));
  if (blocking.length === 0) return { reason: 'Progressing', message: 'no taint keeps it off the node' };
  const policies = [...new Set(blocking.flatMap(({ keptBy }) => keptBy))];
  const suspended = policies.find(({ suspend }) => suspend);
  if (suspended) return { reason: 'Suspended', message: `policy ${suspended.name} is suspended` };
  return (
    blocking.map((one) => whyUnliftable(one, workload, cluster)).find(Boolean) ?? { taints: bare(blocking), policies }
  );
}

/** A change that is subject to a limit may never come, so no window waits for it. */
function planWithoutLimitedChanges(node: Node, cluster: Cluster): NodePlan {
  const limited = movesOf(node, cluster).filter((move) => !isRepair(move));
  return planOf(node, cluster, { withheld: withheldBy(limited, node, cluster) });
}

function unfitNode(node: Node): Refusal | undefined {
  if (node.deleting || node.taints.some(marksRemoval)) {
    return { reason: 'NodeDeleted', message: 'the node is being removed' };
  }
  if (node.cordoned) return { reason: 'NodeCordoned', message: 'the node is cordoned' };
  if (own(node.conditions, 'Ready') !== 'True') return { reason: 'NodeNotReady', message: 'the node is not Ready' };
  return undefined;
}

export function whyUnliftable(
  { taint, keptBy }: PlannedTaint,
  workload: Workload,
  cluster: Cluster,
): Refusal | undefined {
  const text = textOf(taint);
  const cannotLift = (cause: string): Refusal => ({ reason: 'TaintNotLiftable', message: `${text} ${cause}` });
  if (isReserved(taint.key)) return cannotLift("is Kubernetes' own, and is never lifted");
  if (keptBy.length === 0) return cannotLift('belongs to no policy');
  const stranger = keptBy.find((policy) => !cluster.protects(policy, workload));
  if (stranger) return cannotLift(`is wanted by policy ${stranger.name}, which does not protect this workload`);
  if (!obstacleTo(taint, workload, cluster)) {
    return { reason: 'Progressing', message: `it is about to be given a toleration for ${text}` };
  }
  if (taint.effect !== 'NoSchedule') return cannotLift('is never lifted: it would evict the pod on its return');
  const closed = keptBy.find(({ fallback }) => fallback.mode === 'None');
  return closed && { reason: 'FallbackDisabled', message: `policy ${closed.name} has fallback.mode None` };
}
