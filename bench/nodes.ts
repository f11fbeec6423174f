// The reconciler among 500 nodes, then 5,000: tainting, drift, heartbeats and memory.
import { EventEmitter, once } from 'node:events';
import { connect, readText } from '../shared/kube/client.ts';
import { loadConfig } from '../shared/kube/config.ts';
import { eachLine } from '../shared/kube/watch.ts';
import { pause } from '../shared/time.ts';
import { apiFor, pathFor, ref } from '../test/support/api.ts';
import * as o from '../test/support/objects.ts';
import { install } from '../test/support/servers.ts';
import { cpuMs, inParallel, limitRow, median, peakMiB, percentile, ratioRow, timed } from './measure.ts';
import { nodeName, realNode, realPod, times } from './objects.ts';
import { policyNumber } from './webhook.ts';

/** With it, a node is born with no taint, as if the node lifecycle controller had been there. */
export const API_SERVER_FLAGS = ['--disable-admission-plugins=TaintNodesByCondition'];

const PATIENCE_MS = 600_000;
/** Nodes whose taint is removed. They have a policy of their own. */
const PROBES = 20;
const DRIFTS = 300;
/** For the last statuses and Events. */
const SETTLING_MS = 8000;
const HEARTBEATS = 2000;
const HEARTBEATS_A_SECOND = 100;

const nodeRef = (i) => ref('Node', nodeName(i));
const number = (count) => count.toLocaleString('en');

export async function benchNodes(cluster, { node, nodes: most, profile }) {
  const { api } = cluster;
  const kit = await install(cluster);
  const start = () => kit.launchReconciler({ node, flags: ['--lease-duration=60s'] }).ready();
  const stop = (reconciler) => reconciler.stop('SIGTERM');
  const probes = times(PROBES, (i) => most + i);
  await inParallel(probes, (i) => api.create(realNode(i, { pool: 'probes', 'example.com/group': 'probes' })));
  await api.create(o.policy('probes', { nodeSelector: { matchLabels: { pool: 'probes' } } }));

  const results = [];
  let count = 0;
  for (const size of [most / 10, most]) {
    const names = times(size, (i) => i);
    await inParallel(names.slice(count), (i) => api.create(realNode(i, { pool: 'lb' })));
    count = size;
    const patchAll = (as, taints) => timed(() => inParallel(names, (i) => as.patch(nodeRef(i), { spec: { taints } })));
    const loopMs = async (as) => ((await patchAll(as, [o.LB])) + (await patchAll(as, null))) / 2;
    const bareMs = await loopMs(api);
    const watch = (await watchNodes(cluster, probes[0])).resume().on('error', () => undefined);
    const fencedMs = await loopMs(apiFor(connect(loadConfig({ kubeconfig: kit.kubeconfigOf('reconciler') }, {}))));
    watch.destroy();

    const reconciler = await start();
    const bulk = await taintAll(cluster, reconciler, size);
    const memory = peakMiB(reconciler);
    const drift = await measureDrift(cluster, probes, bulk.policy, size === most);

    // One policy for each group of nodes, and each protects pods: two for every node, with four others beside them.
    const policies = times(100, policyNumber);
    if (size < most) {
      await inParallel(
        times(10, (i) => `team-${i}`),
        (name) => cluster.addNamespace({ name }),
      );
      await cluster.addNamespace({ name: 'others', optedIn: false });
    }
    await stop(reconciler);
    await inParallel(names.slice(size < most ? 0 : most / 10), async (i) => {
      const { namespace, name: owner } = policies[i % 100].spec.workloads[0];
      // As admission would have left them, or the reconciler would be adding tolerations for a quarter of an hour.
      const spec = { owner, nodeName: nodeName(i), tolerations: [o.tolerationFor(o.LB)] };
      for (let n = 0; n < 6; n++) await api.create(realPod(n < 2 ? namespace : 'others', `pod-${i}-${n}`, spec));
    });
    const loaded = await start();
    await inParallel(policies, (policy) => api.create(policy));
    const steady = await measureSteadyState(cluster, loaded, policies, size);
    results.push({ size, bareMs, fencedMs, ...bulk, memory, ...drift, ...steady, loadedMemory: peakMiB(loaded) });
    if (size < most) await inParallel(policies, (policy) => cluster.delete(policy));
    if (size < most || profile) await stop(loaded);
  }
  return rows(...results);
}

/** From now on. */
async function watchNodes({ api, plane }, probe, labelSelector) {
  const { metadata } = await api.patch(nodeRef(probe), { metadata: { labels: { at: String(Date.now()) } } });
  const query = { watch: 'true', labelSelector, resourceVersion: metadata.resourceVersion };
  return plane.client.open({ path: pathFor('Node'), query, timeoutMs: PATIENCE_MS });
}

const writesOf = (reconciler) => reconciler.metric('taintkeeper_node_writes_total');

async function taintAll(cluster, reconciler, size) {
  await cluster.ready(await cluster.api.get(ref('TaintPolicy', 'probes')));
  const before = await writesOf(reconciler);
  const lines = reconciler.lines.length;
  let policy;
  const taintMs = await timed(async () => {
    policy = await cluster.api.create(o.policy('all'));
    // It logs one line for each node.
    await cluster.until('all are written', () => reconciler.lines.length - lines >= size, PATIENCE_MS);
  });
  await cluster.ready(policy);
  return { policy, taintMs, writes: (await writesOf(reconciler)) - before };
}

/** From the answer to the removal until a watch shows the taint again. Deleting the policy is the bulk change. */
async function measureDrift(cluster, probes, policy, isWanted) {
  const { api } = cluster;
  const events = new EventEmitter();
  const watch = await watchNodes(cluster, probes[0], 'pool=probes');
  eachLine(watch, (line) => {
    const { metadata, spec } = JSON.parse(line).object;
    if (spec.taints) events.emit(metadata.name);
  }).catch(() => undefined);

  async function series(goesOn) {
    const [patches, repairs] = [[], []];
    for (let i = 0; goesOn(i); i++) {
      const probe = nodeRef(probes[i % PROBES]);
      const isBack = once(events, probe.metadata.name);
      patches.push(await timed(() => api.patch(probe, { spec: { taints: null } })));
      repairs.push(await timed(() => isBack));
      await pause(25);
    }
    return { patch: median(patches), p50: median(repairs), p99: percentile(repairs, 0.99) };
  }
  const idle = await series((i) => isWanted && i < DRIFTS);
  await api.delete(policy);
  const busy = await series(() => isWanted && cluster.mirror.get(policy));
  await cluster.until('the policy is gone', () => !cluster.mirror.get(policy), PATIENCE_MS);
  watch.destroy();
  return { idle, busy };
}

async function measureSteadyState(cluster, reconciler, policies, size) {
  const { api, mirror, plane } = cluster;
  const isSettled = (policy) =>
    ['Ready', 'WorkloadsCovered'].every((type) => o.conditionOf(mirror.get(policy), type)?.status === 'True');
  await cluster.until('the policies are ready', () => policies.every(isSettled), PATIENCE_MS);
  await pause(SETTLING_MS);

  // By the API server's count. The heartbeats are patches of nodes/status.
  async function writes() {
    const lines = (await readText(await plane.client.open({ path: '/metrics', accept: 'text/plain' }))).split('\n');
    return lines
      .filter((line) =>
        /^apiserver_request_total.*resource="(nodes|pods|daemonsets|taintpolicies|events|limitranges)"/.test(line),
      )
      .filter((line) => /verb="(POST|PUT|PATCH|DELETE)"/.test(line) && !/"nodes".*subresource="status"/.test(line))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }
  const before = { writes: await writes(), cpu: cpuMs(reconciler), at: performance.now() };
  await inParallel(
    times(HEARTBEATS, (i) => i),
    async (i) => {
      await pause(before.at + (i * 1000) / HEARTBEATS_A_SECOND - performance.now());
      const lastHeartbeatTime = new Date(Date.now() + i * 1000).toISOString();
      await api.patchStatus(nodeRef(i % size), { conditions: [{ type: 'Ready', lastHeartbeatTime }] });
    },
  );
  return { eventMs: (cpuMs(reconciler) - before.cpu) / HEARTBEATS, idleWrites: (await writes()) - before.writes };
}

function rows(small, large) {
  const [few, many] = [`${number(small.size)} nodes`, `${number(large.size)} nodes`];
  const drift = (what, { p50, p99 }, baseline) => [
    ratioRow(`${what}, p50`, 'ms', p50, baseline, { atMost: 5 }),
    ratioRow(`${what}, p99`, 'ms', p99, baseline, { atMost: 20 }),
  ];
  const pods = `${number(2 * large.size)} protected pods and ${number(4 * large.size)} others`;
  return [
    ratioRow(`Tainting ${many}`, 's', large.taintMs / 1000, ['a bare patch loop', large.bareMs / 1000], {
      atMost: 1.25,
    }),
    ratioRow(
      `Tainting ${many}, against a loop with the same overheads`,
      's',
      large.taintMs / 1000,
      ['that loop behind the fence, with a watch open', large.fencedMs / 1000],
      {},
    ),
    limitRow('Writes beyond one a node', '', large.writes - large.size, 0),
    ratioRow(`Time to taint ${many}`, 's', large.taintMs / 1000, [few, small.taintMs / 1000], { atMost: 11 }),
    ratioRow(`Peak memory for tainting ${many}`, 'MiB', large.memory, [few, small.memory], { atMost: 11 }),
    ...drift(`A removed taint is back, among ${many}`, large.idle, ['one bare patch', large.idle.patch]),
    ...drift('A removed taint is back, during a change of every node', large.busy, [
      'one patch under that load',
      large.busy.patch,
    ]),
    limitRow(`Writes under heartbeats, ${many} and 100 policies`, '', large.idleWrites, 0),
    ratioRow('CPU for each heartbeat', 'ms', large.eventMs, [few, small.eventMs], { atMost: 1.5 }),
    limitRow(`Peak memory of the reconciler, ${many}, ${pods}`, 'MiB', large.loadedMemory, 200),
  ];
}
