// DryRun policies that would let the workloads that are kept off onto their nodes: one for each taint.
import { groupBy } from '../../shared/api/group-by.ts';
import { compareText } from '../../shared/api/meta.ts';
import { textOf } from '../../shared/api/taints.ts';
import { worthOpening } from '../../shared/decide/advice/blocks.ts';
import type { Finding } from '../../shared/decide/advice/findings.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { entryFor, externalPolicy } from '../explain/drafts.ts';

const MAX_ENTRIES = 64;

/** The findings that a toleration would mend. The others are about pods that are where they should not be. */
export const isGap = ({ kind }: Finding): boolean => ['KeptOff', 'WillNotReturn', 'PendingOnTaints'].includes(kind);

export function suggestionsFor(findings: readonly Finding[], cluster: Cluster) {
  const needs = findings.filter(isGap).flatMap(({ workload, blocks }) => {
    const all = worthOpening(workload, blocks, cluster).flatMap(({ node, taints }) =>
      taints.map((taint) => ({ node, taint })),
    );
    // If a policy protects the workload already, its trouble is one that another policy would not mend.
    return [...groupBy(all, ({ taint }) => [textOf(taint)])].flatMap(([text, places]) =>
      places.some(({ taint }) => cluster.letsPass(workload, taint)) ? [] : { text, places, entry: entryFor(workload) },
    );
  });
  const taken = new Set<string>();
  return [...groupBy(needs, ({ text }) => [text])]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([text, group]) => {
      const entries = [...new Map(group.map(({ entry }) => [JSON.stringify(entry), entry])).values()];
      const places = [
        ...new Map(group.flatMap((need) => need.places.map((place) => [place.node, place] as const))).values(),
      ];
      return Array.from({ length: Math.ceil(entries.length / MAX_ENTRIES) }, (_, i) => {
        const some = entries.slice(i * MAX_ENTRIES, (i + 1) * MAX_ENTRIES);
        const policy = externalPolicy(nameFor(text, taken), places, some, cluster);
        return { ...policy, spec: { mode: 'DryRun', ...policy.spec } };
      });
    });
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
