// What a taint means on one node. A node's plan has this for each taint, and every other answer is a filter on that list.
import { isReserved } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import type { Taint } from '../../api/taints.ts';
import { matchesByExplicitKey } from '../cluster/matching.ts';

export interface PlannedTaint {
  taint: Taint;
  /** A lifted taint is off the node for the moment of a window. */
  state: 'on' | 'lifted' | 'coming' | 'leaving';
  /** Whether a precondition or a limit keeps the taint from coming, or from leaving, for now. */
  isHeld: boolean;
  /** The policies that select the node and name the taint, whoever sets it. Suspended policies are among them. */
  keptBy: Policy[];
  /** A standing taint says whose the node is. A gated one goes when a policy's `until` holds, and a passing one by itself. */
  lifetime: 'standing' | 'gated' | 'passing';
}

/** A node with the labels that it is about to have. */
export interface PlannedNode extends Pick<Node, 'name' | 'labels'> {
  /** The policies that select it, oldest first, with suspended ones after the others. */
  selected: readonly Policy[];
  taints: PlannedTaint[];
}

/** How autoscalers and clouds mark a node that they are about to remove. An autoscaler may change its mind. */
const REMOVAL =
  /^(ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt(ed|ion)|aws-node-termination-handler\/.*|cloud\.google\.com\/impending-node-termination)$/;
/** A cloud controller, Karpenter or Cluster API has yet to give the node its labels. */
const REGISTERING = /\/(uninitialized|unregistered)$/;
/** By their names, an agent or an autoscaler takes these off a new node, or off an idle node that gets work. */
const SHORT_LIVED =
  /not-ready$|^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\/|^readiness\.k8s\.io\/|^DeletionCandidateOfClusterAutoscaler$/;

/** Kubernetes' own `not-ready` also marks a node that has failed. */
export const marksStartup = ({ key }: Taint): boolean =>
  REGISTERING.test(key) || (SHORT_LIVED.test(key) && !isReserved(key));

export const marksRemoval = ({ key }: Taint): boolean => REMOVAL.test(key);

/** What a policy says of a taint comes first. Only where none says anything does the name of its key decide. */
export function meaningOf(taint: Taint, policies: readonly Policy[]): Pick<PlannedTaint, 'keptBy' | 'lifetime'> {
  const keptBy = policies.filter((policy) => matchesByExplicitKey(policy, taint));
  if (keptBy.some(isStanding)) return { keptBy, lifetime: 'standing' };
  if (keptBy.some(({ until }) => until)) return { keptBy, lifetime: 'gated' };
  const isPassing = isReserved(taint.key) || [SHORT_LIVED, REGISTERING, REMOVAL].some((name) => name.test(taint.key));
  return { keptBy, lifetime: isPassing ? 'passing' : 'standing' };
}

/** Whether the policy puts its taints on the nodes that it selects, and leaves them there. */
export const isStanding = ({ until, taintManagement }: Policy): boolean => !until && taintManagement === 'Managed';

/** The taints that the node has now, with any window undone. */
export const presentOn = ({ taints }: PlannedNode): PlannedTaint[] => taints.filter(({ state }) => state !== 'coming');

/** The taints that the node has after the write that is due. */
export const nextOn = ({ taints }: PlannedNode): PlannedTaint[] =>
  taints.filter(({ state, isHeld }) => state !== (isHeld ? 'coming' : 'leaving'));

export const bare = (taints: readonly PlannedTaint[]): Taint[] => taints.map(({ taint }) => taint);

/** The taints that the policy keeps on the node, or is to put there. */
export const keptOn = ({ taints }: PlannedNode, policy: Policy): PlannedTaint[] =>
  taints.filter(({ state, keptBy }) => state !== 'leaving' && keptBy.includes(policy));

/** Whether the policy, suspended or not, applies to the node now. A gate that is open there does not. */
export const appliesTo = (node: PlannedNode, policy: Policy): boolean =>
  policy.until ? keptOn(node, policy).length > 0 : node.selected.includes(policy);

/** A taint that a policy keeps does not count, whatever its name, or a gate would wait for itself. */
export const isRegistering = ({ taints }: PlannedNode): boolean =>
  taints.some(({ taint, lifetime }) => lifetime === 'passing' && REGISTERING.test(taint.key));
