// JSON Patches that touch only what changes.
import type { Labels } from '../shared/api/meta.ts';
import { INJECTED, ORPHAN, RELEASE } from '../shared/api/names.ts';
import type { Injection } from '../shared/decide/injection/injection.ts';
import type { Target } from './review.ts';

export type Operation = { op: 'add'; path: string; value: unknown } | { op: 'remove'; path: string };

/** `after` is `before`, with some entries removed and others put in front or appended. Entries are compared by identity. */
export function listPatch(path: string, before: readonly object[], after: readonly object[]): Operation[] {
  const [had, has] = [new Set(before), new Set<object | undefined>(after)];
  const added = after.filter((entry) => !had.has(entry));
  // The list may be absent, null or empty. Adding it whole works for all three.
  if (before.length === 0) return added.length > 0 ? [{ op: 'add', path, value: added }] : [];
  const patch: Operation[] = [];
  for (let i = before.length - 1; i >= 0; i--)
    if (!has.has(before[i])) patch.push({ op: 'remove', path: `${path}/${i}` });
  const leading = Math.max(
    0,
    after.findIndex((entry) => had.has(entry)),
  );
  for (const [i, value] of added.entries()) patch.push({ op: 'add', path: `${path}/${i < leading ? i : '-'}`, value });
  return patch;
}

/** Sets the annotations that `after` names, and removes those that it names as undefined. */
export function annotationPatch(before: Partial<Labels> | undefined, after: Partial<Labels>): Operation[] {
  const changed = Object.entries(after).filter(([key, value]) => before?.[key] !== value);
  if (changed.length === 0) return [];
  if (!before) return [{ op: 'add', path: '/metadata/annotations', value: Object.fromEntries(changed) }];
  return changed.map(([key, value]) => {
    const path = `/metadata/annotations/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    return value === undefined ? { op: 'remove', path } : { op: 'add', path, value };
  });
}

export function injectionPatch(
  subject: Target,
  { tolerations, injected }: Injection,
  more?: Partial<Labels>,
): Operation[] {
  const annotations = { [INJECTED]: injected.join() || undefined, [RELEASE]: undefined, [ORPHAN]: undefined, ...more };
  return [
    ...listPatch(`${subject.specPath}/tolerations`, subject.tolerations, tolerations),
    ...annotationPatch(subject.annotations, annotations),
  ];
}
