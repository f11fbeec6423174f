// What `relocate` sets out to do, and what it has done.
import { type Pod, isLive } from '../../shared/api/workload.ts';
import type { Misplaced } from '../../shared/decide/placement/misplaced.ts';
import type { Go } from '../../shared/decide/placement/moves.ts';
import { section } from '../output/changes.ts';
import { MISPLACEMENTS, type MisplacedPod, toMisplacedPod } from '../output/misplaced.ts';
import { Page, count } from '../output/page.ts';

export interface Ledger {
  moved: (MisplacedPod & { replacement?: string; to?: string | undefined })[];
  left: (MisplacedPod & { reason: string })[];
}

export interface Planned extends MisplacedPod {
  how: Go['how'];
  /** Whether its workload has no Ready pod until the replacement is Ready. */
  isDown: boolean;
  note?: string | undefined;
}

export interface Report extends Ledger {
  policy: string;
  planned: Planned[];
  /** The pods that an earlier run had let go. A dry run only lists them. */
  givenBack: string[];
}

export function toPlanned(
  misplaced: Misplaced,
  { how, trouble, noSurge }: Go,
  siblings: readonly Pod[],
  wait: string | undefined,
): Planned {
  const isUp = (pod: Pod): boolean => isLive(pod) && pod.readySince !== undefined;
  const risk = how === 'Surge' ? 'unless a node is added, the pod is given back' : 'its replacement may stay Pending';
  const isDown = how === 'Evict' && isUp(misplaced.pod) && siblings.filter(isUp).length === 1;
  return {
    ...toMisplacedPod(misplaced),
    how,
    isDown,
    note: [noSurge, trouble && `${trouble}; ${risk}`, wait].filter(Boolean).join('; ') || undefined,
  };
}

export function showPlanned(page: Page, { planned, left }: Report): void {
  const show = (fate: string, pods: Planned[], tone?: 'red'): void =>
    section(
      page,
      `${count(pods.length, 'pod')} ${fate}`,
      pods,
      ({ workload, why, note, name }) => [`${workload}, ${MISPLACEMENTS[why]}${note ? ` (${note})` : ''}:`, name],
      tone,
    );
  show(
    'to move without a gap',
    planned.filter(({ how }) => how === 'Surge'),
  );
  show(
    'to evict, one of a workload at a time',
    planned.filter(({ how, isDown }) => how === 'Evict' && !isDown),
  );
  show(
    'to evict, whose workloads will be down for a moment',
    planned.filter(({ isDown }) => isDown),
    'red',
  );
  showLeft(page, left, 'to leave');
}

function showLeft(page: Page, left: Report['left'], fate: string): void {
  section(page, `${count(left.length, 'pod')} ${fate}`, left, ({ reason, name }) => [`${reason}:`, name], 'red');
}

export function showOutcome(page: Page, { planned, moved, left }: Report): void {
  showLeft(page, left, 'left');
  if (planned.length + left.length === 0) page.text('There is nothing to move.');
  else
    page.text(
      `Moved ${count(moved.length, 'pod')}.${left.length > 0 ? ' Resolve the reasons above, and run this again.' : ''}`,
    );
}
