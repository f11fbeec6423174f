// A node-tainter DaemonSet, as a policy. That tool lifts a taint for a namespace's pods, and never sets it.
import * as z from 'zod';
import { INJECT_ENABLED, INJECT_LABEL } from '../../shared/api/names.ts';
import {
  EVERY_NODE,
  labelKey,
  labelMap,
  labelValue,
  namespaceName,
  objectName,
  unreservedKey,
} from '../../shared/api/policy/labels.ts';
import { UsageError } from '../../shared/errors.ts';
import { about, nearest, parseIn } from '../input/faults.ts';
import type { Manifest, Path } from '../input/manifests.ts';
import type { Draft, Note } from './draft.ts';

const READ = ['INSPECT_NS', 'TAINT_KEY', 'TAINT_VALUE'];
const IGNORED = ['POD_NAME', 'NODE_NAME', 'SLEEP_MINUTES'];
const POD: Path = ['spec', 'template', 'spec'];
/** The usual fields of a pod's spec that only concern running the tool itself. */
const INCIDENTAL = `containers initContainers volumes tolerations serviceAccount serviceAccountName securityContext
  automountServiceAccountToken restartPolicy dnsPolicy dnsConfig schedulerName terminationGracePeriodSeconds hostPID
  hostNetwork hostIPC priority priorityClassName imagePullSecrets enableServiceLinks`.split(/\s+/);

const container = z.looseObject({ env: z.array(z.looseObject({ name: z.string() })).default([]) });
const daemonSet = z.object({
  metadata: z.object({ name: objectName }),
  spec: z.looseObject({ template: z.looseObject({ spec: z.looseObject({ containers: z.array(container) }) }) }),
});

export function isNodeTainter({ kind, object }: Manifest): boolean {
  return (
    nearest(kind, ['DaemonSet']) !== undefined && /"(INSPECT_NS|TAINT_KEY)"/.test(JSON.stringify(object.spec ?? ''))
  );
}

export function fromNodeTainter(manifest: Manifest, note: Note): Draft[] {
  const { metadata, spec } = parseIn(manifest, daemonSet);
  const pod = spec.template.spec;
  const nodeSelector = selectorIn(manifest, pod, note);
  const tools = [...pod.containers.entries()].filter(([, { env }]) => env.some(({ name }) => READ.includes(name)));
  if (tools.length === 0)
    throw new UsageError(about(manifest, [...POD, 'containers'], `none has ${READ.join(', ')} in env`));

  return tools.map(([i, { env, envFrom }]) => {
    const at = [...POD, 'containers', i, 'env'];
    const hint = envFrom ? '; envFrom is not read, so write the value here' : '';
    const variable = <T>(name: string, schema: z.ZodType<T>, otherwise?: T): T => {
      const index = env.findLastIndex((one) => one.name === name);
      const meant = env.findIndex((one) => !READ.includes(one.name) && nearest(one.name, [name]));
      if (index < 0 && meant >= 0)
        throw new UsageError(about(manifest, [...at, meant, 'name'], `did you mean ${name}?`));
      if (index < 0 && (otherwise === undefined || hint))
        throw new UsageError(about(manifest, at, `${name} is missing${hint}`));
      if (env[index]?.valueFrom)
        throw new UsageError(about(manifest, [...at, index], 'valueFrom is not read; write the value here'));
      if (index < 0 && otherwise !== undefined) return otherwise;
      return parseIn(manifest, z.strictObject({ name: z.string(), value: schema }), { at: [...at, index] }).value;
    };
    const namespace = variable('INSPECT_NS', namespaceName);
    const key = variable('TAINT_KEY', labelKey('', unreservedKey));
    const value = variable('TAINT_VALUE', labelValue.default(''), '');

    const unused = env.map(({ name }) => name).filter((name) => !READ.includes(name));
    for (const [names, why] of [
      [unused.filter((name) => IGNORED.includes(name)), 'node-tainter ignores them too'],
      [unused.filter((name) => !IGNORED.includes(name)), 'they are unknown'],
    ] as const) {
      if (names.length > 0) note(at, `not carried over, as ${why}: ${names.join(', ')}`);
    }
    note([], 'like node-tainter, the policy never adds the taint; remove taintManagement to have it kept');
    note([], `every pod in ${namespace} may pass, by windows until you label it ${INJECT_LABEL}=${INJECT_ENABLED}`);
    return {
      name: metadata.name,
      spec: {
        nodeSelector,
        taints: [{ key, ...(value && { value }), effect: 'NoSchedule' }],
        taintManagement: 'External',
        workloads: [{ namespace }],
        fallback: { mode: 'Untaint' },
      },
    };
  });
}

/**
 * A misspelt `nodeSelector` had no effect, as the API server dropped it. We import it anyway, since its author meant
 * it.
 */
function selectorIn(manifest: Manifest, pod: Record<string, unknown>, note: Note): object {
  const field = 'nodeSelector' in pod ? 'nodeSelector' : Object.keys(pod).find((key) => nearest(key, ['nodeSelector']));
  for (const key of Object.keys(pod).filter((one) => one !== field && !INCIDENTAL.includes(one))) {
    const meant = nearest(key, INCIDENTAL);
    note([...POD, key], meant ? `a misspelt ${meant}, which a policy does not need` : 'not carried over');
  }
  if (field && field !== 'nodeSelector') note([...POD, field], 'taken for nodeSelector, though Kubernetes ignored it');
  const matchLabels = field ? parseIn(manifest, labelMap('', 16), { at: [...POD, field] }) : {};
  if (Object.keys(matchLabels).length > 0) return { matchLabels };
  note(POD, 'there is no nodeSelector here, so the policy selects every node');
  return EVERY_NODE;
}
