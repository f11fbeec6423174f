// DryRun policies that would let the workloads that are kept off onto their nodes: one for each taint.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import { textOf } from '../../shared/api/taints.ts';
import { worthOpening } from '../../shared/decide/advice/blocks.ts';
import type { Finding } from '../../shared/decide/advice/findings.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import { type Entry, entryFor, externalPolicy } from '../explain/drafts.ts';
import { toYaml } from '../output/page.ts';

const MAX_ENTRIES = 64;

/** The findings that a toleration would mend. The others are about pods that are where they should not be. */
export const isGap = ({ kind }: Finding): boolean => ['KeptOff', 'WillNotReturn', 'PendingOnTaints'].includes(kind);

export interface Suggestion {
  policy: ReturnType<typeof externalPolicy>;
  /** Its entries for workloads that are not per-node. Someone made the pool for other workloads, so a person must decide on those. */
  opensPool: Entry[];
}

export function suggestionsFor(findings: readonly Finding[], cluster: Cluster): Suggestion[] {
  const gaps = [...groupBy(findings.filter(isGap), ({ workload }) => [workloadKey(workload)]).values()];
  const needs = gaps.flatMap((alike) => {
    const [{ workload }, blocks] = [alike[0], alike.flatMap((one) => one.blocks)];
    const opened = worthOpening(workload, blocks, cluster);
    const all = opened.flatMap(({ node, taints }) => taints.map((taint) => ({ node, taint })));
    // With `optional`, the taints that stay in its way, such as the control plane's, count as meant.
    const isPerNode = workload.kind === 'DaemonSet';
    const entry: Entry = {
      ...entryFor(workload),
      ...(isPerNode && opened.length < blocks.length && { optional: true }),
    };
    // If a policy protects the workload already, its trouble is one that another policy would not mend.
    return [...groupBy(all, ({ taint }) => [textOf(taint)])].flatMap(([text, places]) =>
      places.some(({ taint }) => cluster.letsPass(workload, taint)) ? [] : { text, places, entry, isPerNode },
    );
  });
  const taken = new Set<string>();
  return [...groupBy(needs, ({ text }) => [text])]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([text, group]) => {
      const distinct = [...new Map(group.map((need) => [JSON.stringify(need.entry), need])).values()];
      const places = [
        ...new Map(group.flatMap((need) => need.places.map((place) => [place.node, place] as const))).values(),
      ];
      return Array.from({ length: Math.ceil(distinct.length / MAX_ENTRIES) }, (_, i) => {
        const some = distinct.slice(i * MAX_ENTRIES, (i + 1) * MAX_ENTRIES);
        const policy = externalPolicy(
          nameFor(text, taken),
          places,
          some.map(({ entry }) => entry),
          cluster,
        );
        return {
          policy: { ...policy, spec: { mode: 'DryRun', ...policy.spec } },
          opensPool: some.flatMap(({ entry, isPerNode }) => (isPerNode ? [] : entry)),
        };
      });
    });
}

const commented = (yaml: string): string => yaml.trimEnd().replace(/^/gm, '# ');

/** As YAML, in which whatever opens a pool is commented out. */
export function textOfSuggestion({ policy, opensPool }: Suggestion): string {
  const workloads = policy.spec.workloads.filter((entry) => !opensPool.includes(entry));
  if (workloads.length === 0) return commented(`---\n${toYaml(policy)}`);
  const held = opensPool.length > 0 ? [commented(toYaml(opensPool).trimEnd().replace(/^/gm, '    '))] : [];
  return ['---', toYaml({ ...policy, spec: { ...policy.spec, workloads } }).trimEnd(), ...held].join('\n');
}

function nameFor(taint: string, taken: Set<string>): string {
  const words =
    taint
      .replace(/^.*\/|:\w+$/g, '')
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const stem = ['tolerate', ...words].join('-');
  let name = stem;
  for (let n = 2; taken.has(name); n++) name = `${stem}-${n}`;
  taken.add(name);
  return name;
}
