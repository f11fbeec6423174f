// What operators and people do to workloads.
import { randomUUID } from 'node:crypto';
import * as cast from '../cast.ts';

const newRevision = ({ api }, workload) =>
  api.patch(workload, { spec: { template: { metadata: { annotations: { revision: randomUUID() } } } } });

async function deletePod(cluster, workload, random) {
  const pod = random.pick(cluster.podsOf(workload).filter(({ spec }) => spec.nodeName));
  return pod !== undefined && cluster.api.delete(pod);
}

/** A pod that came through a window outlives a rollout, so one is deleted. The new revision ends any backoff. */
export async function provokeWindow({ cluster }, random) {
  await newRevision(cluster, cast.agent);
  await deletePod(cluster, cast.agent, random);
}

function toggleToleration({ metadata, spec }, random) {
  const { tolerations } = spec.template.spec;
  const key = random.pick(['owner.example/a', 'owner.example/b']);
  const index = tolerations.findIndex((toleration) => toleration.key === key);
  if (index >= 0) tolerations.splice(index, 1);
  else tolerations.splice(random.below(tolerations.length + 1), 0, { key, operator: 'Exists' });
  metadata.annotations[cast.DECLARED] = JSON.stringify(tolerations.filter((one) => !cast.isPolicyKey(one)));
}

export const WORKLOAD_FAULTS = [
  {
    name: 'roll out under a reverting operator',
    weight: 5,
    aimed: 0,
    async strike({ cluster, operators }, random) {
      const daemonSet = random.pick([cast.dns, cast.logs]);
      await newRevision(cluster, daemonSet);
      await operators[daemonSet.metadata.name].revert();
    },
  },
  {
    name: 'roll out an injected Deployment',
    weight: 2,
    aimed: 0,
    strike: ({ cluster }) => newRevision(cluster, cast.router),
  },
  {
    // As a rollout with maxSurge does, which makes a batch of the whole pool.
    name: 'roll out a window-served DaemonSet on all nodes at once',
    weight: 5,
    aimed: 0.3,
    async strike({ cluster }) {
      await newRevision(cluster, cast.agent);
      await Promise.all(cluster.podsOf(cast.agent).map((pod) => cluster.api.delete(pod)));
    },
  },
  { name: 'roll out a window-served DaemonSet', weight: 4, aimed: 0.5, strike: provokeWindow },
  {
    name: 'delete a window-served pod',
    weight: 4,
    aimed: 0.3,
    strike: ({ cluster }, random) =>
      deletePod(cluster, random.pick([cast.agent, cast.relay, cast.POOLS.gated.guest]), random),
  },
  {
    // A new pod has no backoff, so the scheduler tries it at once.
    name: 'replace a bystander',
    weight: 3,
    aimed: 1,
    async strike({ cluster }, random) {
      const pod = random.pick([cast.bystanders, cast.preemptor].flatMap((workload) => cluster.podsOf(workload)));
      return pod !== undefined && cluster.api.delete(pod);
    },
  },
  {
    name: "add or remove an owner's toleration",
    weight: 3,
    aimed: 0,
    strike: ({ cluster }, random) => cluster.api.update(cast.exporter, (current) => toggleToleration(current, random)),
  },
];
