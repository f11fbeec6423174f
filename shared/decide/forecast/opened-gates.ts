// The gates that wait for agents. A preview creates no pods, so in it they stay closed. A forecast lets the agents start.
import type { Node } from '../../api/node.ts';
import { type DaemonSet, type Pod, podSchema } from '../../api/workload.ts';
import { Cluster } from '../cluster/cluster.ts';
import { workloadKey } from '../cluster/matching.ts';
import { knownPods } from '../cluster/state.ts';
import { withRuntimeClass } from '../kubernetes/filters/runtime-class.ts';
import { couldRunOn } from '../kubernetes/scheduler.ts';
import { type Steps, flatMapInSteps } from '../kubernetes/steps.ts';
import { agentsOf } from '../nodes/agents.ts';
import { planOf } from '../nodes/plan.ts';
import { poolOf } from '../nodes/selection.ts';
import { entryTo, isEntered } from '../windows/entry.ts';
import { gatesThatClose } from './closing-gates.ts';
import { objectsOf, settled } from './preview.ts';
import { runsOn, unitOf } from './replicas.ts';

/** One gate's opening may let another gate's agent in. */
const MAX_ROUNDS = 4;

/** The cluster once every DaemonSet that a gate waits for is Ready wherever it can run. */
export function* withAgentsReady(start: Cluster): Steps<Cluster> {
  let cluster = start;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const current = cluster;
    const agents = new Set(
      current.policies.unsuspended.flatMap((policy) => (policy.until?.workloads ? current.daemonSetsOf(policy) : [])),
    );
    const nodes = agents.size > 0 ? current.state.nodes.values() : [];
    const started = yield* flatMapInSteps(nodes, (node) =>
      planOf(node, current).waiting.length > 0
        ? [...agents].flatMap((agent) => podStartedOn(node, agent, current))
        : [],
    );
    if (started.length === 0) break;
    const { state, policies } = current;
    const objects = { ...objectsOf(state), pods: [...knownPods(state), ...started] };
    cluster = yield* settled(Cluster.of(objects, policies, state));
  }
  return cluster;
}

/** A pod that is there and is not Ready will not be helped by a change of policies. */
function podStartedOn(node: Node, agent: DaemonSet, cluster: Cluster): Pod[] {
  if (runsOn(agent, node, cluster) || !isEntered(entryTo(agent, node, cluster))) return [];
  const { namespace, name, owner, tolerations } = agent;
  const next = withRuntimeClass(agent, cluster.state.catalog);
  if (!couldRunOn(next, node, cluster.site)) return [];
  const pod = podSchema.parse({ metadata: { namespace, name: `${name}-${node.name}` }, spec: { nodeName: node.name } });
  return [{ ...pod, owner, tolerations, labels: agent.labels, readySince: node.created }];
}

/** The units of a forecast whose loss would close a gate again. */
export function awaitedUnits(cluster: Cluster): Set<string> {
  const gates = gatesThatClose(cluster).filter(({ until }) => until?.workloads);
  return new Set(
    gates.flatMap((policy) =>
      agentsOf(policy, cluster).flatMap(({ template }) =>
        template.kind === 'DaemonSet'
          ? poolOf(policy, cluster).map(({ name }) => unitOf(workloadKey(template), name))
          : workloadKey(template),
      ),
    ),
  );
}
