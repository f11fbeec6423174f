// One policy gets two workloads past their operator. It is told on API servers with and without the revert policy.
import * as o from './objects.ts';
import { startOperator } from './operator.ts';
import { story } from './setup.ts';

const THEIRS = { key: 'theirs', operator: 'Exists' };
export const essence = ({ metadata: { labels, annotations }, spec }) => ({ labels, annotations, spec });

export async function mainStory(t, cluster) {
  const { api } = cluster;
  for (const by of ['update', 'apply']) {
    await story(t, cluster, `one policy gets two workloads past an operator that reverts by ${by}`, async (t) => {
      const namespace = await cluster.addNamespace();
      await cluster.addNode('worker-1');
      const pool = await cluster.addPool(['lb-1', 'lb-2'], { taints: [o.LB] });
      const dns = o.daemonSet(namespace, 'dns', { tolerations: [THEIRS] });
      const router = o.deployment(namespace, 'router', { ...o.ON_POOL, tolerations: [THEIRS], spec: { replicas: 2 } });
      const operators = [await startOperator(cluster, dns, by), await startOperator(cluster, router, by)];
      t.teardown(() => operators.forEach((operator) => operator.stop()));
      await cluster.runsOn(dns, ['worker-1']);
      await cluster.isUnschedulable(router, 2);
      const template = (await api.get(dns)).spec.template;

      await api.update(dns, ({ spec }) => spec.template.spec.tolerations.push(o.tolerationFor(o.LB)));
      await cluster.until('the manual edit is reverted', () => operators[0].reverts > 0);
      await cluster.runsOn(dns, ['worker-1']);
      t.same(o.tolerationsOf(await api.get(dns)), [THEIRS], 'a manual edit does not last');

      const policy = await cluster.addPolicy('load-balancers', { workloads: [o.entryFor(dns), o.entryFor(router)] });
      const settled = await cluster.rolledOut(dns, ['lb-1', 'lb-2', 'worker-1']);
      await cluster.until('the router is bound', () => cluster.nodesOf(router).length === 2);
      await cluster.covered(policy);

      t.same(o.tolerationsOf(settled), [THEIRS, o.tolerationFor(o.LB)]);
      for (let i = 0; i < 5; i++) {
        const [before, { metadata }] = await operators[0].revertAlone();
        t.match(metadata, {
          generation: settled.metadata.generation,
          annotations: { [o.INJECTED]: o.taintText(o.LB) },
        });
        t.equal(metadata.resourceVersion, before.metadata.resourceVersion, 'a revert stores nothing');
        await operators[1].revert();
      }
      t.equal((await api.list('ReplicaSet', namespace)).length, 1, 'the Deployment has one ReplicaSet');
      t.same(o.tolerationsOf(await api.get(router)), [THEIRS], "the Deployment's template is untouched");

      await cluster.delete(policy);
      t.same((await api.get(dns)).spec.template, template, 'the template is as it was');
      t.notOk((await api.get(dns)).metadata.annotations[o.INJECTED]);
      for (const node of pool) t.same(essence(await api.get(node)), essence(node), "the admin's own taint is left");
      t.same(
        operators.flatMap(({ errors }) => errors),
        [],
      );
    });
  }
}
