// A key with nothing after it is null, and the API server drops it.
import { UsageError } from '../../shared/errors.ts';
import type { Warn } from '../output/page.ts';
import { about } from './faults.ts';
import { type Manifest, type Path, isRecord } from './manifests.ts';

/** In these built-in maps the API server keeps a key whose value is null, and stores an empty string for it. */
const BUILT_IN_LABELS = /^(labels|annotations|node_?selector)$/i;

export function withoutNulls(manifest: Manifest, warn: Warn): Manifest {
  function pruned(value: unknown, path: Path): unknown {
    if (Array.isArray(value)) return value.map((item, i) => pruned(item, [...path, i]));
    return isRecord(value) ? prunedFields(value, path) : value;
  }

  function prunedFields(fields: Record<string, unknown>, path: Path): Record<string, unknown> {
    const parent = String(path.at(-1));
    const kept = Object.entries(fields).flatMap(([key, value]): [string, unknown][] => {
      // zod would drop a `__proto__` key without an error, so we refuse the key here.
      if (key === '__proto__') throw new UsageError(about(manifest, [...path, key], 'not a valid key'));
      if (value !== null) return [[key, pruned(value, [...path, key])]];
      if (BUILT_IN_LABELS.test(parent) && !key.startsWith('match')) return [[key, '']];
      if (parent === 'matchLabels' || parent === 'nodeLabels') {
        warn(about(manifest, [...path, key], 'the API server drops a label with no value; for an empty one, write ""'));
      }
      return [];
    });
    return Object.fromEntries(kept);
  }

  return { ...manifest, object: prunedFields(manifest.object, []) };
}
