// What `plan` reports.
import { keyOf } from '../../shared/api/meta.ts';
import type { Policy } from '../../shared/api/policy/policy.ts';
import type { Pod } from '../../shared/api/workload.ts';
import { changeWarnings, policyWarnings } from '../../shared/decide/advice/plan-warnings.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { NOTHING_OBSERVED } from '../../shared/decide/cluster/observations.ts';
import { brokenBudgets } from '../../shared/decide/forecast/budgets.ts';
import type { Preview, Retolerated } from '../../shared/decide/forecast/preview.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { poolOf } from '../../shared/decide/nodes/selection.ts';
import { coverage } from '../../shared/decide/status/coverage.ts';
import { worthMoving } from '../cluster/misplaced.ts';
import { changesIn } from '../output/changes.ts';
import { toMisplacedPod } from '../output/misplaced.ts';
import { STAND_IN } from './applied.ts';
import type { Source } from './source.ts';

export type Report = Awaited<ReturnType<typeof reportOn>>;

interface Change {
  planned: Policy[];
  pruned: Policy[];
  /** The cluster without anything from the files. */
  original: Cluster;
  source: Source;
  templates: ReadonlyMap<string, Pod>;
}

export async function reportOn(outcome: Preview, change: Change) {
  const { after } = outcome;
  const { pruned, original, source, templates } = change;
  const planned = change.planned.map((policy) => after.policies.versionOf(policy));
  const evicted = outcome.evicted.map(({ pod }) => pod);
  const gone = new Set(evicted.map(keyOf));
  const residents = await source.residents(planned, after, new Set(outcome.nodes.map(({ node }) => node)));
  const pods = [...new Map([...source.inventory.pods, ...residents].map((pod) => [keyOf(pod), pod])).values()];
  // A workload that is created with its tolerations is neither rolled nor patched.
  const exists = ({ workload }: Retolerated): boolean => workload.uid !== STAND_IN;
  return {
    policies: planned.map((policy) => ({
      ...summary(policy, after),
      misplaced: worthMoving(residents, policy, after)
        .map(toMisplacedPod)
        .filter(({ name }) => !gone.has(name)),
    })),
    policiesDeleted: pruned.map(({ name }) => name).sort(),
    ...changesIn({ ...outcome, rolled: outcome.rolled.filter(exists), repaired: outcome.repaired.filter(exists) }),
    budgetsBroken: evicted.length > 0 ? brokenBudgets(await source.budgets(), evicted) : [],
    problems: outcome.problems,
    warnings: [
      ...planned.flatMap((policy) => policyWarnings(policy, after)),
      ...changeWarnings(original, after, pods, templates),
    ],
  };
}

function summary(policy: Policy, after: Cluster) {
  const found = complete(coverage(policy, after, { observed: NOTHING_OBSERVED, isForecast: true }));
  const workloads = (found === 'unknown' ? [] : found).map(({ key, wayIn, desired, why, warning }) => ({
    workload: key,
    wayIn,
    desired,
    ...why,
    warning,
  }));
  return {
    name: policy.name,
    nodesSelected: poolOf(policy, after).length,
    limits: policy.limits,
    suspend: policy.suspend,
    workloads,
  };
}
