// Declares the commands for people. A command's function resolves with true if its answer is yes.
import { type Command, Option } from 'commander';
import { WARNING_KINDS } from '../shared/api/warning-kinds.ts';
import type {
  AuditFlags,
  CheckFlags,
  CleanupFlags,
  CommonFlags,
  ExplainFlags,
  PlanFlags,
  RelocateFlags,
  StatusFlags,
} from './flags.ts';
import { mindingMemory } from './memory.ts';
import { duration, namespaceName, nodeName, positiveCount, repeated } from './values.ts';

const OWN_NAMESPACE = "taintkeeper's own, if its guard does not tell";
const WEEK = 7 * 86_400;

/** Runs a command's function. One that resolves with false ends in exit code 1. */
function run(work: () => Promise<unknown>, state?: string[]): Promise<void> {
  return mindingMemory(state, async () => {
    process.exitCode = (await work()) === false ? 1 : 0;
  });
}

export function addCommands(root: Command): void {
  /** As with kubectl, a command that has no use for -n still takes it. */
  function add(
    usage: string,
    description: string,
    examples: string[],
    namespace?: string,
    formats = ['json', 'yaml'],
  ): Command {
    const shown = examples.map((example) => `  ${example.replace('$', root.name())}`);
    return root
      .command(usage)
      .description(description)
      .optionsGroup('As for kubectl:')
      .option('--kubeconfig <file>', 'otherwise $KUBECONFIG, or ~/.kube/config')
      .option('--context <name>', "the kubeconfig's context")
      .option('--as <user>', 'a user to impersonate')
      .option('--as-group <group>', 'a group to impersonate; repeat it for more', repeated)
      .addOption(new Option('-n, --namespace <name>', namespace).argParser(namespaceName).hideHelp(!namespace))
      .addOption(new Option('-o, --output <format>', 'for programs').choices(formats))
      .optionsGroup('Options:')
      .addHelpText('after', ['\nExamples:', ...shown].join('\n'));
  }

  add('audit', 'show what taints are doing to this cluster; it only reads', [
    '$ audit',
    '$ audit --suggest > policies.yaml',
    '$ audit --state state.json --strict',
  ])
    .option('--state <file...>', "use kubectl's output in place of a cluster")
    .option('--suggest', 'print DryRun policies that would close the gaps')
    .option('--strict', 'exit with 1 if there is a finding')
    .action((flags: AuditFlags) => run(async () => (await import('./audit/audit.ts')).audit(flags), flags.state));

  add(
    'explain <kind/name> [name]',
    'say what keeps a pod or workload off each node, and how to fix it',
    ['$ explain ds/dns-default -n openshift-dns', '$ explain deploy router -n ingress --node lb-1'],
    "the workload's; otherwise the context's",
  )
    .option('--node <name>', 'only this node', nodeName)
    .action((first: string, name: string | undefined, flags: ExplainFlags) =>
      run(async () =>
        (await import('./explain/explain.ts')).explain(name === undefined ? first : `${first}/${name}`, flags),
      ),
    );

  add(
    'plan',
    'show what applying policies would do',
    [
      '$ plan -f policies/',
      'kubectl get nodes,ns,ds,deploy,sts,job,cj,pods,pdb,pv,pvc,runtimeclass -A -o json > state.json',
      'kubectl get taintpolicies -o json >> state.json  # once it is installed',
      '$ plan -f policies/ --state state.json --strict',
      '$ plan -f policies/ --prune --fail-on-warnings --ignore NoRoom -o markdown',
    ],
    'for workloads in the files that name none',
    ['json', 'yaml', 'markdown'],
  )
    .requiredOption('-f, --filename <file...>', 'files or folders with policies and workloads, or - for standard input')
    .option('--state <file...>', "use kubectl's output in place of a cluster")
    .option('--strict', 'exit with 1 if a pod would be evicted, or a node could not be as a policy wants it')
    .option('--fail-on-warnings', 'exit with 1 if the plan has a warning')
    .addOption(new Option('--ignore <kind...>', 'kinds of warning that do not fail the plan').choices(WARNING_KINDS))
    .option('--prune', 'take the files for the whole set, so that any other policy is deleted')
    .action((flags: PlanFlags) => run(async () => (await import('./plan/plan.ts')).plan(flags), flags.state));

  add('status [policy]', 'show which workloads are on which nodes', [
    '$ status',
    '$ status load-balancers --wait --timeout 2m',
  ])
    .option('--wait', 'until the nodes are ready and the workloads covered')
    .addOption(new Option('--timeout <duration>', 'how long to wait').argParser(duration(0, WEEK)).default(300, '5m'))
    .action((policy: string | undefined, flags: StatusFlags) =>
      run(async () => (await import('./status/status.ts')).status(policy, flags)),
    );

  add('relocate <policy>', 'move the pods that are on the wrong side of a policy', [
    '$ relocate payments --dry-run',
    '$ relocate payments --yes --timeout 30m',
  ])
    .option('--dry-run', 'only show what would be moved')
    .option('-y, --yes', 'do not ask')
    .option('--force', 'also evict pods that no controller would replace, or whose Job could fail')
    .option('--delete-emptydir-data', 'also evict pods whose emptyDir data would be lost')
    .option('--allow-pending', 'also move pods that no node would take yet, for an autoscaler to add one')
    .option('--max-moving <count>', 'how many workloads may move at once', positiveCount, 5)
    .addOption(
      new Option('--timeout <duration>', 'when to give up; 0 is never').argParser(duration(0, WEEK)).default(0, '0'),
    )
    .addOption(
      new Option('--replacement-timeout <duration>', 'how long a replacement may take to be Ready')
        .argParser(duration(1, WEEK))
        .default(120, '2m'),
    )
    .action((policy: string, flags: RelocateFlags) =>
      run(async () => (await import('./relocate/relocate.ts')).relocate(policy, flags)),
    );

  add('doctor', 'check the install, and probe injection and the guard', ['$ doctor'], OWN_NAMESPACE).action(
    (flags: CommonFlags) => run(async () => (await import('./doctor/doctor.ts')).doctor(flags)),
  );

  add('check', 'test a node, for scripts: exit with 0 if every test holds', [
    '$ check lb-1 --cordoned --drained --wait 10m',
    '$ check lb-1 --registered --covered --wait 5m',
  ])
    .argument('<node>', "the node's name", nodeName)
    .option('--registered', 'it exists; the test if none is given')
    .option('--cordoned', 'it is cordoned, or gone')
    .option('--drained', 'it has only DaemonSet, mirror and finished pods, or is gone')
    .option('--covered', 'every protected DaemonSet that belongs on it has a pod there')
    .option('--wait <duration>', 'how long to wait for that', duration(0, WEEK))
    .action((node: string, flags: CheckFlags) => run(async () => (await import('./check.ts')).check(node, flags)));

  add('import <file...>', 'turn node-tainter and NodeReadinessRules into policies', [
    '$ import node-tainter.yaml > policy.yaml',
    'kubectl get nodereadinessrules -o yaml | $ import -',
  ]).action((files: string[], flags: CommonFlags) =>
    run(async () => (await import('./import/import.ts')).runImport(files, flags)),
  );

  add(
    'cleanup',
    'undo what was added, once no reconciler runs',
    ['$ cleanup --dry-run', '$ cleanup --yes'],
    OWN_NAMESPACE,
  )
    .option('--dry-run', 'only show what would be done')
    .option('-y, --yes', 'do not ask')
    .action((flags: CleanupFlags) => run(async () => (await import('./cleanup/cleanup.ts')).cleanup(flags)));
}
