// An upgrade, a renewal and a rolling restart, while pods are being created.
import assert from 'node:assert/strict';
import { readText } from '../../shared/kube/client.ts';
import { pause } from '../../shared/time.ts';
import * as o from '../support/objects.ts';
import { NAME, succeeds } from './story.ts';

const PACE_MS = 50;
/** A kubelet can take two minutes to update a mounted Secret. */
const RENEWAL_MS = 300_000;

export async function renewAndRestart(cluster, { pod, dns, operator }, upgrade, say) {
  const { api, mirror, plane } = cluster;
  const daemonPods = () =>
    mirror
      .all('Pod')
      .filter(
        ({ metadata }) => metadata.ownerReferences?.[0]?.kind === 'DaemonSet' && metadata.namespace.startsWith(NAME),
      )
      .map(({ metadata }) => metadata.uid);
  const running = daemonPods();
  const { generation } = (await api.get(dns)).metadata;
  const counts = { created: 0, missed: 0, failed: 0 };
  let isDone = false;
  // The answer to the creation is what admission made of the pod. The gate spares the node from running it.
  async function createSteadily() {
    for (; !isDone; await pause(PACE_MS)) {
      const metadata = { ...pod.metadata, name: `steady-${counts.created++}` };
      const created = await api.create({
        ...pod,
        metadata,
        spec: { ...pod.spec, schedulingGates: [{ name: 'never' }] },
      });
      if (o.tolerationsOf(created).length === 0) counts.missed += 1;
      await api.delete(created);
      await operator.revert().catch(() => (counts.failed += 1));
    }
  }

  const webhooks = () => mirror.all('Pod', 'taintkeeper').filter(({ metadata }) => /-webhook-/.test(metadata.name));
  async function hasRenewed({ metadata }) {
    const path = `/api/v1/namespaces/taintkeeper/pods/${metadata.name}:8080/proxy/metrics`;
    const [, expiry] = /^taintkeeper_certificate_expiry\w+ (.+)$/m.exec(
      await readText(await plane.client.open({ path })),
    );
    return expiry * 1000 > Date.now() + 86_400_000;
  }

  async function disturb() {
    assert(!(await hasRenewed(webhooks()[0])));
    await upgrade();
    // An upgrade to another image replaces the pods. Otherwise the same pods must pick up the new certificate.
    const old = await cluster.until('two replicas are left', () => webhooks().length === 2 && webhooks());
    for (const one of old) await cluster.until('the new certificate is served', () => hasRenewed(one), RENEWAL_MS);
    const kubectl = (...args) => succeeds(cluster.kubectl([...args, '--namespace=taintkeeper']));
    await kubectl('rollout', 'restart', 'deployment');
    await kubectl('rollout', 'status', 'deployment', '--timeout=5m');
    await cluster.until('the old pods are gone', () => old.every((one) => !mirror.get(one)));
  }

  await Promise.all([createSteadily(), disturb().finally(() => (isDone = true))]);
  assert.equal(counts.missed, 0, `${counts.missed} of ${counts.created} pods were created with no toleration`);
  assert.equal(counts.failed, 0, `${counts.failed} of ${counts.created} reverts failed`);
  assert.equal((await api.get(dns)).metadata.generation, generation, 'the DaemonSet was not rolled');
  assert.deepEqual(daemonPods(), running, 'no daemon pod was replaced');
  say(`an upgrade, a renewal and a rolling restart missed none of ${counts.created} pods and as many reverts`);
}
