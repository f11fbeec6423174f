// `check`: tests on one node, for scripts. When it cannot be sure that a test holds, it says no.
import { keyOf } from '../shared/api/meta.ts';
import type { Node } from '../shared/api/node.ts';
import { entryKey } from '../shared/api/policy/status.ts';
import { type Pod, isDaemon } from '../shared/api/workload.ts';
import { clusterOf } from '../shared/decide/advice/inventory.ts';
import { podsToEnforce } from '../shared/decide/cluster/pod-scope.ts';
import { PolicySet } from '../shared/decide/cluster/policy-set.ts';
import { absentAgents, mayHavePodAgents } from '../shared/decide/nodes/agents.ts';
import { describeBarrier } from '../shared/decide/nodes/barriers.ts';
import { planOf } from '../shared/decide/nodes/plan.ts';
import { bare, presentOn } from '../shared/decide/nodes/planned-taints.ts';
import { missingFrom } from '../shared/decide/status/agent-coverage.ts';
import { hasStatus } from '../shared/kube/api-error.ts';
import type { Client } from '../shared/kube/client.ts';
import { request } from '../shared/kube/requests.ts';
import { DAEMON_SETS, NAMESPACES, NODES, listPodsOn, readAll } from '../shared/kube/resources.ts';
import { pause } from '../shared/time.ts';
import { withRetries } from './cluster/retry.ts';
import { NOT_INSTALLED, listPods, listPolicies, openSession } from './cluster/session.ts';
import type { CheckFlags, Test } from './flags.ts';
import { Page, print, sample } from './output/page.ts';

interface Result {
  test: Test;
  holds: boolean;
  /** What stands in the way, or why the test is moot. */
  details: string[];
}

const TESTS = ['registered', 'cordoned', 'drained', 'covered'] as const;
const POLL_MS = 1000;

export async function check(name: string, flags: CheckFlags): Promise<boolean> {
  const { client } = openSession(flags);
  const asked = TESTS.filter((test) => flags[test]);
  const deadline = performance.now() + (flags.wait ?? 0) * 1000;
  for (let last = ''; ;) {
    const results = await withRetries(() => evaluate(client, name, asked.length > 0 ? asked : ['registered']));
    const unmet = results.find(({ holds }) => !holds);
    if (!unmet || performance.now() >= deadline) {
      print(flags.output, { node: name, holds: !unmet, results }, show);
      return !unmet;
    }
    const line = `${name} is not ${unmet.test}${unmet.details.length > 0 ? `: ${sample(unmet.details)}` : ''}`;
    if (line !== last) new Page(process.stderr).text((last = line), 'waiting: ');
    await pause(Math.min(POLL_MS, deadline - performance.now()));
  }
}

async function evaluate(client: Client, name: string, tests: readonly Test[]): Promise<Result[]> {
  const node = await readNode(client, name);
  if (!node) {
    return tests.map((test) => ({
      test,
      holds: test === 'cordoned' || test === 'drained',
      details: ['there is no such node'],
    }));
  }
  const pods = tests.includes('drained') || tests.includes('covered') ? await listPodsOn(client, name, 'fresh') : [];
  const details = {
    registered: [],
    cordoned: [],
    drained: pods.filter((pod) => !pod.finished && !isDaemon(pod) && pod.owner.kind !== 'Node').map(keyOf),
    covered: tests.includes('covered') ? await uncovered(client, node, pods) : [],
  };
  return tests.map((test) => ({
    test,
    holds: test === 'cordoned' ? node.cordoned : details[test].length === 0,
    details: details[test],
  }));
}

/** A proxy can answer 404 too, so only an answer that names the node shows that it is gone. */
async function readNode(client: Client, name: string): Promise<Node | undefined> {
  try {
    return NODES.parse(await request(client, { path: NODES.path({ name }) }));
  } catch (error) {
    if (hasStatus(error, 404) && error.subject === name) return undefined;
    throw error;
  }
}

async function uncovered(client: Client, present: Node, pods: Pod[]): Promise<string[]> {
  const [policies, namespaces, daemonSets] = await Promise.all([
    listPolicies(client),
    readAll(client, NAMESPACES),
    readAll(client, DAEMON_SETS),
  ]);
  if (!policies) throw new Error(NOT_INSTALLED);
  // An agent that is no built-in DaemonSet shows only by its pods, which may all be on other nodes.
  const scope = podsToEnforce(new PolicySet(policies).enforced.filter(mayHavePodAgents), namespaces);
  const elsewhere = (await listPods(client, scope)).filter(({ nodeName }) => nodeName !== present.name);
  const objects = { nodes: [present], namespaces, daemonSets, pods: [...pods, ...elsewhere] };
  const cluster = clusterOf({ ...objects, podScope: 'everywhere', policies, webhook: undefined });
  // Coverage excuses an agent that a passing taint keeps off. A node that is still starting must not pass for that reason.
  const taints = bare(presentOn(planOf(present, cluster)).filter(({ lifetime }) => lifetime !== 'passing'));
  const node = { ...present, taints, window: undefined };
  const missing = cluster.policies.enforced.flatMap((policy) => missingFrom(node, policy, cluster));
  const absent = planOf(node, cluster).selected.flatMap((policy) => absentAgents(policy, cluster));
  return [
    ...new Set(
      missing.map(({ key, barrier }) => `${key} has no pod here${barrier ? `, and ${describeBarrier(barrier)}` : ''}`),
    ),
    ...absent.map((entry) => `${entryKey(entry)} does not exist`),
    ...policies.flatMap(({ name, invalid }) => (invalid === undefined ? [] : `policy ${name} cannot be read`)),
  ];
}

function show(page: Page, { node, results }: { node: string; results: Result[] }): void {
  for (const { test, holds, details } of results) {
    page.text(`${node} is ${holds ? '' : 'not '}${test}${details.length > 0 ? ':' : ''}`, '', holds ? 'green' : 'red');
    for (const detail of details) page.text(detail, '  ');
  }
}
