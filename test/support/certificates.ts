// Certificates for servers on loopback, each with a CA of its own.
import { issueCa, issueServing } from '../../certs/issue.ts';

const validity = () => ({ from: Date.now() - 3_600_000, to: Date.now() + 30 * 86_400_000 });
const issueFrom = (ca) => issueServing(ca, ['127.0.0.1'], validity());

async function issueWithCa() {
  const ca = await issueCa(validity());
  return { ca, pair: await issueFrom(ca) };
}

/** Returns a variable with which the files of a run share certificates. Issuing them costs each file a second of CPU. */
export async function sharedCertificates() {
  const [apiServer, webhook] = await Promise.all([issueWithCa(), issueWithCa()]);
  return { TAINTKEEPER_TEST_CERTIFICATES: JSON.stringify({ apiServer, webhook }) };
}

export async function certificateOf(server: 'apiServer' | 'webhook') {
  const shared = process.env.TAINTKEEPER_TEST_CERTIFICATES;
  const { ca, pair } = shared ? JSON.parse(shared)[server] : await issueWithCa();
  return { ca, pair, issue: () => issueFrom(ca) };
}
