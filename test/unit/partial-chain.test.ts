// A kubeconfig whose CA file holds an intermediate certificate, and not the root above it.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import https from 'node:https';
import forge from 'node-forge';
import t from 'tap';
import { issueCa, issueServing } from '../../certs/issue.ts';
import { connect, readText } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { writeKubeconfig } from '../support/api-server.ts';

const validity = { from: Date.now() - 3_600_000, to: Date.now() + 3_600_000 };

/** The CA's certificate, signed by a root in place of itself. */
function underRoot(ca) {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const cert = forge.pki.certificateFromPem(ca.cert);
  cert.setIssuer([{ name: 'commonName', value: 'root' }]);
  cert.sign(forge.pki.privateKeyFromPem(privateKey.export({ type: 'pkcs1', format: 'pem' })), forge.md.sha256.create());
  return { ...ca, cert: forge.pki.certificateToPem(cert) };
}

await t.test('an intermediate is trusted, and only for what it signed', async (t) => {
  const [ours, other] = [underRoot(await issueCa(validity)), underRoot(await issueCa(validity))];
  const server = https.createServer(await issueServing(ours, ['127.0.0.1'], validity), (_, response) =>
    response.end('reached'),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  function reach({ cert }) {
    const cluster = { server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority-data': btoa(cert) };
    return connect(loadConfig({ kubeconfig: writeKubeconfig(cluster, { token: 't' }) }, {}))
      .open({ path: '/' })
      .then(readText);
  }
  t.equal(await reach(ours), 'reached');
  await t.rejects(reach(other), /certificate/);
});
