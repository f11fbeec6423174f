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

const stopAll = (servers) => Promise.all(servers.map((server) => server.stop()));
/** The webhook and the reconciler of the last served story. */
let passedOn;

async function thenTidyUp(cluster, action) {
  const before = cluster.servers.length;
  try {
    await action();
  } finally {
    await stopAll(cluster.servers.splice(before));
    await cluster.reset();
  }
}

/** Runs a test whose objects, and the servers that it started, are removed afterwards. */
export function story(t, cluster, name, body) {
  return t.test(name, async (t) => {
    await stopAll(Object.values(passedOn ?? {}));
    await thenTidyUp(cluster, () => body(t));
  });
}

/**
 * A story that is given a running webhook and reconciler. If it stops neither, they also serve the next story of this
 * kind, so their metrics and logs may not start from nothing.
 */
export function servedStory(t, kit, name, body) {
  return t.test(name, async (t) => {
    if (!passedOn?.webhook.isRunning() || !passedOn.reconciler.isRunning()) {
      await stopAll(Object.values(passedOn ?? {}));
      passedOn = await kit.startBoth();
    }
    await thenTidyUp(kit.cluster, () => body(t, passedOn));
  });
}
