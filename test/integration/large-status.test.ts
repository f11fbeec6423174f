import t from 'tap';
import { Cluster } from '../support/cluster.ts';
import { startControlPlane } from '../support/control-plane.ts';
import * as o from '../support/objects.ts';
import { install } from '../support/servers.ts';

// It follows no nodes: 5,000 whole ones would only slow the test.
const cluster = new Cluster(await startControlPlane({ controllers: false }), { controllers: false });
t.teardown(() => cluster.stop());
const { api } = cluster;

/** Judging 320,000 pairs of a workload and a node takes real work, on cores that other tests share. */
const PATIENCE_MS = 300_000;
const longest = (name) => `${name}.${['a', 'b', 'c'].map((letter) => letter.repeat(63)).join('.')}.${'d'.repeat(50)}`;
const key = `${longest('key')}/${'k'.repeat(63)}`;
const taint = { key, value: 'v'.repeat(63), effect: 'NoSchedule' };

await t.test(
  'status stays under 32 kB with 5,000 nodes and 64 workloads, all in trouble, with the longest names',
  async (t) => {
    const labels = { 'kubernetes.io/hostname': 'host', pool: 'lb' };
    const names = Array.from({ length: 5000 }, (_, i) => longest(`n${i}`));
    const register = async () => {
      while (names.length > 0) {
        const node = o.node(names.pop(), { labels, taints: [{ ...taint, value: 'theirs' }] });
        await api.create(node);
      }
    };
    await Promise.all(Array.from({ length: 16 }, register));
    const namespace = await cluster.addNamespace({ optedIn: false });
    const tolerations = [
      { key: 'node.kubernetes.io/not-ready', operator: 'Exists' },
      { key, value: 'theirs' },
    ];
    for (let i = 0; i < 64; i++) {
      const daemonSet = o.daemonSet(namespace, 'agent', { tolerations });
      await api.create({ ...daemonSet, metadata: { namespace, name: longest(`d${i}`) } });
    }
    await (await install(cluster)).startReconciler({ flags: ['--lease-duration=60s'] });

    for (const mode of ['DryRun', 'Enforce']) {
      const spec = { mode, taints: [taint], workloads: [{ namespace }], fallback: { mode: 'None' } };
      const policy = await api.create(o.policy(mode.toLowerCase(), spec));
      const { status } = await cluster.status(policy, 'it has counted', ({ coverage }) => coverage, PATIENCE_MS);
      t.match(status, { nodes: { selected: 5000, upToDate: 0 }, coverage: { workloads: 64, covered: 0 } });
      t.match(status.workloads[0], { desired: 5000, placed: 0 });
      t.equal(status.problems[0].reason, 'ValueConflict');
      t.ok(Buffer.byteLength(JSON.stringify(status)) < 32_000);
      await cluster.delete(policy);
    }
  },
);
