// The loop that keeps a self-managed certificate in its Secret, and its CAs in the webhook configurations.
import { expiryOf } from '../certs/pair.ts';
import * as rotation from '../certs/rotation.ts';
import { keyOf } from '../shared/api/meta.ts';
import { NAME, WEBHOOK_SERVICE } from '../shared/api/names.ts';
import type { Secret, WebhookConfiguration } from '../shared/api/webhook.ts';
import type { WorkQueue } from '../shared/kube/queue.ts';
import { jsonPatch, mergePatch } from '../shared/kube/requests.ts';
import {
  type Resource,
  SECRETS,
  VALIDATING_CONFIGURATIONS,
  WEBHOOK_CONFIGURATIONS,
  named,
} from '../shared/kube/resources.ts';
import { Store } from '../shared/kube/store.ts';
import { Watch } from '../shared/kube/watch.ts';
import { type Context, makeQueue } from './context.ts';

export interface SelfManagedTls {
  secret: string;
  lifetimeSeconds: number;
}

const KEY = 'certificate';
/** Every API server has seen a new webhook configuration long before this. */
const TRUST_MS = 30_000;
/** Timers stand still while a machine is suspended, and cannot be set months ahead. */
const RECHECK_MS = 3_600_000;

const base64 = (content: string): string => Buffer.from(content).toString('base64');

export class CertificateLoop {
  readonly #context: Context;
  readonly #address: { namespace: string; name: string };
  readonly #terms: rotation.Terms;
  readonly #secrets: Watch<Secret>;
  /** The mutating one comes first. The validating one exists only with `exclusive.enabled`. */
  readonly #configurations: { kind: Resource<WebhookConfiguration>; watch: Watch<WebhookConfiguration> }[];
  readonly #queue: WorkQueue;
  /** The bundle that the webhook configurations have had without a break, and since when. */
  #published = { bundle: '', since: 0 };

  constructor(context: Context, { secret, lifetimeSeconds }: SelfManagedTls) {
    const { namespace, signal } = context;
    const enqueue = (): void => this.#queue.add(KEY);
    this.#context = context;
    this.#address = { namespace, name: secret };
    this.#terms = { host: `${WEBHOOK_SERVICE}.${namespace}.svc`, lifetimeMs: lifetimeSeconds * 1000 };
    this.#queue = makeQueue(context, 'certificates', { concurrency: 1, handle: () => this.#reconcile() });
    this.#secrets = new Watch(context, named(SECRETS, secret), new Store<Secret>(enqueue), signal, namespace);
    this.#configurations = [WEBHOOK_CONFIGURATIONS, VALIDATING_CONFIGURATIONS].map((kind) => ({
      kind,
      watch: new Watch(context, named(kind, NAME), new Store<WebhookConfiguration>(enqueue), signal),
    }));
    void Promise.all([this.#secrets.ready, ...this.#configurations.map(({ watch }) => watch.ready)]).then(enqueue);
  }

  async #reconcile(): Promise<void> {
    if (!this.#secrets.synced || !this.#configurations.every(({ watch }) => watch.synced)) return;
    const secret = this.#secrets.store.get(keyOf(this.#address));
    // A right to create Secrets cannot be limited to one name, so the chart creates it.
    if (!secret) throw new Error(`Secret ${keyOf(this.#address)} does not exist; apply the chart again`);
    const configuration = this.#configurations[0]?.watch.store.get(NAME);
    const now = this.#context.clock.date().getTime();
    const material = rotation.readMaterial(secret.files, this.#terms, now);
    const untilRenewal = rotation.renewalTime(material, this.#terms) - now;

    if (!material.next && untilRenewal <= 0) {
      // If the Secret was emptied, the webhook's replicas still serve the old certificate, so its CA must stay trusted.
      const inUse = material.serving ? '' : (configuration?.webhooks[0]?.caBundle ?? '');
      const trusted = [...material.trusted, ...rotation.liveCertificates(inUse, now)];
      return this.#store(secret, await rotation.withNewPair({ ...material, trusted }, this.#terms, now));
    }
    const trustedFor = configuration ? await this.#publish(secret.files['ca.crt'] ?? '') : 0;
    if (!material.next) return this.#queue.addAfter(KEY, Math.min(untilRenewal, RECHECK_MS));
    const untilTrusted = Math.min(TRUST_MS, this.#terms.lifetimeMs / 12) - trustedFor;
    if (material.serving && untilTrusted > 0) return this.#queue.addAfter(KEY, untilTrusted);
    await this.#store(secret, { trusted: material.trusted, serving: material.next });
  }

  /** Conditional on the Secret's version, so that of two replicas that both think they lead, one fails. */
  async #store({ resourceVersion }: Secret, material: rotation.Material): Promise<void> {
    const { client, log } = this.#context;
    const files = Object.entries(rotation.filesOf(material));
    const data = Object.fromEntries(files.map(([name, content]) => [name, content ? base64(content) : null]));
    const raw = await mergePatch(client, SECRETS.path(this.#address), { metadata: { resourceVersion }, data });
    this.#secrets.store.observe(SECRETS.parse(raw));
    const [serving, next] = [material.serving, material.next].map((pair) => pair && new Date(expiryOf(pair.cert)));
    log.info({ expires: { serving, next } }, 'stored a certificate');
  }

  /** Returns for how long the configurations have had this bundle. */
  async #publish(bundle: string): Promise<number> {
    const { client, log } = this.#context;
    for (const { kind, watch } of this.#configurations) {
      const { resourceVersion, webhooks = [] } = watch.store.get(NAME) ?? {};
      if (webhooks.every(({ caBundle }) => caBundle === bundle)) continue;
      this.#published = { bundle: '', since: 0 };
      const raw = await jsonPatch(client, kind.path({ name: NAME }), [
        { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
        ...webhooks.map((_, i) => ({ op: 'add', path: `/webhooks/${i}/clientConfig/caBundle`, value: base64(bundle) })),
      ]);
      watch.store.observe(kind.parse(raw));
      log.info('published the CA bundle');
    }
    if (this.#published.bundle !== bundle) this.#published = { bundle, since: this.#context.clock.now() };
    return this.#context.clock.now() - this.#published.since;
  }
}
