// What the nodes of one of Karpenter's NodePools will be like, before they exist.
import { type Requirement, requirementsOf } from '../../api/affinity.ts';
import { own } from '../../api/meta.ts';
import { NODE_POOL_LABEL, type NodePool } from '../../api/neighbours.ts';
import type { Node } from '../../api/node.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { type Taint, textOf } from '../../api/taints.ts';
import type { Pod } from '../../api/workload.ts';
import { blockingTaints } from '../kubernetes/filters/taints.ts';
import { volumeOf } from '../kubernetes/filters/volumes.ts';
import { selects } from '../kubernetes/selectors.ts';
import type { Cluster } from './cluster.ts';
import { requirementsOfPool } from './matching.ts';

/** Karpenter gives a node these from its instance type and its zone, even if the NodePool says nothing of them. */
const WELL_KNOWN = /^(kubernetes\.io\/arch|topology\.[\w.]+\/|node\.kubernetes\.io\/instance-type|karpenter\.[\w.]+\/)/;
/** Stands for any value that nobody names. */
const OTHER = '*';
const USUAL = { 'kubernetes.io/hostname': OTHER, 'kubernetes.io/os': 'linux' };

/** Whether one of its nodes could meet all of these requirements. */
export function mayMeet({ requirements }: NodePool, wanted: readonly Requirement[]): boolean {
  return wanted.every(({ key }) => {
    const isConstrained = requirements.some((one) => one.key === key);
    const all = [...requirements, ...wanted].filter((one) => one.key === key);
    const named = all.flatMap(({ values }) =>
      (values ?? []).flatMap((value) => [value, `${Number(value) + 1}`, `${Number(value) - 1}`]),
    );
    const isOpen = isConstrained || WELL_KNOWN.test(key);
    const usual = own(USUAL, key);
    // Only a cloud's own labels, such as a count of GPUs, are on some nodes and not on others.
    const mayLack = isConstrained || /^karpenter\.(?!sh\/)/.test(key);
    const values = isOpen ? [...named, OTHER, ...(mayLack ? [undefined] : [])] : [usual];
    return values.some((value) => selects({ matchExpressions: all }, value === undefined ? {} : { [key]: value }));
  });
}

/** Whether the NodePool's nodes keep this taint. Karpenter puts it on once, and never puts it back. */
export function isDeclaredOn({ labels }: Pick<Node, 'labels'>, taint: Taint, { state }: Cluster): boolean {
  const name = own(labels, NODE_POOL_LABEL);
  return (
    name !== undefined &&
    state
      .neighbours('nodePools')
      .some((pool) => pool.name === name && pool.taints.some((one) => textOf(one) === textOf(taint)))
  );
}

/**
 * A NodePool that can add nodes which the policy selects, so that an empty pool is only scaled to zero. It must name each label,
 * or a misspelt zone or instance type would pass for one that it might buy.
 */
export function growerOf(policy: Policy, { state }: Cluster): NodePool | undefined {
  const wanted = requirementsOfPool(policy);
  const namesAll = ({ requirements }: NodePool): boolean =>
    wanted.every(({ key }) => Object.hasOwn(USUAL, key) || requirements.some((one) => one.key === key));
  return state.neighbours('nodePools').find((pool) => mayGrow(pool, []) && namesAll(pool) && mayMeet(pool, wanted));
}

const mayGrow = (pool: NodePool, pods: readonly Pod[]): boolean =>
  !pool.isStatic && !pool.deleting && hasHeadroom(pool, pods);

/** Whether the NodePool's limits leave room for each of these pods. */
export function hasHeadroom({ limits, used }: NodePool, pods: readonly Pod[]): boolean {
  return Object.entries(limits).every(([name, most]) => {
    const left = most - (used[name] ?? 0);
    return left > 0 && left >= pods.reduce((sum, { requests }) => sum + (requests[name] ?? 0), 0);
  });
}

/** The NodePools that could add a node for the pod. Which sizes of node they can buy is not known. */
export function growersFor(pod: Pod, { state, policies }: Cluster): NodePool[] {
  const volumes = pod.claims.flatMap((claim) =>
    [volumeOf(pod, claim, state.catalog)?.nodeAffinity].filter((terms) => terms !== undefined),
  );
  const fixed = requirementsOf({
    ...pod.nodeSelector,
    ...(pod.constraints.os && { 'kubernetes.io/os': pod.constraints.os }),
  });
  // A policy taints the new node whether or not the NodePool declares that.
  const barring = policies.unsuspended.filter(
    ({ until, taintManagement, taints }) =>
      !until && taintManagement === 'Managed' && blockingTaints(pod, taints).length > 0,
  );
  const suits = (pool: NodePool, wanted: Requirement[]): boolean =>
    mayMeet(pool, wanted) && !barring.some((policy) => mayMeet(pool, [...wanted, ...requirementsOfPool(policy)]));
  return state
    .neighbours('nodePools')
    .filter(
      (pool) =>
        mayGrow(pool, [pod]) &&
        !pod.nodeName &&
        blockingTaints(pod, pool.taints).length === 0 &&
        [pod.nodeAffinity ?? [{ matchExpressions: [] }], ...volumes].every((terms) =>
          terms.some(
            ({ matchExpressions, matchFields }) =>
              !matchFields?.length && suits(pool, [...fixed, ...(matchExpressions ?? [])]),
          ),
        ),
    );
}
