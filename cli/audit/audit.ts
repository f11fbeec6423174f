// `audit`: what taints are doing to a cluster. It needs no install and no policy, and only reads.
import { keyOf } from '../../shared/api/meta.ts';
import { INJECT_ENABLED, INJECT_LABEL } from '../../shared/api/names.ts';
import { crowdedOutIn, findingsIn } from '../../shared/decide/advice/findings.ts';
import { type Inventory, clusterOf } from '../../shared/decide/advice/inventory.ts';
import { stuckNodes } from '../../shared/decide/advice/node-findings.ts';
import { poolsOf } from '../../shared/decide/advice/pools.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { timestamp } from '../../shared/time.ts';
import { readCatalog } from '../cluster/catalog.ts';
import { listPolicies, openSession, takeInventory, unlessDenied } from '../cluster/session.ts';
import type { AuditFlags } from '../flags.ts';
import { readState } from '../input/state.ts';
import { Page, note, print, warn } from '../output/page.ts';
import { type Report, describe, describeStuck, placesOf, showAudit } from './report.ts';
import { type Suggestion, suggestionsFor, textOfSuggestion } from './suggestions.ts';

const PODS_PER_LINE = 10_000;

export async function audit(flags: AuditFlags): Promise<boolean> {
  // A dump seldom has the webhook configuration, and it must give the same answer as its cluster.
  const cluster = clusterOf({ ...(await inventoryFor(flags)), webhook: undefined });
  const now = timestamp(new Date());
  const [findings, stuck] = [findingsIn(cluster, now), [...stuckNodes(cluster, now)].map(describeStuck)];
  const suggestions = flags.suggest ? suggestionsFor(findings, cluster) : [];
  if (flags.suggest && !flags.output) {
    printSuggestions(suggestions, cluster);
  } else {
    const report: Report = {
      pools: poolsOf(cluster),
      findings: [...findings.map((finding) => describe(finding, cluster)), ...stuck],
      crowdedOut: crowdedOutIn(cluster, now).map(({ workload, blocks, pods }) => ({
        workload: workloadKey(workload),
        ...placesOf(blocks),
        pods: pods.map(keyOf),
      })),
      ...(flags.suggest && {
        suggestions: suggestions.map(({ policy }) => policy),
        entriesToReview: suggestions.flatMap(({ policy, opensPool }) =>
          opensPool.map((entry) => ({ policy: policy.metadata.name, entry })),
        ),
      }),
    };
    print(flags.output, report, showAudit);
  }
  return !flags.strict || findings.length + stuck.length === 0;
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
  const [inventory, catalog] = await Promise.all([
    takeInventory(client, policies ?? [], () => 'everywhere', onPod),
    readCatalog(client),
  ]);
  return { ...inventory, catalog };
}

function printSuggestions(suggestions: Suggestion[], cluster: Cluster): void {
  if (suggestions.length === 0) return note('there is no gap that a new policy would close');
  const entries = suggestions.flatMap(({ policy }) => policy.spec.workloads);
  const names = new Set(entries.map(({ namespace = '' }) => namespace));
  const closed = [...names].filter((name) => !cluster.state.namespaces.get(name)?.optedIn).sort();
  const header = [
    '# These policies change nothing while their mode is DryRun. Remove the',
    '# workloads that a taint is meant to keep off, and see what the rest would do',
    '# with taintkeeper plan.',
    ...(suggestions.some(({ opensPool }) => opensPool.length > 0)
      ? [
          '# What is commented out would open a pool to a workload that is not per-node.',
          '# Uncomment it only if that workload belongs there.',
        ]
      : []),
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
  new Page(process.stdout).code([...header, ...suggestions.map(textOfSuggestion)].join('\n'));
}
