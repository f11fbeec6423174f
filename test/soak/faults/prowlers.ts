// Attempts to get into the exclusive pool. Whether one is refused or steered away does not matter here: the observer judges
// where the pods end up.
import { randomUUID } from 'node:crypto';
import { hasStatus, isRefusal } from '../../../shared/kube/api-error.ts';
import * as o from '../../support/objects.ts';
import * as cast from '../cast.ts';

const eager = (namespace, more) =>
  o.pod(namespace, `prowler-${randomUUID()}`, {
    labels: { app: 'prowler' },
    nodeSelector: { pool: 'reserved' },
    ...more,
  });

const WAYS = {
  'a toleration': ({ api }, namespace) => api.create(eager(namespace, { tolerations: cast.withTheKey() })),
  'a wildcard': ({ api }, namespace) => api.create(eager(namespace, o.TOLERATES_ALL)),
  nodeName: ({ api }, namespace, random) =>
    api.create(eager(namespace, { nodeName: random.pick(cast.RESERVED_NODES) })),
  'a toleration added later': async ({ api }, namespace) =>
    api.update(await api.create(eager(namespace)), ({ spec }) => spec.tolerations.push(...cast.withTheKey())),
};

async function prowl(way, cluster, random) {
  const namespace = random.pick(cast.PROWLERS);
  await Promise.all(cluster.podsOf(o.deployment(namespace, 'prowler')).map((pod) => cluster.api.delete(pod)));
  await way(cluster, namespace, random).catch((error) => {
    if (!isRefusal(error) && !hasStatus(error, 500)) throw error;
  });
}

export const PROWLER_FAULTS = [
  ...Object.entries(WAYS).map(([name, way]) => ({
    name: `enter the exclusive pool by ${name}`,
    weight: 2,
    aimed: 0,
    strike: ({ cluster }, random) => prowl(way, cluster, random),
  })),
  {
    name: 'revert the affinity that keeps a DaemonSet out',
    weight: 2,
    aimed: 0,
    strike: ({ operators }) => operators.scanner.revert(),
  },
  {
    name: "replace a pod of the exclusive pool's tenant",
    weight: 2,
    aimed: 0,
    strike: ({ cluster }, random) => cluster.api.delete(random.pick(cluster.podsOf(cast.tenant))),
  },
  {
    name: 'enter the exclusive pool as the webhook dies',
    weight: 2,
    aimed: 0,
    strike: ({ cluster, webhook }, random) =>
      webhook.end('SIGKILL', random.below(1500)) && prowl(random.pick(Object.values(WAYS)), cluster, random),
  },
];
