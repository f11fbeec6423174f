// What a small change costs the reconciler in a large cluster, against the same change in a cluster a tenth of the size.
import { pause } from '../shared/time.ts';
import * as o from '../test/support/objects.ts';
import { install } from '../test/support/servers.ts';
import { cpuMs, inParallel, ratioRow } from './measure.ts';
import { nodeName, realNode, realPod, times } from './objects.ts';

const POLICIES = 50;
const PODS_PER_NODE = 4;
const CHANGES = 20;
const range = (from, to) => times(to - from, (i) => from + i);

export async function benchChanges(cluster, { node, nodes }) {
  const { api } = cluster;
  const kit = await install(cluster);
  const teamNamespace = (name, i) => cluster.addNamespace({ name, labels: { team: `t-${i % POLICIES}` } });
  const taintOf = (i) => ({ ...o.LB, value: `t-${i % POLICIES}` });
  await inParallel(range(0, POLICIES), async (i) => {
    await teamNamespace(`t-${i}`, i);
    const [team, taints] = [{ matchLabels: { team: `t-${i}` } }, [taintOf(i)]];
    await api.create(
      o.policy(`t-${i}`, {
        nodeSelector: team,
        taints,
        workloads: [{ namespaceSelector: team, placement: 'Required' }],
      }),
    );
  });
  const outsider = await api.create(o.node('outsider'));

  async function grow(from, to) {
    await inParallel(range(from, to), async (i) => {
      const team = `t-${i % POLICIES}`;
      await api.create({ ...realNode(i, { team }), spec: { taints: [taintOf(i)] } });
      // Without the toleration, the reconciler would be adding it to ten pods a second, and never be idle.
      const spec = { nodeName: nodeName(i), tolerations: [o.tolerationFor(taintOf(i))] };
      for (const n of range(0, PODS_PER_NODE))
        await api.create(realPod(team, `pod-${i}-${n}`, { owner: `app-${n}`, ...spec }));
    });
  }

  /** The CPU time of each kind of change, from the request until the reconciler is idle again. */
  async function measure(count) {
    await kit.expireLease();
    const reconciler = await kit.launchReconciler({ node, flags: ['--lease-duration=60s'] }).ready();
    const selected = () =>
      cluster.mirror.all('TaintPolicy').reduce((sum, { status }) => sum + (status?.nodes?.upToDate ?? 0), 0);
    await cluster.until('every status is written', () => selected() === count, 600_000);
    // A status is put off for a time that grows with the cluster, so the quiet must outlast that.
    async function idle() {
      for (let last = -Infinity; cpuMs(reconciler) - last > 50; await pause(8000)) last = cpuMs(reconciler);
      return cpuMs(reconciler);
    }
    async function cost(change) {
      const before = await idle();
      for (const i of range(0, CHANGES)) await Promise.all([change(i), pause(1000)]);
      return ((await idle()) - before) / CHANGES;
    }
    const label = await cost((i) => api.patch(outsider, { metadata: { labels: { round: `${count}-${i}` } } }));
    const namespace = await cost((i) => teamNamespace(`new-${count}-${i}`, i));
    await reconciler.stop('SIGTERM');
    return { label, namespace };
  }

  // With more than 50 namespaces, both sizes are watched in the same way.
  await teamNamespace('spare', 0);
  await grow(0, nodes / 10);
  const small = await measure(nodes / 10);
  await grow(nodes / 10, nodes);
  const large = await measure(nodes);
  const row = (what, key) =>
    ratioRow(
      `CPU for ${what}, ${nodes.toLocaleString('en')} nodes`,
      'ms',
      large[key],
      [`${nodes / 10} nodes`, small[key]],
      { atMost: 2 },
    );
  return [
    row('a label on a node that no policy selects', 'label'),
    row('a new namespace that a policy points to', 'namespace'),
  ];
}
