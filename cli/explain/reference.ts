// From KIND/NAME to the workload.
import { controllerFrom } from '../../shared/api/controller.ts';
import { objectName } from '../../shared/api/policy/labels.ts';
import { KNOWN_GROUPS, apiVersionOf } from '../../shared/api/policy/workloads.ts';
import type { Pod, Workload } from '../../shared/api/workload.ts';
import { matches } from '../../shared/decide/cluster/matching.ts';
import { UsageError } from '../../shared/errors.ts';
import type { Client } from '../../shared/kube/client.ts';
import { get } from '../../shared/kube/requests.ts';
import { DAEMON_SETS, pathOf } from '../../shared/kube/resources.ts';

const SHORT_NAMES = {
  Pod: 'po',
  DaemonSet: 'ds',
  Deployment: 'deploy',
  StatefulSet: 'sts',
  ReplicaSet: 'rs',
  ReplicationController: 'rc',
  Job: 'job',
  CronJob: 'cj',
  Rollout: 'ro',
};

interface Reference {
  kind: string;
  apiGroup: string;
  name: string;
}

export function parseReference(text: string): Reference {
  const [, word = '', group, name = ''] = /^([^./]+)(?:\.(?:v1\.?)?([^/]*))?\/(.+)$/s.exec(text) ?? [];
  if (!word) throw new UsageError(`give KIND/NAME, as in ds/${objectName.safeParse(text).data ?? 'dns-default'}`);
  for (const [kind, short] of Object.entries(SHORT_NAMES)) {
    const apiGroup = KNOWN_GROUPS.get(kind) ?? '';
    const spellings = [short, kind.toLowerCase(), `${kind.toLowerCase()}s`];
    if (!spellings.includes(word.toLowerCase()) || (group ?? apiGroup) !== apiGroup) continue;
    if (!objectName.safeParse(name).success) throw new UsageError(`${JSON.stringify(name)} cannot be a ${kind}'s name`);
    return { kind, apiGroup, name };
  }
  const known = Object.values(SHORT_NAMES).join(', ');
  throw new UsageError(`cannot explain a ${word}; give one of its pods, or one of ${known}`);
}

/** The DaemonSet or the pod. For any other kind, a pod as its template would make it. */
export async function readWorkload(
  client: Client,
  { kind, apiGroup, name }: Reference,
  namespace: string,
): Promise<{ subject: Workload; isQueued?: boolean }> {
  const raw = await get(client, pathOf(apiVersionOf(apiGroup), `${kind.toLowerCase()}s`, { namespace, name }));
  if (!raw) throw new Error(`there is no ${kind} ${name} in namespace ${namespace}`);
  if (kind === 'DaemonSet') return { subject: DAEMON_SETS.parse(raw) };
  const controller = controllerFrom(raw, { apiGroup, kind, name }, namespace);
  if (!controller) throw new Error(`${kind} ${name} has no template of its own; give one of its pods`);
  return {
    subject: controller.template,
    isQueued: controller.queue === 'Waiting' || (kind === 'CronJob' && controller.queue !== undefined),
  };
}

export function isPodOf({ kind, apiGroup, name }: Reference, pod: Pod): boolean {
  if (kind === 'Pod') return pod.name === name;
  return matches({ kind, apiGroup, name, templateInjection: 'Enabled' }, pod);
}
