// HTTPS_PROXY, HTTP_PROXY and NO_PROXY, as Go reads them. Clusters list their Service range in NO_PROXY, and the npm
// libraries for these variables know no address ranges.
import { BlockList, isIP } from 'node:net';

export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string => [env[name], env[name.toLowerCase()]].find(Boolean) ?? '';
  const isTls = server.protocol === 'https:';
  const proxy = variable(isTls ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const [host, port] = [unbracketed(server.hostname), server.port || (isTls ? '443' : '80')];
  const exempt = ['127.0.0.0/8', '::1', ...variable('NO_PROXY').toLowerCase().split(',')];
  if (!proxy || host === 'localhost' || exempt.some((entry) => exempts(entry.trim(), host, port))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

const unbracketed = (host: string): string => host.replace(/^\[|\]$/g, '');

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, name = entry, onlyPort = port] = /^(\[.+\]|[^:]+):(\d+)$/.exec(entry) ?? [];
  if (!name || onlyPort !== port) return false;
  if (isIP(host)) return isInRange(host, unbracketed(name));
  // `example.com` stands for itself and its subdomains; `.example.com` and `*.example.com` for the subdomains only.
  return host === name || host.endsWith(name.replace(/^(\*?\.)?/, '.'));
}

function isInRange(address: string, range: string): boolean {
  const [start = '', length] = range.split('/');
  const [family, bits] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const prefix = Number(length ?? bits);
  if (isIP(start) !== isIP(address) || !Number.isInteger(prefix) || prefix < 0 || prefix > bits) return false;
  const ranges = new BlockList();
  ranges.addSubnet(start, prefix, family);
  return ranges.check(address, family);
}
