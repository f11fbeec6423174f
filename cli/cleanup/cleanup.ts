// `cleanup`: undoes what taintkeeper added, for when its controller was removed before its policies.
import { keyOf } from '../../shared/api/meta.ts';
import { NAME, POLICY_FINALIZER, REVERT_POLICY } from '../../shared/api/names.ts';
import type { StoredPolicy } from '../../shared/api/policy/policy.ts';
import { clusterOf } from '../../shared/decide/advice/inventory.ts';
import type { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { type PodScope, type Surroundings, podsOfDisplaceableDaemons } from '../../shared/decide/cluster/pod-scope.ts';
import { preview } from '../../shared/decide/forecast/preview.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import type { Client } from '../../shared/kube/client.ts';
import {
  MARKERS,
  VALIDATING_CONFIGURATIONS,
  WEBHOOK_CONFIGURATIONS,
  read,
  readAll,
} from '../../shared/kube/resources.ts';
import { liveLeader } from '../cluster/leader.ts';
import { findRevertPolicy } from '../cluster/revert-policy.ts';
import { listPolicies, openSession, ownNamespace, takeInventory } from '../cluster/session.ts';
import type { CleanupFlags } from '../flags.ts';
import { type Changes, changesIn, showChanges } from '../output/changes.ts';
import { confirm } from '../output/confirm.ts';
import { Page, print, sample } from '../output/page.ts';
import { isMarked, undo } from './undo.ts';

interface Work extends Changes {
  webhookConfiguration: boolean;
  validatingConfiguration: boolean;
  revertPolicy: boolean;
  windowsClosed: string[];
  /** Nodes and DaemonSets that have a record of ours. */
  recordsRemoved: string[];
  finalizersDropped: string[];
}

export async function cleanup(flags: CleanupFlags): Promise<boolean> {
  const { client, server } = openSession(flags);
  const namespace = await ownNamespace(client, flags.namespace, { mayGuess: false });
  const work = await survey(client, namespace);
  const isDue =
    work.webhookConfiguration ||
    work.validatingConfiguration ||
    work.revertPolicy ||
    [work.windowsClosed, work.recordsRemoved, work.finalizersDropped].flat().length > 0;
  if (flags.dryRun || !isDue) {
    print(flags.output, { ...work, left: [] }, (page) => {
      show(page, work);
      page.text(isDue ? 'This is a dry run: nothing has been changed.' : 'There is nothing to clean up.');
    });
    return true;
  }

  await refuseLeader(client, namespace);
  show(new Page(flags.output ? process.stderr : process.stdout), work);
  if (!flags.yes) {
    await confirm(`Do this on ${server}?`);
    await refuseLeader(client, namespace);
  }
  const left = await undo(client, namespace, () => leaving(client, () => new Set()));
  print(flags.output, { ...work, left }, (page) => {
    for (const message of left) page.text(message, 'left: ', 'red');
    page.text(
      left.length > 0
        ? 'Mend that, and run this again.'
        : 'Done. Delete the policies, or a reconciler that starts applies them again.',
    );
  });
  return left.length === 0;
}

/** The cluster as if every policy were being deleted. */
async function leaving(client: Client, scopeOf: (surroundings: Surroundings) => PodScope): Promise<Cluster> {
  const stored = (await listPolicies(client)) ?? [];
  const inventory = await takeInventory(client, [], scopeOf);
  const policies = stored.map((policy): StoredPolicy => ({ ...policy, deleting: true, status: {} }));
  return clusterOf({ ...inventory, policies });
}

async function survey(client: Client, namespace: string): Promise<Work> {
  // An inventory does without the webhook configuration if it may not be read. Here that would pass for absent.
  const hasWebhook = (await read(client, WEBHOOK_CONFIGURATIONS, { name: NAME })) !== undefined;
  const cluster = await leaving(client, ({ daemonSets }) => podsOfDisplaceableDaemons(daemonSets));
  const { state, policies } = cluster;
  return {
    webhookConfiguration: hasWebhook,
    validatingConfiguration: (await read(client, VALIDATING_CONFIGURATIONS, { name: NAME })) !== undefined,
    revertPolicy: Boolean((await findRevertPolicy(client))?.paths.length),
    windowsClosed: (await readAll(client, MARKERS, namespace)).flatMap(({ nodes }) => nodes),
    ...changesIn(complete(preview(cluster, policies))),
    recordsRemoved: [...state.nodes.values(), ...state.daemonSets.values()].filter(isMarked).map(keyOf),
    finalizersDropped: policies.stored.flatMap(({ name, finalizers }) =>
      finalizers.includes(POLICY_FINALIZER) ? name : [],
    ),
  };
}

async function refuseLeader(client: Client, namespace: string): Promise<void> {
  const leader = await liveLeader(client, namespace);
  if (!leader) return;
  const stop = `kubectl -n ${namespace} scale deployment ${NAME}-reconciler --replicas 0`;
  throw new Error(`the reconciler ${leader} is running; delete the policies instead, or stop it first: ${stop}`);
}

function show(page: Page, work: Work): void {
  showChanges(page, work);
  const line = (what: string, names: string[]): void => {
    if (names.length > 0) page.text(`${what} ${sample(names)}`, 'Remove ');
  };
  line('MutatingWebhookConfiguration', work.webhookConfiguration ? [NAME] : []);
  line('ValidatingWebhookConfiguration', work.validatingConfiguration ? [NAME] : []);
  line('MutatingAdmissionPolicy', work.revertPolicy ? [REVERT_POLICY] : []);
  line('the window on', work.windowsClosed);
  line("taintkeeper's annotations on", work.recordsRemoved);
  line('the finalizer of', work.finalizersDropped);
}
