import { readFileSync } from 'node:fs';
import t from 'tap';
import * as names from '../../shared/api/names.ts';
import { GENERATED } from '../../shared/decide/windows/passes.ts';

const manifests = ['install', 'revert-policy']
  .map((name) => readFileSync(new URL(`../../manifests/${name}.yaml`, import.meta.url), 'utf8'))
  .join();
const used = new Set(manifests.match(/(?<![.\w])taintkeeper\.dev\/[a-z0-9-]+/g));

t.same(
  [...used].filter((name) => !Object.values(names).includes(name)),
  [],
  'the chart uses no name that the code does not know',
);
t.same(
  Object.keys(names).filter((key) => /^MARKER_/.test(key) && !used.has(names[key])),
  ['MARKER_FINALIZER', 'MARKER_ORDER', 'MARKER_POLICIES'],
  'the guard reads the rest of the marker',
);
for (const text of [GENERATED, names.BATCH_PROOF_MESSAGE, names.GUARD_NAME, names.FENCE_NAME])
  t.ok(manifests.includes(text), text);
