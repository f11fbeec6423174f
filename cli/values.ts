// Parsers for the values of flags.
import { InvalidArgumentError } from 'commander';

export interface Listen {
  /** Empty for every address. */
  host: string;
  port: number;
}

export function listenAddress(text: string): Listen {
  const [, bracketed, plain, port] = /^(?:\[([0-9a-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text) ?? [];
  if (!port || Number(port) > 65535) throw new InvalidArgumentError('Give HOST:PORT, as in 127.0.0.1:8443 or :8443.');
  return { host: bracketed ?? plain ?? '', port: Number(port) };
}

const SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };

/** In seconds. */
export function duration(least: number, most: number): (text: string) => number {
  return (text) => {
    const spelled = /^[\d.]+$/.test(text) ? `${text}s` : text;
    const parts = [...spelled.matchAll(/(\d+(?:\.\d+)?)(ms|s|m|h|d)/gy)];
    if (!text || parts.map(([part]) => part).join('') !== spelled) {
      throw new InvalidArgumentError('Give a duration, as in 30s, 5m or 1h30m.');
    }
    const seconds = parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS[unit] ?? 0), 0);
    if (seconds < least || seconds > most) throw new InvalidArgumentError(`It must be from ${least}s to ${most}s.`);
    return seconds;
  };
}

export function positiveCount(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number, from 1 up.');
}

export function namespaceName(text: string): string {
  if (/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError("A namespace's name has lower-case letters, digits and '-'.");
}

export function objectName(text: string): string {
  if (/^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError("A name has lower-case letters, digits, '-' and '.'.");
}

/** Also as `kubectl get -o name` prints it. */
export function nodeName(text: string): string {
  return objectName(text.replace(/^no(des?)?\//, ''));
}

/** For a flag that may be given several times. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}
