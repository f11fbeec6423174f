import type * as z from 'zod';

/** One validation, stated twice: in CEL for the API server, and as a predicate for everyone else. */
export interface Rule<T> {
  message: string;
  /** The child that the message is about. */
  field?: string;
  cel: string;
  holds: (value: T) => boolean;
}

/** `z.toJSONSchema` drops refinements but copies metadata, so the CEL travels as metadata. */
export function withRules<S extends z.ZodType>(schema: S, description: string, ...rules: Rule<z.output<S>>[]): S {
  const validations = rules.map(({ cel, message, field }) => ({
    rule: cel,
    message,
    ...(field && { fieldPath: `.${field}` }),
  }));
  return schema
    .superRefine((value, context) => {
      for (const { holds, message, field } of rules) {
        if (!holds(value)) context.addIssue({ code: 'custom', message, path: field ? [field] : [] });
      }
    })
    .meta({ description, 'x-kubernetes-validations': validations });
}
