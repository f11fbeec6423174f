// Misplaced pods, as `status`, `plan` and `relocate` report them.
import { keyOf } from '../../shared/api/meta.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import type { Misplaced, Misplacement, Steerer } from '../../shared/decide/placement/misplaced.ts';
import { obstacleToMove, planMoves } from '../../shared/decide/placement/moves.ts';
import { Room } from '../../shared/decide/placement/room.ts';
import { section } from './changes.ts';
import { type Page, count } from './page.ts';

export interface MisplacedPod {
  name: string;
  node: string;
  workload: string;
  why: Misplacement;
  /** In `status` and `plan`: why `relocate` would not move it. */
  stays?: string | undefined;
}

export function toMisplacedPod({ pod, why }: Misplaced): MisplacedPod {
  return { name: keyOf(pod), node: pod.nodeName, workload: workloadKey(pod), why };
}

export const MISPLACEMENTS: Record<Misplacement, string> = {
  Unprotected: "on the policy's nodes, unprotected and without a toleration",
  OutsidePool: "required on the policy's nodes, but running elsewhere",
  SteeredElsewhere: 'Pending, and steered to a pool that has changed or is gone',
  Banned: "on the policy's nodes, although its placement is Never",
  Intruder: 'in the exclusive pool, and not listed',
};

/** For a command that only points the pods out. */
export function withProspects(misplaced: readonly Misplaced[], policy: Steerer, room: Room): MisplacedPod[] {
  return planMoves(misplaced, policy, room).map((one) => ({
    ...toMisplacedPod(one),
    stays: obstacleToMove(one, one.move)?.reason,
  }));
}

export function showMisplaced(page: Page, policy: string, pods: readonly MisplacedPod[]): void {
  const [movable, others] = [pods.filter(({ stays }) => !stays), pods.filter(({ stays }) => stays)];
  const title = (some: readonly MisplacedPod[]): string =>
    `${count(some.length, 'pod')} on the wrong side of policy ${policy}`;
  const advice = `taintkeeper relocate ${policy} moves ${movable.length === 1 ? 'it' : 'them'}`;
  section(page, `${title(movable)}; ${advice}`, movable, ({ why, name }) => [`${MISPLACEMENTS[why]}:`, name]);
  section(page, `${title(others)} cannot simply be moved`, others, ({ stays, name }) => [`${stays}:`, name]);
}
