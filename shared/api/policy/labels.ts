// Kubernetes' syntax for keys, values and label selectors. Regular expressions, because 1.30 has no CEL `format`.
import * as z from 'zod';
import { RESERVED_PREFIXES, isReserved } from '../names.ts';
import { type Rule, withRules } from './rules.ts';

const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const DNS_NAME = `${DNS_LABEL}([.]${DNS_LABEL})*`;
const WORD = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const KEY = new RegExp(`^(${DNS_NAME}/)?${WORD}$`);
const VALUE = new RegExp(`^(${WORD})?$`);
const MAX_NAME = 253;
const MAX_WORD = 63;
const MAX_KEY = MAX_NAME + 1 + MAX_WORD;

const dnsName = (max: number, pattern: string, others: string): z.ZodString =>
  z.string().max(max).regex(new RegExp(pattern), `must be lower-case letters and digits, with ${others} between them`);

export const namespaceName = dnsName(MAX_WORD, `^${DNS_LABEL}$`, "'-'");
export const objectName = dnsName(MAX_NAME, `^${DNS_NAME}$`, "'-' or '.'");
export const groupName = dnsName(MAX_NAME, `^(${DNS_NAME})?$`, "'-' or '.'");
export const labelValue = z
  .string()
  .max(MAX_WORD)
  .regex(VALUE, "must be at most 63 letters, digits, '-', '_' or '.', and start and end with a letter or digit");

const validKey: Rule<string> = {
  message: "a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'",
  cel: `self.matches('${KEY.source.replaceAll('\\/', '/')}') && self.indexOf('/') <= ${MAX_NAME}`,
  holds: (key) => KEY.test(key) && key.indexOf('/') <= MAX_NAME,
};

export const unreservedKey: Rule<string> = {
  message: `keys under ${RESERVED_PREFIXES.join(', ')} are reserved`,
  cel: RESERVED_PREFIXES.map((prefix) => `!self.startsWith('${prefix}')`).join(' && '),
  holds: (key) => !isReserved(key),
};

export function labelKey(description: string, ...rules: Rule<string>[]): z.ZodString {
  return withRules(z.string().max(MAX_KEY), description, validKey, ...rules);
}

export function labelMap(
  description: string,
  maxProperties: number,
  ...keyRules: Rule<string>[]
): z.ZodRecord<z.ZodString, z.ZodString> {
  const forEveryKey = [validKey, ...keyRules].map(({ message, cel, holds }) => ({
    message,
    cel: `self.all(key, ${cel.replaceAll('self.', 'key.')})`,
    holds: (labels: object) => Object.keys(labels).every(holds),
  }));
  const bounded = z
    .record(z.string(), labelValue)
    .refine((labels) => Object.keys(labels).length <= maxProperties, `must have at most ${maxProperties} labels`)
    .meta({ maxProperties });
  return withRules(bounded, description, ...forEveryKey);
}

const requirement = withRules(
  z.strictObject({
    key: labelKey('The label to test.'),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is tested.'),
    values: z.array(labelValue).max(256).optional().describe('The values for In and NotIn.'),
  }),
  'One test on a label.',
  {
    field: 'values',
    message: 'In and NotIn need values; Exists and DoesNotExist take none',
    cel: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    holds: ({ operator, values = [] }) => ['In', 'NotIn'].includes(operator) === values.length > 0,
  },
);

const selector = z.strictObject({
  matchLabels: labelMap('Labels that must all be present with these values.', 16).optional(),
  matchExpressions: z.array(requirement).max(16).optional().describe('Tests on labels, all of which must hold.'),
});

export type LabelSelector = z.output<typeof selector>;

export function labelSelector(description: string): typeof selector {
  // The API server prunes `{role: lb}` to `{}`, which would select everything.
  return withRules(selector, description, {
    message: 'a selector must not be empty: put labels under matchLabels or matchExpressions',
    cel: '(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)',
    holds: ({ matchLabels = {}, matchExpressions = [] }) =>
      Object.keys(matchLabels).length + matchExpressions.length > 0,
  });
}

/** A policy's selector may not be empty. The kubelet gives every node this label. */
export const EVERY_NODE = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'Exists' }] };
