// Misplaced pods, as `status`, `plan` and `relocate` report them.
import { keyOf } from '../../shared/api/meta.ts';
import { workloadKey } from '../../shared/decide/cluster/matching.ts';
import type { Misplaced, Misplacement } from '../../shared/decide/placement/misplaced.ts';
import { section } from './changes.ts';
import { type Page, count } from './page.ts';

export interface MisplacedPod {
  name: string;
  node: string;
  workload: string;
  why: Misplacement;
}

export function toMisplacedPod({ pod, why }: Misplaced): MisplacedPod {
  return { name: keyOf(pod), node: pod.nodeName, workload: workloadKey(pod), why };
}

export const MISPLACEMENTS: Record<Misplacement, string> = {
  Unprotected: "on the policy's nodes, unprotected and without a toleration",
  OutsidePool: "required on the policy's nodes, but running elsewhere",
};

export function showMisplaced(page: Page, policy: string, pods: readonly MisplacedPod[]): void {
  const title = `${count(pods.length, 'pod')} on the wrong side of policy ${policy}; taintkeeper relocate ${policy} moves them`;
  section(page, title, pods, ({ why, name }) => [`${MISPLACEMENTS[why]}:`, name]);
}
