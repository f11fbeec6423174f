// A policy's `taints`.
import * as z from 'zod';
import { GROUP } from '../names.ts';
import { labelKey, labelValue } from './labels.ts';
import { withRules } from './rules.ts';

export const taintEffect = z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);

const policyTaint = withRules(
  z.strictObject({
    key: labelKey("The taint's key. With operator Exists, leave it out to stand for any key.", {
      message: `keys under ${GROUP}/ are reserved`,
      cel: `!self.startsWith('${GROUP}/')`,
      holds: (key) => !key.startsWith(`${GROUP}/`),
    }).optional(),
    value: labelValue.optional().describe("The taint's value. It is empty by default."),
    effect: taintEffect
      .optional()
      .describe(
        'NoSchedule keeps new pods off, PreferNoSchedule makes the scheduler avoid the node, and NoExecute also evicts. Leave it out, along with the key, to stand for any taint.',
      ),
    operator: z.enum(['Equal', 'Exists']).optional().describe('Exists stands for any value. It needs External.'),
    tolerationSeconds: z
      .int()
      .min(0)
      .optional()
      .describe('How long a new protected pod stays once this NoExecute taint is on its node. Not for daemon pods.'),
  }),
  'A taint.',
  {
    field: 'value',
    message: 'operator Exists stands for any value, so it takes none',
    cel: "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''",
    holds: ({ operator, value }) => operator !== 'Exists' || !value,
  },
  {
    field: 'key',
    message: 'a taint needs a key, unless operator Exists makes it stand for any key',
    cel: "has(self.key) || (has(self.operator) && self.operator == 'Exists')",
    holds: ({ key, operator }) => key !== undefined || operator === 'Exists',
  },
  {
    field: 'effect',
    message: 'a taint with a key needs an effect: NoSchedule, PreferNoSchedule or NoExecute',
    cel: 'has(self.effect) || !has(self.key)',
    holds: ({ key, effect }) => effect !== undefined || key === undefined,
  },
  {
    field: 'tolerationSeconds',
    message: 'tolerationSeconds needs effect NoExecute',
    cel: "!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')",
    holds: ({ tolerationSeconds, effect }) => tolerationSeconds === undefined || effect === 'NoExecute',
  },
);

export const policyTaints = withRules(z.array(policyTaint).max(16), 'Taints kept on the selected nodes.', {
  message: 'a key and effect may appear only once',
  cel: 'self.all(a, self.exists_one(b, (has(a.key) ? has(b.key) && a.key == b.key : !has(b.key)) && (has(a.effect) ? has(b.effect) && a.effect == b.effect : !has(b.effect))))',
  holds: (list) => new Set(list.map(({ key = '', effect = '' }) => `${key}:${effect}`)).size === list.length,
});

/** A policy's taint as decisions see it. An empty key or effect stands for any, as it does in a toleration. */
export type PolicyTaint = Omit<z.output<typeof policyTaint>, 'key' | 'effect'> & {
  key: string;
  effect: string;
  /** For a former taint: the policy never named it, and passed it by a wildcard. */
  byWildcard?: true;
};
