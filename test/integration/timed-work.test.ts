// Work that goes by the clock. The reconciler runs in this process, on a clock that only the test moves.
import { pino } from 'pino';
import { Registry } from 'prom-client';
import t from 'tap';
import { GUARD_DELAYS } from '../../cli/servers/flags.ts';
import { startReconciler } from '../../reconciler/reconciler.ts';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { WatchHealth } from '../../shared/kube/watch-health.ts';
import { TestClock } from '../support/clock.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);
const proxy = await startProxy(cluster);
t.teardown(() => proxy.close());

/** Returns its clock, and an `until` that moves the clock by `stepMs` at each look. */
function startOnTestClock() {
  const [clock, registry, stop] = [new TestClock(), new Registry(), new AbortController()];
  const client = connect(loadConfig({ kubeconfig: kit.kubeconfigOf('reconciler', proxy.kubeconfig) }, {}));
  const parts = { client, clock, registry, log: pino({ level: 'silent' }), health: new WatchHealth(registry) };
  const timings = { ...GUARD_DELAYS, leaseSeconds: 600, watchTimeoutSeconds: 600, webhookGraceSeconds: 600 };
  const { done } = startReconciler({ ...parts, ...timings, namespace: 'taintkeeper', takeOver: true }, stop.signal);
  const until = (what, test, stepMs = 50) =>
    cluster.until(what, async () => {
      await clock.advance(stepMs);
      return test();
    });
  let hasStopped = false;
  void done.then(() => (hasStopped = true));
  cluster.servers.push({
    lines: [],
    async stop() {
      stop.abort();
      await until('it has stopped', () => hasStopped, 1000);
      client.close();
    },
  });
  return { clock, until };
}

const hasToleration = (pod) => o.tolerationsOf(cluster.mirror.get(pod)).length > 0;

await story(t, cluster, 'running pods get their tolerations ten a second, after a pod that waits', async (t) => {
  const [namespace, resting] = [await cluster.addNamespace(), await cluster.addNamespace()];
  await cluster.addPool(['lb-1']);
  await api.patch(o.node('lb-1'), { spec: { taints: [o.LB] } });
  const podOn = (where, name) => api.create(o.pod(where, name, { nodeName: 'lb-1' }));
  const suspended = await podOn(resting, 'a-suspended');
  const running = await Promise.all([0, 1, 2, 3].map((i) => podOn(namespace, `running-${i}`)));
  const waiting = await api.create(o.pod(namespace, 'waiting'));
  await cluster.isUnschedulable(waiting);
  await api.create(o.policy('p', { workloads: [{ namespace }] }));
  await api.create(o.policy('q', { workloads: [{ namespace: resting }], suspend: true }));

  const { clock, until } = startOnTestClock();
  /** By pod: when the reconciler sent its first request about it. */
  const begun = new Map();
  let letThrough;
  const held = new Promise((resolve) => (letThrough = resolve));
  proxy.before = async ({ method, path }) => {
    const name = method === 'PATCH' && /\/pods\/(.+)/.exec(path)?.[1];
    if (name && !begun.has(name)) begun.set(name, clock.now());
    if (name === 'waiting') await held;
  };
  t.teardown(() => (proxy.before = () => undefined));
  await until('the repair has begun', () => begun.has('waiting'));
  await until('the repair has taken half a second', () => clock.now() >= begun.get('waiting') + 500);
  t.same([...begun.keys()], ['waiting'], 'no running pod is patched meanwhile');
  await until('a repair that hangs has been given long enough', () => begun.size > 1, 1000);

  letThrough();
  await until('each has its toleration', () => [waiting, ...running].every(hasToleration));
  const times = [...begun.values()].slice(1);
  t.same(
    times.slice(1).map((time, i) => time - times[i] >= 100),
    [true, true, true],
    'each waits a tenth of a second after the last',
  );
  t.notOk(hasToleration(suspended), 'a suspended policy patches none');
});

await story(t, cluster, 'a window that lacked room does not back off once a pod has left the node', async (t) => {
  const namespace = await cluster.addNamespace({ optedIn: false });
  await cluster.addPool(['lb-1'], { cpu: '4' });
  await api.patch(o.node('lb-1'), { spec: { taints: [o.LB] } });
  const resident = await api.create(o.pod(namespace, 'resident', { cpu: '3', nodeName: 'lb-1' }));
  const large = await api.create(o.pod(namespace, 'large', { cpu: '2' }));
  await cluster.isUnschedulable(large);
  const policy = await api.create(o.policy('p', { workloads: [{ namespace }] }));

  const { clock, until } = startOnTestClock();
  const backsOff = () => cluster.mirror.get(policy)?.status?.workloads?.some(({ backingOff }) => backingOff);
  await until('windows back off', backsOff);
  // After five attempts the delay is over a minute, which the last wait is too short to reach by its small steps.
  const latest = clock.now() + 70_000;
  await until('the delay is long', () => clock.now() >= latest, 2000);
  await cluster.delete(resident);
  t.ok(await until('the pod is bound', () => cluster.nodesOf(large).includes('lb-1')));
});
