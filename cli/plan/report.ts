// What `plan` reports.
import { compareText, keyOf } from '../../shared/api/meta.ts';
import { type Policy, hasSameSpec } from '../../shared/api/policy/policy.ts';
import { isDaemon } from '../../shared/api/workload.ts';
import { neighbourWarnings } from '../../shared/decide/advice/neighbour-warnings.ts';
import { type PlanWarning, changeWarnings, policyWarnings } from '../../shared/decide/advice/plan-warnings.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { NOTHING_OBSERVED } from '../../shared/decide/cluster/observations.ts';
import { UNSCHEDULED } from '../../shared/decide/cluster/state.ts';
import { brokenBudgets } from '../../shared/decide/forecast/budgets.ts';
import { changedGrants, changesForNewPods } from '../../shared/decide/forecast/new-pods.ts';
import type { Preview, Retolerated } from '../../shared/decide/forecast/preview.ts';
import { type Forecast, forecast } from '../../shared/decide/forecast/shortfalls.ts';
import { shutOutBy } from '../../shared/decide/forecast/shut-out.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { poolOf } from '../../shared/decide/nodes/selection.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { coverage } from '../../shared/decide/status/coverage.ts';
import { worthMoving } from '../cluster/misplaced.ts';
import { changesIn } from '../output/changes.ts';
import { withProspects } from '../output/misplaced.ts';
import { type AppliedObjects, STAND_IN } from './applied.ts';
import type { Source } from './source.ts';

export type Report = Awaited<ReturnType<typeof reportOn>>;

interface Change {
  planned: Policy[];
  pruned: Policy[];
  /** The cluster without anything from the files. */
  original: Cluster;
  source: Source;
  written: Pick<AppliedObjects, 'controllers' | 'daemonSets'>;
  /** The objects in the files that change what the API server adds to pods. */
  changedDefaults: readonly string[];
  ignored: readonly string[];
}

export async function reportOn(outcome: Preview, change: Change) {
  const { after } = outcome;
  const { pruned, original, source, written, ignored } = change;
  const applied = written.controllers;
  const planned = change.planned.map((policy) => after.policies.versionOf(policy));
  const evicted = outcome.evicted.map(({ pod }) => pod);
  const gone = new Set(evicted.map(keyOf));
  const found = complete(forecast({ before: original, after, applied }));
  const shutOut = shutOutBy(original, after, written);
  const room = new Room(after);
  const policies = planned.map((policy) => {
    const residents = [...poolOf(policy, after).map(({ name }) => name), UNSCHEDULED].flatMap((name) =>
      after.state.knownPodsOn(name),
    );
    const misplaced = worthMoving(residents, policy, after).filter(({ pod }) => !gone.has(keyOf(pod)));
    return { ...summary(policy, original, after), misplaced: withProspects(misplaced, policy, room) };
  });
  const warnings = [
    ...planned.flatMap((policy) => [
      ...policyWarnings(policy, original, after),
      ...neighbourWarnings(policy, after, applied),
    ]),
    ...policies.flatMap(({ name, workloads }) =>
      workloads.flatMap(({ workload, reason, message }): PlanWarning | [] =>
        reason === 'TooManyTerms' ? { kind: reason, policy: name, workload, message: `${workload}: ${message}` } : [],
      ),
    ),
    ...changeWarnings(original, after, found, shutOut),
  ];
  // A workload that is created with its tolerations is neither rolled nor patched.
  const existing = (all: Retolerated[]): Retolerated[] => all.filter(({ workload }) => workload.uid !== STAND_IN);
  return {
    policies: policies.sort((a, b) => Number(b.changed) - Number(a.changed)),
    policiesDeleted: pruned.map(({ name }) => name).sort(),
    ...changesIn({
      ...outcome,
      rolled: existing(outcome.rolled),
      patched: existing(outcome.patched),
      repaired: existing(outcome.repaired),
    }),
    newPods: changesForNewPods(original, after),
    shutOut,
    budgetsBroken: evicted.length > 0 ? brokenBudgets(await source.budgets(), evicted) : [],
    problems: outcome.problems,
    warnings: warnings.filter(({ kind }) => !ignored.includes(kind)),
    ignoredWarnings: warnings.filter(({ kind }) => ignored.includes(kind)),
    unchecked: uncheckedIn(found, change),
  };
}

function uncheckedIn(
  { doubts, shortAnyway }: Forecast,
  { source, changedDefaults, planned }: Change,
): { reason: string; workloads: string[] }[] {
  const { pods, daemonSets, catalog, podScope, neighbours, hasValidatingWebhook } = source.inventory;
  const gaps = [
    podScope !== 'everywhere' &&
      'you may not list the pods of all namespaces, so the others, and the room that they take, are left out',
    pods.length === 0 && 'no pod was read, so nothing is known of the workloads that run',
    daemonSets.length === 0 &&
      pods.some(isDaemon) &&
      'no DaemonSet was read, so daemon pods count as staying where they are',
    !catalog?.controllers.size &&
      pods.some(({ owner }) => ['ReplicaSet', 'StatefulSet', 'Job'].includes(owner.kind)) &&
      'no Deployment, StatefulSet, Job or CronJob was read, so those that have no pods are left out',
    hasValidatingWebhook === undefined &&
      planned.some(({ exclusive }) => exclusive === 'Enforce') &&
      "the webhook configurations were not read, so it is not known whether anything refuses an intruder, or which namespace is taintkeeper's",
    ...(neighbours?.unread ?? []).map(({ kinds }) => `${kinds} could not be listed, so any that exist are left out`),
    ...changedDefaults.map(
      (object) =>
        `the files change what ${object} adds to new pods, and the workloads that run are judged without that`,
    ),
  ];
  const anyway = 'a rollout could leave these short of pods even without this change, so the change is not blamed';
  return [
    ...[...doubts].sort(([a], [b]) => compareText(a, b)).map(([reason, workloads]) => ({ reason, workloads })),
    ...(shortAnyway.length > 0 ? [{ reason: anyway, workloads: shortAnyway }] : []),
    ...gaps.flatMap((reason) => (reason ? { reason, workloads: [] } : [])),
  ];
}

function summary(policy: Policy, original: Cluster, after: Cluster) {
  const old = original.policies.enforced.find(({ name }) => name === policy.name);
  const found = complete(coverage(policy, after, { observed: NOTHING_OBSERVED, isForecast: true }));
  const workloads = (found === 'unknown' ? [] : found).map(({ key, wayIn, isBanned, desired, why, warning }) => ({
    workload: key,
    wayIn,
    unwanted: isBanned,
    desired,
    ...why,
    warning,
  }));
  return {
    name: policy.name,
    changed: !old || !hasSameSpec(old, policy),
    grants: changedGrants(old, policy),
    nodesSelected: poolOf(policy, after).length,
    limits: policy.limits,
    suspend: policy.suspend,
    workloads,
  };
}
