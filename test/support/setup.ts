import { startCluster } from './cluster.ts';
import { lentApiServer } from './lending.ts';

/** One control plane for a file's tests, emptied after each. Its API server and etcd may have served other files. */
export const clusterFor = (t, options) => ownClusterFor(t, { ...options, borrowed: lentApiServer() });

/** For a file that gives the API server flags, restarts it, or reads its metrics. */
export async function ownClusterFor(t, options) {
  const cluster = await startCluster(options);
  t.teardown(() => cluster.stop());
  return cluster;
}

/** Runs a test whose objects, and the servers that it started, are removed afterwards. */
export function story(t, cluster, name, body) {
  return t.test(name, async (t) => {
    const before = cluster.servers.length;
    try {
      await body(t);
    } finally {
      await Promise.all(cluster.servers.splice(before).map((server) => server.stop()));
      await cluster.reset();
    }
  });
}
