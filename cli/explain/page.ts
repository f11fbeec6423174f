// What `explain` reports, and how a person is shown it.
import type { Explanation } from '../../shared/decide/advice/explain.ts';
import { type Page, type Tone, count, sample } from '../output/page.ts';
import type { Fix } from './fixes.ts';

export interface Report {
  workload: string;
  pods: { bound: number; waiting: number };
  protectedBy: string[];
  /** Why its pods wait, if some do. */
  cause?: string | undefined;
  notes: string[];
  /** What the caller may not list. The rest of the report does without it. */
  unread: string[];
  /** Nodes that have the same explanation form one group. Its verdict is about the workload's next pod. */
  groups: (Omit<Explanation, 'remedies'> & { hasPod: boolean; nodes: string[] })[];
  fixes: Fix[];
}

export const VERDICTS: Record<Explanation['verdict'], [string, Tone | undefined]> = {
  KeptOff: ['Kept off', 'red'],
  Entering: ['To be let onto', 'yellow'],
  Allowed: ['Allowed on', 'green'],
  RuledOut: ['Ruled out of', undefined],
};
const MAX_GROUPS = 12;

export function showExplanation(page: Page, report: Report): void {
  const { workload, pods, cause, protectedBy, notes, unread, groups, fixes } = report;
  page.text(`${workload}: ${count(pods.bound, 'pod')} bound, ${pods.waiting} waiting`, '', 'bold');
  if (cause) page.text(cause, '', 'red');
  if (!unread.includes('policies'))
    page.text(protectedBy.length > 0 ? `Protected by policy ${protectedBy.join(', ')}.` : 'No policy protects it.');
  for (const note of notes) page.text(note);
  if (unread.length > 0)
    page.text(`You may not list ${unread.join(', ')}, so this is only part of the answer.`, '', 'yellow');

  for (const { verdict, hasPod, reasons, nodes } of groups.slice(0, MAX_GROUPS)) {
    const [words, tone] = VERDICTS[verdict];
    const isPrecarious = hasPod && (verdict === 'KeptOff' || verdict === 'RuledOut');
    page.blank();
    page.text(`${hasPod ? 'Runs on' : words} ${count(nodes.length, 'node')}: ${sample(nodes)}`, '', tone);
    if (isPrecarious) page.text('a new pod could not take its place', '  * ');
    for (const reason of reasons) page.text(reason, '  * ');
  }
  if (groups.length > MAX_GROUPS) page.text(`and ${groups.length - MAX_GROUPS} more groups; use --node, or -o yaml`);

  for (const { advice, command } of fixes) {
    page.blank();
    page.text(advice, '', 'bold');
    if (command) page.code(command);
  }
}
