// An API server that test files use one after another, since starting one costs more CPU than many a file's stories.
import { DRY_RUN } from '../../shared/kube/requests.ts';
import { startApiServer } from './api-server.ts';
import { Cluster } from './cluster.ts';

const keysUnder = (path) => ({ key: btoa(`${path}/`), range_end: btoa(`${path}0`) });
const SYSTEM_NAMESPACES = 4;

const metadata = { name: 'caught-up' };
const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['namespaces'] };
/** An admission policy that refuses only a namespace of its own name. */
const CANARY = [
  {
    kind: 'ValidatingAdmissionPolicy',
    metadata,
    spec: {
      matchConstraints: { resourceRules: [{ ...rule, resourceNames: [metadata.name] }] },
      validations: [{ expression: 'false', message: metadata.name }],
    },
  },
  {
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata,
    spec: { policyName: metadata.name, validationActions: ['Deny'] },
  },
];

/** What `startControlPlane` takes as `borrowed`, if the test runner has lent this process an API server. */
export const lentApiServer = () => JSON.parse(process.env.TAINTKEEPER_TEST_API_SERVER ?? 'null');

export async function startLender() {
  const plane = await startApiServer();
  const cluster = new Cluster(plane);
  const { api } = cluster;
  async function etcd(method, request) {
    const answer = await fetch(`${plane.etcd}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(request) });
    if (!answer.ok) throw new Error(`etcd refused a ${method}: ${await answer.text()}`);
    return answer.json();
  }
  const stored = async () =>
    new Map((await etcd('range', keysUnder('/registry'))).kvs.map(({ key, value }) => [key, value]));
  await cluster.until('the namespaces exist', async () => (await api.list('Namespace')).length === SYSTEM_NAMESPACES);
  const fresh = await stored();

  /** The API server reloads admission policies once a second. When the canary applies, the deleted policies no longer do. */
  async function admissionCatchesUp() {
    for (const object of CANARY) await api.create(object);
    await cluster.until('admission has caught up', () =>
      api.create({ kind: 'Namespace', metadata }, DRY_RUN).then(
        () => false,
        ({ message }) => message.includes(metadata.name),
      ),
    );
    for (const object of CANARY) await api.delete(object);
  }

  return {
    env: { TAINTKEEPER_TEST_API_SERVER: JSON.stringify(plane.access) },
    /** Puts back what a new cluster stores. It writes to etcd, so that no finalizer or webhook that was left has a say. */
    async reset() {
      // Events are most of the keys, and nothing watches them.
      await etcd('deleterange', keysUnder('/registry/events'));
      const used = await stored();
      // One key at a time: the API server's watches expect a revision for each change.
      for (const key of used.keys()) if (!fresh.has(key)) await etcd('deleterange', { key });
      for (const [key, value] of fresh) if (used.get(key) !== value) await etcd('put', { key, value });
      await admissionCatchesUp();
    },
    stop: plane.stop,
  };
}
