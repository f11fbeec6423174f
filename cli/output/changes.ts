// A preview, as `plan` and `cleanup` report it.
import { groupBy } from '../../shared/api/group-by.ts';
import { keyOf } from '../../shared/api/meta.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { Preview, Retolerated } from '../../shared/decide/forecast/preview.ts';
import { type Page, count, sample } from './page.ts';

export type Changes = ReturnType<typeof changesIn>;

export const MAX_LINES = 20;

export function changesIn({ nodes, rolled, patched, repaired, evicted, windows }: Preview) {
  const retolerated = ({ workload, ...changes }: Retolerated) => ({ name: keyOf(workload), ...changes });
  return {
    nodes,
    daemonSetsRolled: rolled.map(retolerated),
    daemonSetsPatched: patched.map(retolerated),
    podsRepaired: repaired.map(retolerated),
    podsEvicted: evicted.map(({ pod, cause }) => ({ name: keyOf(pod), node: pod.nodeName, cause })),
    windows: windows.map(({ key, node, taints }) => ({ workload: key, node: node.name, taints: taints.map(textOf) })),
  };
}

/** Prints items that have the same description on one line, followed by a sample of their names. */
export function section<T>(
  page: Page,
  title: string,
  items: readonly T[],
  describe: (item: T) => [what: string, who: string],
  tone?: 'red',
): void {
  if (items.length === 0) return;
  page.text(title, '', tone ?? 'bold');
  const groups = [...groupBy(items.map(describe), ([what]) => [what])];
  for (const [what, members] of groups.slice(0, MAX_LINES)) {
    const [, mark = '', text = ''] = /^([-+] )?(.*)$/s.exec(what) ?? [];
    page.text(`${text} ${sample(members.map(([, who]) => who))}`, `  ${mark || '* '}`, tone);
  }
  if (groups.length > MAX_LINES) page.text(`and ${groups.length - MAX_LINES} more; -o yaml shows all`, '  ');
  page.blank();
}

export function showChanges(
  page: Page,
  { nodes, daemonSetsRolled, daemonSetsPatched, podsRepaired, podsEvicted, windows }: Changes,
): void {
  const tolerations = (change: Changes['podsRepaired'][number]): [string, string] => {
    const { name, added, removed, keptOff = [], letBack = [] } = change;
    const parts = [
      ...added.map((text) => `tolerate ${text}`),
      ...removed.map((text) => `stop tolerating ${text}`),
      ...keptOff.map((policy) => `stay off the nodes of policy ${policy}`),
      ...letBack.flatMap((policy) =>
        keptOff.includes(policy) ? [] : `no longer stay off the nodes of policy ${policy}`,
      ),
    ];
    return [`to ${parts.join(' and ')}:`, name];
  };
  section(page, `${count(new Set(nodes.map(({ node }) => node)).size, 'node')} changed`, nodes, (change) => [
    `${change.action === 'add' ? '+' : '-'} ${change.field === 'taints' ? 'taint' : 'label'} ${change.text} on`,
    change.node,
  ]);
  section(page, `${count(daemonSetsRolled.length, 'DaemonSet')} rolled, on every node`, daemonSetsRolled, tolerations);
  const patches = `${count(daemonSetsPatched.length, 'DaemonSet')} with OnDelete patched; the pods stay as they are`;
  section(page, patches, daemonSetsPatched, tolerations);
  section(page, `${count(podsRepaired.length, 'pod')} patched in place`, podsRepaired, tolerations);
  const evictions = `${count(podsEvicted.length, 'pod')} evicted`;
  section(page, evictions, podsEvicted, ({ cause, name }) => [`${cause}:`, name], 'red');
  section(page, `${count(windows.length, 'window')} opened`, windows, ({ workload, node }) => [
    `for ${workload} on`,
    node,
  ]);
}
