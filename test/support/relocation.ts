// Clusters with misplaced pods, for the tests of `relocate`.
import { json } from 'node:stream/consumers';
import { commandsFor } from './cli.ts';
import * as o from './objects.ts';
import { start } from './processes.ts';
import { BIN, install } from './servers.ts';

export async function relocationKit(cluster) {
  const { api } = cluster;
  const kit = await install(cluster);
  const isReady = (pod) => o.conditionOf(pod, 'Ready')?.status === 'True';

  /** Creates the workloads while only that node exists, so that all of their pods are Ready there. */
  async function runOn(node, workloads) {
    await (node === 'lb-1' ? cluster.addPool([node]) : cluster.addNode(node));
    for (const workload of workloads) {
      await api.create(workload);
      const count = workload.spec.replicas ?? 1;
      await cluster.until('its pods are Ready', () => cluster.podsOf(workload).filter(isReady).length === count);
    }
  }

  return {
    ...kit,
    cli: commandsFor(cluster),
    isReady,
    /** The workloads run on the pool's node, which a policy then taints. */
    async squatting(workloads, spec, worker) {
      await runOn('lb-1', workloads);
      await cluster.addNode('w-1', worker);
      return cluster.addPolicy('p', spec);
    },
    /** The workloads run on a worker, and a policy then requires them on the pool. */
    async straying(workloads, pool) {
      await runOn('w-1', workloads);
      await cluster.addPool(['lb-1'], pool);
      const { namespace } = workloads[0].metadata;
      const policy = await cluster.addPolicy('p', { workloads: [{ namespace, placement: 'Required' }] });
      await cluster.admits(o.pod(namespace, 'probe'), ({ spec }) => spec.affinity);
      return policy;
    },
    /** Starts the command, for a test that acts while it runs. */
    begin(flags = [], kubeconfig = cluster.plane.kubeconfig) {
      const running = start(process.execPath, [BIN, 'relocate', 'p', '--yes', '-o', 'json', ...flags], {
        env: { KUBECONFIG: kubeconfig },
      });
      cluster.deferred.push(() => running.stop());
      let progress = '';
      running.child.stderr.on('data', (chunk) => (progress += chunk));
      const report = json(running.child.stdout);
      // A command that is killed prints no report.
      report.catch(() => undefined);
      return {
        ...running,
        says: (words) => cluster.until(`it says "${words}"`, () => progress.replace(/\s+/g, ' ').includes(words)),
        result: async () => ({ code: await running.exited, ...(await report) }),
      };
    },
  };
}
