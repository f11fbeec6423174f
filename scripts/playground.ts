// Leaves the demo's cluster up, for the tutorial and for experiments.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as o from '../test/support/objects.ts';
import { scratchDirectory } from '../test/support/processes.ts';
import { BIN } from '../test/support/servers.ts';
import { findTool } from '../test/support/tools.ts';

/** Returns after Ctrl-C. */
export async function keepUp(cluster, dns) {
  await setStageForTutorial(cluster, dns);
  await standInForKubelets(cluster);
  const bin = scratchDirectory();
  symlinkSync(BIN, join(bin, 'taintkeeper'));
  symlinkSync(findTool('kubectl'), join(bin, 'kubectl'));
  const interrupted = new Promise((resolve) => ['SIGINT', 'SIGTERM'].forEach((signal) => process.on(signal, resolve)));
  console.log('\nThe cluster stays up until Ctrl-C. To follow docs/tutorial.md, paste this into another terminal:\n');
  console.log(`   export KUBECONFIG=${cluster.plane.kubeconfig} PATH=${bin}:"$PATH"`);
  await interrupted;
}

/** What docs/tutorial.md starts from: a team's pod outside its pool, and a stranger's inside. */
async function setStageForTutorial(cluster, dns) {
  const { api } = cluster;
  const indexer = await api.create(
    o.deployment(await cluster.addNamespace({ name: 'search', optedIn: false }), 'indexer'),
  );
  await cluster.runsOn(indexer, ['worker-1']);
  await cluster.addNode('search-1', { labels: { pool: 'search' } });
  const preference = { matchExpressions: [{ key: 'pool', operator: 'In', values: ['search'] }] };
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } };
  const web = await api.create(
    o.deployment(await cluster.addNamespace({ name: 'shop', optedIn: false }), 'web', { affinity }),
  );
  await cluster.runsOn(web, ['search-1']);
  await cluster.rolledOut(dns, ['lb-1', 'lb-2', 'search-1', 'worker-1']);
}

/** A user's own pods and nodes need what a kubelet would do: finish a deletion, label a node, and make it ready. */
async function standInForKubelets({ api, mirror }) {
  const [OS, NOT_READY] = ['kubernetes.io/os', 'node.kubernetes.io/not-ready'];
  // The object may be gone by now, or the cluster may be stopping.
  const ignore = () => undefined;
  const tend = (node) =>
    (!node.metadata.labels?.[OS] || node.spec.taints?.some(({ key }) => key === NOT_READY)) &&
    api
      .update(node, ({ metadata, spec }) => {
        metadata.labels = { [OS]: 'linux', ...metadata.labels };
        spec.taints = spec.taints?.filter(({ key }) => key !== NOT_READY);
      })
      .catch(ignore);
  await Promise.all(mirror.all('Node').map(tend));
  mirror.on('Node', (node) => node && tend(node));
  mirror.on(
    'Pod',
    (pod) => pod?.metadata.deletionGracePeriodSeconds && api.delete(pod, { gracePeriodSeconds: 0 }).catch(ignore),
  );
}
