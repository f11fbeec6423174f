// What keeps a workload's next pod off a node, or lets it on, and what would change that.
import { readSteering } from '../../api/affinity.ts';
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { ObstacleReason } from '../../api/policy/reasons.ts';
import { type Taint, keepsPodsOff, textOf } from '../../api/taints.ts';
import type { Workload } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentOrFormerTaint, workloadKey } from '../cluster/matching.ts';
import type { Observations } from '../cluster/observations.ts';
import { excluderOf, withoutExclusions } from '../injection/exclusions.ts';
import { isInjected } from '../injection/injection.ts';
import { asRequested } from '../injection/new-pod.ts';
import { obstacleTo } from '../injection/obstacles.ts';
import { CORDON_TAINT } from '../kubernetes/filters/cordon.ts';
import { mismatchedField } from '../kubernetes/filters/node-affinity.ts';
import { isBlockedBy, stops } from '../kubernetes/filters/taints.ts';
import { doubtAbout } from '../kubernetes/namespace-defaults.ts';
import { ruledOut } from '../kubernetes/scheduler.ts';
import { selects } from '../kubernetes/selectors.ts';
import { tolerates } from '../kubernetes/tolerations.ts';
import { bannerOn } from '../nodes/barriers.ts';
import { isIntruderOn, refuserOf, refuserOn } from '../nodes/exclusive-pools.ts';
import { planOf } from '../nodes/plan.ts';
import { type PlannedTaint, appliesTo, presentOn } from '../nodes/planned-taints.ts';
import { mayOpen } from '../windows/permit.ts';

export type Remedy =
  | { to: 'uncordon'; node: string }
  | { to: 'protect' | 'enforce' | 'allowFallback'; policy: string }
  | { to: 'writePolicy'; taint: Taint; node: Node }
  | { to: 'clear'; obstacle: ObstacleReason; taint: Taint }
  | { to: 'diagnose' };

export interface Explanation {
  /**
   * In order: its own spec rules the node out, a taint keeps it off, taintkeeper is about to let it in, or it may go
   * there.
   */
  verdict: 'RuledOut' | 'KeptOff' | 'Entering' | 'Allowed';
  reasons: string[];
  remedies: Remedy[];
}

type Kept = Pick<PlannedTaint, 'taint' | 'keptBy'>;

const CORDON: Kept = { taint: CORDON_TAINT, keptBy: [] };

export function explainOn(workload: Workload, node: Node, cluster: Cluster, observed: Observations): Explanation {
  const field = workload.nodeName && workload.nodeName !== node.name ? 'nodeName' : mismatchedField(workload, node);
  if (field) {
    const own = workload.kind === 'Pod' ? asRequested(workload) : { ...workload, ...withoutExclusions(workload) };
    const isOurDoing = field === 'nodeAffinity' && !mismatchedField(own, node);
    const reason = isOurDoing
      ? describeSteering(workload, node, cluster)
      : describeMismatch(field === 'nodeName' ? workload : own, field, node);
    return { verdict: 'RuledOut', reasons: [reason], remedies: [] };
  }
  const misfit = ruledOut(workload, node, cluster.site);
  if (misfit) return { verdict: 'RuledOut', reasons: [`${misfit.reason} rules the node out`], remedies: [] };
  const doubt = doubtAbout(workload, node);
  if (doubt && workload.imposed?.isEnforced === undefined)
    return { verdict: 'RuledOut', reasons: [doubt], remedies: [] };
  const explanation = withPolicyRules(explainTaints(workload, node, cluster, observed), workload, node, cluster);
  return doubt ? { ...explanation, reasons: [...explanation.reasons, doubt] } : explanation;
}

function explainTaints(workload: Workload, node: Node, cluster: Cluster, observed: Observations): Explanation {
  const present = presentOn(planOf(node, cluster)).filter(({ taint }) => taint.key !== CORDON.taint.key);
  const taints = [...present, ...(node.cordoned ? [CORDON] : [])].filter(
    ({ taint }) => keepsPodsOff(taint) && stops(taint, workload),
  );
  const blocking = taints.filter(({ taint }) => isBlockedBy(taint, workload));
  if (blocking.length === 0) {
    const reasons = taints.map((one) => `${origin(one)} is tolerated ${how(one.taint, workload)}`);
    return { verdict: 'Allowed', reasons, remedies: [] };
  }

  const parts = blocking.map((taint) => explainTaint(taint, workload, node, cluster));
  if (parts.some(({ remedies }) => remedies[0]?.to === 'clear'))
    parts.push(explainWindow(workload, node, cluster, observed));
  return {
    verdict: parts.some(({ verdict }) => verdict === 'KeptOff') ? 'KeptOff' : 'Entering',
    reasons: parts.flatMap(({ reasons }) => reasons),
    remedies: parts.flatMap(({ remedies }) => remedies),
  };
}

/** What `exclusive` and `placement: Never` add, for a workload whose affinity does not rule the node out. */
function withPolicyRules(found: Explanation, workload: Workload, node: Node, cluster: Cluster): Explanation {
  const plan = planOf(node, cluster);
  const banner = bannerOn(plan, workload, cluster);
  // A pod that exists has been admitted already.
  const isNew = workload.kind === 'DaemonSet' || !workload.unschedulable;
  const refuser =
    isNew && (workload.kind === 'Pod' ? refuserOf(workload, cluster) : refuserOn(node, workload, cluster));
  if (refuser && found.verdict === 'Allowed') {
    const reason = `the exclusive policy ${refuser.name} refuses its pods, since they could get onto nodes where no policy lists them`;
    return { verdict: 'KeptOff', reasons: [reason], remedies: [] };
  }
  const pool = plan.selected.find(({ exclusive }) => exclusive);
  const remark = banner
    ? `policy ${banner.name} has placement Never for it, but it lacks the node affinity; that policy's status says why`
    : pool && isIntruderOn(node, workload, cluster) && `it is an intruder in the exclusive pool of policy ${pool.name}`;
  if (banner && found.verdict !== 'Allowed') return { ...found, verdict: 'KeptOff', remedies: [] };
  return remark && found.verdict === 'Allowed' ? { ...found, reasons: [...found.reasons, remark] } : found;
}

function describeSteering(workload: Workload, node: Node, cluster: Cluster): string {
  const name = excluderOf(workload, node);
  const excluder = cluster.policies.enforced.find((policy) => policy.name === name);
  if (excluder?.exclusive && !cluster.bans(excluder, workload))
    return `it is steered away from the exclusive pool of policy ${name}, which does not list it`;
  if (name) return `it is kept off the nodes of policy ${name}${excluder ? ', by placement Never' : ''}`;
  const policies = readSteering(workload.steered).required?.map(({ policy }) => policy) ?? [];
  return `it is steered to the nodes of policy ${policies.join(' or ')}`;
}

function describeMismatch(
  workload: Workload,
  field: NonNullable<ReturnType<typeof mismatchedField>>,
  { labels }: Node,
): string {
  if (field === 'nodeName') return `its nodeName is ${workload.nodeName}`;
  if (field === "namespace's node selector") {
    const wanted = Object.entries(workload.imposed?.labels ?? {}).map((pair) => pair.join('='));
    return `the annotation ${workload.imposed?.annotation} on its namespace wants the label ${wanted.join(' and ')}`;
  }
  if (field === 'nodeSelector') {
    const unmet = Object.entries(workload.nodeSelector).filter(
      ([key, value]) => !selects({ matchLabels: { [key]: value } }, labels),
    );
    return `its nodeSelector wants the label ${unmet.map((pair) => pair.join('=')).join(' and ')}`;
  }
  const terms = (workload.nodeAffinity ?? []).map(({ matchExpressions, matchFields }) =>
    [...(matchExpressions ?? []), ...(matchFields ?? [])]
      .map(({ key, operator, values }) => `${key} ${operator}${values?.length ? ` (${values.join(', ')})` : ''}`)
      .join(' and '),
  );
  return `its node affinity wants ${terms.join(', or ')}`;
}

function origin({ taint, keptBy }: Kept): string {
  if (taint === CORDON.taint) return 'the cordon';
  const policy = keptBy.find(({ taintManagement }) => taintManagement === 'Managed');
  const stranger = isReserved(taint.key) ? 'Kubernetes' : 'someone else';
  return `taint ${textOf(taint)}, from ${policy ? `policy ${policy.name}` : stranger},`;
}

function how(taint: Taint, workload: Workload): string {
  const toleration = workload.tolerations.find((one) => tolerates(one, taint));
  if (!toleration) return 'by every daemon pod';
  const limit = taint.effect === 'NoExecute' ? toleration.tolerationSeconds : undefined;
  if (typeof limit === 'number') return `for ${limit} s`;
  const source = isInjected(toleration, workload) ? 'by injection' : 'by its own toleration';
  return toleration.key
    ? source
    : `${source}, a wildcard for any ${toleration.effect ? `${toleration.effect} ` : ''}taint`;
}

/**
 * Explains one taint that is not tolerated. If a window could get the pod past it, `explainWindow` decides the
 * verdict.
 */
function explainTaint(kept: Kept, workload: Workload, node: Node, cluster: Cluster): Explanation {
  const { taint } = kept;
  const say = (verdict: Explanation['verdict'], more: string, ...remedies: Remedy[]): Explanation => ({
    verdict,
    reasons: [`${origin(kept)} is not tolerated${more && `: ${more}`}`],
    remedies,
  });
  if (cluster.letsPass(workload, taint)) {
    const obstacle = obstacleTo(taint, workload, cluster);
    if (!obstacle) return say('Entering', 'the reconciler is about to add the toleration', { to: 'diagnose' });
    return say('Entering', obstacle.message, { to: 'clear', obstacle: obstacle.reason, taint });
  }
  if (kept === CORDON) return say('KeptOff', '', { to: 'uncordon', node: node.name });
  if (isReserved(taint.key)) return say('KeptOff', 'it goes when the node is healthy');
  const dryRun = cluster.policies.valid.find(
    (one) => one.mode === 'DryRun' && matchesCurrentOrFormerTaint(one, taint) && cluster.protects(one, workload),
  );
  if (dryRun) return say('KeptOff', `policy ${dryRun.name} is a dry run`, { to: 'enforce', policy: dryRun.name });
  const [policy] = kept.keptBy;
  if (!policy) return say('KeptOff', '', { to: 'writePolicy', taint, node });
  const until = planOf(node, cluster).waiting.find((wait) => wait.policy === policy.name)?.message;
  const more = `policy ${policy.name} does not protect this workload${until ? `, and keeps the taint on while ${until}` : ''}`;
  return say('KeptOff', more, { to: 'protect', policy: policy.name });
}

function explainWindow(workload: Workload, node: Node, cluster: Cluster, observed: Observations): Explanation {
  const permit = mayOpen(workload, node, cluster);
  if ('reason' in permit) {
    const closed =
      permit.reason === 'FallbackDisabled' ? cluster.protections(workload).map(({ policy }) => policy) : [];
    return {
      verdict: permit.reason === 'Progressing' ? 'Entering' : 'KeptOff',
      reasons: [`no window opens: ${permit.message}`],
      remedies: closed
        .filter((policy) => policy.fallback.mode === 'None' && appliesTo(planOf(node, cluster), policy))
        .map(({ name }) => ({ to: 'allowFallback', policy: name })),
    };
  }
  const failure = observed.windowFailure(workloadKey(workload), node.name);
  if (failure) return { verdict: 'KeptOff', reasons: [failure.message], remedies: [] };
  return { verdict: 'Entering', reasons: ['each new pod needs a window, which may open here'], remedies: [] };
}
