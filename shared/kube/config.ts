// Finding the cluster. The library's own search falls back to localhost:8080 in silence, refuses names that repeat
// across files or an entry that is not even used, and drops several fields of a user.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { User } from '@kubernetes/client-node';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { text } from '../api/meta.ts';
import { UsageError, messageOf } from '../errors.ts';
import { type Plugin, pluginSchema } from './plugin.ts';
import { proxyFor } from './proxy.ts';

export interface ConfigOptions {
  kubeconfig?: string | undefined;
  context?: string | undefined;
  as?: string | undefined;
  asGroup?: string[] | undefined;
}

/** How to reach one cluster, as one user. */
export interface Access {
  /** The library's view. It has no credential plugin and impersonates nobody, as the next two fields do that. */
  config: KubeConfig;
  plugin: Plugin | undefined;
  impersonation: Record<string, string | string[]>;
  /** The context's. */
  namespace: string;
  env: NodeJS.ProcessEnv;
}

const userSchema = z.object({
  tokenFile: text,
  exec: pluginSchema.nullish(),
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});
const usersIn = z.object({ users: z.array(z.object({ name: text, user: z.unknown() })).nullish() });

interface Part {
  file: string;
  config: KubeConfig;
  users: z.output<typeof usersIn>['users'];
}

export function loadConfig(options: ConfigOptions, env: NodeJS.ProcessEnv): Access {
  const searched = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
  const files = options.kubeconfig ? [options.kubeconfig] : searched.filter((file) => existsSync(file));
  if (files.length > 0) return fromFiles(files.map(loadFile), options, env);
  if (!env.KUBERNETES_SERVICE_HOST) {
    throw new UsageError(`no kubeconfig at ${searched.join(' or ')}; pass --kubeconfig or set KUBECONFIG`);
  }
  const inPod = new KubeConfig();
  inPod.loadFromCluster();
  return {
    ...select([inPod], inPod.currentContext, 'the service account', env),
    plugin: undefined,
    impersonation: impersonation({}, options),
    env,
  };
}

function fromFiles(parts: Part[], options: ConfigOptions, env: NodeJS.ProcessEnv): Access {
  const configs = parts.map(({ config }) => config);
  const context = options.context ?? configs.map(({ currentContext }) => currentContext).find(Boolean) ?? '';
  const { config, namespace } = select(configs, context, parts.map(({ file }) => file).join(', '), env);
  const [user] = config.users;
  const part = parts.find(({ users }) => users?.some(({ name }) => name === user?.name));
  const { data: fields, error } = userSchema.safeParse(
    part?.users?.find(({ name }) => name === user?.name)?.user ?? {},
  );
  if (error) throw new UsageError(`user ${user?.name} in ${part?.file}: ${z.prettifyError(error)}`);

  const folder = dirname(part?.file ?? '');
  const tokenFile = fields.tokenFile && resolve(folder, fields.tokenFile);
  if (user && tokenFile && (existsSync(tokenFile) || !user.token))
    config.users = [{ ...user, authProvider: { name: 'tokenFile', config: { tokenFile } } }];
  return {
    config,
    namespace,
    plugin: pluginOf(fields, user, folder),
    impersonation: impersonation(fields, options),
    env,
  };
}

/** kubectl runs a plugin only for a user who has no other credentials, and finds one with a path beside the kubeconfig. */
function pluginOf(
  { exec, tokenFile }: z.output<typeof userSchema>,
  user: User | undefined,
  folder: string,
): Plugin | undefined {
  if (!exec || [tokenFile, user?.token, user?.username, user?.certData, user?.certFile].some(Boolean)) return undefined;
  return /[\\/]/.test(exec.command) ? { ...exec, command: resolve(folder, exec.command) } : exec;
}

/** A configuration with only the context's cluster and user. As for kubectl, the first file to define a name wins. */
function select(
  configs: KubeConfig[],
  name: string,
  source: string,
  env: NodeJS.ProcessEnv,
): Pick<Access, 'config' | 'namespace'> {
  const contexts = configs.flatMap((one) => one.contexts);
  const context = contexts.find((one) => one.name === name);
  const cluster = configs.flatMap(({ clusters }) => clusters).find((one) => one.name === context?.cluster);
  if (!context || !cluster) {
    const fault = name ? `no usable context "${name}"` : 'no current context';
    throw new UsageError(
      `${source} has ${fault}; pass --context (there are: ${contexts.map((one) => one.name).join(', ') || 'none'})`,
    );
  }
  const user = configs.flatMap(({ users }) => users).find((one) => one.name === context.user);
  const server = cluster.server.includes('://') ? cluster.server : `http://${cluster.server}`;
  const isPlain = server.startsWith('http:');
  const config = new KubeConfig();
  // The library refuses http:// unless skipTLSVerify is set, and reads the cluster's CA only if there is a user.
  const proxyUrl = cluster.proxyUrl ?? proxyFor(new URL(server), env);
  config.loadFromClusterAndUser(
    { ...cluster, server, proxyUrl, skipTLSVerify: cluster.skipTLSVerify || isPlain },
    // Like kubectl, we send no credentials in the clear, as to `kubectl proxy`, unless the kubeconfig waives security.
    user && (!isPlain || cluster.skipTLSVerify)
      ? { ...user, exec: undefined, impersonateUser: undefined }
      : { name: '' },
  );
  return { config, namespace: context.namespace ?? 'default' };
}

function impersonation(user: z.output<typeof userSchema>, { as, asGroup }: ConfigOptions): Access['impersonation'] {
  const [name, groups, uid] = [as ?? user.as, asGroup ?? user['as-groups'] ?? [], user['as-uid']];
  if (!name && groups.length > 0) throw new UsageError('a group can be impersonated only along with a user; add --as');
  if (!name) return {};
  // A header's value is bytes, which Node takes as Latin-1.
  const utf8 = (value: string): string => Buffer.from(value).toString('latin1');
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return {
    'Impersonate-User': utf8(name),
    ...(groups.length > 0 && { 'Impersonate-Group': groups.map(utf8) }),
    ...(uid && { 'Impersonate-Uid': uid }),
    ...Object.fromEntries(
      extras.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values.map(utf8)]),
    ),
  };
}

function loadFile(file: string): Part {
  try {
    const config = new KubeConfig();
    // These options make the parser read YAML as kubectl does.
    const [document] = parseAllDocuments(readFileSync(file, 'utf8'), { version: '1.1', uniqueKeys: false });
    if (document?.errors[0]) throw document.errors[0];
    const parsed: unknown = document?.toJS();
    if (!parsed) return { file, config, users: [] };
    config.loadFromString(JSON.stringify(parsed), { onInvalidEntry: 'filter' });
    config.makePathsAbsolute(dirname(file));
    return { file, config, users: usersIn.parse(parsed).users };
  } catch (error) {
    // Only the first line: a YAML error goes on to quote the file, credentials and all.
    throw new UsageError(`cannot read kubeconfig ${file}: ${messageOf(error).split('\n')[0] ?? ''}`);
  }
}
