// Whether a pod or a DaemonSet could get into an exclusive pool, and what its sender is told. No I/O.
import { INJECT_ENABLED, INJECT_LABEL, POOL_PROOF } from '../shared/api/names.ts';
import type { Namespace } from '../shared/api/node.ts';
import type { Policy } from '../shared/api/policy/policy.ts';
import { selectorText } from '../shared/api/policy/workloads.ts';
import { textOf } from '../shared/api/taints.ts';
import { targetOf } from '../shared/api/workload.ts';
import type { Cluster } from '../shared/decide/cluster/cluster.ts';
import { identify } from '../shared/decide/cluster/matching.ts';
import { exclusionFrom } from '../shared/decide/injection/exclusions.ts';
import { type Intrusion, intrusionsBy, refuses } from '../shared/decide/nodes/exclusive-pools.ts';
import { type Review, type Target, readDaemonSet, readPod } from './review.ts';

export interface Candidate {
  subject: Target;
  /** The stored object, on an update. */
  old: Target | undefined;
}

export interface Verdict {
  refusal?: { message: string; details?: { name: string } };
  warnings: string[];
  /** The policies that refuse the request, or warn of it. */
  objections: { policy: string; result: 'refused' | 'warned' }[];
}

const NO_OBJECTION: Verdict = { warnings: [], objections: [] };

const READERS = new Map<string, (raw: unknown, namespace: string) => Target>([
  ['/Pod', readPod],
  ['apps/DaemonSet', readDaemonSet],
]);

/** Undefined for a request that cannot bring a pod onto a node, such as an update of a pod that has its node. */
export function candidateIn({ kind, subResource, namespace, object, oldObject }: Review): Candidate | undefined {
  const read = READERS.get(`${kind.group ?? ''}/${kind.kind}`);
  if (!read || subResource || !object) return undefined;
  const old = oldObject ? read(oldObject, namespace ?? '') : undefined;
  return old?.kind === 'Pod' && old.nodeName ? undefined : { subject: read(object, namespace ?? ''), old };
}

/** `doctor` shows by this that the API server reaches the webhook. */
export function proofOf({ subject }: Candidate, { dryRun }: Review): Verdict | undefined {
  const isProbe = dryRun && subject.tolerations.some(({ key }) => key === POOL_PROOF.key);
  return isProbe
    ? { ...NO_OBJECTION, refusal: { message: POOL_PROOF.message, details: { name: POOL_PROOF.key } } }
    : undefined;
}

/** An update is refused only for a way in that it opens, so an intruder can still be edited, and mended step by step. */
export function validate({ subject, old }: Candidate, namespace: Namespace, cluster: Cluster): Verdict {
  const intrusions = intrusionsBy(subject, namespace, cluster);
  if (intrusions.length === 0) return NO_OBJECTION;
  const known = old ? intrusionsBy(old, namespace, cluster).map(({ policy }) => policy) : [];
  const refused = intrusions.find(({ policy }) => refuses(policy) && !known.includes(policy));
  const say = (intrusion: Intrusion): string => describe(intrusion, { subject, old }, namespace);
  if (refused)
    return {
      refusal: { message: say(refused) },
      warnings: [],
      objections: [{ policy: refused.policy.name, result: 'refused' }],
    };
  return {
    warnings: intrusions.map(say),
    objections: intrusions.map(({ policy }) => ({ policy: policy.name, result: 'warned' })),
  };
}

/** The reader may never have heard of taintkeeper. */
function describe({ policy, taints }: Intrusion, { subject, old }: Candidate, namespace: Namespace): string {
  const { kind, name } = identify(subject);
  const node = subject.kind === 'Pod' ? subject.nodeName || targetOf(subject) : undefined;
  const tolerated = taints.map(textOf).join(' and ');
  const way = node
    ? `is made for one of them, ${node}`
    : `could run there${tolerated && `, as it tolerates ${tolerated}`}`;
  const isSteerable = !namespace.optedIn && !(subject.kind === 'Pod' && (old ?? subject.nodeName));
  const remedies = [
    subject.nodeName ? 'remove or change its nodeName' : tolerated && 'remove or narrow that toleration',
    !subject.nodeName && !(subject.kind === 'Pod' && old) && `give it required node affinity for ${outsideOf(policy)}`,
    isSteerable &&
      policy.exclusive === 'Enforce' &&
      `have the namespace labelled ${INJECT_LABEL}=${INJECT_ENABLED}, which adds that affinity by itself`,
  ].filter(Boolean);
  return (
    `the nodes with ${selectorText(policy.nodeSelector)} are reserved for the workloads that TaintPolicy ${policy.name} lists, ` +
    `and ${kind} ${subject.namespace}/${name || subject.name} ${way}. If it needs those nodes, ask a cluster administrator to add it to ` +
    `spec.workloads of that policy. If it does not, ${remedies.join(', or ')}`
  );
}

function outsideOf(policy: Policy): string {
  const [first = []] = exclusionFrom(policy)?.terms ?? [];
  return selectorText({ matchExpressions: first });
}
