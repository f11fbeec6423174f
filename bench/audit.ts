// How `audit` grows with the cluster. It reads a dump, so that the API server's pace is no part of the figure.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as o from '../test/support/objects.ts';
import { scratchDirectory } from '../test/support/processes.ts';
import { costOf, ratioRow } from './measure.ts';
import { nodeName, realNode, realPod, times } from './objects.ts';

/** Half of the nodes are in ten tainted pools. Each has 20 pods, and 2% of the pods wait. */
function dumpOf(count) {
  const folder = scratchDirectory();
  const save = (name, apiVersion, items) =>
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(items.map((item) => ({ apiVersion, ...item }))));
  const taintsOf = (i) => (i % 2 ? [{ key: 'dedicated', value: `team-${i % 20}`, effect: 'NoSchedule' }] : []);
  save(
    'nodes',
    'v1',
    times(count, (i) => ({ ...realNode(i, { pool: `pool-${i % 20}` }), spec: { taints: taintsOf(i) } })),
  );
  save(
    'namespaces',
    'v1',
    times(20, (i) => ({ kind: 'Namespace', metadata: { name: `team-${i}` } })),
  );
  save(
    'daemonsets',
    'apps/v1',
    times(20, (i) => o.daemonSet('team-0', `agent-${i}`)),
  );
  const place = (i) => (i % 50 ? { nodeName: nodeName(i) } : { nodeSelector: { pool: 'pool-1' } });
  for (let n = 0; n < 20; n++)
    save(
      `pods-${n}`,
      'v1',
      times(count, (i) => realPod(`team-${n}`, `pod-${i}`, { owner: `app-${Math.floor(i / 10)}`, ...place(i) })),
    );
  return folder;
}

async function audit(count, node) {
  const cost = await costOf(node, ['audit', '-o', 'json', '--strict', '--state', dumpOf(count)]);
  assert.equal(cost.code, 1);
  return cost;
}

export async function benchAudit(_, { node }) {
  const [small, large] = [await audit(500, node), await audit(5000, node)];
  const tenth = 'a tenth of those';
  return [
    ratioRow('An audit of 5,000 nodes and 100,000 pods', 's', large.seconds, [tenth, small.seconds], { atMost: 11 }),
    ratioRow('Peak memory of that audit', 'MiB', large.mib, [tenth, small.mib], { atMost: 11 }),
  ];
}
