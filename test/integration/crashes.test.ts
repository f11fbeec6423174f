// Promises 1 and 2: a leader that dies, or is paused, at each write of a batch of two windows.
import t from 'tap';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { install } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';
import { crowd, isLifted, lifted, refusedByGuard } from '../support/windows.ts';

const cluster = await clusterFor(t);
const { api } = cluster;
const kit = await install(cluster);

const WRITES = {
  arm: 'POST limitranges',
  'lift the first': 'PATCH nodes',
  'close the first': 'PATCH nodes',
  'lift the second': 'PATCH nodes',
  'close the second': 'PATCH nodes',
  'delete the marker': 'DELETE limitranges',
  'drop its finalizer': 'PATCH limitranges',
  'tidy one node': 'PATCH nodes',
  'tidy the other': 'PATCH nodes',
};
const NODES = ['lb-1', 'lb-2'];
const QUICK = ['--disarm-delay=500ms'];

const targetOf = ({ path }) => /\/(limitranges|nodes)/.exec(path)?.[1];
// A write that met a conflict is made again, and counts once.
const isStep = (request) => request.isWrite && targetOf(request) && request.status !== 409;

/** Tainted nodes with a crowd at their door, a leader behind a proxy, and a DaemonSet that will need a window. */
async function scene(t) {
  const agent = o.daemonSet(await cluster.addNamespace({ optedIn: false }), 'agent');
  // The admin's own taint: only the window's record can bring it back.
  await cluster.addPool(NODES, { taints: [o.LB] });
  const proxy = await startProxy(cluster);
  t.teardown(() => proxy.close());
  await kit.expireLease();
  const leader = kit.launchReconciler({ kubeconfig: proxy.kubeconfig, flags: QUICK });
  const bystanders = await crowd(t, cluster, 5);
  await cluster.addPolicy('p', { workloads: [o.entryFor(agent)], fallback: { timeoutSeconds: 60 } });
  return { agent, proxy, leader, ...bystanders, steps: () => proxy.requests.filter(isStep) };
}

async function successorFinishes(agent) {
  await kit.expireLease();
  await (await kit.startReconciler({ flags: QUICK })).logged('became the leader');
  await cluster.runsOn(agent, NODES);
  await cluster.windowsAreOver();
}

await story(t, cluster, 'a batch is these writes, and no others', async (t) => {
  const { agent, steps } = await scene(t);
  await cluster.runsOn(await api.create(agent), NODES);
  await cluster.windowsAreOver();
  t.same(
    steps().map((request) => `${request.method} ${targetOf(request)}`),
    Object.values(WRITES),
  );
});

for (const [index, step] of Object.keys(WRITES).entries()) {
  await story(t, cluster, `killed after: ${step}`, async (t) => {
    const { agent, proxy, leader, steps, namespace, waiting, strays } = await scene(t);
    proxy.after = (request) => request === steps()[index] && leader.stop();
    await api.create(agent);
    await leader.exited;
    if (step.startsWith('lift')) {
      await lifted(cluster, NODES[Number(step.endsWith('second'))]);
      await refusedByGuard(cluster, waiting);
      await cluster.until('the foreign DaemonSet is refused', async () =>
        (await api.list('Event', namespace)).some(({ message }) => message.includes('for another DaemonSet only')),
      );
    }

    await successorFinishes(agent);
    for (const name of NODES) t.same(cluster.taintsOn(name), [o.taintText(o.LB)]);
    t.same(strays, []);
  });

  await story(t, cluster, `paused before: ${step}`, async (t) => {
    const { agent, proxy, leader, steps, strays } = await scene(t);
    let wake, late;
    proxy.before = (request) => {
      if (late || request !== steps()[index]) return undefined;
      late = request;
      leader.child.kill('SIGSTOP');
      return new Promise((resolve) => (wake = resolve));
    };
    await api.create(agent);
    await cluster.until('the leader is caught', () => wake);
    await successorFinishes(agent);

    const lifts = cluster.record(t, 'Node', isLifted);
    wake();
    await cluster.until('the late write is answered', () => late.status);
    await cluster.until('what it left is cleared', async () => (await api.list('LimitRange')).length === 0);
    leader.child.kill('SIGCONT');
    await leader.logged('lost the leadership');
    await cluster.windowsAreOver();

    if (targetOf(late) === 'nodes') t.equal(late.status, 409, 'the late write is refused');
    t.same(lifts, []);
    for (const name of NODES) t.same((await api.get(ref('Node', name))).spec.taints, [o.LB]);
    t.same(strays, []);
  });
}
