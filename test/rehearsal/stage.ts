// A control plane with taintkeeper on it, and the waits that tell when a cluster has come to rest.
import { preview } from '../../shared/decide/forecast/preview.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { tolerates } from '../../shared/decide/kubernetes/tolerations.ts';
import { ref } from '../support/api.ts';
import { startCluster } from '../support/cluster.ts';
import { clusterOf, namespace } from '../support/decide.ts';
import { conditionOf } from '../support/objects.ts';
import { startDev } from '../support/servers.ts';
import { NAMESPACES } from './script.ts';
import { RUNTIME_CLASS } from './world.ts';

const CONTROLLERS = ['DaemonSet', 'Deployment', 'StatefulSet', 'Job'];
const namespaces = NAMESPACES.map((name) => namespace(name, name !== NAMESPACES.at(-1)));
/** No object shows that a controller has nothing in its queue. */
const QUIET_MS = 300;
/** A window for a pod that cannot be placed is tried again for ever, and so is a repair that the API server refuses. */
const BACKLOG_MS = 12_000;

export async function startStage() {
  const cluster = await startCluster({
    evictions: true,
    schedulerConfig: { podInitialBackoffSeconds: 1, podMaxBackoffSeconds: 1 },
  });
  await cluster.mirror.follow('Deployment', 'StatefulSet', 'Job', 'Event');
  // A watch that expires looks like a restart of the API server, and NoExecute would then wait beyond BACKLOG_MS.
  await startDev(cluster, ['--disarm-delay=0.1s', '--restart-delay=1s']);
  for (const one of [...namespaces, RUNTIME_CLASS]) await cluster.api.create(one);
  for (const name of NAMESPACES)
    await cluster.until(`${name} has its account`, () => cluster.api.get(ref('ServiceAccount', 'default', name)));
  return new Stage(cluster);
}

class Stage {
  #changedAt = 0;

  constructor(cluster) {
    this.cluster = cluster;
    for (const kind of ['Node', 'Pod', 'DaemonSet', 'LimitRange'])
      cluster.mirror.on(kind, () => (this.#changedAt = Date.now()));
  }

  /** The work that the reconciler has left. Its own preview tells only how long to wait, and no part of the result. */
  #backlog() {
    const all = ['Node', 'Pod', 'DaemonSet', 'TaintPolicy'].flatMap((kind) => this.cluster.mirror.all(kind));
    const now = clusterOf([...namespaces, ...all]);
    const { nodes, rolled, patched, repaired, windows } = complete(preview(now, now.policies));
    return [nodes, rolled, patched, repaired, windows, this.cluster.markers()].flat().length;
  }

  #isAtRest() {
    const { mirror } = this.cluster;
    const isSeen = ({ metadata, status }) =>
      status?.observedGeneration === metadata.generation && !metadata.deletionTimestamp;
    const hasItsPods = (one) =>
      one.kind === 'DaemonSet'
        ? isSeen(one) && this.cluster.podsOf(one).length >= one.status.desiredNumberScheduled
        : (one.kind === 'Job' || isSeen(one)) &&
          this.cluster.podsOf(one).length >= (one.spec.replicas ?? one.spec.parallelism);
    const refusals = mirror.all('Event').filter(({ message }) => message?.includes('are reserved for the workloads'));
    const isRefused = ({ metadata }) =>
      mirror.all('TaintPolicy').some(({ spec }) => spec.exclusive === 'Enforce') &&
      refusals.some(({ involvedObject }) => `${involvedObject.name}-`.startsWith(`${metadata.name}-`));
    const awaitsEviction = ({ spec: { nodeName, tolerations = [] } }) =>
      mirror
        .get(ref('Node', nodeName))
        ?.spec.taints?.some(
          (taint) => taint.effect === 'NoExecute' && !tolerations.some((one) => tolerates(one, taint)),
        );
    const isDecided = (pod) =>
      !pod.metadata.deletionTimestamp &&
      !awaitsEviction(pod) &&
      (pod.status.phase !== 'Pending' || conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable');
    return (
      Date.now() - this.#changedAt >= QUIET_MS &&
      mirror.all('TaintPolicy').every(isSeen) &&
      CONTROLLERS.flatMap((kind) => mirror.all(kind)).every((one) => hasItsPods(one) || isRefused(one)) &&
      mirror.all('Pod').every(isDecided)
    );
  }

  /** The scheduler's verdict on a waiting pod may be out of date, so such pods are made again until no more of them are placed. */
  async settle() {
    const { cluster } = this;
    const waiting = () =>
      cluster.mirror
        .all('Pod')
        .filter(({ spec, metadata }) => !spec.nodeName && metadata.ownerReferences?.[0].kind !== 'Job');
    const rest = () => {
      this.#changedAt = Date.now();
      const deadline = Date.now() + BACKLOG_MS;
      return cluster.until(
        'the cluster is at rest',
        () => this.#isAtRest() && (Date.now() > deadline || this.#backlog() === 0),
      );
    };
    await rest();
    for (
      let before = Infinity;
      waiting().length > 0 && waiting().length < before && this.#backlog() === 0;
      await rest()
    ) {
      before = waiting().length;
      await this.delete(waiting());
    }
  }

  async delete(pods) {
    await Promise.all(pods.map((pod) => this.cluster.api.delete(pod)));
    await this.cluster.until('the pods are gone', () =>
      pods.every((pod) => this.cluster.mirror.get(pod)?.metadata.uid !== pod.metadata.uid),
    );
  }

  /** Makes these the cluster's policies. */
  async apply(policies) {
    const { api, mirror } = this.cluster;
    const dropped = mirror
      .all('TaintPolicy')
      .filter((one) => !policies.some(({ metadata }) => metadata.name === one.metadata.name));
    for (const policy of policies) {
      const stored = await api.apply(policy);
      await this.cluster.status(stored, 'it is seen', () => true);
    }
    for (const policy of dropped) await this.cluster.delete(policy);
  }

  async clear() {
    const { api, mirror } = this.cluster;
    const clear = (kinds) => Promise.all(NAMESPACES.flatMap((name) => kinds.map((kind) => api.deleteAll(kind, name))));
    await clear([...CONTROLLERS, 'PodDisruptionBudget', 'PersistentVolumeClaim', 'Event']);
    await Promise.all(['TaintPolicy', 'Node', 'PersistentVolume'].map((kind) => api.deleteAll(kind)));
    await this.cluster.until('the cluster is empty', async () => {
      if (mirror.all('Pod').length > 0) await clear(['ReplicaSet', 'Pod']);
      return ['TaintPolicy', 'Node', 'Pod', ...CONTROLLERS].every((kind) => mirror.all(kind).length === 0);
    });
  }
}
