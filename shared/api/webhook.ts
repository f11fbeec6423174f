// Our webhook configurations and the Secret with their certificate, cut down to what is read of them.
import * as z from 'zod';
import { requirement } from './affinity.ts';
import { type Labels, type Meta, metadata, text, textMap, toMeta } from './meta.ts';

const decoded = (base64: string): string => Buffer.from(base64, 'base64').toString();

const entry = z
  .object({
    name: z.string(),
    clientConfig: z.object({ caBundle: text, url: text, service: z.object({ namespace: z.string() }).nullish() }),
    namespaceSelector: z
      .object({
        matchLabels: z.record(z.string(), z.string()).optional(),
        matchExpressions: z.array(requirement).optional(),
      })
      .default({}),
  })
  .transform(({ name, clientConfig, namespaceSelector }) => ({
    name,
    namespaceSelector,
    /** Set if the webhook is not behind a Service. */
    url: clientConfig.url ?? undefined,
    /** The Service's namespace, which is taintkeeper's own. */
    namespace: clientConfig.service?.namespace,
    /** In PEM. */
    caBundle: decoded(clientConfig.caBundle ?? ''),
  }));

export interface WebhookConfiguration extends Meta {
  webhooks: z.output<typeof entry>[];
}

export const webhookConfigurationSchema = z
  .object({ metadata, webhooks: z.array(entry).nullish() })
  .transform(({ metadata, webhooks }): WebhookConfiguration => ({ ...toMeta(metadata), webhooks: webhooks ?? [] }));

export interface Secret extends Meta {
  files: Labels;
}

export const secretSchema = z.object({ metadata, data: textMap }).transform(({ metadata, data }): Secret => {
  const files = Object.entries(data ?? {}).map(([name, content]) => [name, decoded(content)] as const);
  return { ...toMeta(metadata), files: Object.fromEntries(files) };
});
