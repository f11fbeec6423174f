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
let shared = {};

/** Runs the action, and then removes the objects that it made and the servers that it started, except the shared ones. */
async function thenTidyUp(cluster, action) {
  const [before, errors] = [[...cluster.servers], []];
  await action().catch((error) => errors.push(error));
  const stays = (server) => [...before, ...Object.values(shared)].includes(server);
  await stopAll(cluster.servers.filter((server) => !stays(server)));
  cluster.servers = cluster.servers.filter(stays);
  await cluster.reset().catch((error) => errors.push(error));
  // A story that fails may make the reset fail too, and the story's own error says more.
  if (errors.length > 0) throw errors[0];
}

/** Runs a test whose objects and servers are removed afterwards. The servers of a served story are stopped first. */
export function story(t, cluster, name, body) {
  return t.test(name, (t) =>
    thenTidyUp(cluster, async () => {
      await stopAll(Object.values(shared));
      await body(t);
    }),
  );
}

/**
 * A story that is given a running webhook and reconciler. Served stories in a row share them until one is stopped, so
 * their metrics and logs carry over.
 */
export function servedStory(t, kit, name, body) {
  return t.test(name, (t) =>
    thenTidyUp(kit.cluster, async () => {
      if (!shared.webhook?.isRunning() || !shared.reconciler.isRunning()) {
        await stopAll(Object.values(shared));
        shared = await kit.startBoth();
      }
      await body(t, shared);
    }),
  );
}
