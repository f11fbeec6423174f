import type { Context } from '../context.ts';
/** By node, the policies whose window is guarding it. That includes a window whose marker is not in the cache yet. */
export function guardedNodes({ caches, observed }: Context): Map<string, string[]> {
  const marked = caches.markers.store.values().map(({ name, policies }) => [name, policies] as const);
  return new Map([...marked, ...observed.runningWindows.entries()]);
}
