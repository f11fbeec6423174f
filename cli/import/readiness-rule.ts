// A NodeReadinessRule, as a policy with `until`.
import * as z from 'zod';
import {
  EVERY_NODE,
  labelKey,
  labelSelector,
  labelValue,
  objectName,
  unreservedKey,
} from '../../shared/api/policy/labels.ts';
import { taintEffect } from '../../shared/api/policy/taints.ts';
import { parseIn } from '../input/faults.ts';
import { type Manifest, isRecord } from '../input/manifests.ts';
import type { Draft, Note } from './draft.ts';

const status = z.enum(['True', 'False', 'Unknown']);
const isEmpty = (value: unknown): boolean => typeof value === 'object' && Object.values(value ?? {}).every(isEmpty);

const rule = z.object({
  apiVersion: z.literal('readiness.node.x-k8s.io/v1alpha1'),
  kind: z.literal('NodeReadinessRule'),
  metadata: z.object({ name: objectName }),
  spec: z.strictObject({
    conditions: z
      .array(z.strictObject({ type: z.string().min(1), requiredStatus: status, defaultStatus: status.optional() }))
      .min(1),
    conditionPolicy: z.enum(['allOf', 'anyOf']).optional(),
    taint: z.strictObject({ key: labelKey('', unreservedKey), value: labelValue.optional(), effect: taintEffect }),
    nodeSelector: labelSelector('').optional(),
    enforcementMode: z.enum(['bootstrap-only', 'continuous']),
    dryRun: z.boolean().optional(),
  }),
});

export function fromReadinessRule(manifest: Manifest, note: Note): Draft {
  const given = manifest.object.spec;
  if (isRecord(given) && isEmpty(given.nodeSelector)) delete given.nodeSelector;
  const { metadata, spec } = parseIn(manifest, rule, { onUnknown: (path) => note(path, 'not carried over') });
  if (!spec.nodeSelector) note(['spec', 'nodeSelector'], 'there is none, so the policy selects every node');
  const isBootstrap = spec.enforcementMode === 'bootstrap-only';
  if (isBootstrap) {
    const message = 'which nodes have completed is not carried over: one whose conditions fail now is tainted again';
    note(['spec', 'enforcementMode'], message);
  }
  return {
    name: metadata.name,
    spec: {
      nodeSelector: spec.nodeSelector ?? EVERY_NODE,
      taints: [spec.taint],
      until: {
        mode: isBootstrap ? 'BootstrapOnly' : 'Continuous',
        conditions: spec.conditions.map(({ type, requiredStatus, ...rest }) => ({
          type,
          status: requiredStatus,
          ...rest,
        })),
        ...(spec.conditionPolicy === 'anyOf' && { conditionPolicy: 'AnyOf' }),
      },
      ...(spec.dryRun && { mode: 'DryRun' }),
    },
  };
}
