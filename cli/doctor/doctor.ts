// `doctor`: whether the install works, and what to do where it does not.
import { annotationsSchema } from '../../shared/api/meta.ts';
import { DEV_RUN, FENCE_NAME, GUARD_NAME, NAME, REVERT_POLICY } from '../../shared/api/names.ts';
import type { StoredPolicy } from '../../shared/api/policy/policy.ts';
import { PolicySet } from '../../shared/decide/cluster/policy-set.ts';
import { ApiError, hasStatus } from '../../shared/kube/api-error.ts';
import type { Client } from '../../shared/kube/client.ts';
import { ADMISSION, WEBHOOK_CONFIGURATIONS, read, resource } from '../../shared/kube/resources.ts';
import { liveLeader } from '../cluster/leader.ts';
import { findRevertPolicy } from '../cluster/revert-policy.ts';
import { NOT_INSTALLED, listPolicies, openSession, ownNamespace, unlessDenied } from '../cluster/session.ts';
import type { CommonFlags } from '../flags.ts';
import { type Page, count, print } from '../output/page.ts';
import { checkGuard, checkInjection } from './admission.ts';
import { checkAutoscalers } from './autoscalers.ts';
import { checkCertificates } from './certificate.ts';
import { checkDaemonSets } from './daemon-sets.ts';
import { checkExclusivePools } from './exclusive-pools.ts';
import { type Finding, REAPPLY, failed, ok, seePods, unchecked, warning } from './finding.ts';
import { checkFrozenPods } from './frozen-pods.ts';
import { checkLetGoPods } from './let-go-pods.ts';
import { checkRights } from './rights.ts';
import { checkVersions } from './versions.ts';

type Checks = Record<string, () => Promise<Finding | Finding[]> | Finding[]>;

const MARKS = {
  ok: ['ok    ', 'green'],
  warning: ['warn  ', 'yellow'],
  unchecked: ['?     ', 'yellow'],
  failed: ['FAIL  ', 'red'],
} as const;

const RULES = resource(ADMISSION, 'validatingadmissionpolicies', (raw) => annotationsSchema.parse(raw));

export async function doctor(flags: CommonFlags): Promise<boolean> {
  const { client } = openSession(flags);
  const policies = await listPolicies(client);
  const checks: Checks = policies
    ? await checksOf(client, await ownNamespace(client, flags.namespace, { mayGuess: true }), policies, flags)
    : { crd: () => [failed(`${NOT_INSTALLED}: it has no TaintPolicy CRD`, 'install the chart')] };
  const results = await Promise.all(
    Object.entries(checks).map(async ([check, run]) => {
      const found = await Promise.resolve(run()).catch((error: unknown) => fromError(check, error));
      return [found].flat().map((finding) => ({ check, ...finding }));
    }),
  );
  const findings = results.flat();
  print(flags.output, { findings }, show);
  return findings.every(({ result }) => result === 'ok' || result === 'warning');
}

async function checksOf(
  client: Client,
  namespace: string,
  stored: StoredPolicy[],
  flags: CommonFlags,
): Promise<Checks> {
  const reconciler = openSession({
    ...flags,
    as: `system:serviceaccount:${namespace}:${NAME}-reconciler`,
    asGroup: [],
  });
  const readWebhook = () => read(client, WEBHOOK_CONFIGURATIONS, { name: NAME });
  // `dev` runs with its user's credentials, so it installs no service accounts and no admission policy to restrict
  // them.
  const isDev = (await read(client, RULES, { name: GUARD_NAME }).catch(unlessDenied))?.[DEV_RUN] !== undefined;
  const noWebhook = [failed(`MutatingWebhookConfiguration ${NAME} does not exist`, REAPPLY)];
  return {
    crd: () => [
      ok(`the CRD is served, with ${count(stored.length, 'policy', 'policies')}`),
      ...stored.flatMap(unreadable),
    ],
    versions: () => checkVersions(client, namespace),
    rights: () => (isDev ? [] : checkRights(client, namespace)),
    fence: async () => (isDev ? [] : checkFence(client)),
    leader: () => checkLeader(client, namespace),
    certificate: () =>
      readWebhook().then(async (webhook) => (webhook ? checkCertificates(client, namespace, webhook) : [])),
    injection: () =>
      readWebhook().then((webhook) =>
        webhook ? checkInjection({ client, namespace, webhook, policies: new PolicySet(stored) }) : noWebhook,
      ),
    daemonsets: () => checkDaemonSets(client, reconciler.client, stored),
    pools: () => checkExclusivePools(client, namespace, new PolicySet(stored)),
    pods: () => checkFrozenPods(client),
    moves: () => checkLetGoPods(client),
    scaling: () => checkAutoscalers(client, stored),
    reverts: () => checkRevertPolicy(client),
    guard: () => checkGuard(client, namespace),
  };
}

function unreadable({ name, invalid }: StoredPolicy): Finding[] {
  return invalid === undefined
    ? []
    : [failed(`this version cannot read policy ${name}: ${invalid}`, 'upgrade it, or edit the policy')];
}

async function checkFence(client: Client): Promise<Finding> {
  if (await read(client, RULES, { name: FENCE_NAME })) return ok('the fence is installed');
  return warning("nothing limits what the reconciler's account may patch", "set the chart's value fence.enabled");
}

async function checkRevertPolicy(client: Client): Promise<Finding[]> {
  const found = await findRevertPolicy(client);
  if (!found) return [];
  if (found.isWhole) return [ok('reverts are undone inside the API server, even while the webhook is down')];
  const message = `MutatingAdmissionPolicy ${REVERT_POLICY} or its binding is missing, so a revert is refused while the webhook is down`;
  return [warning(message, 'run helm upgrade with revertPolicy.enabled, or apply manifests/revert-policy.yaml')];
}

async function checkLeader(client: Client, namespace: string): Promise<Finding> {
  const leader = await liveLeader(client, namespace);
  return leader ? ok(`${leader} leads`) : failed('no reconciler leads', seePods(namespace, 'reconciler'));
}

/** One check's error does not stop the others, unless the cluster cannot be reached at all. */
function fromError(check: string, error: unknown): Finding {
  if (!(error instanceof ApiError)) throw error;
  const message = `cannot check the ${check}: ${error.message}`;
  return hasStatus(error, 403) ? unchecked(message, 'run this as a cluster admin') : failed(message, REAPPLY);
}

function show(page: Page, { findings }: { findings: Finding[] }): void {
  for (const { result, message, fix } of findings) {
    const [mark, tone] = MARKS[result];
    page.text(message, mark, tone);
    // A command is not wrapped, so that it can be pasted.
    if (fix?.startsWith('kubectl ')) page.code(`      fix: ${fix}`);
    else if (fix) page.text(fix, '      fix: ');
  }
}
