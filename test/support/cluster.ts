// A control plane, and what a story needs to act on it and to wait for it.
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { apiFor, ref } from './api.ts';
import { startControlPlane } from './control-plane.ts';
import { Mirror } from './mirror.ts';
import { conditionOf, node, policy, taintText } from './objects.ts';
import { run } from './processes.ts';
import { findTool } from './tools.ts';

export async function startCluster(options) {
  const plane = await startControlPlane(options);
  const cluster = new Cluster(plane, options);
  await cluster.mirror.follow('Node', 'Pod', 'DaemonSet', 'LimitRange');
  return cluster;
}

export class Cluster {
  /** The taintkeeper processes that were started, for their logs. */
  servers = [];
  /** What `reset` does first. tap starts the next test without waiting for a teardown. */
  deferred = [];
  /** Says which bound pods the stand-in for the kubelet marks Ready. */
  becomesReady = () => true;
  #namespaces = [];
  #count = 0;

  constructor(plane, { controllers = true, hasKubelets = false } = {}) {
    this.plane = plane;
    this.hasControllers = controllers;
    this.api = apiFor(plane.client);
    this.mirror = new Mirror(plane.client);
    if (!hasKubelets) this.mirror.on('Pod', (pod) => pod && this.#actAsKubelet(pod));
  }

  #actAsKubelet(pod) {
    if (!pod.spec.nodeName || pod.status.phase !== 'Pending' || pod.metadata.deletionTimestamp) return;
    this.setReady(pod, this.becomesReady(pod)).catch(() => {
      const again = () => this.mirror.get(pod) && this.#actAsKubelet(this.mirror.get(pod));
      setTimeout(again, 500).unref();
    });
  }

  setReady(pod, isReady) {
    const ready = { type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime: '2020-01-01T00:00:00Z' };
    return this.api.patchStatus(pod, { phase: 'Running', conditions: [ready] });
  }

  async until(what, test, timeoutMs) {
    try {
      return await this.mirror.until(what, test, timeoutMs);
    } catch (error) {
      console.error(this.describe());
      throw error;
    }
  }

  describe() {
    const lines = [
      ...this.mirror
        .all('Node')
        .slice(0, 20)
        .map(({ metadata, spec }) => JSON.stringify([metadata.name, spec.taints, metadata.annotations])),
      ...this.mirror
        .all('Pod')
        .slice(-12)
        .map(
          (pod) =>
            `${pod.metadata.name} ${pod.spec.nodeName ?? conditionOf(pod, 'PodScheduled')?.message.slice(0, 120)}`,
        ),
      ...this.mirror.all('TaintPolicy').map(({ metadata, status }) => `${metadata.name} ${JSON.stringify(status)}`),
      ...this.servers.slice(-3).flatMap(({ lines }) => ['', ...lines.slice(-10)]),
    ];
    return lines.join('\n');
  }

  kubectl(args, options) {
    return run(findTool('kubectl'), [`--kubeconfig=${this.plane.kubeconfig}`, '--cache-dir=', ...args], options);
  }

  /** Makes a namespace that pods can be created in, and returns its name. */
  async addNamespace({ optedIn = true, name = `ns-${++this.#count}`, labels, annotations } = {}) {
    const all = { ...(optedIn && { 'taintkeeper.dev/inject': 'enabled' }), ...labels };
    await this.api.create({ kind: 'Namespace', metadata: { name, labels: all, annotations } });
    const account = ref('ServiceAccount', 'default', name);
    if (this.hasControllers) await this.until(`${name} has its service account`, () => this.api.get(account));
    else await this.api.create(account);
    this.#namespaces.push(name);
    return name;
  }

  /** Registers a node, and takes off the taint that the node lifecycle controller would. */
  async addNode(name, options) {
    const created = await this.api.create(node(name, options));
    const ready = await this.setTaints(created, (taints) =>
      taints.filter(({ key }) => key !== 'node.kubernetes.io/not-ready'),
    );
    await this.until(`${name} is seen`, () => this.mirror.hasSeen(ready));
    return ready;
  }

  addPool(names, { labels, ...options } = {}) {
    return Promise.all(names.map((name) => this.addNode(name, { labels: { pool: 'lb', ...labels }, ...options })));
  }

  setTaints(target, change) {
    return this.api.update(target, (current) => (current.spec.taints = change(current.spec.taints ?? [])));
  }

  /** Removes a node's taints under taintkeeper's field manager, which the webhook lets through for the reconciler to repair. */
  slipTaintsOff(target) {
    return this.api.patch(target, { spec: { taints: null } }, { query: { fieldManager: 'taintkeeper' } });
  }

  /** Creates a policy, and waits until its status has caught up and says that it is Ready. */
  async addPolicy(name, spec) {
    return this.ready(await this.api.create(policy(name, spec)));
  }

  async editPolicy(target, spec) {
    return this.ready(await this.api.patch(target, { spec }));
  }

  ready(target) {
    return this.condition(target, 'Ready', { status: 'True' });
  }

  covered(target) {
    return this.condition(target, 'WorkloadsCovered', { status: 'True' });
  }

  /** Resolves with the policy once its condition, for this generation or a later one, has these fields. */
  condition(target, type, wanted) {
    const fits = (value, pattern) => (pattern instanceof RegExp ? pattern.test(value) : value === pattern);
    return this.status(target, `${type} is ${Object.values(wanted).join(' ')}`, (status) => {
      const found = conditionOf({ status }, type);
      return found && Object.entries(wanted).every(([field, pattern]) => fits(found[field], pattern));
    });
  }

  /** A status that lacks a part which the test reads does not match yet. The first one may have no `coverage`, for example. */
  status(target, what, test, timeoutMs) {
    let lacking;
    const reported = () => {
      const current = this.mirror.get(target);
      const isCurrent =
        current?.metadata.uid === target.metadata.uid &&
        current.status?.observedGeneration >= target.metadata.generation;
      try {
        return isCurrent && test(current.status) && current;
      } catch (error) {
        if (!(error instanceof TypeError)) throw error;
        lacking = error;
        return false;
      }
    };
    return this.until(`${target.metadata.name}: ${what}`, reported, timeoutMs).catch((error) => {
      throw Object.assign(error, lacking && { cause: lacking });
    });
  }

  async delete(target) {
    await this.api.delete(target, { propagationPolicy: 'Background' });
    await this.until(
      `${target.metadata.name} is gone`,
      async () => !this.mirror.get(target) && !(await this.api.get(target)),
    );
  }

  /** A node's taints as kubectl writes them. */
  taintsOn(name) {
    return (this.mirror.get(ref('Node', name))?.spec.taints ?? []).map(taintText);
  }

  hasTaints(name, taints) {
    const wanted = taints.map(taintText).join(' ');
    return this.until(`${name} has the taints [${wanted}]`, () => this.taintsOn(name).join(' ') === wanted);
  }

  podsOf({ kind, metadata: { namespace, name } }) {
    const isOne = ({ metadata }) =>
      (kind === 'Pod' ? metadata.name : metadata.labels?.app) === name && !metadata.deletionTimestamp;
    return this.mirror.all('Pod', namespace).filter(isOne);
  }

  nodesOf(workload) {
    return this.podsOf(workload)
      .flatMap(({ spec }) => spec.nodeName ?? [])
      .sort();
  }

  runsOn(workload, nodes) {
    return this.until(
      `${workload.metadata.name} runs on ${nodes}`,
      () => this.nodesOf(workload).join() === nodes.join(),
    );
  }

  /** Resolves once the scheduler has tried this many of the workload's pods, and found no node. */
  isUnschedulable(workload, count = 1) {
    const isRefused = (pod) => conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable';
    return this.until(
      `${workload.metadata.name} is unschedulable`,
      () => this.podsOf(workload).filter(isRefused).length >= count,
    );
  }

  /** Resolves with the DaemonSet once each of these nodes, and no other, has a Ready pod of its present template. */
  rolledOut(daemonSet, nodes) {
    return this.until(`${daemonSet.metadata.name} has rolled out on ${nodes}`, async () => {
      const isPlaced = () => this.nodesOf(daemonSet).join() === nodes.join();
      if (!isPlaced()) return false;
      const current = await this.api.get(daemonSet);
      const { observedGeneration, updatedNumberScheduled, numberAvailable, desiredNumberScheduled } = current.status;
      const isDone = [updatedNumberScheduled, numberAvailable, desiredNumberScheduled].every((n) => n === nodes.length);
      const isSeen = this.mirror.get(current)?.metadata.resourceVersion === current.metadata.resourceVersion;
      return observedGeneration === current.metadata.generation && isDone && isSeen && isPlaced() && current;
    });
  }

  /** Resolves with an Event that has this reason and is about the object. */
  event({ metadata: { name, namespace = 'default' } }, reason) {
    return this.until(`${name} has the Event ${reason}`, async () =>
      (await this.api.list('Event', namespace)).find(
        (event) => event.reason === reason && event.involvedObject.name === name,
      ),
    );
  }

  markers() {
    return this.mirror.all('LimitRange', 'taintkeeper');
  }

  windowsAreOver() {
    const hasTrace = ({ metadata }) => metadata.annotations?.['taintkeeper.dev/window'];
    return this.until(
      'no window is left',
      () => this.markers().length === 0 && !this.mirror.all('Node').some(hasTrace),
    );
  }

  /** Resolves with the object as admission would store it, once the test likes that. */
  admits(object, test) {
    return this.until(`admission has caught up`, async () => {
      const admitted = await this.api.create(object, DRY_RUN).catch(() => undefined);
      return admitted && test(admitted) && admitted;
    });
  }

  /** Resolves with the error, once the API server refuses the attempt. */
  refuses(what, attempt) {
    return this.until(`${what} is refused`, () =>
      attempt().then(
        () => false,
        (error) => error,
      ),
    );
  }

  /** Collects every version of a kind that the API server stores, until the test ends. */
  record(t, kind, test = () => true) {
    const versions = [];
    const listener = (after) => after && test(after) && versions.push(after);
    this.mirror.on(kind, listener);
    t.teardown(() => this.mirror.off(kind, listener));
    return versions;
  }

  /** Removes what a story made, so that the next starts from nothing. */
  async reset() {
    for (const action of this.deferred.splice(0)) await action();
    this.becomesReady = () => true;
    const strip = (object) => this.api.patch(object, { metadata: { finalizers: null } }).catch(() => undefined);
    const policies = this.mirror.all('TaintPolicy');
    await Promise.all(policies.map((one) => this.api.delete(one)));
    await this.api.deleteAll('Node');
    const namespaces = this.#namespaces.splice(0);
    const clear = (kinds) =>
      Promise.all(namespaces.flatMap((name) => kinds.map((kind) => this.api.deleteAll(kind, name))));
    await clear(['CronJob', 'PodDisruptionBudget', 'DaemonSet', 'Deployment', 'ReplicaSet', 'StatefulSet', 'Job']);
    // A running reconciler removes its own markers. Otherwise its batch would still hold node names that the next story uses.
    const reconciles = this.servers.some((server) => server.reconciles && server.isRunning());
    await this.until('the cluster is empty', async () => {
      const kept = [...this.mirror.all('TaintPolicy'), ...(reconciles ? [] : this.markers())];
      await Promise.all(kept.map((one) => this.api.delete(one).then(() => strip(one))));
      if (this.mirror.all('Pod').length > 0) await clear(['ReplicaSet', 'Pod']);
      const left = ['TaintPolicy', 'Node', 'Pod', 'DaemonSet'].flatMap((kind) => this.mirror.all(kind));
      return left.length + this.markers().length === 0;
    });
  }

  async stop() {
    this.mirror.stop();
    await Promise.all(this.servers.map((server) => server.stop()));
    await this.plane.stop();
  }
}
