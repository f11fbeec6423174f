// The Helm chart, and the accounts that it gives the servers.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseFile } from '../../cli/input/syntax.ts';
import { create } from '../../shared/kube/requests.ts';
import { ref } from './api.ts';
import { writeKubeconfig } from './api-server.ts';
import { run } from './processes.ts';
import { ROOT, findTool } from './tools.ts';

export const CHART = join(ROOT, 'manifests', 'chart');

const objectsIn = (text) => [...parseFile({ name: 'chart', text })].flatMap(({ value }) => value ?? []);

export const shipped = (file = 'install.yaml') => objectsIn(readFileSync(join(ROOT, 'manifests', file), 'utf8'));

/** `helm VERB taintkeeper CHART` with these values. */
export const helm = (...args) => helmWith(CHART, ...args);

export function helmWith(chart, verb, values = {}, ...flags) {
  const args = [verb, 'taintkeeper', chart, '--namespace=taintkeeper', '--values=-', ...flags];
  return run(findTool('helm'), args, { input: JSON.stringify(values) });
}

export async function render(values) {
  const { code, stdout, stderr } = await helm('template', values, '--kube-version=1.30.0');
  if (code !== 0) throw new Error(stderr);
  return objectsIn(stdout);
}

const isAccess = ({ kind, metadata }) =>
  /^(ServiceAccount|(Cluster)?Role(Binding)?)$/.test(kind) || metadata.name === 'taintkeeper-fence';

/** Applies the accounts, their rights and the fence. Returns a function from a server's name to its kubeconfig. */
export async function grantAccounts({ api, plane }, objects = shipped()) {
  await Promise.all(objects.filter(isAccess).map((object) => api.apply(object)));
  const tokens = {};
  for (const server of ['webhook', 'reconciler']) {
    const path = `${api.path(ref('ServiceAccount', `taintkeeper-${server}`, 'taintkeeper'))}/token`;
    tokens[server] = (await create(plane.client, path, { spec: { expirationSeconds: 86_400 } })).status.token;
  }
  return (server, like = plane.kubeconfig) =>
    writeKubeconfig(JSON.parse(readFileSync(like, 'utf8')).clusters[0].cluster, { token: tokens[server] });
}
