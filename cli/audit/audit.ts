// `audit`: what taints are doing to a cluster. It needs no install and no policy, and only reads.
import { INJECT_ENABLED, INJECT_LABEL } from '../../shared/api/names.ts';
import { type Finding, findingsIn } from '../../shared/decide/advice/findings.ts';
import { type Inventory, clusterOf } from '../../shared/decide/advice/inventory.ts';
import { poolsOf } from '../../shared/decide/advice/pools.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { listPolicies, openSession, takeInventory, unlessDenied } from '../cluster/session.ts';
import type { AuditFlags } from '../flags.ts';
import { readState } from '../input/state.ts';
import { Page, note, print, toYaml, warn } from '../output/page.ts';
import { type Report, describe, showAudit } from './report.ts';
import { suggestionsFor } from './suggestions.ts';

const PODS_PER_LINE = 10_000;

export async function audit(flags: AuditFlags): Promise<boolean> {
  // A dump seldom has the webhook configuration, and it must give the same answer as its cluster.
  const cluster = clusterOf({ ...(await inventoryFor(flags)), webhook: undefined });
  const findings = findingsIn(cluster);
  if (flags.suggest && !flags.output) {
    printSuggestions(findings, cluster);
  } else {
    const report: Report = {
      pools: poolsOf(cluster),
      findings: findings.map((finding) => describe(finding, cluster)),
      ...(flags.suggest && { suggestions: suggestionsFor(findings, cluster) }),
    };
    print(flags.output, report, showAudit);
  }
  return !flags.strict || findings.length === 0;
}

async function inventoryFor(flags: AuditFlags): Promise<Inventory> {
  let pods = 0;
  const onPod = (): void => {
    if (++pods % PODS_PER_LINE === 0)
      new Page(process.stderr).text(`${pods.toLocaleString('en')} pods so far`, 'reading: ');
  };
  if (flags.state) return readState(flags.state, warn, onPod);
  const { client } = openSession(flags);
  const policies = await listPolicies(client).catch((error: unknown) => {
    unlessDenied(error);
    warn('you may not list TaintPolicies, so this takes it that there are none');
  });
  return takeInventory(client, policies ?? [], () => 'everywhere', onPod);
}

function printSuggestions(findings: Finding[], cluster: Cluster): void {
  const policies = suggestionsFor(findings, cluster);
  if (policies.length === 0) return note('there is no gap that a new policy would close');
  const entries = policies.flatMap(({ spec }) => spec.workloads);
  const names = new Set(entries.map(({ namespace = '' }) => namespace));
  const closed = [...names].filter((name) => !cluster.state.namespaces.get(name)?.optedIn).sort();
  const header = [
    '# These policies change nothing while their mode is DryRun. Remove the',
    '# workloads that a taint is meant to keep off, and see what the rest would do',
    '# with taintkeeper plan.',
    ...(entries.some(({ name, podSelector }) => !name && !podSelector)
      ? [
          '# An entry with no name and no podSelector stands for every workload of its',
          '# kind in the namespace. Add a label to the pods, and select it, to narrow that.',
        ]
      : []),
    ...(closed.length > 0
      ? [
          '# To take effect, they also need:',
          `#   kubectl label namespace ${closed.join(' ')} ${INJECT_LABEL}=${INJECT_ENABLED}`,
        ]
      : []),
  ];
  new Page(process.stdout).code(
    [...header, ...policies.map((policy) => `---\n${toYaml(policy).trimEnd()}`)].join('\n'),
  );
}
