// What is still not as the policies want it.
import { WINDOW, conditionOf, taintText } from '../../support/objects.ts';
import { OPTED_IN, POOLS, TEAMS, TIER, isPolicyKey } from '../cast.ts';
import { isGreen } from './green.ts';
import { allTolerations, appOf, taintsOf } from './reading.ts';

const listed = (items) => [...new Set(items.map(taintText))].sort().join();
const protects = (policy, { metadata }) => policy.spec.workloads?.some(({ name }) => name === metadata.name);

export function* unfinished(world) {
  for (const { metadata } of world.all('LimitRange')) yield `${metadata.name} has a marker`;
  for (const pool of Object.keys(POOLS)) {
    const policy = world.get('TaintPolicy', pool);
    if (!policy || policy.metadata.deletionTimestamp) yield `policy ${pool} is missing or being deleted`;
    else yield* unfinishedPool(world, pool, policy);
  }
  for (const name of ['startup', 'limited', 'reserved', ...TEAMS]) {
    const policy = world.get('TaintPolicy', name);
    if (!policy || !isGreen(policy)) yield `${name} is not green: ${policy?.status?.reason}`;
  }
  const isOptedIn = ({ metadata }) => [OPTED_IN, ...TEAMS].includes(metadata.namespace);
  for (const daemonSet of world.all('DaemonSet').filter(isOptedIn)) {
    const policies = world.all('TaintPolicy').filter((policy) => protects(policy, daemonSet));
    const has = listed(allTolerations(daemonSet).filter(isPolicyKey));
    const wants = listed(policies.flatMap(({ spec }) => spec.taints));
    if (has !== wants) yield `${daemonSet.metadata.name} tolerates [${has}], not [${wants}]`;
  }
}

function* unfinishedPool(world, pool, policy) {
  const { members, guest } = POOLS[pool];
  const nodes = world.all('Node').filter(({ metadata }) => metadata.labels.pool === pool);
  const podsOf = (workload, { metadata }) =>
    world.podsOn(metadata.name).filter((pod) => appOf(pod) === workload.metadata.name);

  for (const node of nodes) {
    const { name, labels, annotations } = node.metadata;
    const has = listed(taintsOf(node).filter((taint) => isPolicyKey(taint) || taint.key === WINDOW));
    if (has !== listed(policy.spec.taints)) yield `${name} has [${has}], not [${listed(policy.spec.taints)}]`;
    if (labels[TIER] !== pool) yield `${name} lacks its label`;
    if (annotations?.[WINDOW]) yield `${name} has a window's annotation`;
  }
  for (const workload of [...members, guest].filter((one) => protects(policy, one))) {
    const { name } = workload.metadata;
    if (workload.kind === 'DaemonSet') {
      for (const node of nodes)
        if (podsOf(workload, node).length !== 1) yield `${name} has not one pod on ${node.metadata.name}`;
    } else if (nodes.flatMap((node) => podsOf(workload, node)).length !== workload.spec.replicas) {
      yield `${name} has not ${workload.spec.replicas} bound pods`;
    }
  }
  if (policy.status?.observedGeneration !== policy.metadata.generation) yield `the status of ${pool} is behind`;
  for (const type of ['Ready', 'WorkloadsCovered']) {
    const condition = conditionOf(policy, type);
    if (condition?.status !== 'True') yield `${pool} is not ${type}: ${condition?.message}`;
  }
}
