// How `plan` of all policies grows with the cluster. It reads a dump, so that the API server's pace is no part of the figure.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as o from '../test/support/objects.ts';
import { scratchDirectory } from '../test/support/processes.ts';
import { costOf, ratioRow } from './measure.ts';
import { nodeName, realNode, realPod, times } from './objects.ts';

const NODES_PER_TEAM = 50;
const ZONE = 'topology.kubernetes.io/zone';

/** A third of the workloads spread over the zones, and a third keep their pods on different nodes. */
function constraintsOf(app, n) {
  const labelSelector = { matchLabels: { app } };
  return [
    {},
    {
      topologySpreadConstraints: [{ labelSelector, topologyKey: ZONE, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }],
    },
    { affinity: { podAntiAffinity: { [o.REQUIRED]: [{ labelSelector, topologyKey: 'kubernetes.io/hostname' }] } } },
  ][n % 3];
}

/** Each team has 50 nodes, a namespace with 100 workloads of 10 pods, and a new policy that steers those onto its nodes. */
export function argumentsFor(count) {
  const teams = count / NODES_PER_TEAM;
  const [state, policies] = [scratchDirectory(), scratchDirectory()];
  const save = (folder, name, apiVersion, items) =>
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(items.map((item) => ({ apiVersion, ...item }))));
  const labels = { 'taintkeeper.dev/inject': 'enabled' };
  save(
    state,
    'nodes',
    'v1',
    times(count, (i) => realNode(i, { team: `team-${i % teams}` })),
  );
  save(
    state,
    'namespaces',
    'v1',
    ['agents', ...times(teams, (i) => `team-${i}`)].map((name) => ({ kind: 'Namespace', metadata: { name, labels } })),
  );
  save(
    state,
    'daemonsets',
    'apps/v1',
    times(3, (i) => o.daemonSet('agents', `agent-${i}`, { tolerations: [{ operator: 'Exists' }] })),
  );
  for (let team = 0; team < teams; team++) {
    const name = `team-${team}`;
    const podOf = (i, n = Math.floor(i / 10)) =>
      realPod(name, `pod-${i}`, {
        owner: `app-${n}`,
        nodeName: nodeName(team + teams * (i % NODES_PER_TEAM)),
        ...constraintsOf(`app-${n}`, n),
      });
    save(state, name, 'v1', times(20 * NODES_PER_TEAM, podOf));
    const spec = {
      nodeSelector: { matchLabels: { team: name } },
      taints: [{ ...o.LB, value: name }],
      workloads: [{ namespace: name, placement: 'Required' }],
    };
    save(policies, name, undefined, [o.policy(name, spec)]);
  }
  return [
    'plan',
    '-f',
    policies,
    '--state',
    state,
    '-o',
    'json',
    '--strict',
    '--fail-on-warnings',
    '--ignore',
    'NoUntaintedNode',
  ];
}

export async function benchPlan(_, { node }) {
  const [small, large] = [await costOf(node, argumentsFor(500)), await costOf(node, argumentsFor(5000))];
  assert.deepEqual([small.code, large.code], [0, 0]);
  const tenth = 'a tenth of each';
  return [
    ratioRow(
      'CPU for a plan of 5,000 nodes, 100,000 pods and 100 policies',
      's',
      large.cpuSeconds,
      [tenth, small.cpuSeconds],
      { atMost: 12 },
    ),
    ratioRow('Peak memory of that plan', 'MiB', large.mib, [tenth, small.mib], { atMost: 12 }),
  ];
}
