export type Group<T> = [T, ...T[]];

/** Unlike `Map.groupBy`, which Node.js 20 lacks, this can file an item under several keys. */
export function groupBy<T>(items: Iterable<T>, keysOf: (item: T) => string[]): Map<string, Group<T>> {
  const groups = new Map<string, Group<T>>();
  for (const item of items) {
    for (const key of keysOf(item)) {
      const group = groups.get(key);
      if (group) group.push(item);
      else groups.set(key, [item]);
    }
  }
  return groups;
}
