// Uses what only this release has, undoes that as the manual says, and goes back to the earlier release.
import assert from 'node:assert/strict';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import * as o from '../support/objects.ts';
import { NAME } from './story.ts';

export async function useNewFields(cluster, { policy, pod }, say) {
  const { api } = cluster;
  const { namespace } = pod.metadata;
  const { workloads } = (await api.get(policy)).spec;
  const tolerant = { ...pod.spec, ...o.TOLERATES_ALL };
  const banned = await api.create(o.daemonSet(namespace, 'banned', tolerant));
  const { template } = banned.spec;
  await cluster.until('it has a pod', () => cluster.podsOf(banned).length > 0);
  await cluster.editPolicy(policy, {
    exclusive: 'Enforce',
    workloads: [...workloads, o.entryFor(banned, { placement: 'Never' })],
  });
  await cluster.until('its pod is gone', () => cluster.podsOf(banned).length === 0);
  const refusal = await cluster.refuses('an intruder', () =>
    api.create(o.pod(`${NAME}-hidden`, 'intruder', tolerant), DRY_RUN),
  );
  assert.match(refusal.message, /are reserved/);
  say('a DaemonSet that tolerates everything is kept off, and an intruder is refused');

  await cluster.editPolicy(policy, { exclusive: null, workloads });
  await cluster.until('it is released', async () => !(await api.get(banned)).metadata.annotations[o.STEERED]);
  assert.deepEqual((await api.get(banned)).spec.template, template);
  await cluster.delete(banned);
}

export async function rollBack(cluster, { policy, pod, dns, operator }, helmRollback, say) {
  const { api } = cluster;
  const { generation } = (await api.get(dns)).metadata;
  const running = () => cluster.podsOf(dns).map(({ metadata }) => metadata.uid);
  const before = running();
  await helmRollback();
  // Only the earlier release is left to answer this edit.
  await cluster.covered(await cluster.editPolicy(policy, { fallback: { timeoutSeconds: 6 } }));
  await cluster.admits(pod, (admitted) => o.tolerationsOf(admitted).length > 0);
  await operator.revert();
  assert.deepEqual([(await api.get(dns)).metadata.generation, running()], [generation, before], 'nothing was rolled');
  say('after a rollback, the earlier release keeps the policy, and no daemon pod was replaced');
}
