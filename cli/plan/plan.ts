// `plan`: what applying policies would do.
import { type Policy, type StoredPolicy, withStatus } from '../../shared/api/policy/policy.ts';
import { clusterOf } from '../../shared/decide/advice/inventory.ts';
import { asEnforced } from '../../shared/decide/cluster/policy-set.ts';
import { preview } from '../../shared/decide/forecast/preview.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { UsageError } from '../../shared/errors.ts';
import type { PlanFlags } from '../flags.ts';
import { readPolicies } from '../input/policies.ts';
import { MarkdownPage } from '../output/markdown.ts';
import { print, warn } from '../output/page.ts';
import { AppliedObjects } from './applied.ts';
import { showPlan } from './page.ts';
import { reportOn } from './report.ts';
import { liveSource, savedSource } from './source.ts';

/** Later than any policy that exists, which therefore wins a conflict. */
const NOT_YET_CREATED = '9999-12-31T23:59:59Z';

export async function plan(flags: PlanFlags): Promise<boolean> {
  if (flags.filename.includes('-') && flags.state?.includes('-')) {
    throw new UsageError('standard input can be either the policies or the state');
  }
  const others = new AppliedObjects(flags.namespace ?? 'default');
  const written = await readPolicies(flags.filename, warn, {
    onOther: (manifest) => others.add(manifest),
    mayBeNone: flags.prune,
  });
  const source = flags.state ? await savedSource(flags.state) : await liveSource(flags, written, others);
  const inventory = others.withRuntimeClasses(source.inventory);
  const original = clusterOf(inventory, source.probed);
  const before = clusterOf(others.onTo(inventory), source.probed);
  const planned = written.map((policy) => asApplied(policy, before.policies.get(policy.name)));
  const pruned = before.policies.valid.filter(
    ({ name, deleting }) => flags.prune && !deleting && !written.some((policy) => policy.name === name),
  );
  const outcome = complete(
    preview(before, before.policies.enforcing(...planned, ...pruned.map((policy) => ({ ...policy, deleting: true })))),
  );
  const report = await reportOn(outcome, {
    planned,
    pruned,
    original,
    source,
    written: others,
    changedDefaults: others.changedDefaults(source.inventory),
    ignored: flags.ignore ?? [],
  });

  if (flags.output === 'markdown') showPlan(new MarkdownPage(process.stdout), report);
  else print(flags.output, report, showPlan);
  const fails = [
    flags.strict && report.podsEvicted.length + report.problems.length > 0,
    flags.failOnWarnings && report.warnings.length > 0,
  ];
  return !fails.includes(true);
}

function asApplied(policy: Policy, stored: StoredPolicy | undefined): Policy {
  const { name, mode } = policy;
  if (mode === 'DryRun' && stored?.invalid === undefined && stored?.mode === 'Enforce') {
    throw new UsageError(`policy ${name}: spec.mode: a live policy cannot go back to DryRun`);
  }
  if (mode === 'DryRun') warn(`policy ${name} is a dry run; this is what it would do with mode: Enforce`);
  if (stored?.deleting) warn(`policy ${name} is being deleted; apply it once it is gone`);
  // An edit leaves the status, which names the old taints that new pods go on tolerating.
  const edited = withStatus(asEnforced(policy), stored?.status ?? {});
  return { ...edited, uid: stored?.uid ?? 'planned', created: stored?.created ?? NOT_YET_CREATED };
}
