import t from 'tap';
import { proxyFor } from '../../shared/kube/proxy.ts';

const API = 'https://api.example.com:6443';
for (const [server, NO_PROXY, isProxied] of [
  [API, '', true],
  [API, '*', false],
  [API, 'other, EXAMPLE.com', false],
  [API, 'ample.com', true],
  [API, '.example.com', false],
  [API, '*.api.example.com', true],
  [API, 'example.com:6443', false],
  [API, 'example.com:443', true],
  ['https://10.96.0.1', '10.96.0.0/12', false],
  ['https://10.96.0.1', '10.0.0.0/16,10.0.0.0/99,0.1', true],
  ['https://10.96.0.1', '10.96.0.1:443', false],
  ['https://[fd00::1]', 'fd00::/8', false],
  ['https://localhost', '', false],
  ['https://127.0.0.2', '', false],
  ['http://api.example.com', '', false],
]) {
  const proxy = proxyFor(new URL(server), { https_proxy: 'proxy:3128', NO_PROXY });
  t.equal(proxy, isProxied ? 'http://proxy:3128' : undefined, `${server} with NO_PROXY=${NO_PROXY}`);
}
