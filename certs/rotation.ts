// Self-managed TLS: what the Secret is to hold next.
//
// Each certificate has a CA of its own, whose key is never stored. A renewal takes two writes, so that the API server
// trusts the new CA before any replica serves under it. The old CA stays trusted until it expires, since a mounted
// Secret trails the real one.
import { X509Certificate } from 'node:crypto';
import { issueCa, issueServing } from './issue.ts';
import { type KeyPair, checkPair, expiryOf } from './pair.ts';

export interface Material {
  /** In PEM. */
  trusted: string[];
  serving?: KeyPair | undefined;
  /** Issued, and waiting for its CA to be trusted. */
  next?: KeyPair | undefined;
}

export interface Terms {
  host: string;
  lifetimeMs: number;
}

/** For an API server whose clock is behind ours. */
const BACKDATE_MS = 3_600_000;

/** Leaves out whatever is damaged, expired or for another host, so that it is issued again. */
export function readMaterial(files: Partial<Record<string, string>>, { host }: Terms, now: number): Material {
  const trusted = liveCertificates(files['ca.crt'] ?? '', now);
  const usable = (name: string): KeyPair | undefined => {
    const pair = { cert: files[`${name}.crt`] ?? '', key: files[`${name}.key`] ?? '' };
    try {
      checkPair(pair);
      const cert = new X509Certificate(pair.cert);
      const isTrusted = trusted.some((ca) => cert.verify(new X509Certificate(ca).publicKey));
      return isTrusted && cert.checkHost(host) && expiryOf(pair.cert) > now ? pair : undefined;
    } catch {
      return undefined;
    }
  };
  return { trusted, serving: usable('tls'), next: usable('next') };
}

export function filesOf({ trusted, serving, next }: Material): Record<string, string | undefined> {
  return {
    'ca.crt': trusted.join(''),
    'tls.crt': serving?.cert,
    'tls.key': serving?.key,
    'next.crt': next?.cert,
    'next.key': next?.key,
  };
}

export function liveCertificates(bundle: string, now: number): string[] {
  return (bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap((pem) => {
    try {
      return expiryOf(pem) > now ? `${pem}\n` : [];
    } catch {
      return [];
    }
  });
}

/** When a third of the lifetime is left. */
export function renewalTime({ serving }: Material, { lifetimeMs }: Terms): number {
  return serving ? expiryOf(serving.cert) - lifetimeMs / 3 : 0;
}

/** Issues a new CA and certificate. The certificate waits as `next`, unless no certificate is being served yet. */
export async function withNewPair({ trusted, serving }: Material, terms: Terms, now: number): Promise<Material> {
  const validity = { from: now - BACKDATE_MS, to: now + terms.lifetimeMs };
  const ca = await issueCa(validity);
  const pair = await issueServing(ca, [terms.host], validity);
  return { trusted: [...new Set([...trusted, ca.cert])], serving: serving ?? pair, next: serving && pair };
}
