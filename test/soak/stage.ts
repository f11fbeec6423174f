// Installs taintkeeper and the cast, in an order that gives no bystander a way in.
import { ref } from '../support/api.ts';
import { startOperator } from '../support/operator.ts';
import { startProxy } from '../support/proxy.ts';
import { install, webhookIsCalled } from '../support/servers.ts';
import { Aim } from './aim.ts';
import { takeCare } from './caretaker.ts';
import * as cast from './cast.ts';
import { Replica } from './replica.ts';

export const LEASE_MS = 3000;
const WATCH_FLAGS = ['--watch-timeout=2s'];
const RECONCILER_FLAGS = [...WATCH_FLAGS, `--lease-duration=${LEASE_MS / 1000}s`];

/** The proof stays, or no window would open. */
function removeGuardRules({ api }) {
  return api.update(ref('ValidatingAdmissionPolicy', 'taintkeeper-guard'), ({ spec }) => {
    spec.validations = spec.validations.filter(({ expression }) => expression.includes('taintkeeper.dev/proof'));
  });
}

/** Only a webhook that fails closed can keep promise 16 while it is being killed. */
function failClosedForProwlers({ api }) {
  const matchExpressions = [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: cast.PROWLERS }];
  return api.update(ref('ValidatingWebhookConfiguration', 'taintkeeper'), ({ webhooks }) => {
    for (const entry of webhooks)
      Object.assign(entry, { failurePolicy: 'Fail', namespaceSelector: { matchExpressions } });
  });
}

/** `defer` takes what is to be done at the end. */
export async function startServers(cluster, { guard }, defer) {
  const installed = await install(cluster);
  await failClosedForProwlers(cluster);
  if (!guard) await removeGuardRules(cluster);
  async function replica(name, launch, flags) {
    const started = new Replica(name, await startProxy(cluster), (options) => launch({ ...options, flags }));
    defer(() => started.retire());
    return started;
  }
  const webhook = await replica('webhook', installed.launchWebhook, WATCH_FLAGS);
  const reconcilers = [
    await replica('reconciler-a', installed.launchReconciler, RECONCILER_FLAGS),
    await replica('reconciler-b', installed.launchReconciler, RECONCILER_FLAGS),
  ];
  const aim = new Aim(reconcilers);
  await webhookIsCalled(cluster, await webhook.server.ready());
  return { webhook, reconcilers, replicas: [webhook, ...reconcilers], aim };
}

/** Returns the operators, by the name of their DaemonSet. */
export async function populate(cluster, defer) {
  const { api } = cluster;
  const createAll = (objects) => Promise.all(objects.map((object) => api.create(object)));
  const leaving = new AbortController();
  defer(() => leaving.abort());
  void takeCare(cluster, leaving.signal);

  await Promise.all([
    api.create(cast.URGENT),
    ...[cast.OPTED_IN, cast.HIDDEN, cast.CROWD, ...cast.TEAMS, ...cast.PROWLERS].map((name) =>
      cluster.addNamespace({ name, optedIn: name !== cast.HIDDEN && name !== cast.PROWLERS[1] }),
    ),
  ]);
  for (const [pool, { lasting, churning }] of Object.entries(cast.POOLS)) {
    await createAll([...lasting, ...churning].map((name, index) => cast.node(pool, name, index % 2 === 0)));
    await api.create(cast.policy(pool));
  }

  await createAll([cast.cni, cast.startupPolicy, ...cast.STARTUP_NODES.map((name) => cast.startupNode(name))]);

  await createAll([cast.limitedPolicy, ...cast.LIMITED_NODES.map(cast.limitedNode)]);

  await createAll([...cast.SHARED_NODES.map(cast.sharedNode), ...cast.TEAMS.flatMap(cast.workloadsOf)]);
  for (const team of cast.TEAMS) await api.create(cast.teamPolicy(team));

  await createAll([...cast.RESERVED_NODES.map(cast.reservedNode), cast.reservedPolicy]);
  await cluster.admits(cast.scanner, ({ spec }) => spec.template.spec.affinity);
  await api.create(cast.tenant);

  const { gated, edge } = cast.POOLS;
  await createAll(gated.lasting.map(cast.resident));
  await createAll([cast.bystanders, cast.preemptor, cast.foreign]);
  await cluster.isUnschedulable(cast.bystanders, cast.bystanders.spec.replicas);
  const operators = {
    dns: await startOperator(cluster, cast.dns, 'update'),
    logs: await startOperator(cluster, cast.logs, 'apply'),
    scanner: await startOperator(cluster, cast.scanner, 'update'),
  };
  defer(() => Object.values(operators).forEach((operator) => operator.stop()));
  await createAll([cast.exporter, cast.router, edge.guest, cast.agent, cast.relay, gated.guest]);
  await cluster.until('a pod has come through a window', () => cluster.nodesOf(cast.agent).length > 0);
  return operators;
}
