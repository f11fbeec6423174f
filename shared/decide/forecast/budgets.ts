// A NoExecute taint deletes pods without asking their PodDisruptionBudgets. This says which budgets that would break.
import type { Budget } from '../../api/budget.ts';
import { groupBy } from '../../api/group-by.ts';
import { inNameOrder, keyOf } from '../../api/meta.ts';
import type { Pod } from '../../api/workload.ts';
import { selects } from '../kubernetes/selectors.ts';

export interface BrokenBudget {
  name: string;
  disruptionsAllowed: number;
  podsEvicted: number;
}

export function brokenBudgets(budgets: readonly Budget[], evicted: readonly Pod[]): BrokenBudget[] {
  const byNamespace = groupBy(evicted, ({ namespace }) => [namespace]);
  return budgets
    .flatMap((budget) => {
      const { namespace, selector, disruptionsAllowed, isMet } = budget;
      // A budget that is met lets go of a pod that is not Ready.
      const counted = (byNamespace.get(namespace) ?? []).filter(
        ({ labels, readySince }) => selector && selects(selector, labels) && (readySince !== undefined || !isMet),
      );
      return counted.length > disruptionsAllowed
        ? { name: keyOf(budget), disruptionsAllowed, podsEvicted: counted.length }
        : [];
    })
    .sort(inNameOrder);
}
