// A credential plugin, run as client-go runs it. The library's runner gives it no terminal and no KUBERNETES_EXEC_INFO.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text as readAll } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import * as z from 'zod';
import { readJson, text } from '../api/meta.ts';
import { messageOf } from '../errors.ts';

export const pluginSchema = z.object({
  apiVersion: z.string().default('client.authentication.k8s.io/v1beta1'),
  command: z.string(),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string().nullish() })).nullish(),
  installHint: text,
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: z.enum(['', 'Never', 'IfAvailable', 'Always']).nullish(),
});
export type Plugin = z.output<typeof pluginSchema>;

const answer = z.object({
  status: z.object({ token: text, clientCertificateData: text, clientKeyData: text, expirationTimestamp: text }),
});
export type PluginCredential = z.output<typeof answer>['status'];

/** `cluster` is what a plugin with `provideClusterInfo` is told. Its prompts go to our standard error. */
export async function runPlugin(plugin: Plugin, cluster: object, env: NodeJS.ProcessEnv): Promise<PluginCredential> {
  const { apiVersion, command, interactiveMode, installHint } = plugin;
  const failure = (fault: string): CredentialError => new CredentialError(`the credential plugin ${command} ${fault}`);
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw failure('needs a terminal, and standard input is not one');
  const spec = { interactive, ...(plugin.provideClusterInfo && { cluster }) };
  const child = spawn(command, plugin.args ?? [], {
    env: {
      ...env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value ?? ''])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const [output] = await Promise.all([readAll(child.stdout), once(child, 'close')]).catch((error: unknown) => {
    throw failure(`cannot be run: ${messageOf(error)}${installHint ? `\n${installHint}` : ''}`);
  });
  if (child.exitCode !== 0) throw failure(`failed with ${child.signalCode ?? `exit code ${child.exitCode}`}`);
  // The output is never quoted, as it may hold a token.
  const status = readJson(output, answer)?.status;
  if (!status?.token && !status?.clientCertificateData)
    throw failure('printed no ExecCredential with a token or certificate');
  return status;
}

export class CredentialError extends Error {}
