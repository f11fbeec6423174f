// A workload other than a DaemonSet, cut down to what a forecast or a move reads.
import * as z from 'zod';
import { own, text, textMap } from './meta.ts';
import { QUEUE_LABEL } from './neighbours.ts';
import { type Owner, type Pod, podSchema } from './workload.ts';

export interface Controller {
  /** A pod as the controller would ask for it. */
  template: Pod;
  /** How many pods it wants now. Undefined if its manifest leaves that to an autoscaler. */
  replicas: number | undefined;
  /** Whether it is a Deployment that may have more pods than it wants for a while. */
  surges: boolean;
  /** Whether some of its pods are from an older template. */
  isRollingOut: boolean;
  /** The names of a StatefulSet's `volumeClaimTemplates`. */
  claimTemplates?: string[];
  job?: JobRules;
  /** For a Job or CronJob that is one of Kueue's. 'Waiting' is a Job that has not been admitted. */
  queue?: 'Waiting' | 'Other' | undefined;
}

/** What decides whether a Job fails. */
export interface JobRules {
  failures: number;
  backoffLimit: number;
  backoffLimitPerIndex: number | undefined;
  hasDeadline: boolean;
  /** Its `podFailurePolicy`. */
  rules: { action: string; matches: 'Disruption' | 'ExitCodes' | 'Other' }[];
}

const count = z.number().nullish();
const conditions = z.array(z.object({ type: z.string(), status: text })).nullish();
const rule = z.object({ action: z.string(), onExitCodes: z.object({}).nullish(), onPodConditions: conditions });
const withTemplate = z.object({
  metadata: z.object({ labels: textMap }).nullish(),
  spec: z.object({
    template: z.object({ metadata: z.looseObject({}).nullish(), spec: z.unknown() }),
    replicas: count,
    strategy: z
      .object({
        type: text,
        rollingUpdate: z.object({ maxSurge: z.union([z.number(), z.string()]).nullish() }).nullish(),
      })
      .nullish(),
    volumeClaimTemplates: z.array(z.object({ metadata: z.object({ name: z.string() }) })).nullish(),
    parallelism: count,
    completions: count,
    suspend: z.boolean().nullish(),
    backoffLimit: count,
    backoffLimitPerIndex: count,
    activeDeadlineSeconds: count,
    podFailurePolicy: z.object({ rules: z.array(rule) }).nullish(),
  }),
  status: z
    .object({
      replicas: count,
      updatedReplicas: count,
      succeeded: count,
      failed: count,
      uncountedTerminatedPods: z.object({ failed: z.array(z.string()).nullish() }).nullish(),
      conditions,
    })
    .nullish(),
});
type Parsed = z.output<typeof withTemplate>;
const cronJob = z.object({ spec: z.object({ jobTemplate: withTemplate }) }).transform(({ spec }) => spec.jobTemplate);

/** Undefined for an object that has no template of its own. A pod counts as its own controller. */
export function controllerFrom(object: unknown, owner: Owner, namespace: string): Controller | undefined {
  const { kind, name } = owner;
  const plain = { surges: false, isRollingOut: false };
  if (kind === 'Pod') return { ...plain, template: { ...podSchema.parse(object), namespace }, replicas: 1 };
  const parsed = (kind === 'CronJob' ? cronJob : withTemplate).safeParse(object).data;
  const { metadata, spec } = parsed?.spec.template ?? {};
  const pod = podSchema.safeParse({ metadata: { ...metadata, namespace, name }, spec }).data;
  if (!parsed || !pod) return undefined;
  const queueName = own(parsed.metadata?.labels ?? {}, QUEUE_LABEL);
  const template = { ...pod, owner, ...(queueName && { queueName }) };
  const queue = queueName ? (kind === 'Job' && parsed.spec.suspend ? 'Waiting' : 'Other') : undefined;
  if (kind === 'CronJob') return { ...plain, template, replicas: 0, queue };
  if (kind === 'Job') return { ...plain, template, replicas: podsWantedBy(parsed), job: toJobRules(parsed), queue };
  return {
    ...plain,
    template,
    replicas: parsed.spec.replicas ?? undefined,
    claimTemplates: parsed.spec.volumeClaimTemplates?.map((claim) => claim.metadata.name),
    ...(['Deployment', 'StatefulSet'].includes(kind) && toRollout(kind, parsed)),
  };
}

function toRollout(kind: string, { spec: { strategy }, status }: Parsed): Pick<Controller, 'surges' | 'isRollingOut'> {
  return {
    surges:
      kind === 'Deployment' &&
      strategy?.type !== 'Recreate' &&
      parseInt(String(strategy?.rollingUpdate?.maxSurge ?? 1)) > 0,
    isRollingOut: (status?.updatedReplicas ?? 0) < (status?.replicas ?? 0),
  };
}

function podsWantedBy({ spec: { parallelism, completions, suspend }, status }: Parsed): number {
  const succeeded = status?.succeeded ?? 0;
  const hasEnded = status?.conditions?.some(
    ({ type, status }) => ['Complete', 'Failed'].includes(type) && status === 'True',
  );
  // With no `completions`, the first pod that succeeds ends the Job's work.
  const left = typeof completions === 'number' ? completions - succeeded : succeeded > 0 ? 0 : Infinity;
  return suspend || hasEnded ? 0 : Math.min(parallelism ?? 1, left);
}

function toJobRules({ spec, status }: Parsed): JobRules {
  const isDisruption = ({ onPodConditions }: z.output<typeof rule>): boolean | undefined =>
    onPodConditions?.some(({ type, status }) => type === 'DisruptionTarget' && (status ?? 'True') === 'True');
  return {
    failures: (status?.failed ?? 0) + (status?.uncountedTerminatedPods?.failed?.length ?? 0),
    backoffLimit: spec.backoffLimit ?? 6,
    backoffLimitPerIndex: spec.backoffLimitPerIndex ?? undefined,
    hasDeadline: typeof spec.activeDeadlineSeconds === 'number',
    rules: (spec.podFailurePolicy?.rules ?? []).map((one) => ({
      action: one.action,
      matches: one.onExitCodes ? 'ExitCodes' : isDisruption(one) ? 'Disruption' : 'Other',
    })),
  };
}
