// An audit's findings in words, each with its fix.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText, keyOf } from '../../shared/api/meta.ts';
import type { Node } from '../../shared/api/node.ts';
import { textOf } from '../../shared/api/taints.ts';
import { type Block, asksForNoPool, offersFor } from '../../shared/decide/advice/blocks.ts';
import { FINDING_KINDS, type Finding } from '../../shared/decide/advice/findings.ts';
import { DECLARE_IT } from '../../shared/decide/advice/node-findings.ts';
import type { Pool } from '../../shared/decide/advice/pools.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { CHOOSE_A_POOL, type Fix, fixesFor } from '../explain/fixes.ts';
import { MAX_LINES, section } from '../output/changes.ts';
import { type Page, count, sample } from '../output/page.ts';
import { isGap } from './suggestions.ts';

export interface Described {
  kind: Finding['kind'] | 'StartupTaintStuck';
  workload: string;
  message: string;
  taints: string[];
  nodes: string[];
  pods: string[];
  policy?: string | undefined;
  fixes: Fix[];
}

export interface Report {
  pools: Pool[];
  findings: Described[];
  crowdedOut: Pick<Described, 'workload' | 'taints' | 'nodes' | 'pods'>[];
  suggestions?: object[];
  /** The entries of those policies that would open a pool to a workload that is not per-node. */
  entriesToReview?: { policy: string; entry: object }[];
}

export const placesOf = (blocks: readonly Block[]): Pick<Described, 'taints' | 'nodes'> => ({
  taints: [...new Set(blocks.flatMap((block) => block.taints.map(textOf)))].sort(compareText),
  nodes: blocks.map(({ node }) => node.name),
});

export function describe(finding: Finding, cluster: Cluster): Described {
  const { kind, workload, blocks, pods, policy } = finding;
  const { taints, nodes } = placesOf(blocks);
  const [which, where, howMany] = [
    sample(taints),
    `${count(nodes.length, 'node')} (${sample(nodes, 3)})`,
    count(pods.length, 'pod'),
  ];
  const message = {
    NodesBoughtInVain: `${howMany} Pending, while ${where} have come since, and stand empty behind ${which}`,
    KeptOff: `${which} keeps it off ${where}`,
    WillNotReturn: `it runs on ${where}, but its template does not tolerate ${which}`,
    PendingOnTaints: `${howMany} Pending; every node that it could use has ${taints.length > 1 ? 'one of ' : ''}${which}`,
    NotTolerated: `${howMany} on ${where}, with no toleration for ${which}`,
    ToleratesEverything: `${howMany} with a toleration for any taint, which also passes cordons`,
    NotInPolicy: `${howMany} on ${where}, which policy ${policy?.name} keeps for other workloads`,
  }[kind];
  const fixes = isGap(finding) ? gapFixes(finding, cluster) : [otherFix(finding)];
  return {
    kind,
    workload: workloadKey(workload),
    message,
    taints,
    nodes,
    pods: pods.map(keyOf),
    policy: policy?.name,
    fixes,
  };
}

export function describeStuck([taint, nodes]: [string, Node[]]): Described {
  const names = nodes.map(({ name }) => name).sort(compareText);
  return {
    kind: 'StartupTaintStuck',
    workload: `Node ${sample(names, 3)}`,
    message: `${taint} is still on ${count(names.length, 'node')} after 15 minutes`,
    taints: [taint],
    nodes: names,
    pods: [],
    fixes: [
      {
        advice:
          "Look at the agent that is to remove it. If the taint is a policy's, taintkeeper status says what the node waits for.",
      },
    ],
  };
}

function gapFixes({ workload, blocks }: Finding, cluster: Cluster): Fix[] {
  const remedies = offersFor(workload, blocks, cluster);
  if (asksForNoPool(workload, blocks, cluster)) return [CHOOSE_A_POOL];
  if (remedies.length === 0) {
    return [
      {
        advice:
          "A toleration would also open the control plane, or nodes where the workload cannot run, so the taint is probably meant to do this. Otherwise first rule those nodes out in the workload's node affinity.",
      },
    ];
  }
  const own =
    'Add the toleration to its template. If an operator reverts that, taintkeeper audit --suggest prints a policy that does it.';
  return [
    ...(remedies.some(({ to }) => to === 'writePolicy') ? [{ advice: own }] : []),
    ...fixesFor(
      remedies.filter(({ to }) => to !== 'writePolicy'),
      { workload, cluster },
    ),
  ];
}

function otherFix({ kind, workload, policy }: Finding): Fix {
  if (kind === 'NodesBoughtInVain') return { advice: DECLARE_IT };
  if (kind === 'ToleratesEverything') {
    const where = workload.injected.some((entry) => entry.startsWith('*'))
      ? 'the policy that injects it'
      : 'its template';
    return { advice: `In ${where}, replace the wildcard with the taints that it needs.` };
  }
  if (kind === 'NotInPolicy')
    return {
      advice: `List it in policy ${policy?.name} if it belongs there. Otherwise take the toleration out of its template.`,
    };
  if (workload.owner.kind === 'Pod')
    return {
      advice: 'Give it the toleration if it belongs there. Otherwise create it again elsewhere: no controller will.',
    };
  return policy
    ? {
        advice: 'Add it to the policy if it belongs there. Otherwise move it:',
        command: `taintkeeper relocate ${policy.name}`,
      }
    : { advice: 'Give it the toleration if it belongs there, as its next pod cannot return. Otherwise restart it.' };
}

const TITLES: Record<Described['kind'], string> = {
  NodesBoughtInVain: 'Nodes that an autoscaler seems to add for a pod that cannot use them',
  StartupTaintStuck: 'Nodes that still have a startup taint',
  KeptOff: 'DaemonSets that a taint keeps off nodes',
  WillNotReturn: 'Daemon pods that will not come back after their next rollout',
  PendingOnTaints: 'Pods that are Pending only because of taints',
  NotTolerated: 'Pods on a node whose taints they do not tolerate',
  ToleratesEverything: 'Workloads that tolerate every taint, and are no per-node agents',
  NotInPolicy: "Workloads on a policy's nodes that it does not list",
};

export function showAudit(page: Page, { pools, findings, crowdedOut }: Report): void {
  const more = (total: number): void => {
    if (total > MAX_LINES) page.text(`and ${total - MAX_LINES} more; -o yaml shows all`, '  ');
  };
  page.text(
    `${count(pools.flatMap(({ nodes }) => nodes).length, 'node')} in ${count(pools.length, 'pool')}, by their lasting taints`,
    '',
    'bold',
  );
  for (const { taints, nodes } of pools.slice(0, MAX_LINES))
    page.text(`${taints.join(', ') || 'no taints'} on ${count(nodes.length, 'node')} (${sample(nodes, 3)})`, '  * ');
  more(pools.length);

  for (const kind of [...FINDING_KINDS, 'StartupTaintStuck'] as const) {
    const found = findings.filter((finding) => finding.kind === kind);
    if (found.length === 0) continue;
    page.blank();
    page.text(TITLES[kind], '', 'bold');
    const shown = found.slice(0, MAX_LINES);
    // Workloads with the same fix share it.
    for (const alike of groupBy(shown, ({ fixes }) => [JSON.stringify(fixes)]).values()) {
      for (const { workload, message } of alike) page.text(`${workload}: ${message}`, '  * ', 'yellow');
      for (const fix of alike[0].fixes) showFix(page, fix);
    }
    more(found.length);
  }
  page.blank();
  section(page, 'Pods that lack room on the nodes that are open to them', crowdedOut, ({ workload, taints, nodes }) => [
    `would fit on ${sample(nodes, 3)}, but for ${sample(taints)}:`,
    workload,
  ]);
  const clear = crowdedOut.length > 0 ? 'There is no finding.' : 'No taint is in the way of any workload.';
  page.text(findings.length > 0 ? `${count(findings.length, 'finding')}.` : clear);
}

function showFix(page: Page, { advice, command }: Fix): void {
  const lead = '    fix: ';
  page.text(advice, lead);
  if (command) page.code(command.replace(/^/gm, ' '.repeat(lead.length)));
}
