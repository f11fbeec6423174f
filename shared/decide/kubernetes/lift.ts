// Lifting taints from a node, and putting them back as they were.
import type { Marker } from '../../api/marker.ts';
import { WINDOW } from '../../api/names.ts';
import type { Node } from '../../api/node.ts';
import { type WindowRecord, readWindow } from '../../api/records.ts';
import { type Taint, taintId, withTaintsBack } from '../../api/taints.ts';

/**
 * The scheduler prefers an empty node. Without this taint it would choose the open node for other pods again and
 * again, and the guard would refuse each one.
 */
const AVOID_OPEN_NODE: Taint = { key: WINDOW, effect: 'PreferNoSchedule' };

export const isAvoidanceTaint = (taint: Taint): boolean => taintId(taint) === taintId(AVOID_OPEN_NODE);

export function isLifted(node: Node): boolean {
  return node.taints.some(isAvoidanceTaint) || readWindow(node.window)?.open !== undefined;
}

export function lift(
  node: Node,
  id: string,
  taints: readonly Taint[],
  deadline: string,
): Pick<Node, 'taints' | 'window'> {
  const lifts = (taint: Taint): taint is Taint & { effect: 'NoSchedule' } =>
    taint.effect === 'NoSchedule' && taints.some((other) => taintId(other) === taintId(taint));
  const open = { deadline, lifted: node.taints.filter(lifts), order: node.taints.map(taintId) };
  return {
    taints: [...node.taints.filter((taint) => !lifts(taint)), AVOID_OPEN_NODE],
    window: JSON.stringify({ v: 1, id, open } satisfies WindowRecord),
  };
}

/**
 * The node's taints with any window undone. What someone put back in the meantime stays as they wrote it.
 * `spare` is the marker's copy of what was lifted, for a node that has lost its annotation.
 */
export function closedTaints(node: Node, spare?: Pick<Marker, 'taints' | 'order'>): Taint[] {
  if (!isLifted(node)) return node.taints;
  const { lifted, order } = readWindow(node.window)?.open ?? { lifted: spare?.taints ?? [], order: spare?.order ?? [] };
  return withTaintsBack(
    node.taints.filter((taint) => !isAvoidanceTaint(taint)),
    lifted,
    order,
  );
}

/**
 * The annotation of a closed window. Writing it always changes the node's version, so a lift that a frozen leader
 * still has on its way fails with a conflict.
 */
export function closedRecord(id: string): string {
  return JSON.stringify({ v: 1, id } satisfies WindowRecord);
}

export function recordsClosingOf(node: Node | undefined, marker: Pick<Marker, 'uid'>): boolean {
  const record = readWindow(node?.window);
  return record?.id === marker.uid && !record.open;
}
