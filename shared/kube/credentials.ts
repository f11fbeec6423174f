// The TLS options and headers of a request, kept for as long as they last.
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import type https from 'node:https';
import { delimiter, join } from 'node:path';
import { rootCertificates } from 'node:tls';
import * as z from 'zod';
import { type Labels, readJson } from '../api/meta.ts';
import { Clock } from '../time.ts';
import type { Access } from './config.ts';
import { CredentialError, type PluginCredential, runPlugin } from './plugin.ts';

/** The library reads files to work out credentials, which is too slow for every request. Tokens last far longer. */
const FILES_MS = 30_000;
/** The library looks at the token a moment after we do. */
const EXPIRY_MARGIN_MS = 1000;
/** Where Linux distributions and macOS keep the CAs that the system trusts. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

export class Credentials {
  readonly #access: Access;
  readonly #clock = new Clock();
  #options: Promise<https.RequestOptions> | undefined;
  /** In milliseconds since 1970. */
  #expires = Infinity;
  #fromPlugin: PluginCredential | undefined;

  constructor(access: Access) {
    this.#access = access;
  }

  /** Requests that ask at the same time share one answer, so a plugin prompts only once. */
  current(): Promise<https.RequestOptions> {
    if (!this.#options || this.#expires <= this.#clock.date().getTime()) {
      this.#expires = Infinity;
      this.#options = this.#read().catch((error: unknown) => {
        this.#options = undefined;
        throw error;
      });
    }
    return this.#options;
  }

  /** The API server has refused these, so the next request gets new ones. */
  discard(refused: Promise<https.RequestOptions>): void {
    if (refused === this.#options) [this.#options, this.#fromPlugin] = [undefined, undefined];
  }

  async #read(): Promise<https.RequestOptions> {
    const { config, plugin, impersonation, env } = this.#access;
    // As for kubectl, a certificate in the CA file is trusted even if it is not a root.
    const options: https.RequestOptions = { allowPartialTrustChain: true };
    refuseExpiredOidc(this.#access, this.#clock.date());
    await config.applyToHTTPSOptions(options);
    if (plugin && expiryOf(this.#fromPlugin) <= this.#clock.date().getTime())
      this.#fromPlugin = await runPlugin(plugin, describeCluster(this.#access, options), env);
    const { token, clientCertificateData: cert, clientKeyData: key } = this.#fromPlugin ?? {};
    this.#expires = Math.min(this.#clock.date().getTime() + FILES_MS, plugin ? expiryOf(this.#fromPlugin) : Infinity);
    const tls = { allowPartialTrustChain: true, ca: options.ca ?? systemCas(env), ...(cert && key && { cert, key }) };
    // The library has made an agent for a proxy, whose options would win over those of a request.
    Object.assign((options.agent as https.Agent).options, tls); // It always sets an agent.
    // The library only ever sets this header, and leaves the newline of a token file in it.
    const Authorization = token ? `Bearer ${token}` : (options.headers as Partial<Labels>).Authorization?.trim();
    const headers = { ...(Authorization && { Authorization }), ...impersonation };
    return { ...options, ...tls, headers };
  }
}

const oidcProvider = z.object({ name: z.literal('oidc'), config: z.object({ 'id-token': z.string().default('') }) });

/**
 * We do not refresh such a token. A provider may accept a refresh token only once, and kubectl would then be left with a spent
 * one, since we never write a kubeconfig.
 */
function refuseExpiredOidc({ config }: Access, now: Date): void {
  const user = config.getCurrentUser();
  const token = oidcProvider.safeParse(user?.authProvider).data?.config['id-token'];
  if (token === undefined) return;
  const claims = readJson(
    Buffer.from(token.split('.')[1] ?? '', 'base64url').toString(),
    z.object({ exp: z.number() }),
  );
  if (claims && claims.exp * 1000 > now.getTime() + EXPIRY_MARGIN_MS) return;
  throw new CredentialError(
    `the OIDC token of user ${user?.name} ${claims ? 'has expired' : 'is missing or cannot be read'}; run "kubectl version" with the same ` +
      'kubeconfig and context, which refreshes it, and try again. A credential plugin such as kubelogin is refreshed by itself',
  );
}

function expiryOf(credential: PluginCredential | undefined): number {
  return credential ? Date.parse(credential.expirationTimestamp ?? '') || Infinity : 0;
}

function describeCluster({ config }: Access, { ca }: https.RequestOptions): object {
  const cluster = config.getCurrentCluster();
  return {
    server: cluster?.server,
    'tls-server-name': cluster?.tlsServerName,
    'insecure-skip-tls-verify': cluster?.skipTLSVerify,
    'certificate-authority-data': Buffer.isBuffer(ca) ? ca.toString('base64') : undefined,
    'proxy-url': cluster?.proxyUrl,
  };
}

/** With no CA in the kubeconfig, kubectl trusts what the system does, where Node.js would trust only its own list. */
function systemCas({
  SSL_CERT_FILE: file,
  SSL_CERT_DIR: folders = '',
  NODE_EXTRA_CA_CERTS: extra,
}: NodeJS.ProcessEnv): string {
  const inFolders = folders
    .split(delimiter)
    .filter(existsSync)
    .flatMap((folder) =>
      readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
        entry.isDirectory() ? [] : join(folder, entry.name),
      ),
    );
  const files = [file ?? SYSTEM_BUNDLES.find(existsSync), extra, ...inFolders].filter((one) => one !== undefined);
  return [...rootCertificates, ...files.filter(existsSync).map((one) => readFileSync(one, 'utf8'))].join('\n');
}
