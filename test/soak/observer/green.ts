// Promise 10: if both conditions are true, the job is done. What the job is, this reads from the policy's own spec.
import { conditionOf, taintText } from '../../support/objects.ts';
import { appOf, hasLabels, isReady, taintsOf } from './reading.ts';

export const isGreen = (policy) =>
  policy.status?.observedGeneration === policy.metadata.generation &&
  ['Ready', 'WorkloadsCovered'].every((type) => conditionOf(policy, type)?.status === 'True');

/** What is left undone by the policies that say that all is well. */
export function* falselyGreen(world) {
  for (const policy of world.all('TaintPolicy').filter(isGreen)) {
    for (const fault of undone(world, policy.spec)) yield `policy ${policy.metadata.name} is green, but ${fault}`;
  }
}

function* undone(world, { nodeSelector, taintManagement, taints, nodeLabels, workloads = [], until }) {
  const nodes = world.all('Node').filter((node) => hasLabels(node, nodeSelector.matchLabels));
  const podsOf = ({ namespace, name }, pods) =>
    pods.filter((pod) => pod.metadata.namespace === namespace && appOf(pod) === name);

  for (const node of nodes) {
    const { name } = node.metadata;
    const passes = until?.conditions?.every(({ type, status }) => conditionOf(node, type)?.status === status) ?? true;
    const isOpen = until && passes && workloads.every((entry) => podsOf(entry, world.podsOn(name)).some(isReady));
    for (const text of taintManagement === 'External' ? [] : taints.map(taintText)) {
      if (taintsOf(node).map(taintText).includes(text) === Boolean(isOpen))
        yield `${name} ${isOpen ? 'still has' : 'lacks'} ${text}`;
    }
    if (!hasLabels(node, nodeLabels)) yield `${name} lacks a label`;
  }
  for (const entry of workloads) {
    if (entry.kind !== 'DaemonSet') {
      const pods = podsOf(entry, world.all('Pod'));
      if (pods.length === 0 || pods.some(({ spec }) => !spec.nodeName))
        yield `${entry.name} has a pod that does not run`;
      continue;
    }
    const template = world.get('DaemonSet', entry.name, entry.namespace)?.spec.template;
    if (!template) yield `${entry.name} does not exist`;
    for (const { metadata } of nodes.filter((node) => template && hasLabels(node, template.spec.nodeSelector))) {
      if (podsOf(entry, world.podsOn(metadata.name)).length === 0) yield `${entry.name} has no pod on ${metadata.name}`;
    }
  }
}
