// A second API server on the same etcd. One that restarts forgets its past events, and the observer must miss none.
import { connect, readText } from '../../../shared/kube/client.ts';
import { loadConfig } from '../../../shared/kube/config.ts';
import { writeKubeconfig } from '../../support/api-server.ts';
import { freePort, start } from '../../support/processes.ts';

/** Returns a client for it. */
export async function startWitness(cluster, defer) {
  const { running, ca, token } = cluster.plane;
  const port = await freePort();
  const [command, ...args] = running['kube-apiserver'].child.spawnargs;
  const server = start(command, [...args, `--secure-port=${port}`], { stdio: 'ignore' });
  const address = { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': btoa(ca) };
  const client = connect(loadConfig({ kubeconfig: writeKubeconfig(address, { token }) }, {}));
  defer(() => {
    client.close();
    return server.stop();
  });
  await cluster.until('the second API server is ready', () =>
    client.open({ path: '/readyz' }).then(readText, () => false),
  );
  return client;
}
