// The guard's reading of Gt and Lt. The pinned API servers refuse those operators in a pod before any admission policy
// sees it, so the shipped guard is pointed at a custom resource that is named and shaped like a pod.
import t from 'tap';
import { DRY_RUN, create } from '../../shared/kube/requests.ts';
import { shipped } from '../support/chart.ts';
import { COMPARISONS } from '../support/comparisons.ts';
import * as o from '../support/objects.ts';
import { clusterFor } from '../support/setup.ts';

const cluster = await clusterFor(t, { controllers: false });
const { api, plane } = cluster;
const namespace = await cluster.addNamespace({ name: 'taintkeeper' });
const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
await api.create({
  kind: 'CustomResourceDefinition',
  metadata: { name: 'pods.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Pod', plural: 'pods' },
    versions: [{ name: 'v1', served: true, storage: true, schema }],
  },
});
const [guard, binding] = shipped().filter(({ metadata }) => metadata.name === 'taintkeeper-guard');
guard.spec.matchConstraints.resourceRules[0].apiGroups = ['example.com'];
await Promise.all([api.create(guard), api.create(binding)]);

function daemonPod(node, tolerations) {
  const matchFields = [{ key: 'metadata.name', operator: 'In', values: [node] }];
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'other', uid: 'u', controller: true }];
  const spec = { tolerations, affinity: { nodeAffinity: { [o.REQUIRED]: { nodeSelectorTerms: [{ matchFields }] } } } };
  const pod = { apiVersion: 'example.com/v1', kind: 'Pod', metadata: { name: 'a', ownerReferences }, spec };
  return create(plane.client, `/apis/example.com/v1/namespaces/${namespace}/pods`, pod, DRY_RUN).then(
    () => 'allowed',
    (error) => (error.message.includes('for another DaemonSet only') ? 'refused' : error.message),
  );
}

await t.test('a daemon pod passes the guard exactly if it tolerates the lifted taint', async (t) => {
  for (const [i, [value, operator, bound, expected]] of COMPARISONS.entries()) {
    const name = `node-${i}`;
    const annotations = { 'taintkeeper.dev/taints': o.taintText({ ...o.LB, value }) };
    await api.create({
      kind: 'LimitRange',
      metadata: { namespace, name, labels: { [o.WINDOW]: 'marker' }, annotations },
    });
    await cluster.until('the node is guarded', async () => (await daemonPod(name, [])) === 'refused');
    const verdict = await daemonPod(name, [{ ...o.LB, operator, value: bound }]);
    t.equal(verdict, expected ? 'allowed' : 'refused', `${value} ${operator} ${bound}`);
  }
  t.equal(await daemonPod('node-0', [{ operator: 'Exists' }]), 'allowed', 'a wildcard');
});
